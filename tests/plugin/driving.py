"""Drives the real QGIS application as a user does, and reads back what it shows."""

import time

import numpy as np
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsPointXY,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.PyQt.QtCore import QEvent, QPoint, QPointF, Qt
from qgis.PyQt.QtGui import QMouseEvent, QTextDocument
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAbstractButton, QApplication
from qgis.utils import iface, plugins

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
NO_KEYS = Qt.KeyboardModifier.NoModifier
#: The generated scene: its CRS, its top left corner, and its size in 1 m pixels.
CRS, CORNER, SIZE = "EPSG:32619", (320_000, 4_700_000), 640


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        QTest.qWait(5)


def pixels(path):
    return gdal.Open(str(path)).ReadAsArray()


def on_scene(path, resampling="near"):
    """A raster resampled onto the generated scene's grid, by GDAL. 255 where it has no data."""
    x, y = CORNER
    bounds = (x, y - SIZE, x + SIZE, y)
    options = {"dstSRS": CRS, "outputBounds": bounds, "width": SIZE, "height": SIZE}
    return gdal.Warp(
        "", str(path), format="MEM", dstNodata=255, resampleAlg=resampling, **options
    ).ReadAsArray()


def iou(mask, truth):
    found, road = mask == 1, (truth == 1) & (mask != 255)
    return (found & road).sum() / (found | road).sum()


def place(col, row):
    return QgsPointXY(CORNER[0] + col, CORNER[1] - row)


class User:
    def __init__(self):
        self.project, self.canvas = QgsProject.instance(), iface.mapCanvas()
        self.plugin.action.trigger()

    @property
    def plugin(self):
        return plugins["dpbfn_roads"]

    @property
    def dock(self):
        return self.plugin.dock

    @property
    def bench(self):
        return self.plugin.bench

    @property
    def imagery(self):
        return self.dock.extract.imagery.currentLayer()

    @property
    def offered_imagery(self):
        combo = self.dock.extract.imagery
        return [combo.layer(index) for index in range(combo.count())]

    @property
    def result(self):
        return self.bench.result

    @property
    def results(self):
        return self.bench.library.results

    @property
    def corrections(self):
        return self.bench.corrections

    @property
    def workers(self):
        return self.bench.engine.workers

    @property
    def stage(self):
        """What the panel says that the extraction is doing."""
        return self.dock.extract.progress.label.text()

    @property
    def model_name(self):
        return self.dock.extract.models.combo.currentText()

    @property
    def training_dialog(self):
        return self.dock.train.dialog

    @property
    def active_tool(self):
        tool = self.dock.correct.active_tool
        return tool and tool.name

    @property
    def hint(self):
        return self.dock.correct.hint.text()

    @property
    def width(self):
        return self.dock.correct.width.value()

    def set_width(self, metres):
        self.dock.correct.width.setValue(metres)

    def set_threshold(self, percent):
        self.dock.extract.result.slider.setValue(percent)

    def choose_area(self, kind):
        self.choose(self.dock.extract.area, kind)

    def choose_model(self, path):
        self.bench.models_changed.emit(path)

    def choose_result(self, result):
        self.bench.choose_result(result)

    def change_engine(self):
        self.bench.engine_changed.emit()

    def stop_engine(self):
        self.bench.engine.close()

    def panel(self, name):
        """For the tests of that panel's own widgets."""
        return getattr(self.dock, name)

    def button(self, text):
        """The dock's button whose text or spoken name starts so; a visible one first."""
        named = (
            one
            for one in self.dock.findChildren(QAbstractButton)
            if (one.text() or one.accessibleName()).startswith(text)
        )
        return max(named, key=lambda one: one.isVisible())

    def press(self, text):
        self.click(self.button(text))

    def tool_button(self, name):
        return self.dock.correct.buttons[name]

    def layers(self, result=None, role=None):
        return self.bench.library.legend.layers(result, role)

    def add(self, layer, name="scene"):
        if not hasattr(layer, "isValid"):
            layer = QgsRasterLayer(str(layer), name)
        self.project.addMapLayer(layer)
        QTest.qWait(20)
        return layer

    def look_at(self, left=-20, top=-20, right=SIZE + 20, bottom=SIZE + 20, crs=CRS):
        """The view is at least this box of the scene's pixels."""
        target = QgsCoordinateReferenceSystem(crs)
        self.project.setCrs(target)
        to_view = QgsCoordinateTransform(QgsCoordinateReferenceSystem(CRS), target, self.project)
        box = QgsRectangle(place(left, top), place(right, bottom))
        self.canvas.setExtent(to_view.transformBoundingBox(box))
        self.canvas.refresh()

    def click(self, button):
        assert button.isEnabled() and button.isVisible()
        QTest.mouseClick(button, LEFT)

    def choose(self, combo, value):
        combo.setCurrentIndex(combo.findData(value))
        combo.activated.emit(combo.currentIndex())

    def menu(self, button, text):
        next(one for one in button.menu().actions() if one.text().startswith(text)).trigger()

    def extract(self):
        """Press the button, and give the new result, or None."""
        before = self.bench.library.results
        self.click(self.dock.extract.button)
        self.settle()
        return next((result for result in self.bench.library.results if result not in before), None)

    def settle(self, seconds=120):
        wait_for(lambda: not self.bench.jobs.running and self.bench.refresher.is_settled, seconds)

    def layer(self, role, result=None):
        (layer,) = self.bench.library.legend.layers(result or self.bench.result, role)
        return layer

    def mask(self):
        self.settle()
        return on_scene(self.layer("mask").source())

    def messages(self, level=None):
        texts = []
        for item in iface.messageBar().items():
            if level in (None, item.level()):
                document = QTextDocument()
                document.setHtml(item.text())
                texts.append(document.toPlainText())
        return texts

    def errors(self):
        """The errors shown so far, which are then dismissed."""
        texts = self.messages(Qgis.MessageLevel.Critical)
        iface.messageBar().clearWidgets()
        return texts

    def tool(self, name):
        if not self.dock.correct.tools[name].isActive():
            self.click(self.dock.correct.buttons[name])

    def on_screen(self, col, row):
        to_view = QgsCoordinateTransform(
            QgsCoordinateReferenceSystem(CRS), self.project.crs(), self.project
        )
        point = self.canvas.getCoordinateTransform().transform(to_view.transform(place(col, row)))
        return QPoint(round(point.x()), round(point.y()))

    def hover(self, col, row, buttons=Qt.MouseButton.NoButton):
        where = QPointF(self.on_screen(col, row))
        move = QMouseEvent(QEvent.Type.MouseMove, where, Qt.MouseButton.NoButton, buttons, NO_KEYS)
        QApplication.sendEvent(self.canvas.viewport(), move)

    def click_map(self, col, row, button=LEFT):
        self.hover(col, row)
        QTest.mouseClick(self.canvas.viewport(), button, NO_KEYS, self.on_screen(col, row))

    def drag(self, *points):
        QTest.mousePress(self.canvas.viewport(), LEFT, NO_KEYS, self.on_screen(*points[0]))
        for point in points[1:]:
            self.hover(*point, LEFT)
        QTest.mouseRelease(self.canvas.viewport(), LEFT, NO_KEYS, self.on_screen(*points[-1]))

    def key(self, key, modifiers=NO_KEYS):
        QTest.keyClick(self.canvas, key, modifiers)

    def drawn(self):
        """Wait until the map is drawn."""
        QTest.qWait(30)
        wait_for(lambda: not self.canvas.isDrawing())
        QTest.qWait(30)

    def colour_at(self, col, row):
        self.drawn()
        image = self.canvas.grab().toImage()
        pixel = self.on_screen(col, row) * image.devicePixelRatio()
        return np.array(image.pixelColor(pixel).getRgb()[:3])

    def screenshot(self, path, widget=None):
        self.drawn()
        assert (widget or iface.mainWindow()).grab().save(str(path))
