"""Chooses where to compute, without importing torch on a machine that has no GPU."""

from __future__ import annotations

import ctypes
import platform
import re
import sys
from functools import cache
from typing import NamedTuple

from ..shared.errors import InputError


class Device(NamedTuple):
    """`id` is torch's name for it. `note` says why a GPU was passed over."""

    id: str
    name: str
    note: str = ""

    @property
    def kind(self) -> str:
        return self.id.partition(":")[0]


CPU = Device("cpu", "CPU")


@cache
def choose_device(wanted: str) -> Device:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        raise InputError(f"{wanted!r} is not a device. Choose auto, cpu, cuda, cuda:N or mps.")
    if wanted == "cpu":
        return CPU
    if wanted != "auto":
        device = _try_gpu(wanted)
        if device.kind == "cpu":
            raise InputError(f"Cannot use the device {wanted}. {device.note} Choose auto or cpu.")
        return device
    gpu = likely_gpu()
    return _try_gpu(gpu) if gpu else CPU._replace(note="No NVIDIA or Apple GPU was found.")


@cache
def likely_gpu() -> str | None:
    """The kind of GPU that this machine seems to have. It is quick, as it does not load torch."""
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return "mps"
    return "cuda" if _has_nvidia_driver() else None


def _has_nvidia_driver() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def _try_gpu(device: str) -> Device:
    """A GPU counts only once it has done a real convolution."""
    import torch

    if device != "mps" and torch.version.cuda is None:
        return CPU._replace(note="The engine's torch was built without CUDA: repair the engine.")
    try:
        ones = torch.ones(1, 8, 8, 8, device=device, dtype=torch.float16)
        torch.nn.functional.conv2d(ones, ones).item()
    except (RuntimeError, AssertionError) as error:
        return CPU._replace(
            note=f"The GPU failed a test: {str(error).splitlines()[0].rstrip('.')}."
        )
    return Device(device, "Apple GPU" if device == "mps" else torch.cuda.get_device_name(device))
