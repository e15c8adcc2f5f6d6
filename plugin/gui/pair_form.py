"""One pair of imagery and labels, with the area in which the labels are complete."""

from __future__ import annotations

from qgis.core import Qgis, QgsGeometry, QgsMapLayer, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsFieldComboBox
from qgis.PyQt.QtWidgets import QWidget

from ...dpbfn.inputs import DEFAULT_WIDTH_M
from ...dpbfn.shared.errors import ClassesNeededError, InputError
from ..common import tr
from ..layers import areas
from ..layers.files import open_raster
from ..layers.imagery import ROLE, ImagerySource, Resolution
from ..layers.labels import LabelSource
from ..operations.pairs import Complete, PairSource, pair_source
from ..project.records import MASK
from ..workbench.bench import Workbench
from . import widgets
from .class_choice import ClassChoice
from .consent import source_of

IN_REVIEWED, IN_EXTENT, IN_VIEW, IN_POLYGONS = "reviewed", "extent", "view", "polygons"


class PairForm(QWidget):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench = bench
        kinds = Qgis.LayerFilter
        self.imagery = widgets.layer_choices(kinds.RasterLayer, tr("The imagery to learn from"))
        self.labels = widgets.layer_choices(
            kinds.LineLayer | kinds.PolygonLayer | kinds.RasterLayer,
            tr("Road lines, road polygons, a raster mask, or what you corrected in the panel"),
        )
        self.labels.setAllowEmptyLayer(True, tr("My corrected result"))
        self.width = widgets.number(
            widgets.WIDTHS_M, DEFAULT_WIDTH_M, "m", tr("How wide the lines' roads are")
        )
        self.width_field = widgets.shrinkable(
            QgsFieldComboBox(), tr("A field with each road's width in metres, where it has one")
        )
        self.width_field.setAllowEmptyFieldName(True)
        self.classes = ClassChoice(bench, self.imagery)
        self.area = widgets.choices(
            {
                tr("My signed-off areas"): IN_REVIEWED,
                tr("The labels' extent"): IN_EXTENT,
                tr("The visible extent"): IN_VIEW,
                tr("A polygon layer"): IN_POLYGONS,
            },
            tr("Only here does ground with no label teach the model what is not road."),
        )
        self.polygons = widgets.layer_choices(
            kinds.PolygonLayer, tr("The labels are complete inside these")
        )
        self._width_row = widgets.row(
            self.width, widgets.plain_label(tr("or field")), self.width_field
        )
        self._layout = layout = widgets.form(self)
        layout.addRow(tr("Imagery"), self.imagery)
        layout.addRow(tr("Labels"), self.labels)
        layout.addRow(tr("What is road"), self.classes)
        layout.addRow(tr("Road width"), self._width_row)
        layout.addRow(tr("Labels are complete in"), widgets.row(self.area, self.polygons))
        self.list_layers()
        self.imagery.setLayer(bench.imagery)
        self.labels.setCurrentIndex(0)
        self.labels.layerChanged.connect(self._on_labels)
        self.area.currentIndexChanged.connect(self._show)
        self._show()

    def list_layers(self) -> None:
        for combo in (self.imagery, self.labels, self.polygons):
            widgets.leave_out_own_layers(combo)

    def source(self, resolution: Resolution) -> PairSource | None:
        """None if the user backs out of a question."""
        imagery, layer = self.imagery.currentLayer(), self.labels.currentLayer()
        if imagery is None:
            raise InputError(tr("There is no imagery. Add a raster layer to the project."))
        if layer is imagery:
            raise InputError(
                tr("{0} cannot be its own labels. Choose a road layer.").format(layer.name())
            )
        library = self._bench.library
        corrections = self._bench.store.shelf.of(library.key_of(imagery))
        path = corrections.path if corrections and corrections.stamp else None
        labels = None
        if layer is not None:
            field = self.width_field.currentField() if _is_lines(layer) else None
            labels = LabelSource(layer, self.width.value(), field or None, self.classes.classes)
        elif self.area.currentData() != IN_REVIEWED:
            labels = LabelSource(self._result_mask(imagery))

        def read(area: QgsGeometry) -> ImagerySource | None:
            return source_of(self._bench, imagery, area, resolution)

        return pair_source(imagery, labels, self._complete(imagery), path, read)

    def ask_about(self, error: ClassesNeededError) -> bool:
        """Lists the classes, if the error names this form's mask."""
        layer = self.labels.currentLayer()
        if is_named := isinstance(layer, QgsRasterLayer) and layer.name() in str(error):
            self.classes.ask()
        return is_named

    def _result_mask(self, imagery: QgsRasterLayer) -> QgsMapLayer:
        bench, library = self._bench, self._bench.library
        results = [
            result for result in library.results if result.imagery == library.key_of(imagery)
        ]
        if not results:
            raise InputError(
                tr("{0} has no result yet. Extract roads, or choose other labels.").format(
                    imagery.name()
                )
            )
        result = next((one for one in results if one is bench.result), results[-1])
        mask = open_raster(bench.store.storage.path(result, MASK), result.name)
        mask.setCustomProperty(ROLE, MASK)
        return mask

    def _complete(self, imagery: QgsRasterLayer) -> QgsGeometry | Complete:
        kind = self.area.currentData()
        if kind == IN_VIEW:
            return areas.in_view(self._bench.iface.mapCanvas(), imagery)
        if kind == IN_POLYGONS:
            if self.polygons.currentLayer() is None:
                raise InputError(tr("The project has no polygon layer. Choose another area."))
            return areas.of_layer(self.polygons.currentLayer(), imagery, selected=False)
        return Complete.IN_EXTENT if kind == IN_EXTENT else Complete.IN_REVIEWED

    def _on_labels(self, layer: QgsMapLayer | None) -> None:
        self.width_field.setLayer(layer if _is_lines(layer) else None)
        self.width_field.setField("")
        self.classes.set_layer(layer)
        if self.area.currentData() in (IN_REVIEWED, IN_EXTENT):
            self.area.setCurrentIndex(
                self.area.findData(IN_REVIEWED if layer is None else IN_EXTENT)
            )
        self._show()

    def _show(self) -> None:
        layer = self.labels.currentLayer()
        for row, shown in ((self._width_row, _is_lines(layer)), (self.classes, layer is not None)):
            row.setVisible(shown)
            self._layout.labelForField(row).setVisible(shown)
        self.polygons.setVisible(self.area.currentData() == IN_POLYGONS)


def _is_lines(layer: QgsMapLayer | None) -> bool:
    return isinstance(layer, QgsVectorLayer) and layer.geometryType() == Qgis.GeometryType.Line
