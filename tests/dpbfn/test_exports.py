"""The network in each format, with the user's fields."""

import json
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely
from shapely import LineString

from dpbfn.geo.vector_writing import FeatureWriter
from dpbfn.shared.errors import OutputError
from tests.dpbfn.editing import Result, drawn
from tests.dpbfn.support import read_lines

NAME = '<b>Größe</b> & "道" \'=1+1'
OWN = {
    "maintenance_by": "[1, 2]",
    "maintenance_date": "2026-02-03",
    "ширина_проезда": "007",
    "lanes": 2,
    "lit": True,
    "Source": "survey",
    "confidence": "high",
}


@pytest.fixture
def flyover(tmp_path):
    result = Result(tmp_path, drawn([[(-9, 200), (409, 200)], [(200, -9), (200, 409)]]))
    result.fields |= dict.fromkeys(OWN, object)
    result.fields |= {"maintenance_date": "datetime64[D]", "lanes": int, "lit": bool}
    result.draw((0, 200), (400, 200), name=NAME, level=1, oneway="reverse", **OWN)
    result.draw((200, 50), (300, 50), (300, 200), surface="gravel", **{"class": "Living street"})
    return result


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".shp"])
def test_the_users_fields_and_the_nodes_are_in_every_export(flyover, suffix):
    meta, _, wkbs, columns = pyogrio.raw.read(flyover.export(suffix), datetime_as_string=True)
    fields, lines = dict(zip(meta["fields"], columns, strict=True)), shapely.from_wkb(wkbs)
    assert sorted(fields["source"]) == ["model", "model", "user", "user", "user"]
    named, own = fields["name"] == NAME, list(fields)[12:]
    assert own == (
        ["maintenanc", "maintena_2", "ширин", "lanes", "lit", "user_Sourc", "user_confi"]
        if suffix == ".shp"
        else [*list(OWN)[:5], "user_Source", "user_confidence"]
    )
    for name, value in zip(own, OWN.values(), strict=True):
        assert fields[name][named].tolist() == [value] * 2
        assert all(one is None or one != one for one in fields[name][~named])
    ends = [line.coords[end] for end in (0, -1) for line in lines]
    ids = [*fields["from_node"], *fields["to_node"]]
    assert len(set(ends)) == len(set(ids)) == len(set(zip(ends, ids, strict=True))) == 6
    assert sorted(ids) == sorted(
        np.append(*map(flyover.network()[1].get, ("from_node", "to_node")))
    )


def test_osm_shares_nodes_only_where_lines_join(flyover):
    path = flyover.export(".osm")
    root = ElementTree.parse(path).getroot()
    assert root.attrib["upload"] == "never"
    assert [one.tag for one in root] == sorted(one.tag for one in root)
    assert all(int(one.attrib["id"]) < 0 for one in root)
    ways = [
        (
            {tag.get("k"): tag.get("v") for tag in way.iter("tag")},
            [nd.get("ref") for nd in way.iter("nd")],
        )
        for way in root.iter("way")
    ]
    used = [ref for _, refs in ways for ref in refs]
    assert set(used) == {node.get("id") for node in root.iter("node")}
    assert sorted(used.count(ref) for ref in set(used) if used.count(ref) > 1) == [3, 3]
    bridge = next(tags for tags, _ in ways if tags.get("name") == NAME)
    expected = {"highway": "unclassified", "bridge": "yes", "layer": "1", "oneway": "-1"}
    assert bridge.items() >= (expected | {"lanes": "2", "ширина_проезда": "007"}).items()
    assert (
        sum(tags["highway"] == "living_street" and tags["surface"] == "gravel" for tags, _ in ways)
        == 1
    )
    assert len(pyogrio.raw.read(path, layer="lines", USE_CUSTOM_INDEXING="NO")[2]) == 5


def test_text_that_a_shapefile_would_cut_is_refused(flyover):
    flyover.draw((0, 0), (50, 0), name="道" * 90)
    with pytest.raises(OutputError, match="field name holds more text"):
        flyover.export(".shp")
    with pytest.raises(OutputError, match=r"\.shp or \.osm"):
        flyover.export(".kml")


def test_geojson_is_cut_at_180_degrees(tmp_path):
    writer = FeatureWriter(tmp_path / "a.geojson", "roads", "LineString", {}, "EPSG:32760")
    writer.add(np.array([LineString([(815_000, 8_140_000), (825_000, 8_140_000)])]))
    writer.close()
    (line,) = read_lines(tmp_path / "a.geojson")[0]
    assert line.bounds[::2] == (-180, 180) and line.length < 0.1
    assert json.loads((tmp_path / "a.geojson").read_text())["type"] == "FeatureCollection"
