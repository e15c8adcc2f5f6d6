"""`make screenshots`: remakes the manual's pictures, from the generated scene."""

from pathlib import Path

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QDockWidget
from qgis.utils import iface

from tests.plugin.driving import wait_for

PICTURES = Path(__file__).parents[2] / "docs/pictures"


def test_remake_the_pictures(user, scene, true_lines):
    PICTURES.mkdir(exist_ok=True)
    window = iface.mainWindow()
    window.findChild(QDockWidget, "Browser").hide()
    window.resizeDocks([user.dock], [310], Qt.Orientation.Horizontal)
    user.add(scene / "scene.tif", "generated sample")
    user.look_at()
    user.extract()
    user.tool("draw")
    for point in ((150, 85), (150, 150), (225, 160)):
        user.click_map(*point)
    user.key(Qt.Key.Key_Return)
    user.tool("sign_off")
    user.drag((30, 30), (330, 300))
    user.settle()
    iface.messageBar().clearWidgets()
    user.look_at(20, 20, 620, 520)
    user.screenshot(PICTURES / "dock.jpg")

    user.add(true_lines)
    user.press("Train a model")
    dialog = user.training_dialog
    dialog.forms[0].labels.setLayer(true_lines)
    dialog.forms[0].width.setValue(10)
    dialog.settings.minutes.setValue(0.4)
    user.click(dialog.preview)
    user.settle()
    user.screenshot(PICTURES / "labels.jpg", dialog)
    user.click(dialog.train)
    wait_for(lambda: dialog.curves.points and dialog.curves.points[-1].seconds > 20)
    user.screenshot(PICTURES / "training.jpg", dialog)
    user.click(dialog.progress.cancel)
