"""The zip keeps to the plugin repository's rules, and the code to what Qt6 and Python 3.9 allow."""

import ast
import configparser
import enum
import importlib
import zipfile
from pathlib import Path

from dpbfn_roads.dpbfn import __version__
from dpbfn_roads.plugin.common import ROOT

SOURCES = sorted((ROOT / "plugin").rglob("*.py"))
QT5_ONLY = {"exec_", "print_", "QRegExp", "QDesktopWidget", "QVariant", "globalPos", "MidButton"}


def qt5_only(source):
    """Names that Qt6 dropped, and enum members reached without their enum's name."""
    tree, classes = ast.parse(source, feature_version=(3, 9)), {}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("qgis."):
            module = importlib.import_module(node.module)
            classes |= {one.name: getattr(module, one.name) for one in node.names}
    found = sorted(QT5_ONLY & set(classes))
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Attribute)):
        member = getattr(classes.get(getattr(node.value, "id", None)), node.attr, None)
        is_member = isinstance(member, enum.Enum) or (
            isinstance(member, int) and type(member) is not int
        )
        if is_member or node.attr in QT5_ONLY:
            found.append(ast.unparse(node))
    return found


def test_the_qt6_check_finds_what_it_is_for():
    source = "from qgis.PyQt.QtCore import Qt\nfrom qgis.core import Qgis\n"
    source += "Qt.LeftButton, Qt.MouseButton.LeftButton, Qgis.Critical, dialog.exec_()"
    assert qt5_only(source) == ["Qt.LeftButton", "Qgis.Critical", "dialog.exec_"]


def test_nothing_is_for_qt5_only():
    assert len(SOURCES) > 30
    assert {path.name: found for path in SOURCES if (found := qt5_only(path.read_text()))} == {}


def test_the_zip_keeps_to_the_repositorys_rules():
    package = Path(__file__).parents[2] / f"dist/dpbfn_roads-{__version__}.zip"
    with zipfile.ZipFile(package) as archive:
        names, metadata = archive.namelist(), configparser.ConfigParser()
        metadata.read_string(archive.read("dpbfn_roads/metadata.txt").decode())
        assert not any(entry.external_attr >> 16 & 0o111 for entry in archive.infolist())
    assert package.stat().st_size <= 25_000_000
    assert all(name.startswith("dpbfn_roads/") for name in names)
    assert not any(part in name for name in names for part in ("__pycache__", "tests/", "/."))
    needed = ("LICENSE", "resources/roads.dpbfn", "requirements.txt", "constraints.txt")
    assert {f"dpbfn_roads/{name}" for name in needed} <= set(names)
    general = metadata["general"]
    assert (general["version"], general["qgisMaximumVersion"]) == (__version__, "4.99")
    assert (ROOT / general["icon"]).exists() and "PyTorch" in general["about"]
