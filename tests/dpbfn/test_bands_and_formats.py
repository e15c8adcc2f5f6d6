"""Which bands are the colours, and files that hold their imagery in an unusual way."""

import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine

import dpbfn
from dpbfn.imagery.scene import Scene
from dpbfn.inputs import BandRange, Imagery
from dpbfn.shared.band_choice import Band, choose_bands
from dpbfn.shared.errors import InputError, PixelSizeNeededError
from tests.dpbfn.support import CRS, TRANSFORM, read, write_raster


@pytest.fixture
def rgb(town):
    return town.rgb[:200, :300]


def seen(path, **options):
    with Scene(Imagery(str(path), **options), 1.0) as scene:
        return scene.read(scene.window)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("blue, green, red, nir", (3, 2, 1)),
        ("B, G, R, N", (3, 2, 1)),
        ("Red, Green, NIR, RedEdge", (1, 2, 2)),
        ("Near infra-red, Red edge, Red band, Green band", (3, 4, 4)),
        ("coastal_blue, blue, green_i, green, yellow, red, rededge, nir", (6, 4, 2)),
        ("B2 (Blue), B3 (Green), B4 (Red)", (3, 2, 1)),
        ("nir, red", (2,)),
        ("842 nm, 475nm, 0.56 um, 668 nm", (4, 3, 2)),
        ("one, two, three, four", (1, 2, 3)),
    ],
)
def test_names_win_over_the_tags_that_gdal_gives_any_three_bytes(names, expected):
    tags = ["red", "green", "blue"] * (names.count(",") > 1) + ["undefined"] * 8
    bands = [Band(name, tag, {}) for name, tag in zip(names.split(", "), tags, strict=False)]
    assert choose_bands(bands, None, "a").numbers == expected


@pytest.mark.parametrize(
    ("key", "domain", "scale"),
    [("wavelength", None, 1), ("CENTRAL_WAVELENGTH_UM", "IMAGERY", 1e-3)],
)
def test_wavelengths_choose_the_bands_and_the_result_says_so(rgb, tmp_path, key, domain, scale):
    def tag(file):
        for band, nm in enumerate((444, 475, 531, 560, 705, 668), 1):
            file.update_tags(band, ns=domain, **{key: nm * scale})

    pixels = np.dstack([255 - rgb, rgb])[..., [0, 5, 1, 4, 2, 3]]
    path = write_raster(tmp_path / "a.tif", pixels, edit=tag)
    assert (seen(path).rgb == rgb).all()
    said = dpbfn.extract(path, tmp_path / "out", centrelines=False).bands
    assert said == "Bands 6, 4, 2 as red, green, blue (by wavelength)"


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535)])
def test_grey_with_zero_as_white_is_read_like_other_grey(rgb, tmp_path, dtype, white):
    grey = rgb[..., 1].astype(dtype)
    negative = write_raster(tmp_path / "a.tif", white - grey, photometric="miniswhite")
    assert (seen(negative).rgb == seen(write_raster(tmp_path / "b.tif", grey)).rgb).all()


def test_a_transparent_colour_needs_all_of_its_bands(rgb, tmp_path):
    pixels = rgb.copy()
    pixels[5, 5], pixels[6, 6] = (1, 2, 3), (1, 2, 4)
    colour = tuple(BandRange(band, band, band) for band in (1, 2, 3))
    valid = seen(write_raster(tmp_path / "a.tif", pixels), transparent=(colour,)).valid
    assert np.argwhere(~valid).tolist() == [[5, 5]]


def test_a_zip_with_one_raster_is_read_and_several_are_named(rgb, tmp_path):
    image = write_raster(tmp_path / "a.tif", rgb)
    with zipfile.ZipFile(path := tmp_path / "a b.ZIP", "w") as archive:
        archive.write(image, "delivery/ortho.TIF")
        for name in ("readme.txt", "preview.jpg", "__MACOSX/delivery/._ortho.TIF"):
            archive.writestr(name, "no raster")
    assert (seen(path).rgb == rgb).all()
    with zipfile.ZipFile(path, "a") as archive:
        archive.write(image, "other.tif")
    with pytest.raises(InputError, match="several rasters") as refusal:
        seen(path)
    assert (seen(str(refusal.value).split(", ")[-1]).rgb == rgb).all()


@pytest.mark.parametrize("names", [None, ("blue", "green", "red"), ("rain", "wind", "heat")])
def test_netcdf_variables_are_joined_if_they_are_colours(rgb, tmp_path, names):
    def name(file):
        for band, variable in enumerate(names or (), 1):
            file.update_tags(band, NETCDF_VARNAME=variable)

    plain = write_raster(tmp_path / "a.tif", rgb[..., ::-1] if names else rgb, edit=name)
    rasterio.shutil.copy(plain, path := tmp_path / "a & b.nc", driver="netCDF")
    if names and "red" not in names:
        with pytest.raises(InputError, match=r"several rasters.*:wind"):
            seen(path)
    else:
        with Scene(Imagery(str(path)), 1.0) as scene:
            assert (scene.read(scene.window).rgb == rgb).all()
            assert scene.grid.transform == TRANSFORM


@pytest.mark.parametrize(("code", "codec"), [(50002, "JPEG XL"), (34712, "")])
def test_a_missing_codec_is_named(rgb, tmp_path, code, codec):
    path = write_raster(tmp_path / "a.tif", rgb)
    entry = b"\x03\x01\x03\x00\x01\x00\x00\x00"  # the TIFF tag Compression
    path.write_bytes(path.read_bytes().replace(entry + b"\1\0", entry + code.to_bytes(2, "little")))
    with pytest.raises(InputError, match=f"a.tif is compressed with {codec}.*cannot decode"):
        seen(path)


@pytest.mark.parametrize(("unit", "metres"), [("metre", 1), ("yard", 0.9144)])
def test_a_local_crs_gives_the_pixel_size(rgb, tmp_path, unit, metres):
    crs = f'LOCAL_CS["Site grid",UNIT["{unit}",{metres}]]'
    path = write_raster(tmp_path / "a.tif", rgb, TRANSFORM * Affine.scale(1 / metres), crs)
    found = dpbfn.extract(path, tmp_path / "out")
    assert found.area_km2 == pytest.approx(0.06) and found.length_km > 0.3


def test_a_placeholder_crs_gives_no_pixel_size(rgb, tmp_path):
    crs = 'LOCAL_CS["Undefined Cartesian SRS",UNIT["metre",1]]'
    with pytest.raises(PixelSizeNeededError):
        seen(write_raster(tmp_path / "a.tif", rgb, crs=crs))


def test_a_world_file_s_prj_gives_the_crs(rgb, tmp_path):
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        path = write_raster(tmp_path / "a.png", rgb, driver="PNG", worldfile=True)
    path.with_suffix(".prj").write_text(rasterio.CRS.from_string(CRS).to_wkt(version="WKT1_ESRI"))
    with rasterio.open(dpbfn.extract(path, tmp_path / "out").mask) as mask:
        assert mask.crs == CRS and mask.transform == TRANSFORM


def test_a_sparse_mosaic_is_costed_by_its_files(rgb, tmp_path):
    write_raster(tmp_path / "a.tif", rgb)
    size = 'xSize="300" ySize="200"'
    bands = "".join(
        '<VRTRasterBand dataType="Byte">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">a.tif</SourceFilename><SourceBand>'
            f'{band}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{at}" yOff="{at}" {size}/></SimpleSource>'
            for at in (0, 3700)
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    (path := tmp_path / "a.vrt").write_text(
        f'<VRTDataset rasterXSize="4000" rasterYSize="3900"><SRS>{CRS}</SRS>'
        f"<GeoTransform>{str(TRANSFORM.to_gdal())[1:-1]}</GeoTransform>{bands}</VRTDataset>"
    )
    found = dpbfn.extract(path, tmp_path / "out")
    assert found.area_km2 == pytest.approx(0.12, rel=0.01)
    assert (read(found.mask) != 255).sum() == 120_000
