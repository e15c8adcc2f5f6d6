"""The `dpbfn` command."""

import atexit
import gc
import sys
from typing import Annotated

import typer
from typer import Option

from .. import __version__
from . import evaluate, extract, model, train, update

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    extract.extract,
    update.update,
    train.train,
    evaluate.evaluate,
    model.explain,
    model.export_onnx,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """Map roads from aerial and satellite imagery."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if version:
        typer.echo(__version__)


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # its libraries would print pages about leaks
        gc.freeze()


def run() -> None:
    """As a process of its own. Collecting garbage would be a tenth of a small job."""
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)
    app(prog_name="dpbfn")
