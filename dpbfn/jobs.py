"""Runs a request in this process. Its function is imported on first use, with its libraries."""

from __future__ import annotations

import sys
from importlib import import_module

from .shared.errors import EngineError, is_out_of_memory
from .shared.events import Feedback
from .shared.operation import R, Request

#: Windows' codes for a library that is not found, or that fails to start.
DLL_FAULTS = (126, 1114)
OLDEST_PYTHON = (3, 14)


def run(request: Request[R], feedback: Feedback | None = None) -> R:
    if sys.version_info < OLDEST_PYTHON:  # a user's own, which could not parse the pipelines
        raise EngineError(
            "The engine needs Python {}.{} or later, and this is {}.{}. Name a newer one in the "
            "options, or use the plugin's own.".format(*OLDEST_PYTHON, *sys.version_info[:2])
        )
    module, _, function = request.pipeline.rpartition(".")
    try:
        return getattr(import_module(f".pipelines.{module}", __package__), function)(
            request, feedback or Feedback()
        )
    except ModuleNotFoundError as error:
        raise EngineError(
            f"The engine lacks the library {error.name}. Repair it, or install it again."
        ) from error
    except (ImportError, OSError) as error:
        if getattr(error, "winerror", 0) not in DLL_FAULTS and "DLL load failed" not in str(error):
            raise
        raise EngineError(
            "Windows could not load one of the engine's libraries. Install Microsoft's Visual C++ "
            f"Redistributable (x64), and try again. It said: {error}"
        ) from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise EngineError(
            "The engine ran out of memory. Close other programs, or choose the CPU as the device."
        ) from error
