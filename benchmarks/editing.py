"""Times the editor's requests on a generated result of 56 km² with 5,000 lines of the user's.

python -m benchmarks.editing
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import shapely

from dpbfn import jobs, sample
from dpbfn.inputs import Area
from dpbfn.shared.editing import CheckNetwork, Derive, RefreshLines, Shape, Trace
from tests.dpbfn.editing import Result, in_pixels, sketch
from tests.dpbfn.support import on_map, read_lines

TOWN_PX, TOWNS, USER_LINES, EDITS = 1500, 5, 5000, 15


def report(name, requests):
    times = []
    for request in requests:
        began = time.perf_counter(), time.process_time()
        jobs.run(request)
        times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    wall, cpu = (1000 * np.array(column) for column in zip(*times, strict=True))
    print(f"{name}: median {np.median(wall):.0f} ms ({np.median(cpu):.0f} ms of CPU),", end=" ")
    print(f"slowest {wall.max():.0f} ms ({cpu.max():.0f} ms of CPU)")


def main(folder):
    random = np.random.default_rng(0)
    town = sample.generate(TOWN_PX, 0).road * np.uint8(230)
    result = Result(folder, np.pad(town, (0, (TOWNS - 1) * TOWN_PX), "symmetric"))
    found = in_pixels(read_lines(result.export())[0])
    for number in range(USER_LINES):
        result.add("roads", sketch(random, found) if number % 2 else random.choice(found))
    stored = result.new_path(".gpkg")
    report("Derive the network", [Derive(result.roads(), centrelines=stored)])
    edits = []
    for _ in range(EDITS):
        result.add("roads", line := sketch(random, found))
        edits.append(RefreshLines(result.roads(), stored, Area(on_map(line.envelope).wkt)))
        result.layers["roads"].pop()
    report("Refresh after a drawn line", edits)
    roads, starts = result.roads(), random.uniform(500, 7000, (EDITS, 2))
    legs = on_map(shapely.linestrings(np.stack([starts, starts + (240, 180)], 1)))
    report("Trace 300 m", [Trace(roads, Shape(leg.wkt)) for leg in legs])
    report("Check the network", [CheckNetwork(roads, stored)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
