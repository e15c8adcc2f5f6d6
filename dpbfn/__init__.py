"""DPBFN Roads: maps roads from aerial and satellite imagery.

Importing this package is instant: `extract`, `train`, `evaluate` and `load_model` bring in their
libraries on first use.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import DpbfnError

if TYPE_CHECKING:
    from .api import evaluate, extract, load_model, train

__version__ = "0.2.0"
__all__ = ["DpbfnError", "__version__", "evaluate", "extract", "load_model", "train"]

# These libraries read their switch when imported, and every route to them passes through here.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1"
)
# Idle OpenBLAS threads otherwise spin, on the cores that the network needs.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".api", __name__), name)
