"""What was stored in each released format still opens, and means the same."""

from pathlib import Path

import numpy as np
import rasterio
import torch

import dpbfn
from dpbfn import jobs
from dpbfn.shared.editing import Derive, Roads
from tests.dpbfn.support import read

STORED = Path(__file__).parents[1] / "stored/1"


def test_a_model_of_format_1_gives_the_output_that_it_gave():
    """Its weights are a repeating pattern, which keeps the file small."""
    model = dpbfn.load_model(STORED / "pattern.dpbfn")
    assert (model.description.resolution_m, model.description.threshold) == (0.5, 0.6)
    with rasterio.open(STORED / "generated.tif") as image, torch.no_grad():
        output = model.network()(torch.from_numpy(image.read()[None, :, :64, :64]) / 255)
    assert np.allclose(output[0, 0], np.load(STORED / "pattern_output.npy"), atol=0.01)


def test_probability_and_corrections_of_format_1_give_their_mask(tmp_path):
    probability, corrections, mask = (
        str(next(STORED.rglob(name))) for name in ("probability.tif", "corrections-*", "mask-*.tif")
    )
    jobs.run(Derive(Roads(probability, 0.7, corrections), str(tmp_path / "mask.tif")))
    assert (read(tmp_path / "mask.tif") == read(mask)).all()
    assert read(mask)[130, [115, 130]].tolist() == [1, 0]
