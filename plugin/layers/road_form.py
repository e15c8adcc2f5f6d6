"""The attribute form of the user's lines."""

from __future__ import annotations

from qgis.core import QgsEditorWidgetSetup, QgsValueMapFieldFormatter, QgsVectorLayer

from ...dpbfn.shared import corrections_format as layout
from ..common import tr

#: OpenStreetMap's values, so that an export needs no translating.
CLASSES = (
    *("motorway", "trunk", "primary", "secondary", "tertiary", "unclassified", "residential"),
    *("living_street", "service", "track", "motorway_link", "trunk_link", "primary_link"),
)
SURFACES = ("paved", "asphalt", "concrete", "sett", "unpaved", "gravel", "dirt", "sand")


def set_up_form(layer: QgsVectorLayer) -> None:
    ways = {
        tr("Both ways"): layout.BOTH_WAYS,
        tr("As the line runs"): layout.FORWARD,
        tr("Against the line"): layout.REVERSE,
    }
    hidden = ("", QgsEditorWidgetSetup("Hidden", {}))
    widgets = {
        layout.NAME: (tr("Name"), QgsEditorWidgetSetup("TextEdit", {})),
        layout.CLASS: (tr("Class"), _choices({name: name for name in CLASSES})),
        layout.SURFACE: (tr("Surface"), _choices({name: name for name in SURFACES})),
        layout.LEVEL: (tr("Level (bridge 1, tunnel -1)"), _number(-5, 5)),
        layout.ONEWAY: (tr("One way"), _choices(ways)),
        layout.WIDTH: (tr("Width (m)"), _number(1.0, 200.0)),
        layout.IN_MASK: hidden,
        "fid": hidden,
    }
    for name, (alias, setup) in widgets.items():
        index = layer.fields().indexOf(name)
        layer.setFieldAlias(index, alias)
        layer.setEditorWidgetSetup(index, setup)


def _choices(values: dict[str, str]) -> QgsEditorWidgetSetup:
    entries = {"": QgsValueMapFieldFormatter.NULL_VALUE, **values}
    return QgsEditorWidgetSetup("ValueMap", {"map": [{k: v} for k, v in entries.items()]})


def _number(least: float, most: float) -> QgsEditorWidgetSetup:
    limits = {"Min": least, "Max": most, "Step": 1, "Precision": 1}
    return QgsEditorWidgetSetup("Range", {**limits, "Style": "SpinBox", "AllowNull": True})
