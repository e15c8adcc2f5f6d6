"""How long a layer of 500,000 lines blocks the interface.

Run it with: make test-plugin ARGS="-q -s benchmarks/large_labels.py"
"""

import time

from osgeo import gdal
from qgis.core import QgsVectorLayer

from benchmarks.in_qgis import timed
from tests.plugin.conftest import imagery, scene, user  # noqa: F401
from tests.plugin.driving import CORNER, CRS
from tests.plugin.test_train import dialog  # noqa: F401

#: 1000 x 500 streets, 100 m apart, around the generated scene.
STREETS = f"""
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 499999),
p AS (SELECT {CORNER[0] - 50_000}.0 + i % 1000 * 100 AS x, {CORNER[1] - 25_000}.0 + i / 1000 * 100 AS y FROM n)
SELECT MakeLine(MakePoint(x, y), MakePoint(x + 90, y + 30)) AS geom, 'residential' AS highway FROM p
"""  # noqa: E501


def test_preview(user, imagery, scene, dialog, tmp_path):  # noqa: F811
    path = str(tmp_path / "streets.gpkg")
    options = {"dstSRS": CRS, "reproject": False, "geometryType": "LINESTRING"}
    gdal.VectorTranslate(path, str(scene / "lines.gpkg"), SQLStatement=STREETS, **options)
    layer, window = user.add(QgsVectorLayer(path, "streets")), dialog()
    window.forms[0].labels.setLayer(layer)
    print(f"\n{layer.featureCount():,} lines")
    for name, change in (
        ("as it is", lambda: None),
        ("with a filter", lambda: layer.setSubsetString("fid % 7 != 0")),
        ("with an unsaved deletion", lambda: layer.startEditing() and layer.deleteFeature(1)),
    ):
        change()
        user.drawn()
        with timed(f"Preview labels, {name}"):
            began = time.thread_time()
            user.click(window.preview)
            clicked_ms = 1000 * (time.thread_time() - began)
            user.settle()
        print(f"  the click took {clicked_ms:.0f} ms of processor time. {window.message.text()}")
    layer.rollBack()
