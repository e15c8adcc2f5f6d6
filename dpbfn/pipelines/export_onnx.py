"""Exports a model as ONNX, with the metadata that the Deepness plugin reads."""

from __future__ import annotations

import json
import logging
import warnings
from pathlib import Path

import torch

from ..model.file import open_model
from ..requests import ExportOnnx
from ..shared.errors import InputError
from ..shared.events import Feedback
from ..shared.results import Files
from ..shared.staging import refuse_existing, staged_file

OVERLAP_PERCENT = 15


def export_onnx(request: ExportOnnx, feedback: Feedback) -> Files:
    model, output = (
        open_model(request.model).scales()[-1 if request.fine else 0],
        Path(request.output),
    )
    tile_px = model.description.tile_px if request.tile_px is None else request.tile_px
    if tile_px % 16 or not 64 <= tile_px <= 2048:
        raise InputError(f"The tile must be a multiple of 16 from 64 to 2048, not {tile_px}.")
    if not request.overwrite:
        refuse_existing(output)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            model.network(),
            (torch.zeros(1, 3, tile_px, tile_px),),
            input_names=["rgb"],
            output_names=["road_probability"],
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    if program is None:
        raise InputError(f"{model.path} could not be exported.")
    for node in program.model.graph:  # these hold stack traces, with this machine's paths
        node.metadata_props.clear()
    metadata = {
        "model_type": "Segmentor",
        "class_names": {0: "road"},
        "resolution": 100 * model.description.resolution_m,
        "tile_size": tile_px,
        "tiles_overlap": OVERLAP_PERCENT,
        "seg_thresh": model.description.threshold,
        "seg_small_segment": 0,
    }
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    program.model.ir_version = 8  # Deepness installs ONNX Runtime 1.17, which reads up to 9
    with staged_file(output) as partial:
        program.save(partial, external_data=False)
    return Files((str(output),))
