"""Raster layers of many kinds, as the engine gets them."""

import numpy as np
import pytest
from osgeo import gdal, osr
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsRasterLayer,
    QgsRasterTransparency,
)

from dpbfn_roads.dpbfn.shared.events import Feedback
from dpbfn_roads.plugin.common import NAME
from dpbfn_roads.plugin.layers.imagery import ImagerySource
from tests.plugin.driving import CORNER, CRS, SIZE, iou, on_scene, pixels

GOOD_IOU = 0.65
#: The engine is given files by their suffix, so QGIS reads this one for it.
BOTH_ROUTES = pytest.mark.parametrize("suffix", ["tif", "gtiff"])


@pytest.fixture(scope="module")
def rgb(scene):
    return pixels(scene / "scene.tif")


def write(path, bands, names=(), options=(), crs=CRS, driver="GTiff"):
    kind = gdal.GetDataTypeByName(bands.dtype.name.replace("uint8", "Byte"))
    file = gdal.GetDriverByName("MEM").Create("", *bands.shape[:0:-1], len(bands), kind)
    file.SetGeoTransform((CORNER[0], 1, 0, CORNER[1], 0, -1))
    file.SetProjection(osr.GetUserInputAsWKT(crs) if crs else "")
    file.WriteArray(bands if len(bands) > 1 else bands[0])
    for number, name in enumerate(names, 1):
        file.GetRasterBand(number).SetDescription(name)
    gdal.Translate(str(path), file, format=driver, creationOptions=list(options))
    return path


def extracted(user, layer):
    user.add(layer)
    user.look_at()
    user.extract()
    return user.mask()


@BOTH_ROUTES
def test_band_names_win_over_the_default_style_and_are_shown(user, rgb, truth, tmp_path, suffix):
    logged = []

    def log(text, tag, _):
        logged.extend([text] * (tag == NAME))

    bands = np.concatenate([255 - rgb[:1], rgb[::-1]]) * np.uint16(8)
    path = write(tmp_path / f"a.{suffix}", bands, ("NIR", "Blue", "Green", "Red"))
    QgsApplication.messageLog().messageReceived.connect(log)
    mask = extracted(user, path)
    QgsApplication.messageLog().messageReceived.disconnect(log)
    assert iou(mask, truth) > GOOD_IOU
    said = "Bands 4, 3, 2 as red, green, blue (by name)."
    assert said in user.panel("extract").status.text() and f"scene: {said}" in logged
    assert user.messages(Qgis.MessageLevel.Warning) == []


def test_qgis_follows_wavelengths_and_a_zero_that_is_white(user, rgb, tmp_path):
    path = write(tmp_path / "a.bsq", np.concatenate([0 * rgb[:1], rgb[::-1]]), driver="ENVI")
    with path.with_suffix(".hdr").open("a") as header:
        header.write("wavelength units = Micrometers\nwavelength = {0.40, 0.48, 0.56, 0.66}\n")
    negative = write(tmp_path / "b.gtiff", 255 - rgb[:1], options=["PHOTOMETRIC=MINISWHITE"])
    styled = user.add(write(tmp_path / "c.gtiff", 255 - rgb[:1]))
    styled.renderer().setGradient(styled.renderer().Gradient.WhiteToBlack)
    for layer, expected in (
        (user.add(path), rgb),
        (user.add(negative), rgb[:1]),
        (styled, rgb[:1]),
    ):
        found = pixels(ImagerySource(layer, None, 1.0).imagery(tmp_path, Feedback()).path)
        assert (found[:-1] == expected).all()


@BOTH_ROUTES
def test_what_the_style_hides_and_a_collar_are_no_data(user, rgb, truth, tmp_path, suffix):
    bands, hidden = rgb.copy(), np.zeros(truth.shape, bool)
    bands[:, :60] = 255
    bands[:, 300:320, 300:320] = np.reshape((250, 0, 250), (3, 1, 1))
    hidden[:60] = hidden[300:320, 300:320] = True
    layer = QgsRasterLayer(str(write(tmp_path / f"a.{suffix}", bands)), "scene")
    lists, colour = QgsRasterTransparency(), QgsRasterTransparency.TransparentThreeValuePixel
    half_hidden = colour(*map(float, rgb[:, 400, 400]), 0.5)
    lists.setTransparentThreeValuePixelList([colour(250, 0, 250, 0), half_hidden])
    layer.renderer().setRasterTransparency(lists)
    assert ((extracted(user, layer) == 255) == hidden).all()


@pytest.mark.parametrize("options", [["COMPRESS=JXL"], ["COMPRESS=JPEG", "NBITS=12"]])
def test_qgis_reads_codecs_that_the_engine_lacks(user, rgb, truth, tmp_path, options):
    codec = options[0].removeprefix("COMPRESS=")
    if codec not in gdal.GetDriverByName("GTiff").GetMetadataItem("DMD_CREATIONOPTIONLIST"):
        pytest.skip(f"The GDAL of this QGIS lacks {codec} too.")
    bands = rgb * np.uint16(14) if "NBITS=12" in options else rgb
    path = write(tmp_path / "a.tif", bands, options=options)
    assert iou(extracted(user, path), truth) > GOOD_IOU
    gdal.BuildVRT(str(tmp_path / "a.vrt"), [str(path)]).FlushCache()
    assert ImagerySource(user.add(tmp_path / "a.vrt"), None, 1.0).fetch is not None


def test_the_stretch_and_fill_of_fetched_imagery_ignore_the_view(user, rgb, tmp_path):
    """Ground that brightens eastwards, with a collar, and a saturated roof 300 m long."""
    bands = (np.tile(rgb, (1, 1, 5)) * np.linspace(2, 9, 5 * SIZE)).astype(np.uint16)
    bands[:, :40] = bands[:, 150:550, 400:900] = 4095
    user.add(write(tmp_path / "a.gtiff", bands))
    found = []
    for view in ((0, 0, SIZE, SIZE), (380, 250, 480, 350)):
        user.look_at(*view)
        user.extract()
        found.append(on_scene(user.layer("probability").source()))
    whole, part = found
    assert (whole[:40] == 255).all() and (whole[44:] != 255).all()
    assert (part[250:350, 380:480] == whole[250:350, 380:480]).all()


def test_one_variable_of_a_netcdf_file_brings_the_other_colours(user, rgb, truth, tmp_path):
    path = write(tmp_path / "a.nc", rgb, driver="netCDF")
    assert iou(extracted(user, f'NETCDF:"{path}":Band2'), truth) > GOOD_IOU
    assert "Bands 1, 2, 3" in user.panel("extract").status.text()


def test_a_local_crs_gives_the_pixel_size(user, rgb, truth, tmp_path):
    crs = 'LOCAL_CS["Site grid",UNIT["yard",0.9144],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
    layer = user.add(write(tmp_path / "a.tif", rgb, crs=crs))
    assert ImagerySource(layer, None, 1.0).area_km2 == pytest.approx((SIZE * 0.9144) ** 2 / 1e6)
    user.project.setCrs(layer.crs())
    user.canvas.setExtent(layer.extent())
    user.extract()
    assert iou(pixels(user.layer("mask").source()), truth) > GOOD_IOU
    # QGIS says this of any layer in a local CRS, and QGIS 3.40 again as it draws each.
    user.drawn()
    assert all(text.startswith("No transform") for text in user.errors())


def test_a_world_file_s_prj_gives_the_crs(user, rgb, truth, tmp_path):
    path = write(tmp_path / "a.png", rgb, options=["WORLDFILE=YES"], crs=None, driver="PNG")
    (tmp_path / "a.png.aux.xml").unlink(missing_ok=True)
    crs = QgsCoordinateReferenceSystem(CRS)
    path.with_suffix(".prj").write_text(crs.toWkt(crs.WktVariant.WKT1_ESRI))
    assert iou(extracted(user, path), truth) > GOOD_IOU
    assert user.layer("mask").crs() == user.imagery.crs() == crs


def test_a_sparse_mosaic_is_costed_by_its_files(user, scene, tmp_path):
    bounds = (CORNER[0], CORNER[1] - 50_000, CORNER[0] + 50_000, CORNER[1])
    path = str(tmp_path / "a.vrt")
    gdal.BuildVRT(path, [str(scene / "scene.tif")], outputBounds=bounds).FlushCache()
    source = ImagerySource(QgsRasterLayer(path, "mosaic"), None, 1.0)
    assert source.area_km2 == pytest.approx(SIZE**2 / 1e6, rel=0.01)
