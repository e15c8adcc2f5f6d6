"""The live training curves."""

from __future__ import annotations

from qgis.PyQt.QtCore import QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qgis.PyQt.QtWidgets import QWidget

from ...dpbfn.shared.events import TrainingPoint
from ...dpbfn.shared.results import duration
from ..common import tr

Series = list[tuple[float, float]]


class Curves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.points: list[TrainingPoint] = []
        self.setMinimumHeight(6 * self.fontMetrics().height())

    def add(self, point: TrainingPoint) -> None:
        self.points.append(point)
        self.update()

    def clear(self) -> None:
        self.points = []
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        losses = [(one.seconds, one.loss) for one in self.points if one.loss is not None]
        scores = [(one.seconds, 100 * one.iou) for one in self.points if one.iou is not None]
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        half = self.width() / 2
        for left, title, series, colour in (
            (0, tr("Mistakes (lower is better)"), losses, "#e8710a"),
            (half, tr("Overlap with your roads, %"), scores, "#1a9e6c"),
        ):
            self._plot(
                painter, QRectF(left, 0, half - 6, self.height()), title, sorted(series), colour
            )
        painter.end()

    def _plot(
        self, painter: QPainter, box: QRectF, title: str, series: Series, colour: str
    ) -> None:
        line, flags = self.fontMetrics().height(), Qt.AlignmentFlag
        plot = box.adjusted(self.fontMetrics().horizontalAdvance("00.00"), line + 4, 0, -line - 2)
        painter.fillRect(plot, self.palette().base())
        painter.setPen(QColor(128, 128, 128, 128))
        painter.drawRect(plot)
        painter.setPen(self.palette().text().color())
        painter.drawText(box, flags.AlignTop | flags.AlignHCenter, title)
        if not series:
            return
        values = [value for _, value in series]
        margin = max((max(values) - min(values)) / 10, 0.01)
        low, high = min(values) - margin, max(values) + margin
        seconds = max(1.0, *(one.seconds for one in self.points))
        axis = QRectF(box.left(), plot.top(), plot.left() - box.left() - 3, plot.height())
        painter.drawText(axis, flags.AlignTop | flags.AlignRight, f"{high:.3g}"[:4])
        painter.drawText(axis, flags.AlignBottom | flags.AlignRight, f"{low:.3g}"[:4])
        painter.drawText(box, flags.AlignBottom | flags.AlignRight, duration(seconds))
        places = [
            QPointF(
                plot.left() + plot.width() * x / seconds,
                plot.bottom() - plot.height() * (y - low) / (high - low),
            )
            for x, y in series
        ]
        painter.setPen(QPen(QColor(colour), 2))
        painter.drawPolyline(QPolygonF(places))
        painter.drawEllipse(places[-1], 2, 2)
