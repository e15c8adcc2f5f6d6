"""Run by the engine's Python: writes a generated scene with its true mask and lines."""

import sys
from pathlib import Path

import numpy as np

from dpbfn import sample
from dpbfn.geo.vector_writing import FeatureWriter
from dpbfn.imagery.writing import create

folder, size_px = Path(sys.argv[1]), int(sys.argv[2])
scene = sample.generate(size_px, seed=3)
sample.write_sample(folder / "scene.tif", scene)
with create(folder / "truth.tif", scene.grid) as truth:
    truth.write(scene.road[None].astype(np.uint8))
lines = FeatureWriter(folder / "lines.gpkg", "roads", "LineString", {"w": object}, scene.grid.crs)
lines.add(scene.grid.to_map(scene.lines), ["7 m"] * len(scene.lines))
lines.close()
