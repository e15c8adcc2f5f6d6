import os

import pytest
from hypothesis import settings

import dpbfn.environment
from dpbfn import sample
from tests.dpbfn.support import write_raster

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["DPBFN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def town():
    return sample.generate(640, seed=1)


@pytest.fixture(scope="session")
def image(town, tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("town") / "town.tif", town.rgb)


@pytest.fixture(scope="session")
def result(image, tmp_path_factory):
    return dpbfn.extract(image, tmp_path_factory.mktemp("result"))


@pytest.fixture(scope="session")
def dataset(town, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    write_raster(folder / "images/a.tif", town.rgb)
    write_raster(folder / "labels/a.tif", town.road.astype("uint8"))
    return folder
