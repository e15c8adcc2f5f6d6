"""The questions that the plugin asks. Users' text in them is never taken for markup."""

from __future__ import annotations

import html
from pathlib import Path

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

from ..common import NAME, tr


def confirm(parent: QWidget, question: str) -> bool:
    buttons = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, NAME, question, buttons.Yes | buttons.No, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box.exec() == buttons.Yes


def pixel_size(parent: QWidget, layer_name: str) -> float | None:
    question = tr("<p>{0} has no CRS.</p>How many metres of ground does one pixel cover?")
    value, accepted = QInputDialog.getDouble(
        parent, NAME, question.format(html.escape(layer_name)), 0.5, 0.001, 1000, 3
    )
    return value if accepted else None


def file_to_save(
    parent: QWidget, title: str, suggestion: Path, kinds: dict[str, str]
) -> Path | None:
    """`kinds` maps a suffix to its description. The dialog asks before replacing a file."""
    filters = {f"{name} (*{suffix})": suffix for suffix, name in kinds.items()}
    name, chosen = QFileDialog.getSaveFileName(parent, title, str(suggestion), ";;".join(filters))
    if not name:
        return None
    if Path(name).suffix.lower() in kinds:
        return Path(name)
    path = Path(name + filters.get(chosen, next(iter(kinds))))
    replace = tr("{0} already exists. Replace it?").format(path)
    return path if not path.exists() or confirm(parent, replace) else None
