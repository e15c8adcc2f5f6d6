"""Web layers, against a loopback server."""

import json
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsDataSourceUri,
    QgsProcessingException,
    QgsRasterLayer,
    QgsReferencedRectangle,
)

from dpbfn_roads.dpbfn.shared.errors import InputError
from dpbfn_roads.dpbfn.shared.events import Feedback, Notice
from dpbfn_roads.plugin.common import profile_folder
from dpbfn_roads.plugin.layers import areas, fetching, servers
from dpbfn_roads.plugin.layers.imagery import ImagerySource
from tests.plugin.driving import iou, on_scene, pixels, place, wait_for


@pytest.fixture(scope="module")
def server(scene):
    command = ["python", Path(__file__).with_name("tile_server.py"), scene / "scene.tif"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        process.kill()


def web_layer(user, address, kind="xyz", **more):
    picture = {"layers": "scene", "format": "image/png"}
    parameters = {
        "xyz": {"type": "xyz", "url": address + "/{z}/{x}/{y}", "zmax": "19"},
        "wms": {**picture, "url": address + "/wms", "crs": "EPSG:32619", "styles": ""},
        "wmts": {
            **picture,
            "url": address + "/WMTSCapabilities.xml",
            "crs": "EPSG:3857",
            "styles": "default",
            "tileMatrixSet": "web",
        },
    }[kind]
    uri = QgsDataSourceUri()
    for key, value in {**parameters, **more}.items():
        uri.setParam(key, value)
    user.canvas.setRenderFlag(False)  # so that only the plugin asks for tiles
    layer = user.add(QgsRasterLayer(bytes(uri.encodedUri()).decode(), "web", "wms"))
    assert layer.isValid()
    user.look_at(0, 0, 640, 640)
    return layer


def requests(address):
    """The time, path and status of each."""
    return json.load(build_opener(ProxyHandler({})).open(f"{address}/log"))


def source_of(user, layer):
    return ImagerySource(layer, areas.in_view(user.canvas, layer), 1.0)


def fetched(user, layer, folder):
    """Red, green and blue on the scene's grid (255 for no-data), and the notices."""
    events = []
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(source_of(user, layer).imagery, folder, Feedback(events.append))
        wait_for(job.done)
    path = job.result().path
    gdal.Translate(placed := str(folder / "placed.tif"), path, outputSRS=layer.crs().authid())
    return on_scene(placed), [one.text for one in events if isinstance(one, Notice)]


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(servers, "PAUSES_S", (0.05, 0.1, 0.2))
    monkeypatch.setattr(servers, "SHORT_PAUSE_S", 0)


@pytest.fixture(autouse=True)
def _draw_again(user):
    yield
    user.project.removeAllMapLayers()
    user.canvas.setRenderFlag(True)


@pytest.mark.parametrize(
    ("kind", "manner"), [("xyz", "slow"), ("xyz", "flaky"), ("wms", "flaky"), ("wmts", "ok")]
)
def test_a_web_layer_scores_like_its_file(user, server, result, imagery, truth, kind, manner):
    from_file = iou(user.mask(), truth)
    user.project.removeMapLayer(imagery)
    web_layer(user, f"{server}/{manner}", kind)
    user.extract()
    mask = user.mask()
    assert (mask[3:-3, 3:-3] != 255).all()
    # Through the probability, since a mask moved to another grid has ragged edges.
    found = on_scene(user.layer("probability").source(), "bilinear") >= 254 * result.threshold
    assert iou(np.where(mask == 255, 255, found), truth) > from_file - 0.03
    assert not list((profile_folder() / "unfinished").rglob("*.tif"))


def test_a_web_layer_gives_the_same_pixels_in_any_view(user, server):
    web_layer(user, f"{server}/ok")
    user.extract()
    whole = user.mask()
    pixel_m = gdal.Open(user.layer("probability").source()).GetMetadataItem("DPBFN_PIXEL_M")
    assert float(pixel_m.split()[0]) == pytest.approx(0.65, abs=0.03)  # zoom 19 is finer still
    user.look_at(250, 270, 400, 380)
    user.extract()
    part = user.mask()
    assert (part != 255).sum() > 10_000 and (part != whole)[part != 255].mean() < 0.002


def test_tiles_that_keep_failing_are_no_data_and_are_reported(user, server):
    web_layer(user, f"{server}/broken")
    user.extract()
    assert 0.15 < (user.mask() == 255).mean() < 0.55
    (warning,) = user.messages(Qgis.MessageLevel.Warning)
    assert "could not be fetched" in warning and "no-data" in warning and "500" in warning
    failed = Counter(path for _, path, status in requests(f"{server}/broken") if status == 500)
    # Twice, where QGIS would make it 8. Twice more if it is probed, and for each further chunk.
    assert min(failed.values()) == 2 and max(failed.values()) <= 10


def test_a_password_is_used_and_never_shown_or_stored(user, server, truth):
    layer = web_layer(user, f"{server}/locked", username="ann", password="wrong word")
    assert user.extract() is None
    (message,) = user.errors()
    assert "web gave no imagery" in message and "wrong word" not in message
    user.project.removeMapLayer(layer)
    web_layer(user, f"{server}/locked", username="ann", password="open sesame")
    user.extract()
    assert iou(user.mask(), truth) > 0.6
    stored = [path for path in (profile_folder() / "unsaved").rglob("*") if path.is_file()]
    assert stored and not any(b"sesame" in path.read_bytes() for path in stored)


def test_cancel_does_not_wait_for_a_stuck_server(user, server):
    web_layer(user, f"{server}/stuck")
    user.press("Extract roads")
    wait_for(lambda: "Reading" in user.stage)
    began = time.monotonic()
    user.press("Cancel")
    wait_for(lambda: user.button("Extract roads").isEnabled())
    assert time.monotonic() - began < 5 and user.result is None


def test_large_downloads_are_asked_about_and_huge_ones_refused(user, server, questions):
    web_layer(user, f"{server}/ok")
    questions.answer = False
    user.look_at(0, 0, 20_000, 20_000)
    assert user.extract() is None
    assert "tiles to fetch" in questions[0]
    user.choose_area("whole")
    assert user.extract() is None
    assert "past the limit of 200,000" in user.errors()[0] and len(questions) == 1


def test_a_service_with_only_coarse_zoom_levels_is_refused(user, server):
    web_layer(user, f"{server}/ok", zmax="13")
    assert user.extract() is None
    assert "web is too coarse" in user.errors()[0]


@pytest.mark.parametrize(
    ("kind", "status"), [*(("xyz", status) for status in (403, 404, 429, 500, 503)), ("wms", 429)]
)
def test_a_server_that_refuses_is_left_early_with_its_answer(
    user, server, short_pauses, tmp_path, kind, status
):
    layer = web_layer(user, address := f"{server}/{status}.{kind}", kind)
    user.look_at(0, 0, 3000, 3000)
    with pytest.raises(InputError, match=f"web gave no imagery.*The answer was: {status} [A-Z]"):
        fetched(user, layer, tmp_path)
    assert len(requests(address)) <= (8 if status in (429, 503) else 30)


@pytest.mark.parametrize("status", [403, 404, 429, 500])
def test_a_ban_in_the_middle_of_a_job_ends_it(
    user, server, short_pauses, tmp_path, monkeypatch, status
):
    monkeypatch.setattr(fetching, "CHUNK_PX", 256)
    layer = web_layer(user, address := f"{server}/ban{status}")
    user.look_at(0, 0, 3000, 3000)
    assert source_of(user, layer).fetch.tiles > 200
    with pytest.raises(InputError, match=f"for the rest of this area. The answer was: {status}"):
        fetched(user, layer, tmp_path)
    assert len(requests(address)) < 50


def test_a_pause_that_the_server_asks_for_is_kept(user, server, short_pauses, tmp_path):
    picture, notices = fetched(user, web_layer(user, address := f"{server}/limit2"), tmp_path)
    assert (picture[0] != 255).all() and notices == []
    refused = [path for _, path, status in requests(address) if status == 429]
    # Those that were on their way already. The server refuses all that come during its pause.
    assert 0 < len(refused) == len(set(refused)) <= 18


@pytest.mark.parametrize("manner", ["limit3600", "until3600"])
def test_a_long_pause_ends_the_job_and_says_when_to_try_again(user, server, tmp_path, manner):
    with pytest.raises(InputError, match=r"429 Too Many Requests. Try again in 60 min"):
        fetched(user, web_layer(user, f"{server}/{manner}"), tmp_path)


@pytest.mark.parametrize("manner", ["top16", "patchy"])
def test_tiles_that_do_not_exist_come_from_a_coarser_level(
    user, server, scene, short_pauses, tmp_path, manner
):
    picture, (notice,) = fetched(user, web_layer(user, address := f"{server}/{manner}"), tmp_path)
    assert abs(picture[:3].astype(int) - pixels(scene / "scene.tif")).mean() < 6
    assert "coarser ones were used" in notice
    assert sum(status == 404 for *_, status in requests(address)) <= (
        6 if manner == "top16" else 36
    )


def test_a_level_too_coarse_for_the_model_is_no_stand_in(user, server, short_pauses, tmp_path):
    with pytest.raises(InputError, match=r"web gave no imagery.*404.*scale of 1:4000"):
        fetched(user, web_layer(user, f"{server}/top14"), tmp_path)


def test_imagery_in_one_corner_of_the_view_is_found(user, server, short_pauses, tmp_path):
    layer = web_layer(user, f"{server}/island")
    user.look_at(1100, 1100, 2600, 2600)
    user.canvas.setCenter(place(1100 + user.canvas.extent().width() / 2, 1850))
    _, (notice,) = fetched(user, layer, tmp_path)
    assert "no-data" in notice and 150**2 < (pixels(tmp_path / "placed.tif")[3] > 0).sum() < 600**2


@pytest.mark.parametrize("levels", [{}, {"zmin": "18"}, {"zmax": "16"}])
def test_the_estimate_counts_the_level_that_is_fetched(user, server, tmp_path, levels):
    layer = web_layer(user, address := f"{server}/ok.{''.join(levels)}", **levels)
    user.look_at(300, 300, 400, 400)
    estimate = source_of(user, layer).fetch.tiles
    fetched(user, layer, tmp_path)
    assert estimate == pytest.approx(len(requests(address)), rel=0.25, abs=4)


def test_processing_on_the_main_thread_hears_the_server_too(user, server, short_pauses, tmp_path):
    layer = web_layer(user, address := f"{server}/503.processing")
    area = QgsReferencedRectangle(user.canvas.extent(), user.project.crs())
    with pytest.raises(QgsProcessingException, match="503 Service Unavailable"):
        processing.run(
            "dpbfn:extractroads",
            {"INPUT": layer, "EXTENT": area, "OUTPUT": str(tmp_path / "a.tif")},
        )
    assert len(requests(address)) <= 8
