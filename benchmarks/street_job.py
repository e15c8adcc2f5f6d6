"""How many actions it takes in the dock to put 14 deleted streets back into a town's road layer.

Run it with: make test-plugin ARGS="-q -s benchmarks/street_job.py"
The simulated user answers Y to an offer that lies mostly on those streets, and N to any other.
"""

import os
import random
from collections import defaultdict
from pathlib import Path

from osgeo import gdal
from qgis.core import QgsGeometry, QgsVectorLayer
from qgis.PyQt.QtCore import Qt

from tests.plugin.conftest import user  # noqa: F401

TOWN = Path(os.environ["DPBFN_DATA"], "pardubice")
STREETS, WITHIN_M = 14, 5


def delete_streets(layer, extent):
    """Named residential streets that lie wholly on the imagery. Gives their lines."""
    named = defaultdict(list)
    for way in layer.getFeatures("name IS NOT NULL AND highway = 'residential'"):
        named[way["name"]].append(way)
    inside = [
        ways
        for _, ways in sorted(named.items())
        if all(extent.contains(way.geometry().boundingBox()) for way in ways)
    ]
    chosen = random.Random(0).sample(inside, STREETS)
    layer.dataProvider().deleteFeatures([way.id() for ways in chosen for way in ways])
    return [QgsGeometry.collectGeometry([way.geometry() for way in ways]) for ways in chosen]


def share_near(line, others):
    return (
        line.intersection(QgsGeometry.unaryUnion(others).buffer(WITHIN_M, 4)).length()
        / line.length()
    )


def test_job(user, tmp_path):  # noqa: F811
    imagery = user.add(TOWN / "val/images/east.tif")
    gdal.VectorTranslate(path := str(tmp_path / "roads.gpkg"), str(TOWN / "roads.gpkg"))
    lost = delete_streets(layer := user.add(QgsVectorLayer(path, "roads")), imagery.extent())
    user.project.setCrs(imagery.crs())
    user.choose_area("whole")
    user.press("Update roads")
    user.settle(400)
    print(f"\n{(hint := user.panel('extract').updating.hint).text()}")
    accepted, answers = [], ""
    while "Add this street?" in hint.text():
        if is_right := share_near(offer := user.asked_about, lost) > 0.5:
            accepted.append(offer)
        answers += "Y" if is_right else "N"
        user.key(Qt.Key.Key_Y if is_right else Qt.Key.Key_N)
    layer.rollBack()
    print(f"Answers: {answers}")
    print("Share of each street put back:", *(f"{share_near(one, accepted):.0%}" for one in lost))
    # Choosing the area, pressing the button and saving the layer are the other three.
    print(f"Actions up to the last right offer: {len(answers.rstrip('N')) + 3}")
