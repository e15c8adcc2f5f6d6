"""What every request says about its operation: its result, its function, its worker, its files."""

import enum
import typing
from pathlib import Path
from typing import Any, ClassVar, Generic, Optional, TypeVar

R = TypeVar("R")


class Lane(enum.Enum):
    """Each lane has one warm worker, in which its jobs take turns."""

    MODEL = enum.auto()
    DERIVING = enum.auto()
    EDITING = enum.auto()


class Request(Generic[R]):
    """A frozen dataclass of plain data and paths, whose operation gives an `R`."""

    #: The function that serves it, as "module.function" in `pipelines`.
    pipeline: ClassVar[str]
    #: With no lane, each job gets a process of its own.
    lane: ClassVar[Optional[Lane]] = None
    low_priority: ClassVar[bool] = False
    #: Every request that has been imported, by name.
    kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        Request.kinds[cls.__name__] = cls

    @classmethod
    def result_type(cls) -> type:
        return typing.get_args(vars(cls)["__orig_bases__"][0])[0]

    @property
    def output_folders(self) -> list[Path]:
        """Where a job that is killed may leave partial files."""
        return []


def folders_of(*files: Optional[str]) -> list[Path]:
    return [Path(file).parent for file in files if file]
