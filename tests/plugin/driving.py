"""Drives the real QGIS application as a user does, and reads back what it shows."""

import gc
import time
from collections import Counter

import numpy as np
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingException,
    QgsProject,
    QgsProjectBadLayerHandler,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QEvent, QPoint, QPointF, Qt
from qgis.PyQt.QtGui import QMouseEvent, QTextDocument
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QLabel,
    QLineEdit,
)
from qgis.utils import iface, plugins

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
DIRECT = Qt.FindChildOption.FindDirectChildrenOnly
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
        return self.bench.imagery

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
    def result_name(self):
        return self.dock.extract.result.results.currentText()

    @property
    def model_name(self):
        return self.dock.extract.models.combo.currentText()

    @property
    def training_dialog(self):
        return self.dock.train.dialog

    def forget_training_dialog(self):
        self.dock.train.close_down()
        self.dock.train.dialog = None
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    @property
    def active_tool(self):
        tool = self.dock.edit.active_tool
        return tool and tool.name

    @property
    def preview(self):
        """What the active tool shows on the map."""
        return self.dock.edit.active_tool.overlay.shape

    @property
    def asked_about(self):
        tool = self.canvas.mapTool()
        return tool.shape_of(tool.item)[0]

    @property
    def hint(self):
        return self.dock.edit.hint.text()

    @property
    def width(self):
        return self.dock.edit.width.value()

    @property
    def folder(self):
        """Where the project's results and corrections are."""
        return self.bench.store.storage.folder

    def set_width(self, metres):
        """Of the active tool."""
        self.dock.edit.width.setValue(metres)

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

    def dialog_button(self, text):
        buttons = iface.mainWindow().findChildren(QDialog)[-1].findChildren(QAbstractButton)
        return next(one for one in buttons if one.text().startswith(text))

    def press(self, text):
        self.click(self.button(text))

    def tool_button(self, name):
        return self.dock.edit.buttons[name]

    def layers(self, result=None, role=None):
        return self.bench.store.legend.layers(result, role)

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
        """Wait for all background work. The pause before a rebuild is cut short."""
        refresher = self.bench.refresher

        def is_done():
            if refresher._pause.remainingTime() > 20:
                refresher._pause.start(0)
            return not self.bench.jobs.running and refresher.is_settled

        QTest.qWait(1)
        wait_for(is_done, seconds)

    def network(self):
        """The features of the centrelines, as soon as they show the last edit."""
        wait_for(lambda: self.bench.refresher.has_current_lines(self.result))
        return list(self.layer("centrelines").getFeatures())

    def own_lines(self):
        return self.corrections.features("roads") if self.corrections else []

    def paint(self, row):
        """A stroke across a field."""
        self.look_at()
        self.tool("brush")
        self.drag((130, row), (170, row))

    def draw(self, *points, tool="draw"):
        self.tool(tool)
        for point in points:
            self.click_map(*point)
        self.click_map(*points[-1], RIGHT)

    def command(self, key, at):
        """Point at a place with the Edit tool, and press a key."""
        self.tool("edit")
        self.hover(*at)
        self.key(key)

    def fill_in(self, **values):
        """The open attribute dialog, as the user types and picks. Then press OK."""
        gc.collect()  # as it may at any moment while the user reads
        QTest.qWait(20)
        dialog = iface.mainWindow().findChildren(QDialog)[-1]
        labels = {label.text(): label for label in dialog.findChildren(QLabel) if label.isVisible()}
        for start, value in values.items():
            label = next(one for text, one in labels.items() if text.lower().startswith(start))
            kinds, holder = (QComboBox, QAbstractSpinBox, QLineEdit), label.buddy()
            editor = holder if isinstance(holder, kinds) else holder.findChild(kinds)
            if isinstance(editor, QComboBox):
                editor.setCurrentIndex(editor.findData(value))
            elif isinstance(editor, QAbstractSpinBox):
                editor.setValue(value)
            else:
                editor.setText(value)
        buttons = dialog.findChildren(QDialogButtonBox, options=DIRECT)[0]
        self.click(buttons.button(QDialogButtonBox.StandardButton.Ok))
        QTest.qWait(1)

    def exported(self, path, layer="centrelines"):
        """Export the centrelines to the path that the file dialog will give, and read them."""
        self.menu(self.button("Export"), "Centrelines")
        self.settle()
        table = f"|layername={layer}" if path.suffix == ".gpkg" else ""
        return list(QgsVectorLayer(f"{path}{table}").getFeatures())

    @property
    def tasks(self):
        return [task.description() for task in QgsApplication.taskManager().activeTasks()]

    def save(self, path=None):
        assert self.project.write(str(path)) if path else self.project.write()
        return path

    def close_project(self):
        """And wait until QGIS has let go of its files."""
        self.project.clear()
        self.drawn()

    def open(self, path):
        """Every layer must be found, without QGIS having to ask for any."""

        class Handler(QgsProjectBadLayerHandler):
            def handleBadLayers(self, layers):
                missing.extend(map(self.dataSource, layers))

        missing = []
        self.project.clear()
        self.project.setBadLayerHandler(Handler())
        assert self.project.read(str(path))
        wait_for(lambda: self.imagery is not None, 5)
        assert missing == [] and all(one.isValid() for one in self.project.mapLayers().values())

    def layer(self, role, result=None):
        (layer,) = self.bench.store.legend.layers(result or self.bench.result, role)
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
        tool, button = self.dock.edit.tools[name], self.tool_button(name)
        if tool.isActive():
            return
        if button.menu() is not None and button.defaultAction() is not tool.action():
            self.menu(button, tool.action().text())
        else:
            self.click(button)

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

    def click_map(self, col, row, button=LEFT, keys=NO_KEYS):
        self.hover(col, row)
        QTest.mouseClick(self.canvas.viewport(), button, keys, self.on_screen(col, row))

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


def degrees(features):
    """How many line ends meet at each place."""
    lines = [feature.geometry().asPolyline() for feature in features]
    return Counter((p.x(), p.y()) for line in lines for p in (line[0], line[-1]))


def pixel_of(point):
    return point.x() - CORNER[0], CORNER[1] - point.y()


def along(line, share):
    return pixel_of(line.interpolate(share * line.length()).asPoint())


def distance_to(features, col, row):
    point = QgsGeometry.fromPointXY(place(col, row))
    return min(feature.geometry().distance(point) for feature in features)


def courses(features):
    """The lines' vertices to the millimetre, whichever way each runs."""
    lines = (
        [(round(p.x(), 3), round(p.y(), 3)) for p in f.geometry().vertices()] for f in features
    )
    return sorted(min(line, line[::-1]) for line in lines)


def route_m(layer, start, end):
    """QGIS's shortest path between two pixels, at tolerance 0; None if there is none."""
    import processing

    values = {"INPUT": layer, "START_POINT": place(*start), "END_POINT": place(*end)}
    try:
        route = processing.run("native:shortestpathpointtopoint", {**values, "OUTPUT": "memory:"})
    except QgsProcessingException:
        return None
    return next(route["OUTPUT"].getFeatures()).geometry().length()
