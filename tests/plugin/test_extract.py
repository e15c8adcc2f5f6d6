"""One click, from the installed zip to a layer."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsRasterRange,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest
from qgis.utils import iface

import dpbfn_roads
from dpbfn_roads.dpbfn.shared.events import Feedback
from dpbfn_roads.plugin.gui import prompts
from dpbfn_roads.plugin.layers import areas, fetching
from dpbfn_roads.plugin.layers.imagery import ImagerySource
from dpbfn_roads.plugin.layers.provider_reader import ProviderReader
from tests.plugin.driving import CRS, SIZE, iou, pixels, place

GOOD_IOU = 0.7


def polygon_layer(*boxes):
    layer = QgsVectorLayer(f"Polygon?crs={CRS}", "areas", "memory")
    for left, top, right, bottom in boxes:
        feature = QgsFeature()
        feature.setGeometry(
            QgsGeometry.fromRect(QgsRectangle(place(left, top), place(right, bottom)))
        )
        layer.dataProvider().addFeature(feature)
    return layer


def test_one_click_gives_a_mask_exactly_on_the_imagery(user, imagery, truth):
    assert Path(dpbfn_roads.__file__).is_relative_to(QgsApplication.qgisSettingsDirPath())
    user.extract()
    layer = user.layer("mask")
    assert (layer.crs(), layer.extent()) == (imagery.crs(), imagery.extent())
    mask = pixels(layer.source())
    assert mask.shape == truth.shape and iou(mask, truth) > GOOD_IOU
    shifted = [iou(np.roll(mask, step, axis), truth) for axis in (0, 1) for step in (-1, 1)]
    assert iou(mask, truth) > max(shifted)
    assert user.layer("centrelines").featureCount() > 20
    assert not {"torch", "rasterio", "openvino"} & set(sys.modules)


def test_the_mask_is_drawn_on_the_roads_and_is_clear_elsewhere(user, imagery, truth):
    col = 150
    row = np.flatnonzero(truth[:, col])[3]
    user.look_at(col - 60, row - 60, col + 60, row + 60)
    road, field = user.colour_at(col, row + 1.8), user.colour_at(col, row + 45)
    user.extract()
    assert (user.colour_at(col, row + 45) == field).all()
    red, _, blue = user.colour_at(col, row + 1.8) - road
    assert red > 30 and blue < -30


def test_the_toolbar_and_the_raster_menu_open_the_dock(user):
    submenus = [action.menu() for action in iface.rasterMenu().actions() if action.menu()]
    assert any(user.plugin.action in menu.actions() for menu in submenus)
    user.dock.close()
    user.click(iface.pluginToolBar().widgetForAction(user.plugin.action))
    assert user.dock.isVisible()


def test_the_dock_says_what_to_do_in_each_state(user, scene, qtbot):
    panel = user.panel("extract")
    qtbot.waitUntil(lambda: "Add aerial" in panel.status.text())
    assert not panel.button.isEnabled() and not panel.result.isVisible()
    assert not user.tool_button("brush").isEnabled() and not user.panel("setup").isVisible()
    user.add(scene / "scene.tif")
    user.look_at()
    qtbot.waitUntil(lambda: panel.status.text().startswith("Runs on: "), timeout=60_000)
    assert user.tool_button("brush").isEnabled()
    assert not user.tool_button("trace").isEnabled()
    qtbot.mouseClick(panel.button, Qt.MouseButton.LeftButton)
    assert panel.progress.isVisible() and not panel.button.isEnabled()
    assert any(t.description() == "Extracting roads" for t in QgsApplication.taskManager().tasks())
    user.settle()
    assert panel.button.isEnabled() and panel.result.isVisible() and not panel.progress.isVisible()
    assert user.tool_button("trace").isEnabled()


def test_imagery_follows_the_topmost_visible_raster_but_never_an_output(
    user, imagery, result, scene
):
    assert user.imagery is imagery
    other = user.add(scene / "truth.tif", "other")
    root = user.project.layerTreeRoot()
    top = next(layer for layer in root.layerOrder() if layer in (imagery, other))
    assert user.imagery is top
    root.findLayer(top).setItemVisibilityChecked(False)
    QTest.qWait(20)
    assert user.imagery is (other if top is imagery else imagery)
    assert len(user.offered_imagery) == 2


def test_a_place_gives_the_same_pixels_in_any_view(user, result):
    whole = user.mask()
    user.look_at(250, 270, 400, 380, crs="EPSG:4326")
    user.canvas.setRotation(30)
    user.extract()
    part = user.mask()
    seen = part != 255
    assert seen[325, 325] and 0.03 < seen.mean() < 0.6
    assert (part[seen] == whole[seen]).all()


def test_selected_polygons_bound_the_result(user, imagery):
    polygons = user.add(polygon_layer((100, 100, 300, 200), (400, 400, 600, 600)))
    panel = user.panel("extract")
    user.choose(panel.area, "polygons")
    panel.selected_only.setChecked(True)
    assert user.extract() is None
    assert "Nothing is selected in areas" in user.errors()[0]
    polygons.selectByIds([1])
    user.extract()
    panel.selected_only.setChecked(False)
    assert np.array_equal(np.argwhere(user.mask() != 255)[[0, -1]], [[100, 100], [199, 299]])


def test_a_view_that_misses_the_layer_is_explained_with_its_name_as_text(user, imagery):
    imagery.setName("<b>Süd & Co</b>")
    user.look_at(5000, 5000, 5100, 5100)
    assert user.extract() is None
    assert user.errors()[0].startswith("<b>Süd & Co</b> is not in the view")


@pytest.mark.parametrize("crs", ["EPSG:4326", "+proj=ortho +lat_0=40 +lon_0=-70", "ESRI:54009"])
def test_a_view_larger_than_the_globe_still_finds_the_layer(user, imagery, crs):
    user.project.setCrs(
        system := QgsCoordinateReferenceSystem(crs if ":" in crs else f"PROJ:{crs}")
    )
    reach = 400 if system.isGeographic() else 3e7
    user.canvas.setExtent(QgsRectangle(-reach, -reach, reach, reach))
    assert areas.in_view(user.canvas, imagery).area() == pytest.approx(SIZE**2, rel=0.001)


def test_the_slider_previews_then_stores_a_new_mask_without_the_network(user, result):
    probability = Path(user.layer("probability").source())
    written, before, slider = (
        probability.stat().st_mtime_ns,
        user.mask(),
        user.panel("extract").result.slider,
    )
    user.project.layerTreeRoot().findLayer(user.layer("centrelines")).setItemVisibilityChecked(
        False
    )
    user.drawn()
    picture = user.canvas.grab().toImage()
    slider.setSliderDown(True)
    slider.setValue(95)
    user.drawn()
    assert user.canvas.grab().toImage() != picture
    assert (user.mask() == before).all()
    slider.setSliderDown(False)
    assert (user.mask() == (pixels(probability) / 254 >= 0.95)).all()
    assert user.mask().sum() < before.sum() and probability.stat().st_mtime_ns == written
    assert user.project.layerTreeRoot().findLayer(user.layer("mask")).isVisible()


def test_results_are_kept_apart_and_can_be_deleted_with_their_files(user, result, questions):
    first = Path(user.layer("mask").source())
    second_result = user.extract()
    second = Path(user.layer("mask").source())
    assert first.exists() and first.parent != second.parent and second_result.name != result.name
    user.press("Delete this result")
    assert second_result.name in questions[0]
    assert not second.parent.exists() and first.exists() and user.result is result
    assert [group.name() for group in user.project.layerTreeRoot().findGroups()] == [result.name]


def test_extending_joins_views_into_one_network(user, result):
    whole, lines = user.mask(), user.layer("centrelines").featureCount()
    user.look_at(-300, -20, 340, 660)
    user.canvas.setExtent(
        QgsRectangle(place(340 - user.canvas.extent().width(), -20), place(340, 660))
    )
    user.extract()
    assert (user.mask() == 255).any()
    user.canvas.setCenter(place(300 + user.canvas.extent().width() / 2, 320))
    user.press("Extend this result")
    assert (user.mask() == whole).all()
    assert user.layer("centrelines").featureCount() == lines
    assert len(user.results) == 2


def test_the_crs_no_data_and_bands_set_in_qgis_win(user, scene, truth, tmp_path):
    """The file has no CRS, noise in band 1, its colours in bands 4, 3, 2, and a grey collar."""
    source = gdal.Open(str(scene / "scene.tif"))
    bands = np.concatenate(
        [np.random.default_rng(0).integers(0, 255, (1, SIZE, SIZE)), source.ReadAsArray()[::-1]]
    )
    bands[1:, :100] = 77
    file = gdal.GetDriverByName("GTiff").Create(
        str(tmp_path / "a #1 ü.tif"), SIZE, SIZE, 4, options=["PHOTOMETRIC=MINISBLACK"]
    )
    file.SetGeoTransform(source.GetGeoTransform())
    file.WriteArray(bands)
    file.Close()
    layer = user.add(tmp_path / "a #1 ü.tif")
    layer.setCrs(QgsCoordinateReferenceSystem(CRS))
    for band in (2, 3, 4):
        layer.dataProvider().setUserNoDataValue(band, [QgsRasterRange(77, 77)])
    layer.renderer().setRedBand(4)
    layer.renderer().setGreenBand(3)
    layer.renderer().setBlueBand(2)
    user.look_at()
    user.extract()
    mask = user.mask()
    assert (mask[:100] == 255).all() and (mask[100:] != 255).mean() > 0.999
    assert iou(mask, truth) > GOOD_IOU


def test_an_image_with_no_georeference_asks_for_its_pixel_size(
    user, scene, truth, tmp_path, monkeypatch
):
    gdal.Translate(
        str(tmp_path / "photo.png"), str(scene / "scene.tif"), width=2 * SIZE, height=2 * SIZE
    )
    (tmp_path / "photo.png.aux.xml").unlink()
    layer = user.add(tmp_path / "photo.png", "photo")
    user.canvas.setExtent(layer.extent())
    asked = []
    monkeypatch.setattr(prompts, "pixel_size", lambda _, name: asked.append(name) or 0.5)
    user.extract()
    user.extract()
    assert asked == ["photo"] and user.layer("mask").extent() == layer.extent()
    mask = gdal.Open(user.layer("mask").source())
    assert mask.RasterXSize == round(SIZE / 0.65)
    assert iou(mask.ReadAsArray(buf_xsize=SIZE, buf_ysize=SIZE), truth) > GOOD_IOU


@pytest.mark.parametrize(
    ("driver", "suffix"), [("GPKG", "gpkg"), ("MBTiles", "mbtiles"), ("ENVI", "bil")]
)
def test_containers_and_formats_that_qgis_reads_for_the_engine(
    user, scene, truth, tmp_path, driver, suffix
):
    options = ["ZOOM_LEVEL_STRATEGY=UPPER"] if driver == "MBTiles" else []
    gdal.Translate(
        str(path := tmp_path / f"scene.{suffix}"),
        str(scene / "scene.tif"),
        format=driver,
        creationOptions=options,
    )
    user.add(path)
    user.look_at()
    user.extract()
    assert iou(user.mask(), truth) > GOOD_IOU - 0.05


def test_a_real_tile(user, data, tmp_path):
    # A copy, since QGIS writes statistics beside a raster.
    layer = user.add(shutil.copy(data / "massachusetts/val/images/val_01.tif", tmp_path))
    user.project.setCrs(layer.crs())
    user.canvas.setExtent(layer.extent().buffered(10))
    user.extract()
    labels = pixels(data / "massachusetts/val/labels/val_01.tif")
    assert iou(pixels(user.layer("mask").source()), labels) > 0.5


@pytest.mark.parametrize("form", ["alpha", "nan", "control points"])
def test_no_data_is_kept_in_files_that_qgis_reads_for_the_engine(
    user, scene, truth, tmp_path, form
):
    options = {
        "alpha": {
            "bandList": [1, 2, 3, "mask"],
            "colorInterpretation": ["red", "green", "blue", "alpha"],
        },
        "nan": {"outputType": gdal.GDT_Float32},
        "control points": {
            "noData": 0,
            "outputSRS": CRS,
            "GCPs": [
                gdal.GCP(*place(col, row), 0, col, row)
                for col, row in ((0, 0), (SIZE, 0), (0, SIZE))
            ],
        },
    }[form]
    path = tmp_path / ("a.tif" if form == "control points" else "a.gtiff")
    file = gdal.Translate(str(path), str(scene / "scene.tif"), format="GTiff", **options)
    values = file.ReadAsArray()
    values[:, :100] = np.nan if form == "nan" else 0
    file.WriteArray(values)
    file.Close()
    user.add(path)
    user.look_at()
    user.extract()
    mask = user.mask()
    assert (mask[:99] == 255).all() and (mask[101:] != 255).all() and iou(mask, truth) > GOOD_IOU


def test_a_paletted_file_that_qgis_reads_for_the_engine_keeps_its_colours(user, scene, tmp_path):
    indexes = np.random.default_rng(0).integers(0, 2, (64, 64), np.uint8)
    file = gdal.Translate(
        "", str(scene / "scene.tif"), format="MEM", srcWin=[0, 0, 64, 64], bandList=[1]
    )
    table = gdal.ColorTable()
    table.SetColorEntry(0, (200, 10, 30))
    table.SetColorEntry(1, (5, 90, 250))
    file.GetRasterBand(1).SetColorTable(table)
    file.GetRasterBand(1).SetColorInterpretation(gdal.GCI_PaletteIndex)
    file.GetRasterBand(1).WriteArray(indexes)
    gdal.Translate(str(tmp_path / "scan.gtiff"), file, format="GTiff")
    source = ImagerySource(user.add(tmp_path / "scan.gtiff"), None, 1.0)
    colours = pixels(source.imagery(tmp_path, Feedback()).path)[:3].transpose(1, 2, 0)
    assert (colours == np.array([(200, 10, 30), (5, 90, 250)])[indexes]).all()


def test_a_failed_first_chunk_does_not_blank_deep_imagery(user, scene, tmp_path, monkeypatch):
    path = str(tmp_path / "deep.bil")
    gdal.Translate(path, str(scene / "scene.tif"), format="ENVI", outputType=gdal.GDT_UInt16)
    monkeypatch.setattr(fetching, "CHUNK_PX", 320)
    read, first = ProviderReader._values, []

    def failing(reader, extent, *rest):
        first[:] = first or [extent]
        return None if extent == first[0] else read(reader, extent, *rest)

    monkeypatch.setattr(ProviderReader, "_values", failing)
    found = pixels(ImagerySource(user.add(path), None, 1.0).imagery(tmp_path, Feedback()).path)
    assert (found[3] > 0).mean() == pytest.approx(0.75)
