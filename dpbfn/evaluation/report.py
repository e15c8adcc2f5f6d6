"""The evaluation report: one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import heapq
from html import escape
from typing import NamedTuple

import numpy as np

from ..geo.grid import Array, Grid
from ..imagery import pictures
from ..shared.results import CORRECT, FALSE, MISSED, Evaluation, Scores
from .pixels import ERROR_COLOURS

PLACE_PX, PLACES = 256, 8
NAMES = {CORRECT: "correct road", FALSE: "false road", MISSED: "missed road"}
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
section { display: flex; flex-wrap: wrap; gap: 1em 3em; align-items: start }
td { padding: .15em 1em .15em 0; border-bottom: 1px solid #ddd } td + td { text-align: right }
figure { margin: 0 } img { max-width: 100% } svg text { font-size: 12px; text-anchor: middle }
"""


class ErrorPicture(NamedTuple):
    wrong_px: int
    caption: str
    jpeg: bytes


class WorstPlaces:
    def __init__(self) -> None:
        self.places: list[ErrorPicture] = []

    def consider(self, name: str, grid: Grid, rgb: Array, errors: Array) -> None:
        wrong = (errors == FALSE) | (errors == MISSED)
        for window in grid.window.split(PLACE_PX):
            count = int(np.count_nonzero(wrong[window.slices]))
            if count and (len(self.places) < PLACES or count > self.places[-1].wrong_px):
                marked = plain = rgb[window.slices]
                for kind in NAMES:
                    where = errors[window.slices] == kind
                    marked = pictures.tinted(marked, where, ERROR_COLOURS[kind][:3], 0.8)
                x, y = grid.to_map(window.box.centroid).coords[0]
                caption = f"{name} at {x:.8g}, {y:.8g}: {count:,} wrong pixels"
                jpeg = pictures.encode(pictures.side_by_side([plain, marked]), ".jpg")
                self.places = heapq.nlargest(
                    PLACES, [*self.places, ErrorPicture(count, caption, jpeg)]
                )


def render(title: str, result: Evaluation, curve: tuple[Array, Array], worst: WorstPlaces) -> str:
    scores, offset = result.scores, escape(result.caution or result.offset.describe())
    rows = "".join(f"<tr><td>{escape(name)}<td>{value}" for name, value in scores.table())
    legend = " ".join(
        f'<span style="color: rgb{ERROR_COLOURS[kind][:3]}">■</span> {name}'
        for kind, name in NAMES.items()
    )
    figures = "".join(
        f'<figure><img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for _, caption, jpeg in worst.places
    )
    return f"""<!doctype html><html lang="en"><meta charset="utf-8">
<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>
<p>Scores are per cent, for the road class, over all labelled pixels. IoU is the overlap of found
and labelled road, divided by their union. APLS says how alike routes on the two networks are.</p>
<p>{offset}</p>
<section><table>{rows}</table>{_chart(*curve, scores)}</section>
<h2>The worst places</h2><p>{legend}</p><section>{figures or "No pixel is wrong."}</section></html>
"""


def _chart(precision: Array, recall: Array, scores: Scores) -> str:
    points = " ".join(
        f"{300 * x:.1f},{300 - 300 * y:.1f}" for x, y in zip(recall, precision, strict=True)
    )
    ticks = "".join(
        f'<path d="M{3 * n} 0v300M0 {3 * n}h300" stroke="#ddd"/>'
        f'<text x="{3 * n}" y="316">{n}</text><text x="-14" y="{304 - 3 * n}">{n}</text>'
        for n in range(0, 101, 20)
    )
    return f"""<figure><svg viewBox="-50 -10 365 350" width="400" role="img">{ticks}
<text x="150" y="334">Recall</text><text transform="translate(-36 150) rotate(-90)">Precision</text>
<polyline points="{points}" fill="none" stroke="#1e6fd9" stroke-width="2"/>
<circle cx="{300 * scores.recall:.1f}" cy="{300 - 300 * scores.precision:.1f}" r="4"/></svg>
<figcaption>Precision against recall. The dot is the threshold in use.</figcaption></figure>"""
