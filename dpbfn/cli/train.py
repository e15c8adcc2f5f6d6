"""`dpbfn train`."""

from __future__ import annotations

from itertools import zip_longest
from typing import Annotated

import typer
from typer import Argument, Option

from .. import api
from ..inputs import DEFAULT_WIDTH_M, Dataset
from ..shared.classes import typed_classes
from ..shared.description import BUNDLED
from .console import watching
from .label_options import ClassField, Ignore, Layer, NotRoad, Road, Width, WidthField
from .options import Device, OutputFile, Overwrite, PixelSize


def train(
    datasets: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Dataset folders; or, with --labels, images.")
    ],
    output: OutputFile,
    labels: Annotated[
        str | None, Option(metavar="FILE", help="Road lines, polygons or a mask.")
    ] = None,
    start: Annotated[str, Option("--from", help="bundled, imagenet or a model file.")] = BUNDLED,
    minutes: Annotated[float, Option(help="The longest time to train.")] = 10,
    steps: Annotated[int | None, Option(help="Train for this many steps instead.")] = None,
    val: Annotated[
        list[str] | None, Option(metavar="DATASET", help="Default: hold out some of the ground.")
    ] = None,
    weight: Annotated[
        list[float] | None, Option(help="A dataset's share of the crops. Once for each, in order.")
    ] = None,
    preset: Annotated[str | None, Option(help="fast or paper, with --from imagenet.")] = None,
    dcpa: Annotated[bool, Option(help="The dilated pyramid, with --from imagenet.")] = True,
    resolution: Annotated[
        float | None, Option(metavar="METRES", help="The model's pixel. Default: by the imagery.")
    ] = None,
    paper_recipe: Annotated[bool, Option("--paper-recipe", help="The paper's optimiser.")] = False,
    width: Width = DEFAULT_WIDTH_M,
    width_field: WidthField = None,
    layer: Layer = None,
    road: Road = None,
    ignore: Ignore = None,
    not_road: NotRoad = None,
    class_field: ClassField = None,
    seed: int = 0,
    device: Device = "auto",
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on imagery with a road layer, or on datasets. Repeat the command to resume."""
    if weight and labels:
        raise typer.BadParameter("--weight is for dataset folders. Leave it out with --labels.")
    if weight and len(weight) != len(datasets):
        raise typer.BadParameter(f"Give --weight once for each of the {len(datasets)} datasets.")
    classes = typed_classes(road or (), ignore or (), not_road or (), class_field)

    def dataset(folder: str, share: float | None = None) -> Dataset:
        return Dataset(folder, (), share, pixel_size, width, width_field, layer, classes)

    with watching() as show:
        result = api.train(
            datasets if labels else [dataset(*one) for one in zip_longest(datasets, weight or ())],
            output,
            labels=dataset(labels).labels_in(labels) if labels else None,
            pixel_size_m=pixel_size,
            start=start,
            val=[dataset(folder) for folder in val or ()],
            minutes=minutes,
            steps=steps,
            preset=preset,
            dcpa=dcpa,
            resolution_m=resolution,
            paper_recipe=paper_recipe,
            seed=seed,
            device=device,
            overwrite=overwrite,
            on_event=show,
        )
    typer.echo(f"{result}\nThe model is in {result.model}")
