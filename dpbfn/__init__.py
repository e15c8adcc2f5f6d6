"""DPBFN Roads: maps roads from aerial and satellite imagery.

Importing this package is instant: its functions, such as `extract`, bring in their
libraries on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .shared.errors import DpbfnError

if TYPE_CHECKING:
    from .api import evaluate, extract, load_model, train, update

__version__ = "0.3.0"
__all__ = ["DpbfnError", "__version__", "evaluate", "extract", "load_model", "train", "update"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".api", __name__), name)
