"""Which function serves which request. Each is imported on first use, with its libraries."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from . import requests
from .errors import EngineError, is_out_of_memory
from .events import Feedback

#: Windows' codes for a library that is not found, or that fails to start.
DLL_FAULTS = (126, 1114)
_OPERATIONS = {
    requests.WarmUp: "pipelines.health.warm_up",
    requests.SelfTest: "pipelines.health.self_test",
    requests.Diagnose: "pipelines.health.diagnose",
    requests.Extract: "pipelines.extract.extract",
    requests.Estimate: "pipelines.extract.estimate",
    requests.Derive: "pipelines.derive.derive",
    requests.WarmUpEditing: "pipelines.editing.warm_up",
    requests.RefreshLines: "pipelines.editing.refresh_lines",
    requests.Freeze: "pipelines.editing.freeze",
    requests.Trace: "pipelines.editing.trace",
    requests.FindDoubts: "pipelines.editing.find_doubts",
    requests.Compare: "pipelines.compare.compare",
    requests.ExportDataset: "pipelines.dataset.export_dataset",
    requests.PreviewLabels: "pipelines.dataset.preview_labels",
    requests.Train: "pipelines.train.train",
    requests.Evaluate: "pipelines.evaluate.evaluate",
    requests.Explain: "pipelines.explain.explain",
    requests.ExportOnnx: "pipelines.export_onnx.export_onnx",
}


def run(request: Any, feedback: Feedback | None = None) -> Any:
    module, _, function = _OPERATIONS[type(request)].rpartition(".")
    try:
        return getattr(import_module(f".{module}", __package__), function)(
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
