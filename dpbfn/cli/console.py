"""How the command line shows progress, notices and errors. All of it goes to stderr."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from ..shared.errors import (
    ClassesNeededError,
    DpbfnError,
    ExistsError,
    LayerNeededError,
    PixelSizeNeededError,
)
from ..shared.events import Event, Notice, Progress
from ..shared.results import duration


def complain(error: DpbfnError, subject: str | None = None) -> None:
    """`subject` is the input as typed, which is named even where another file is at fault."""
    message = str(error) if not subject or subject in str(error) else f"{subject}: {error}"
    hint = " Use --pixel-size METRES." if isinstance(error, PixelSizeNeededError) else ""
    hint += " Use --overwrite." if isinstance(error, ExistsError) else ""
    hint += " Use --road and --ignore." if isinstance(error, ClassesNeededError) else ""
    hint += " Use --layer." if isinstance(error, LayerNeededError) else ""
    typer.echo(f"error: {message}{hint}", err=True)


@contextmanager
def watching(subject: str | None = None) -> Iterator[Callable[[Event], None]]:
    """A listener for one job. An error is printed, and becomes a non-zero exit."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[left]}"),
    )
    bar = progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    )
    task = bar.add_task("Starting", total=1, left="")

    def show(event: Event) -> None:
        if isinstance(event, Progress):
            left = f"{duration(event.seconds_left)} left" if event.seconds_left else ""
            bar.update(task, description=event.stage, completed=event.fraction, left=left)
        elif isinstance(event, Notice):
            console.print(event.text)
        elif event.iou is not None:
            console.print(
                f"{event.seconds:6.0f} s: road IoU {100 * event.iou:.1f} on held-out ground"
            )

    try:
        with bar:
            yield show
    except DpbfnError as error:
        complain(error, subject)
        raise typer.Exit(1) from error
