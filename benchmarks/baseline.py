"""The baseline: our own weights in ONNX Runtime float32, with the Deepness plugin's tiling.

Usage: python baseline.py MODEL.onnx IMAGE FOLDER

ONNX Runtime cannot be held to older instructions. So under ONEDNN_MAX_CPU_ISA, the same file runs
in OpenVINO's float32. A `.dpbfn` file runs in plain float32 torch, on a CUDA GPU.
"""

import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

import numpy as np
import rasterio

TILE_PX, STRIDE_PX = 512, 436


@cache
def load(model: str) -> Callable[[np.ndarray], np.ndarray]:
    if model.endswith(".dpbfn"):
        import torch

        import dpbfn

        network = dpbfn.load_model(model).network().cuda().requires_grad_(False)
        return lambda tile: network(torch.from_numpy(tile).cuda()).cpu().numpy()
    if "ONEDNN_MAX_CPU_ISA" in os.environ:
        import openvino

        compiled = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return lambda tile: compiled(tile)[0]
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda tile: session.run(None, {"rgb": tile})[0]


def main(model: str, image: str, folder: str) -> None:
    network = load(model)
    with rasterio.open(image) as source:
        rgb, profile = source.read(), source.profile
    margin, (height, width) = (TILE_PX - STRIDE_PX) // 2, rgb.shape[1:]
    rgb = np.pad(rgb, ((0, 0), (margin, TILE_PX), (margin, TILE_PX)))
    probability = np.zeros((height + STRIDE_PX, width + STRIDE_PX), np.uint8)
    for row in range(0, height, STRIDE_PX):
        for col in range(0, width, STRIDE_PX):
            tile = rgb[None, :, row : row + TILE_PX, col : col + TILE_PX] / np.float32(255)
            core = network(tile)[0, 0, margin:-margin, margin:-margin]
            probability[row : row + STRIDE_PX, col : col + STRIDE_PX] = 254 * core + 0.5
    probability = probability[:height, :width]
    profile.update(count=1, compress="deflate", zlevel=1, photometric=None)
    Path(folder).mkdir()
    for name, values in (("probability", probability), ("mask", probability >= 127)):
        with rasterio.open(Path(folder, f"{name}.tif"), "w", **profile) as output:
            output.write(values.astype(np.uint8), 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
