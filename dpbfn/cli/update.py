"""`dpbfn update`."""

from __future__ import annotations

from typing import Annotated

import typer
from typer import Argument, Option

from .. import api
from ..inputs import Area, Imagery, Lines
from ..shared.classes import typed_classes
from ..shared.description import BUNDLED
from . import label_options as labels
from .console import watching
from .options import Bounds, Device, Model, OutputDir, Overwrite, PixelSize


def update(
    image: Annotated[str, Argument(metavar="IMAGE")],
    roads: Annotated[str, Argument(metavar="ROADS", help="Your road lines, in any CRS.")],
    output: OutputDir,
    model: Model = BUNDLED,
    learn: Annotated[bool, Option(help="First learn what ROADS calls a road.")] = True,
    device: Device = "auto",
    bounds: Bounds = None,
    pixel_size: PixelSize = None,
    corrections: Annotated[
        str | None, Option(metavar="FILE", help="Lines deleted there are not offered.")
    ] = None,
    overwrite: Overwrite = False,
    layer: labels.Layer = None,
    road: labels.Road = None,
    ignore: labels.Ignore = None,
    not_road: labels.NotRoad = None,
    class_field: labels.ClassField = None,
) -> None:
    """Find the streets that a road layer lacks. Writes update.gpkg: new, not_seen and merged."""
    classes = typed_classes(road or (), ignore or (), not_road or (), class_field)
    with watching() as show:
        result = api.update(
            Imagery(image, pixel_size_m=pixel_size),
            Lines(roads, layer=layer, classes=classes),
            output,
            model=model,
            area=bounds and Area.box(*bounds),
            corrections=corrections,
            learn=learn,
            device=device,
            overwrite=overwrite,
            on_event=show,
        )
    typer.echo(f"{result} The layers are in {result.output}")
