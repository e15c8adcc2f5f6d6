"""An update from end to end, on the generated town."""

from functools import partial

import numpy as np
import pyogrio
import pytest
import shapely
from shapely import LineString
from typer.testing import CliRunner

import dpbfn
from dpbfn import jobs
from dpbfn.cli import app
from dpbfn.geo import ground
from dpbfn.geo.vector_writing import FeatureWriter
from dpbfn.inputs import Imagery, Lines
from dpbfn.pipelines import learn, train
from dpbfn.shared.comparing import Compare
from dpbfn.shared.errors import CancelledError, DpbfnError
from dpbfn.shared.events import Feedback, Progress
from dpbfn.shared.updating import Update
from tests.dpbfn.support import (
    CRS,
    files_in,
    on_map,
    read_lines,
    write_corrections,
    write_raster,
    write_vector,
)

SHIFT = np.array([5, -3])
#: Lines of the layer where the imagery has no road, each on its own ground.
GHOSTS = {"meadow": 160, "wood": 310, "tunnel": 460, "no imagery": 610}


def ghost(row):
    return LineString([(660, row), (780, row)])


@pytest.fixture(scope="module")
def streets(town):
    """The layer's lines, and the street that it lacks: three lines on end, across two roads."""
    left, top, right, _ = shapely.bounds(town.lines).T
    lost = (right - left > 100) & (abs(top - 225) < 60) & (left > 20) & (right < 620)
    assert lost.sum() == 3
    return town.lines[~lost], shapely.line_merge(shapely.multilinestrings(town.lines[lost]))


def in_layer(lines, crs=CRS):
    return ground.reproject(shapely.transform(on_map(lines), lambda xy: xy + SHIFT), CRS, crs)


@pytest.fixture(scope="module")
def updated(town, streets, tmp_path_factory):
    """The town has countryside to its east, and the layer is in degrees and reaches far off."""
    folder, random = tmp_path_factory.mktemp("update"), np.random.default_rng(0)
    east = np.full((640, 160, 3), (110, 140, 80)) + random.normal(0, 2, (640, 160, 1))
    crowns = random.uniform(0.6, 1.4, (40, 54, 1)).repeat(3, 0).repeat(3, 1)[:, :160]
    east[250:370], east[560:] = crowns * (62, 88, 52), 0
    rgb = np.hstack([town.rgb, east.astype(np.uint8)])
    image = write_raster(folder / "town.tif", rgb, nodata=0)
    lines = [*streets[0], *map(ghost, GHOSTS.values()), LineString([(9000, 0), (9100, 0)])]
    names = [*["Main Street"] * len(streets[0]), *GHOSTS, "far"]
    roads = write_vector(
        folder / "roads.gpkg",
        in_layer(np.array(lines), "EPSG:4326"),
        "EPSG:4326",
        name=names,
        tunnel=["yes" if name == "tunnel" else "no" for name in names],
        length_m=range(len(names)),
    )
    return dpbfn.update(image, roads, folder / "out", learn=False), roads


def test_the_missing_street_is_offered_whole_where_the_layer_would_have_it(updated, streets):
    result, _ = updated
    (line,), fields = read_lines(result.output, "new")
    assert pyogrio.read_info(result.output, layer="new")["crs"] == "EPSG:4326"
    assert ground.reproject(line, "EPSG:4326", CRS).hausdorff_distance(in_layer(streets[1])) < 3
    assert fields["length_m"] == pytest.approx(streets[1].length, rel=0.02)
    assert 4 < fields["width_m"] < 10 and fields["confidence"] > 0.8
    assert (result.offset.east_m, result.offset.north_m) == pytest.approx(SHIFT, abs=1)


def test_merged_is_the_whole_layer_and_shares_a_vertex_at_every_join(updated):
    result, roads = updated
    (old, old_fields), (merged, fields) = read_lines(roads), read_lines(result.output, "merged")
    assert list(fields) == list(old_fields) and list(fields["name"]) == [*old_fields["name"], None]
    assert shapely.hausdorff_distance(merged[:-1], old).max() < 1e-12
    vertices = set(map(tuple, shapely.get_coordinates(merged[:-1])))
    shared = [number for number, xy in enumerate(merged[-1].coords) if xy in vertices]
    assert len(shared) == 4 and (shared[0], shared[-1]) == (0, len(merged[-1].coords) - 1)


def test_only_a_line_on_open_ground_is_not_seen_and_it_keeps_its_fields(updated, streets):
    _, fields = read_lines(updated[0].output, "not_seen")
    assert list(fields["name"]) == ["meadow"] and fields["length_m"] == pytest.approx(120, abs=10)
    assert fields["layer_length_m"] == len(streets[0]) == fields["layer_fid"] - 1


def test_a_shapefile_keeps_its_heights_parts_and_awkward_fields(image, town, streets, tmp_path):
    whole = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(streets[0])))
    lines = shapely.force_3d(on_map(whole), 250)
    lines = np.append(lines[2:], shapely.multilinestrings(lines[:2]))
    columns = [np.ones(len(lines), int), np.full(len(lines), "x", object)]
    options = {"geometry_type": "LineString Z", "crs": CRS}
    pyogrio.raw.write(
        tmp_path / "r.shp", shapely.to_wkb(lines), columns, ["fid", "geom"], **options
    )
    result = dpbfn.update(image, tmp_path / "r.shp", tmp_path, learn=False)
    merged, fields = read_lines(result.output, "merged")
    assert len(merged) == len(lines) + 1 and set(fields["geom"][:-1]) == {"x"}
    assert set(shapely.get_coordinates(merged, include_z=True)[:, 2]) == {250}
    assert set(shapely.get_type_id(merged)) == {shapely.GeometryType.MULTILINESTRING}


@pytest.mark.parametrize("batch", [10, 10_000])
def test_merged_keeps_keys_and_times(image, streets, tmp_path, monkeypatch, batch):
    monkeypatch.setattr(FeatureWriter, "BATCH", batch)
    count, path = len(streets[0]), tmp_path / "r.gpkg"
    columns = [np.arange(count) * 10 + 5, np.full(count, "2020-05-06T07:08", "datetime64[ms]")]
    options = {"geometry_type": "LineString", "crs": CRS, "layer_options": {"FID": "id"}}
    options["gdal_tz_offsets"] = {"edited": np.full(count, 100)}
    pyogrio.raw.write(
        path, shapely.to_wkb(on_map(streets[0])), columns, ["id", "edited"], **options
    )
    output = dpbfn.update(image, path, tmp_path, learn=False).output
    meta, ids, _, (times,) = pyogrio.raw.read(
        output, layer="merged", return_fids=True, datetime_as_string=True
    )
    assert list(ids) == [*columns[0], columns[0][-1] + 1] and meta["ogr_types"] == ["OFTDateTime"]
    assert times[0] == "2020-05-06T07:08:00Z" and times[-1] is None


def test_the_command_goes_on_without_learning_from_too_little_road(image, streets, tmp_path):
    roads = write_vector(tmp_path / "r.gpkg", on_map(streets[0][:3]))
    arguments = ["update", str(image), str(roads), "-o", str(tmp_path / "out")]
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == 0 and "too little road" in done.output
    assert files_in(tmp_path / "out") == ["update.gpkg"]
    new = read_lines(tmp_path / "out/update.gpkg", "new")
    assert shapely.length(new[0]).sum() > 4000 and (np.diff(new[1]["confidence"]) <= 0).all()
    assert "Use --overwrite" in CliRunner().invoke(app, arguments).output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[:0], "holds no lines"),
        (lambda lines: shapely.buffer(lines, 3), "holds no lines"),
        (lambda lines: shapely.transform(lines, lambda xy: xy + 5000), "do not overlap"),
        (lambda lines: shapely.transform(lines, lambda xy: xy + 60), "at any offset up to 30 m"),
    ],
)
def test_a_layer_that_cannot_be_updated_is_told_why(image, town, tmp_path, change, message):
    roads = write_vector(tmp_path / "r.gpkg", on_map(change(town.lines)))
    with pytest.raises(DpbfnError, match=message):
        dpbfn.update(image, roads, tmp_path, learn=False)
    assert files_in(tmp_path) == ["r.gpkg"]


def test_a_learnt_model_is_kept_and_gives_the_same_offers_again(
    image, streets, tmp_path, monkeypatch
):
    monkeypatch.setattr(learn, "learn_from_lines", partial(learn.learn_from_lines, seconds=2))
    monkeypatch.setattr(train, "int8_graph", lambda *_: None)  # which takes ten seconds
    roads = write_vector(tmp_path / "r.gpkg", in_layer(streets[0]))
    fixes = write_corrections(tmp_path / "c.gpkg", ("not_road", shapely.box(110, 110, 140, 140)))
    first = dpbfn.update(image, roads, tmp_path / "a", corrections=fixes)
    assert files_in(tmp_path / "a") == ["learnt.dpbfn", "update.gpkg"]
    again = dpbfn.update(image, roads, tmp_path / "b", model=first.learnt, learn=False)
    assert again.learnt is None and again.new_km == first.new_km
    assert first.new_km == pytest.approx(streets[1].length / 1000, rel=0.05)


def test_a_cancel_while_learning_leaves_nothing(image, town, tmp_path):
    def listen(event):
        if isinstance(event, Progress) and event.stage == "Training":
            feedback.cancelled.set()

    roads, feedback = write_vector(tmp_path / "r.gpkg", on_map(town.lines)), Feedback(listen)
    with pytest.raises(CancelledError):
        jobs.run(Update(Imagery(str(image)), Lines(str(roads)), str(tmp_path)), feedback)
    assert files_in(tmp_path) == ["r.gpkg"]


def test_a_comparison_keeps_the_fields_of_both_sides(tmp_path):
    found = [LineString([(0, 0), (400, 0)]), LineString([(0, 200), (400, 200)])]
    ends = [((0, 2), (150, 2)), ((150, 2), (400, 2)), ((300, 2), (300, 100))]
    files = (
        write_vector(tmp_path / "f.gpkg", on_map(np.array(found)), name=["a", "b"], width_m=[6, 9]),
        write_vector(tmp_path / "e.gpkg", on_map(shapely.linestrings(ends)), name=["x", "y", "z"]),
    )
    output = jobs.run(Compare(*(Lines(str(one)) for one in files), str(tmp_path / "o.gpkg"))).output
    fields = read_lines(output)[1]
    rows = zip(fields["status"], fields["name"], fields["existing_name"], strict=True)
    assert list(rows) == [
        ("matched", "a", "x"),
        ("matched", "a", "y"),
        ("new", "b", None),
        ("not seen", None, "z"),
    ]
    assert fields["length_m"] == pytest.approx([150, 250, 400, 98], abs=1)
    assert list(fields["width_m"][:3]) == [6, 6, 9]
