"""The options that say how label files are read."""

from typing import Annotated

from typer import Option

PANEL = "Labels"
Width = Annotated[float, Option(metavar="METRES", help="Of line labels.", rich_help_panel=PANEL)]
WidthField = Annotated[
    str | None, Option(metavar="FIELD", help="Holds each line's width.", rich_help_panel=PANEL)
]
Layer = Annotated[
    str | None, Option(metavar="NAME", help="In a file of several layers.", rich_help_panel=PANEL)
]
Road = Annotated[
    list[str] | None,
    Option(
        metavar="CLASSES",
        help="What is road: a mask's values (3,4) or colours (ff0000), or classes (service,track).",
        rich_help_panel=PANEL,
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="CLASSES", help="What is left unlabelled.", rich_help_panel=PANEL),
]
NotRoad = Annotated[
    list[str] | None, Option(metavar="CLASSES", help="What is not road.", rich_help_panel=PANEL)
]
ClassField = Annotated[
    str | None,
    Option(
        metavar="FIELD",
        help="Holds each feature's class. Default: highway or fclass.",
        rich_help_panel=PANEL,
    ),
]
