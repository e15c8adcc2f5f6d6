"""The `dpbfn` command."""

from __future__ import annotations

import json
import sys
from collections import Counter
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import __version__, api, jobs, requests
from .console import watching
from .events import Feedback
from .inputs import DEFAULT_WIDTH_M, Area, Dataset, Imagery, Labels

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Model = Annotated[
    str | None, Option(metavar="FILE", help="A model file. Default: the bundled one.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Best = Annotated[bool, Option("--best-quality", help="Average eight views: eight times slower.")]
PixelSize = Annotated[
    float | None, Option(metavar="METRES", help="For images with no georeference.")
]
Width = Annotated[float, Option(metavar="METRES", help="Of line labels.")]
OutputDir = Annotated[str, Option("--output", "-o", metavar="DIR", help="The folder to write to.")]
OutputFile = Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Bounds = Annotated[
    tuple[float, float, float, float] | None,
    Option(metavar="XMIN YMIN XMAX YMAX", help="Only this area, in the image's CRS."),
]


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """Map roads from aerial and satellite imagery."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if version:
        typer.echo(__version__)


@app.command()
def extract(
    images: Annotated[list[str], Argument(metavar="IMAGE...")],
    output: OutputDir,
    model: Model = None,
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
    overwrite: Overwrite = False,
) -> None:
    """Write mask.tif, probability.tif and roads.gpkg; for several images, a folder for each."""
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
                    overwrite=overwrite,
                    on_event=show,
                )
        except typer.Exit:
            failed = True
        else:
            typer.echo(f"{image}: {result} Outputs are in {Path(result.mask).parent}")
    raise typer.Exit(failed)


@app.command()
def train(
    datasets: Annotated[list[str], Argument(metavar="DATASET...")],
    output: OutputFile,
    start: Annotated[str, Option("--from", help="bundled, imagenet or a model file.")] = "bundled",
    minutes: Annotated[float, Option(help="How long to train.")] = 10,
    steps: Annotated[int | None, Option(help="Train for this many steps instead.")] = None,
    val: Annotated[
        list[str] | None, Option(metavar="DATASET", help="Default: hold out some of the ground.")
    ] = None,
    weight: Annotated[
        list[float] | None, Option(help="A dataset's share of the crops. Once for each, in order.")
    ] = None,
    preset: Annotated[str | None, Option(help="fast or paper, with --from imagenet.")] = None,
    dcpa: Annotated[bool, Option(help="The dilated pyramid, with --from imagenet.")] = True,
    resolution: Annotated[float | None, Option(metavar="METRES", help="The model's pixel.")] = None,
    paper_recipe: Annotated[bool, Option("--paper-recipe", help="The paper's optimiser.")] = False,
    width: Width = DEFAULT_WIDTH_M,
    seed: int = 0,
    device: Device = "auto",
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on folders of images/ and labels/. Repeat the command to resume it."""
    if weight and len(weight) != len(datasets):
        raise typer.BadParameter(f"Give --weight once for each of the {len(datasets)} datasets.")

    def dataset(folder: str, share: float | None = None) -> Dataset:
        return Dataset(folder, weight=share, pixel_size_m=pixel_size, width_m=width)

    with watching() as show:
        result = api.train(
            [dataset(*one) for one in zip_longest(datasets, weight or ())],
            output,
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
    typer.echo(f"{result} It is in {result.model}")


@app.command()
def evaluate(
    source: Annotated[str, Argument(help="A dataset folder; or, with --labels, an image or mask.")],
    labels: Annotated[str | None, Option(metavar="FILE", help="A mask, lines or polygons.")] = None,
    mask: Annotated[
        bool, Option("--mask", help="SOURCE is a finished mask: run no model.")
    ] = False,
    width: Width = DEFAULT_WIDTH_M,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="DIR", help="For a report and error maps.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    model: Model = None,
    device: Device = "auto",
    best_quality: Best = False,
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a model or a mask against labels."""
    with watching(source) as show:
        result = api.evaluate(
            source if labels else Dataset(source, pixel_size_m=pixel_size, width_m=width),
            model=model,
            labels=Labels(labels, width_m=width) if labels else None,
            mask=mask,
            output_dir=output,
            pixel_size_m=pixel_size,
            device=device,
            best_quality=best_quality,
            overwrite=overwrite,
            on_event=show,
        )
    if as_json:
        typer.echo(json.dumps(asdict(result.scores), indent=1))
        return
    for name, value in result.scores.table():
        typer.echo(f"{name:<32}{value:>8}")
    if result.report:
        typer.echo(f"The report is {result.report}")


@app.command()
def explain(
    image: str,
    output: OutputDir,
    model: Model = None,
    bounds: Bounds = None,
    device: Device = "auto",
    pixel_size: PixelSize = None,
    overwrite: Overwrite = False,
) -> None:
    """Write Grad-CAM heat maps of the two branches."""
    imagery, area = Imagery(image, pixel_size_m=pixel_size), bounds and Area.box(*bounds)
    with watching(image) as show:
        request = requests.Explain(imagery, output, model, area, device, overwrite)
        result = jobs.run(request, Feedback(show))
    typer.echo("\n".join(result.paths))


@app.command()
def export_onnx(
    output: OutputFile,
    model: Model = None,
    tile: Annotated[int | None, Option(metavar="N", help="Default: the model's tile.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the network as ONNX: float32 RGB in 0..1, NCHW, to road probability."""
    with watching() as show:
        jobs.run(requests.ExportOnnx(output, model, tile, overwrite), Feedback(show))
    typer.echo(output)
