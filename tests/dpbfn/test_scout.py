"""The CPU runs the model only on tiles where the scout says that there may be road."""

import numpy as np
import pytest

import dpbfn
from dpbfn.inference.predictor import Predictor
from dpbfn.shared.description import model_path
from dpbfn.shared.model_parts import SCOUT_PARTS
from tests.dpbfn.support import read, write_raster
from tests.dpbfn.test_model_limits import parts_of, write


@pytest.fixture(scope="module")
def coast(town, tmp_path_factory):
    """The town, with four times its area of sea to the east."""
    sea = np.random.default_rng(0).normal((30, 50, 60), 1.5, (640, 2560, 3)).astype(np.uint8)
    return write_raster(tmp_path_factory.mktemp("coast") / "a.tif", np.hstack([town.rgb, sea]))


@pytest.fixture
def tiles_run(monkeypatch):
    counts, predict = [], Predictor._predict
    monkeypatch.setattr(
        Predictor, "_predict", lambda *given: counts.append(len(given[1])) or predict(*given)
    )
    return counts


@pytest.mark.parametrize("best_quality", [False, True])
def test_roadless_tiles_are_skipped_and_the_roads_are_the_same(
    coast, tiles_run, tmp_path, best_quality
):
    options = {"device": "cpu", "centrelines": False, "best_quality": best_quality}
    scouted = read(dpbfn.extract(coast, tmp_path / "a", **options).probability)
    few = sum(tiles_run)
    # A scout that cannot be read is passed over.
    blind = write(tmp_path / "m.dpbfn", parts_of(model_path("bundled")) | {SCOUT_PARTS[1]: b""})
    whole = read(dpbfn.extract(coast, tmp_path / "b", model=blind, **options).probability)
    assert few < (sum(tiles_run) - few) / 3
    assert (scouted[:, :640] == whole[:, :640]).all() and whole[:, :640].max() > 240
    assert not scouted[:, 1000:].any() and whole[:, 1000:].max() < 64
