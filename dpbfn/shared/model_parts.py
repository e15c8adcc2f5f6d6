"""Reads and checks the parts of a model file with the standard library, so QGIS can do it too.

The checks raise TypeError or ValueError, with a message that says what is wrong.
"""

from __future__ import annotations

import json
import math
import reprlib
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from .fingerprints import version_of
from .model_limits import CNNS, TRANSFORMERS
from .serial import from_plain

if TYPE_CHECKING:
    from .description import Description

DESCRIPTION_PART = "description.json"
WEIGHTS_PART = "weights.safetensors"
GRAPH_PARTS = ("openvino/int8.xml", "openvino/int8.bin")
SCOUT_PARTS = ("openvino/scout.xml", "openvino/scout.bin")
#: Holds the parts of a fine scale: its graph, and the tensors in which it differs.
FINE_FOLDER = "fine/"
SURFACE_HEAD = "surface_head."
#: Unpacked sizes. The paper's network has 60 MB of weights.
LARGEST_MB = {DESCRIPTION_PART: 1, GRAPH_PARTS[0]: 20, SCOUT_PARTS[0]: 20}
LARGEST_OTHER_MB = 300
LARGEST_INDEX_BYTES = 1_000_000
#: What `zipfile` raises for a damaged archive.
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
_ENCRYPTED = 1
#: The high bytes of the float16 values that are finite, and of those that are not negative too.
_FINITE = bytes(high for high in range(256) if high & 0x7C != 0x7C)
_FINITE_FROM_ZERO = bytes(range(0x7C))


@dataclass(frozen=True)
class _Tensor:
    """An entry of the index that a safetensors file starts with."""

    dtype: Literal["F16", "I64"]
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


def check_sizes(archive: zipfile.ZipFile) -> None:
    """From the zip's directory alone, before anything is unpacked."""
    for part in archive.infolist():
        name = reprlib.repr(part.filename)
        most_mb = LARGEST_MB.get(part.filename.removeprefix(FINE_FOLDER), LARGEST_OTHER_MB)
        if max(part.file_size, part.compress_size) > most_mb * 1e6:
            raise ValueError(f"its part {name} is larger than {most_mb} MB")
        # With the other methods, Python cannot stop unpacking at a given size.
        plain = part.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not plain or part.flag_bits & _ENCRYPTED:
            raise ValueError(f"its part {name} must be stored or deflated, with no password")


def read_part(archive: zipfile.ZipFile, name: str) -> bytes:
    """Unpacks no more than the stated size, which `ZipFile.read` does not promise."""
    with archive.open(name) as part:
        return part.read(archive.getinfo(name).file_size)


def check_weights(path: Path, description: Description) -> None:
    """They are whole, finite, and those of `description`, which is within its limits."""
    version = version_of(str(path))
    tensors = _verified_tensors(path, WEIGHTS_PART, version)
    measures = _measure(tensors, description.architecture)
    measures["surface"] = (f"{SURFACE_HEAD}1.weight" in tensors, description.surface)
    if description.fine is not None:
        own = _verified_tensors(path, FINE_FOLDER + WEIGHTS_PART, version)
        shapes = [name in tensors and tensors[name].shape == own[name].shape for name in own]
        measures["fine scale"] = (all(shapes), True)
    for key, (found, stated) in measures.items():
        if found != stated:
            raise ValueError(f"its weights do not match the {key} in its description")


@lru_cache(maxsize=16)
def _verified_tensors(path: Path, part: str, _version: object) -> dict[str, _Tensor]:
    """Remembered, as every job opens its model and this reads all the weights."""
    with zipfile.ZipFile(path) as archive:
        weights = read_part(archive, part)
    index_bytes = int.from_bytes(weights[:8], "little")
    if index_bytes > LARGEST_INDEX_BYTES or weights[8:9] != b"{":
        raise ValueError("its weights are not in the safetensors format")
    start = 8 + index_bytes
    index = from_plain(dict[str, Any], json.loads(weights[8:start]), "weights")
    index.pop("__metadata__", None)
    tensors = from_plain(dict[str, _Tensor], index, "weights")
    position = 0
    for name, tensor in sorted(tensors.items(), key=lambda entry: entry[1].data_offsets):
        halves = tensor.dtype == "F16"
        # No layer has over four axes, and a product of thousands would take long.
        end = position + math.prod(tensor.shape[:4]) * (2 if halves else 8)
        if tensor.data_offsets != (position, end) or not position < end <= len(weights) - start:
            raise ValueError("its weights are cut short or out of order")
        usable = _FINITE_FROM_ZERO if name.endswith("running_var") else _FINITE
        if halves and weights[start + position + 1 : start + end : 2].translate(None, usable):
            raise ValueError("its weights hold NaN, infinity or a negative variance")
        position = end
    return tensors


def _measure(tensors: dict[str, _Tensor], stated: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """For each key of the architecture: what the weights show, and what they should show."""

    def layers(prefix: str) -> int:
        inside = (name.removeprefix(prefix) for name in tensors if name.startswith(prefix))
        return len({name.partition(".")[0] for name in inside})

    def size(layer: str, axis: int = 0) -> int:
        tensor = tensors.get(f"{layer}.weight")
        return tensor.shape[axis] if tensor and axis < len(tensor.shape) else 0

    widths = [size(f"fusions.{n}.project_cnn.0") for n in range(3)]
    return {
        "cnn": (layers("cnn.resnet.layer3."), CNNS[stated["cnn"]]),
        "transformer": (size("transformer.norm"), TRANSFORMERS[stated["transformer"]]),
        "transformer_blocks": (layers("transformer.blocks."), stated["transformer_blocks"]),
        "dcpa": (layers("cnn.dcpa.") > 0, stated["dcpa"]),
        "dcpa_width": (size("cnn.dcpa.pooled.0"), stated["dcpa_width"] if stated["dcpa"] else 0),
        "widths": (widths, list(stated["widths"])),
        "upsampling_convs": (layers("to_stride8.convs.body."), stated["upsampling_convs"]),
        "product_kernel": (size("fusions.0.product.0", 2), stated["product_kernel"]),
    }
