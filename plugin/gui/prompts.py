"""The questions that the plugin asks. Users' text in them is never taken for markup."""

from __future__ import annotations

import html
from pathlib import Path

from qgis.core import QgsProject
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


def home_folder() -> Path:
    return Path(QgsProject.instance().absolutePath() or Path.home())


def file_to_save(
    parent: QWidget, title: str, suggestion: Path, kinds: dict[str, str], adds_to: str = ""
) -> Path | None:
    """`kinds` maps a suffix to its description. It asks before replacing a file.

    A file with the suffix `adds_to` is added to, and so needs no question.
    """
    filters = {f"{name} (*{suffix})": suffix for suffix, name in kinds.items()}
    name, chosen = QFileDialog.getSaveFileName(
        parent,
        title,
        str(suggestion),
        ";;".join(filters),
        "",
        QFileDialog.Option.DontConfirmOverwrite,
    )
    if not name:
        return None
    path = Path(name)
    if path.suffix.lower() not in kinds:
        path = Path(name + filters.get(chosen, next(iter(kinds))))
    if not path.exists() or path.suffix.lower() == adds_to:
        return path
    return path if confirm(parent, tr("{0} already exists. Replace it?").format(path)) else None
