"""Every path that the system allows works."""

import os
import shutil

import pytest
import shapely

import dpbfn
from dpbfn import jobs
from dpbfn.geo.vectors import read_features
from dpbfn.shared.editing import Derive, Roads
from tests.dpbfn.support import read, write_corrections

NAMES = ["final!v2", "a;b", "tab\there", "two\nlines", "what?", "#1 100%", "{x}"]


@pytest.mark.parametrize("name", NAMES)
def test_an_export_lands_where_it_was_asked_to(result, name, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    target = tmp_path / name / f"{name}.gpkg"
    jobs.run(Derive(Roads(result.probability), centrelines=str(target)))
    assert os.listdir(target.parent) == [target.name] and os.listdir(elsewhere) == []
    assert len(read_features(str(target)).ids) == len(read_features(result.roads).ids) > 10


def test_imagery_and_corrections_are_read_from_such_a_folder(image, tmp_path):
    (folder := tmp_path / "!GIS" / " ".join(NAMES)).mkdir(parents=True)
    painted = shapely.box(130, 140, 170, 160)
    corrections = shutil.move(write_corrections(tmp_path / "c.gpkg", ("road", painted)), folder)
    found = dpbfn.extract(shutil.copy(image, folder), folder / "out", corrections=corrections)
    assert read(shutil.copy(found.mask, tmp_path))[140:160, 130:170].all()
