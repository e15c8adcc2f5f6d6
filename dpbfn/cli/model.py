"""`dpbfn explain` and `dpbfn export-onnx`."""

from __future__ import annotations

from typing import Annotated

import typer
from typer import Option

from .. import jobs, requests
from ..inputs import Area, Imagery
from ..shared.description import BUNDLED
from ..shared.events import Feedback
from .console import watching
from .options import Bounds, Device, Model, OutputDir, OutputFile, Overwrite, PixelSize


def explain(
    image: str,
    output: OutputDir,
    model: Model = BUNDLED,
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


def export_onnx(
    output: OutputFile,
    model: Model = BUNDLED,
    tile: Annotated[int | None, Option(metavar="N", help="Default: the model's tile.")] = None,
    fine: Annotated[bool, Option("--fine", help="The scale for fine imagery.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write the network as ONNX: float32 RGB in 0..1, NCHW, to road probability."""
    with watching() as show:
        jobs.run(requests.ExportOnnx(output, model, tile, overwrite, fine), Feedback(show))
    typer.echo(output)
