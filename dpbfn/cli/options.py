"""The options that several commands share."""

from typing import Annotated

from typer import Option

Model = Annotated[str, Option(metavar="FILE", help="A model file.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Best = Annotated[bool, Option("--best-quality", help="Average two views: twice as slow.")]
PixelSize = Annotated[
    float | None, Option(metavar="METRES", help="For images with no georeference.")
]
OutputDir = Annotated[str, Option("--output", "-o", metavar="DIR", help="The folder to write to.")]
OutputFile = Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Bounds = Annotated[
    tuple[float, float, float, float] | None,
    Option(metavar="XMIN YMIN XMAX YMAX", help="Only this area, in the image's CRS."),
]
