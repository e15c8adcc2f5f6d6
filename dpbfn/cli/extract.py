"""`dpbfn extract`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import api
from ..inputs import Area, Imagery, Lines
from ..shared.description import BUNDLED
from .console import watching
from .options import Best, Bounds, Device, Model, OutputDir, Overwrite, PixelSize


def extract(
    images: Annotated[list[str], Argument(metavar="IMAGE...")],
    output: OutputDir,
    model: Model = BUNDLED,
    device: Device = "auto",
    centrelines: Annotated[bool, Option(help="Write the road network too.")] = True,
    polygons: Annotated[bool, Option("--polygons", help="Write road polygons too.")] = False,
    threshold: Annotated[float | None, Option(help="0 to 1. Default: the model's.")] = None,
    best_quality: Best = False,
    bounds: Bounds = None,
    pixel_size: PixelSize = None,
    crs: Annotated[str | None, Option(help="The images' CRS, such as EPSG:32633.")] = None,
    bands: Annotated[
        tuple[int, int, int] | None, Option(metavar="R G B", help="Band numbers, from 1.")
    ] = None,
    nodata: Annotated[float | None, Option(help="The value that means no-data.")] = None,
    corrections: Annotated[str | None, Option(metavar="FILE", help="Corrections to apply.")] = None,
    roads: Annotated[
        str | None,
        Option(metavar="FILE", help="Your own road lines. Found lines give way to them."),
    ] = None,
    roads_layer: Annotated[
        str | None, Option(metavar="NAME", help="The layer of --roads, if it has several.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write roads.gpkg, mask.tif and the other rasters; for several images, a folder for each."""
    stems = Counter(Path(image).stem.casefold() for image in images)
    if twins := [image for image in images if stems[Path(image).stem.casefold()] > 1]:
        raise typer.BadParameter(f"{', '.join(twins)} would share one output folder.")
    failed = False
    for image in images:
        try:
            with watching(image) as show:
                result = api.extract(
                    Imagery(
                        image,
                        crs,
                        bands,
                        None if nodata is None else ((nodata, nodata),),
                        pixel_size,
                    ),
                    Path(output, Path(image).stem if len(images) > 1 else ""),
                    model=model,
                    device=device,
                    area=bounds and Area.box(*bounds),
                    threshold=threshold,
                    centrelines=centrelines,
                    polygons=polygons,
                    best_quality=best_quality,
                    corrections=corrections,
                    roads=Lines(roads, layer=roads_layer) if roads else None,
                    overwrite=overwrite,
                    on_event=show,
                )
        except typer.Exit:
            failed = True
        else:
            typer.echo(
                f"{image}: {result} {result.bands}. Outputs are in {Path(result.mask).parent}"
            )
    raise typer.Exit(failed)
