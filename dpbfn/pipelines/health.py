"""Warming the engine up, proving an installation, and describing it."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from importlib import import_module, metadata

import numpy as np

from .. import __version__
from ..inference.devices import choose_device
from ..inference.predictor import load_predictor
from ..sample import generate
from ..shared.description import BUNDLED
from ..shared.errors import EngineError
from ..shared.events import Feedback
from ..shared.health import Diagnose, SelfTest, WarmUp
from ..shared.levels import level_of
from ..shared.results import DeviceInUse, Text

LIBRARIES = ("torch", "timm", "openvino", "nncf", "rasterio", "shapely", "pyogrio", "numpy")
#: A working engine finds far more of the generated roads than this, and a broken one far less.
LEAST_SAMPLE_IOU = 0.4


def warm_up(request: WarmUp, feedback: Feedback) -> DeviceInUse:
    predictor = load_predictor(request.model, request.device)
    side = predictor.model.description.tile_px
    predictor.predict([np.zeros((side, side, 3), np.uint8)] * 2, feedback)
    for module in ("..pipelines.extract", "..roads.centrelines", "..roads.lines"):
        import_module(module, __package__)
    return predictor.in_use


def self_test(request: SelfTest, feedback: Feedback) -> DeviceInUse:
    from ..inference.gpu import TorchBackend

    in_use = warm_up(WarmUp(), feedback)
    predictor = load_predictor(BUNDLED, "auto")
    scene = generate(size_px=predictor.model.description.tile_px)
    through_torch = TorchBackend(predictor.model.network(), "cpu").predict([scene.rgb])
    for name, (probability,) in (
        ("torch", through_torch),
        (in_use.name, predictor.predict([scene.rgb], feedback)),
    ):
        found = probability >= level_of(0.5)
        if (found & scene.road).sum() < LEAST_SAMPLE_IOU * (found | scene.road).sum():
            raise EngineError(f"A test prediction with {name} came out wrong. Repair the engine.")
    return in_use


def diagnose(request: Diagnose, feedback: Feedback) -> Text:
    import openvino
    import rasterio

    device, core = choose_device("auto"), openvino.Core()
    lines = [
        f"Engine {__version__}, Python {platform.python_version()} at {sys.executable}",
        f"Device: {device.name}. {device.note}",
        f"CPU: {core.get_property('CPU', 'FULL_DEVICE_NAME').strip()}, {os.cpu_count()} threads, "
        + " ".join(core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")),
        f"GDAL {rasterio.__gdal_version__}",
    ]
    for library in LIBRARIES:
        version = "missing"
        with contextlib.suppress(metadata.PackageNotFoundError):
            version = metadata.version(library)
        lines.append(f"{library} {version}")
    return Text("\n".join(lines))
