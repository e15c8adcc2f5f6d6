"""Which build of torch suits a computer."""

from __future__ import annotations

import ctypes
import platform
import sys
from typing import NamedTuple

from ...dpbfn.shared.errors import EngineError
from ..common import tr


class Card(NamedTuple):
    """`cuda` is the newest CUDA that the driver runs. Driver 580 gives 13.0, and runs any 13."""

    capability: tuple[int, int]
    cuda: tuple[int, int]


class Build(NamedTuple):
    """`backend` is uv's name for one of PyTorch's indexes, or None for the ordinary index."""

    backend: str | None
    download_gb: float
    disk_gb: float
    note: str = ""
    #: What the ordinary index gives, where PyTorch's own cannot be used.
    spare: Build | None = None


CPU, CUDA_12, CUDA_13 = Build("cpu", 0.5, 2), Build("cu126", 3.5, 8), Build("cu132", 3, 7)


def choose_build(system: str, machine: str, gpu: Card | None) -> Build:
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
    own = _own_build(gpu)
    # The usual index has PyTorch's CPU build for Windows, and its CUDA 13 build for Linux.
    usual = CPU if system == "win32" else CUDA_13
    note = own.note
    if own.backend not in (CPU.backend, usual.backend):
        note = tr(
            "Its PyTorch cannot use this computer's GPU, so the CPU will be used. To use the GPU, "
            "get access to download.pytorch.org, then repair."
        )
    return own._replace(spare=usual._replace(backend=None, note=note))


def _own_build(gpu: Card | None) -> Build:
    if gpu is None:
        return CPU
    if gpu.capability >= (7, 5) and gpu.cuda >= (13, 0):
        return CUDA_13
    if (5, 0) <= gpu.capability < (10, 0) and gpu.cuda >= (12, 0):
        return CUDA_12
    if gpu.capability < (5, 0):
        return CPU._replace(note=tr("The GPU is too old for PyTorch, so the CPU will be used."))
    note = tr("The NVIDIA driver is too old, so the CPU will be used. Update it, then repair.")
    return CPU._replace(note=note)


def machine() -> str:
    """`platform.machine()`, except that an Intel QGIS on Apple silicon sees through Rosetta."""
    if sys.platform == "darwin":
        answer, size = ctypes.c_int(), ctypes.c_size_t(4)
        pointers = map(ctypes.byref, (answer, size))
        ctypes.CDLL(None).sysctlbyname(b"hw.optional.arm64", *pointers, None, ctypes.c_size_t(0))
        if answer.value:
            return "arm64"
    return platform.machine()


def find_gpu() -> Card | None:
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
    return Card((major.value, minor.value), (cuda.value // 1000, cuda.value % 1000 // 10))
