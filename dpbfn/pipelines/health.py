"""Warming the engine up, verifying an installation, and describing it."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from importlib import import_module, metadata
from itertools import product

from .. import __version__
from ..geo.grid import Array
from ..inference.devices import choose_device
from ..inference.predictor import load_predictor
from ..model.file import open_model
from ..sample import generate
from ..shared.errors import EngineError
from ..shared.events import Feedback
from ..shared.health import Diagnose, SelfTest, WarmUp
from ..shared.levels import level_of
from ..shared.results import DeviceInUse, Text

LIBRARIES = ("torch", "timm", "openvino", "nncf", "rasterio", "shapely", "pyogrio", "numpy")
#: A working engine finds far more of the generated roads than this, and a broken one far less.
LEAST_SAMPLE_IOU = 0.4


def warm_up(request: WarmUp, feedback: Feedback) -> DeviceInUse:
    predictors = [load_predictor(one, request.device) for one in open_model(request.model).scales()]
    for predictor in predictors:
        predictor.warm_up(feedback)
    for module in ("..pipelines.extract", "..roads.centrelines", "..roads.lines"):
        import_module(module, __package__)
    return predictors[0].in_use


def self_test(request: SelfTest, feedback: Feedback) -> DeviceInUse:
    """OpenVINO is tested beside a GPU too: small jobs run on it, and so does any fall back."""
    from ..inference.gpu import TorchBackend

    model, device = open_model(), choose_device("auto")
    scene = generate(size_px=model.description.tile_px)

    def check(name: str, probability: Array) -> None:
        found = probability >= level_of(0.5)
        if (found & scene.road).sum() < LEAST_SAMPLE_IOU * (found | scene.road).sum():
            raise EngineError(f"A test prediction with {name} came out wrong. Repair the engine.")

    check("torch", TorchBackend(model.network(), "cpu").predict([scene.rgb])[0][0].numpy())
    names = {device.id: device.name, "cpu": "OpenVINO"}
    for scale, wanted in product(model.scales(), names):
        check(names[wanted], load_predictor(scale, wanted).predict([scene.rgb], feedback)[0])
    return DeviceInUse(device.name, device.note)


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
