from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QWidget
from qgis.utils import iface

from dpbfn_roads.plugin.gui.dock import Dock
from dpbfn_roads.plugin.gui.manual import Manual


def tab_stops(first, window):
    first.setFocus()
    stops = []
    while window.isAncestorOf(focused := QApplication.focusWidget()) and focused not in stops:
        stops.append(focused)
        QTest.keyClick(focused, Qt.Key.Key_Tab)
    return stops


def test_the_tab_key_reads_down_the_dock_and_each_stop_has_a_tooltip(user, result):
    stops = tab_stops(user.panel("extract").imagery, user.dock)
    heights = [one.mapTo(user.dock, one.rect().center()).y() for one in stops]
    assert user.button("Explain") in stops and user.tool_button("brush") in stops
    assert [one for one, y, before in zip(stops[1:], heights[1:], heights) if y < before - 5] == []
    assert [one for one in stops if not one.toolTip()] == []


def test_nothing_is_cut_off_in_a_narrow_dock(user, result):
    user.tool("check")
    user.settle()
    narrow = user.dock.fontMetrics().horizontalAdvance("n" * 32)
    iface.mainWindow().resizeDocks([user.dock], [narrow], Qt.Orientation.Horizontal)
    user.drawn()
    view = user.dock.widget().viewport()
    shown = [one for one in view.findChildren(QWidget) if one.isVisible()]
    assert user.dock.width() <= narrow
    assert all(one.mapTo(view, one.rect().topRight()).x() < view.width() for one in shown)


def test_the_chosen_area_is_remembered(user):
    user.choose_area("whole")
    later = Dock(iface, user.plugin.desk)
    assert later.extract.area.currentData() == "whole"
    later.close_down()
    later.deleteLater()


def test_the_training_dialog_names_its_default_labels(user, imagery):
    user.press("Train a model")
    dialog = user.training_dialog
    dialog.tabs.add_pair()
    assert dialog.forms[-1].labels.currentText() == "My corrected result"


def test_the_manual_follows_its_links_and_goes_back(user):
    manual = Manual(user.dock)
    manual.show()
    manual.page.setSource(QUrl("editing.md"))
    assert manual.page.toPlainText().startswith("Editing")
    user.click(manual.back)
    assert manual.page.toPlainText().startswith("Tutorial")
    manual.close()


def test_the_panel_reopens_with_qgis_unless_it_was_closed(user):
    plugin = user.plugin
    for was_open in (False, True):
        user.dock.show() if was_open else user.dock.close()
        plugin.unload()
        plugin.initGui()
        QTest.qWait(50)
        assert ("dock" in vars(plugin) and user.dock.isVisible()) == was_open
