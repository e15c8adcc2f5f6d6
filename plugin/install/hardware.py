"""Which build of torch suits a computer."""

from __future__ import annotations

import ctypes
import platform
import sys
from typing import NamedTuple

from ...dpbfn.shared.errors import EngineError
from ..common import tr


class Gpu(NamedTuple):
    """`cuda` is the newest CUDA that the driver runs: 13.0 needs driver 580."""

    capability: tuple[int, int]
    cuda: tuple[int, int]


class Build(NamedTuple):
    """`backend` is uv's name for one of PyTorch's indexes, or None for the ordinary index."""

    backend: str | None
    download_gb: float
    disk_gb: float
    note: str = ""


def choose_build(system: str, machine: str, gpu: Gpu | None) -> Build:
    """`system` is `sys.platform`, and `machine` as below."""
    if system == "darwin":
        if machine != "arm64":
            raise EngineError(
                tr(
                    "PyTorch no longer has builds for Intel Macs. Install the engine with conda, "
                    "and name its Python in the options."
                )
            )
        return Build(None, 0.4, 1.5)
    if gpu is None:
        return Build("cpu", 0.5, 2)
    if gpu.capability >= (7, 5) and gpu.cuda >= (13, 0):
        return Build("cu130", 3, 7)
    if (5, 0) <= gpu.capability < (10, 0) and gpu.cuda >= (12, 0):
        return Build("cu126", 3.5, 8)
    if gpu.capability < (5, 0):
        return Build("cpu", 0.5, 2, tr("The GPU is too old for PyTorch, so the CPU will be used."))
    note = tr("The NVIDIA driver is too old, so the CPU will be used. Update it, then repair.")
    return Build("cpu", 0.5, 2, note)


def machine() -> str:
    """`platform.machine()`, except that an Intel QGIS on Apple silicon sees through Rosetta."""
    if sys.platform == "darwin":
        answer, size = ctypes.c_int(), ctypes.c_size_t(4)
        pointers = map(ctypes.byref, (answer, size))
        ctypes.CDLL(None).sysctlbyname(b"hw.optional.arm64", *pointers, None, ctypes.c_size_t(0))
        if answer.value:
            return "arm64"
    return platform.machine()


def find_gpu() -> Gpu | None:
    """Ask NVIDIA's management library, which starts no CUDA context inside QGIS."""
    try:
        library = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    except OSError:
        return None
    if library.nvmlInit_v2():
        return None
    handle, major, minor, cuda = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    failed = (
        library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(handle))
        or library.nvmlDeviceGetCudaComputeCapability(handle, *map(ctypes.byref, (major, minor)))
        or library.nvmlSystemGetCudaDriverVersion(ctypes.byref(cuda))
    )
    library.nvmlShutdown()
    if failed:
        return None
    return Gpu((major.value, minor.value), (cuda.value // 1000, cuda.value % 1000 // 10))
