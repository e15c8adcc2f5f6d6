"""`dpbfn evaluate`."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

from .. import api
from ..inputs import DEFAULT_WIDTH_M, Dataset
from ..shared.classes import typed_classes
from ..shared.description import BUNDLED
from .console import watching
from .label_options import ClassField, Ignore, Layer, NotRoad, Road, Width, WidthField
from .options import Best, Device, Model, Overwrite, PixelSize


def evaluate(
    source: Annotated[str, Argument(help="A dataset folder; or, with --labels, an image or mask.")],
    labels: Annotated[str | None, Option(metavar="FILE", help="A mask, lines or polygons.")] = None,
    mask: Annotated[
        bool, Option("--mask", help="SOURCE is a finished mask: run no model.")
    ] = False,
    width: Width = DEFAULT_WIDTH_M,
    width_field: WidthField = None,
    layer: Layer = None,
    road: Road = None,
    ignore: Ignore = None,
    not_road: NotRoad = None,
    class_field: ClassField = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="DIR", help="For a report and error maps.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    model: Model = BUNDLED,
    device: Device = "auto",
    best_quality: Best = False,
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a model or a mask against labels."""
    classes = typed_classes(road or (), ignore or (), not_road or (), class_field)
    dataset = Dataset(source, (), None, pixel_size, width, width_field, layer, classes)
    with watching(source) as show:
        result = api.evaluate(
            source if labels else dataset,
            model=model,
            labels=dataset.labels_in(labels) if labels else None,
            mask=mask,
            output_dir=output,
            pixel_size_m=pixel_size,
            device=device,
            best_quality=best_quality,
            overwrite=overwrite,
            on_event=show,
        )
    if as_json:
        typer.echo(
            json.dumps(asdict(result.scores) | {"offset_m": result.offset.median_m}, indent=1)
        )
        return
    for name, value in result.scores.table():
        typer.echo(f"{name:<32}{value:>8}")
    if result.report:
        typer.echo(f"The report is {result.report}")
