import os
import resource
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine

import dpbfn
from dpbfn import jobs, requests
from dpbfn.inputs import Area, Imagery
from dpbfn.requests import Extract
from dpbfn.shared import staging as files
from dpbfn.shared.editing import Derive, Roads
from dpbfn.shared.errors import CancelledError, InputError, ModelError, OutputError
from dpbfn.shared.events import Feedback, Notice, Progress
from tests.dpbfn.support import (
    TRANSFORM,
    degrees,
    files_in,
    iou,
    on_map,
    read,
    read_lines,
    write_corrections,
    write_raster,
    write_vector,
)


def test_the_outputs_lie_on_the_source_grid(result, image, town):
    assert iou(read(result.mask) == 1, town.road) > 0.75
    assert (read(result.mask) == (read(result.probability) >= 254 * result.threshold)).all()
    for path in (result.mask, result.probability):
        with rasterio.open(path) as output, rasterio.open(image) as source:
            assert (output.crs, output.transform, output.shape) == (
                source.crs,
                source.transform,
                source.shape,
            )
            assert output.nodata == 255 and output.overviews(1) and output.profile["tiled"]
            assert output.compression.name == "packbits"
    assert list(read_lines(result.roads, "centrelines")[1])[:4] == [
        "length_m",
        "width_m",
        "confidence",
        "bridged",
    ]


def test_shifting_the_tile_grid_shows_no_seams(result, town, tmp_path):
    moved = write_raster(
        tmp_path / "a.tif", town.rgb[112:, 112:], TRANSFORM * Affine.translation(112, 112)
    )
    differs = read(dpbfn.extract(moved, tmp_path).mask) != read(result.mask)[112:, 112:]
    seams = np.r_[104:120, 216:232, 328:344, 440:456]
    assert differs.mean() < 0.01 and differs[:, seams].mean() < 2 * differs.mean()


def test_an_area_gives_the_same_pixels_and_no_data_around_them(result, image, tmp_path):
    triangle = shapely.Polygon([(100, 200), (500, 200), (100, 600)])
    part = read(dpbfn.extract(image, tmp_path, area=on_map(triangle).wkt).probability)
    inside = part != 255
    assert inside.sum() == pytest.approx(triangle.area, rel=0.005) and not inside[-1, -1]
    assert (part[inside] == read(result.probability)[200:600, 100:500][inside]).all()
    with pytest.raises(InputError, match="does not overlap"):
        dpbfn.extract(image, tmp_path / "far", area=Area.box(0, 0, 9, 9))


def test_lines_run_to_the_edge_of_a_view_that_cuts_pixels(image, tmp_path):
    view = on_map(shapely.box(130.7, 130.7, 470.2, 470.2))
    found = dpbfn.extract(image, tmp_path, area=view.wkt)
    assert read(found.mask).shape == (339, 339) and read(found.mask).max() == 1
    ends = [end for end, count in degrees(read_lines(found.roads)[0]).items() if count == 1]
    assert len(ends) == 8 and view.exterior.distance(shapely.points(ends)).max() < 0.5


def test_corrections_apply_in_order_and_reviewed_ground_ignores_the_model(image, tmp_path):
    corrections = write_corrections(
        tmp_path / "c.gpkg",
        ("road", shapely.box(10, 10, 30, 30)),
        ("not_road", shapely.box(20, 10, 40, 30)),
        ("road", shapely.box(25, 10, 27, 30)),
        ("reviewed", shapely.box(0, 0, 300, 300)),
    )
    expected = np.zeros((300, 300))
    expected[10:30, 10:20] = expected[10:30, 25:27] = 1
    assert (
        read(dpbfn.extract(image, tmp_path, corrections=corrections).mask)[:300, :300] == expected
    ).all()


def test_a_stopped_job_resumes_from_its_blocks_with_the_same_result(town, tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "LONG_JOB_KM2", 0.5)
    path = write_raster(tmp_path / "long.tif", np.tile(town.rgb[:256], (1, 7, 1)))
    straight = dpbfn.extract(path, tmp_path / "straight")
    feedback = Feedback(
        lambda e: isinstance(e, Progress) and e.fraction > 0.5 and feedback.cancelled.set()
    )
    with pytest.raises(CancelledError):
        jobs.run(Extract(Imagery(str(path)), str(tmp_path / "out")), feedback)
    assert not list((tmp_path / "out").rglob("*.tif"))
    os.truncate(next((tmp_path / "out").glob(".*/1024_0_*")), 10)  # as a kill may leave one
    whole = len(list((tmp_path / "out").glob(".*/*"))) - 1
    events = []
    resumed = dpbfn.extract(path, tmp_path / "out", on_event=events.append)
    assert whole >= 2 and Notice(f"Resuming: {whole} of 5 blocks were finished earlier.") in events
    assert "km²: about" in events[0].text
    assert (read(resumed.probability) == read(straight.probability)).all()
    assert (read(tmp_path / "out/surface.tif") == read(tmp_path / "straight/surface.tif")).all()
    assert files_in(tmp_path / "out") == [
        "mask.tif",
        "probability.tif",
        "roads.gpkg",
        "surface.tif",
    ]


def test_outputs_are_replaced_only_when_asked(image, tmp_path):
    dpbfn.extract(image, tmp_path)
    with pytest.raises(OutputError, match=r"mask\.tif already exists"):
        dpbfn.extract(image, tmp_path)
    (tmp_path / "roads.gpkg-wal").write_bytes(b"a journal of the old file")
    dpbfn.extract(image, tmp_path, overwrite=True)
    assert files_in(tmp_path) == ["mask.tif", "probability.tif", "roads.gpkg", "surface.tif"]
    dpbfn.extract(image, tmp_path, overwrite=True, centrelines=False)
    assert files_in(tmp_path) == ["mask.tif", "probability.tif", "surface.tif"]
    write_vector(tmp_path / "roads.gpkg", [shapely.Point(0, 0)], layer="parcels")
    with pytest.raises(OutputError, match=r"other layers \(parcels\)"):
        dpbfn.extract(image, tmp_path, overwrite=True)


@pytest.mark.parametrize("driver", ["GTiff", "PNG", "JPEG", "JP2OpenJPEG"])
def test_a_truncated_file_is_never_read_in_part(image, tmp_path, driver):
    rasterio.shutil.copy(image, path := tmp_path / "cut.img", driver)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(InputError, match=r"Cannot read .*cut\.img"):
        dpbfn.extract(path, tmp_path / "out")
    assert files_in(tmp_path / "out") == []


def test_missing_empty_and_foreign_files(tmp_path):
    (tmp_path / "empty.tif").touch()
    (tmp_path / "text.tif").write_text("hello")
    for name, cause in (
        ("gone", "does not exist"),
        ("empty", "is an empty file"),
        ("text", ": it is not a raster"),
    ):
        with pytest.raises(InputError, match=rf"{name}\.tif ?{cause}"):
            dpbfn.extract(tmp_path / f"{name}.tif", tmp_path / "out")


def test_a_vrt_whose_source_has_moved_names_both(image, tmp_path):
    rasterio.shutil.copy(shutil.copy(image, tmp_path / "part.tif"), tmp_path / "all.vrt", "VRT")
    (tmp_path / "part.tif").unlink()
    with pytest.raises(InputError, match=r"all\.vrt.*part\.tif"):
        dpbfn.extract(tmp_path / "all.vrt", tmp_path / "out")
    assert files_in(tmp_path / "out") == []


def test_an_unwritable_folder(image, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=r"Cannot write to .*file/out: Not a directory"):
        dpbfn.extract(image, tmp_path / "file/out")


@pytest.mark.parametrize("room", [2_000, 30_000, 90_000])
def test_a_disk_that_fills_up_at_any_stage(result, image, tmp_path, room):
    """A limit on the size of files stands in for the disk."""
    command = [sys.executable, "-m", "dpbfn", "extract", image, "-o", tmp_path]
    done = subprocess.run(
        command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert f"Cannot write to {tmp_path}" in done.stderr and files_in(tmp_path) == []


def test_what_a_killed_process_left_is_cleared_but_not_a_running_ones(tmp_path):
    dead = subprocess.Popen(["true"])
    dead.wait()
    for pid in (dead.pid, os.getpid()):
        (tmp_path / f"{files.STAGING_PREFIX}{pid}-x").mkdir()
    files.remove_partial(tmp_path)
    assert files_in(tmp_path) == [f"{files.STAGING_PREFIX}{os.getpid()}-x"]


def rewritten_model(path, change):
    with zipfile.ZipFile(dpbfn.load_model().path) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            if (data := change(name, source.read(name))) is not None:
                target.writestr(name, data)
    return path


def test_damaged_and_newer_models(image, tmp_path):
    newer = rewritten_model(
        tmp_path / "new.dpbfn",
        lambda _, d: d.replace(b'"format_version": ', b'"format_version": 9'),
    )
    flipped = bytearray(dpbfn.load_model().path.read_bytes())
    flipped[5_000_000] ^= 1
    flipped[-1_000_000] ^= 1
    (tmp_path / "bad.dpbfn").write_bytes(flipped)
    for path, cause in (
        (newer, "made by a newer"),
        (tmp_path / "bad.dpbfn", "is damaged"),
        (image, "not a DPBFN model"),
        (tmp_path / "no", "No such file"),
    ):
        with pytest.raises(ModelError, match=f"{path.name}.*{cause}"):
            dpbfn.load_model(path).network()


@pytest.mark.parametrize("graph", [None, b"<net from a future OpenVINO/>"])
def test_a_model_runs_from_its_weights_alone(result, image, tmp_path, graph):
    model = rewritten_model(tmp_path / "m.dpbfn", lambda name, d: graph if "int8" in name else d)
    assert (
        iou(read(dpbfn.extract(image, tmp_path, model=model).mask) == 1, read(result.mask) == 1)
        > 0.95
    )


def test_the_bundled_model_on_massachusetts(data):
    assert dpbfn.evaluate(data / "massachusetts/val").scores.iou > 0.58


def test_an_export_does_not_drop_another_layer_of_its_geopackage(result, tmp_path):
    roads, package = Roads(result.probability), str(tmp_path / "mine.gpkg")
    for _ in range(2):
        jobs.run(Derive(roads, centrelines=package, overwrite=True))
    with pytest.raises(OutputError, match=r"other layers \(centrelines\)"):
        jobs.run(Derive(roads, polygons=package, overwrite=True))
    assert pyogrio.list_layers(package)[:, 0].tolist() == ["centrelines"]
