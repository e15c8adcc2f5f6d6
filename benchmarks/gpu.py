"""Extraction on a CUDA GPU, against the baseline in plain float32 torch on the same GPU.

Usage: python -m benchmarks.gpu
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import dpbfn
from benchmarks import baseline, scenes
from benchmarks.speed import RASTERS_ONLY, extract, measure, report

MODEL = str(dpbfn.load_model().path)


def warm_seconds(job: Callable[[str], object]) -> float:
    """The fastest of three, in a process that keeps its model loaded, as the plugin's does."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory(dir=scenes.FOLDER) as folder:
            began = time.perf_counter()
            job(f"{folder}/out")
            times.append(time.perf_counter() - began)
    return min(times)


def main() -> None:
    images = {f"{2.25 * side**2:g} km²": scenes.mosaic(side, side) for side in (1, 5)}
    extract(scenes.mosaic(1, 1), repeats=1)  # fills the cache of the compiled model
    for name, image in images.items():
        base = measure(sys.executable, "-m", "benchmarks.baseline", MODEL, image, "OUT")
        report(f"{name}, whole process: baseline", base)
        for device in ("cuda", "auto"):
            cost = extract(image, RASTERS_ONLY, "--device", device, repeats=1)
            report(f"  {device}", cost, f"{base.seconds / cost.seconds:.2f} x")
    for name, image in images.items():
        base_s = warm_seconds(partial(baseline.main, MODEL, str(image)))
        own_s = warm_seconds(partial(dpbfn.extract, image, centrelines=False, device="cuda"))
        print(f"{name}, warm: baseline {base_s:.2f} s, cuda {own_s:.2f} s, {base_s / own_s:.2f} x")


if __name__ == "__main__":
    main()
