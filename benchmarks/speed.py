"""`make bench`: whole processes, side by side. Name parts to run only those.

Usage: python -m benchmarks.speed [extraction] [roadless] [reading] [scale] [training] [others]
[qgis]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import dpbfn
from benchmarks import scenes

ROOT = Path(__file__).absolute().parent.parent
DPBFN = (sys.executable, "-m", "dpbfn")
RASTERS_ONLY = "--no-centrelines"


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def measure(*command: object, repeats: int = 1, **environment: str) -> Cost:
    """The fastest of `repeats` runs. "OUT" in the command stands for a new path."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=scenes.FOLDER) as folder:
            words = [f"{folder}/out" if word == "OUT" else str(word) for word in command]
            began = time.perf_counter()
            quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            process = subprocess.Popen(words, env={**os.environ, **environment}, **quiet)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"Failed: {' '.join(words)}")
            costs.append(Cost(time.perf_counter() - began, usage.ru_maxrss / 1024))
    return min(costs)


def extract(image: Path, *options: object, repeats: int = 2, **environment: str) -> Cost:
    return measure(*DPBFN, "extract", image, "-o", "OUT", *options, repeats=repeats, **environment)


def report(name: str, cost: Cost, remark: str = "") -> None:
    print(f"{name:<44}{cost.seconds:7.2f} s {cost.peak_mb:6.0f} MB  {remark}", flush=True)


def baseline_on(image: Path) -> tuple[object, ...]:
    onnx = scenes.FOLDER / f"{dpbfn.load_model().digest}.onnx"
    if not onnx.exists():
        subprocess.run([*DPBFN, "export-onnx", "-o", onnx, "--tile", "512"], check=True)
    return sys.executable, ROOT / "benchmarks/baseline.py", onnx, image, "OUT"


def extraction() -> None:
    for side in (1, 5):
        image, km2 = scenes.mosaic(side, side), 2.25 * side**2
        baseline = baseline_on(image)
        base = measure(*baseline, repeats=2)
        report(f"{km2:g} km²: baseline", base)
        rasters = extract(image, RASTERS_ONLY)
        rate = f"{km2 / rasters.seconds:.1f} km²/s"
        report("  mask and probability", rasters, f"{base.seconds / rasters.seconds:.2f} x, {rate}")
        lines = extract(image)
        report("  with centrelines", lines, f"adds {lines.seconds / rasters.seconds - 1:.0%}")
        held = extract(
            image, RASTERS_ONLY, ONEDNN_MAX_CPU_ISA="AVX2", repeats=2 if side == 1 else 1
        )
        held_base = measure(*baseline, ONEDNN_MAX_CPU_ISA="AVX2")
        ratios = (f"{one.seconds / held.seconds:.2f} x" for one in (held_base, base))
        report("  held to AVX2", held, "{} the baseline held too; {} if it is not".format(*ratios))


def roadless() -> None:
    image = scenes.mostly_roadless(5, 5)
    report("56.25 km², mostly roadless: baseline", base := measure(*baseline_on(image)))
    rasters = extract(image, RASTERS_ONLY)
    report("  mask and probability", rasters, f"{base.seconds / rasters.seconds:.2f} x")


def reading() -> None:
    image = scenes.mosaic(3, 3)
    report("20 km²: native grid", native := extract(image, RASTERS_ONLY))
    for name, other in (
        ("degrees", scenes.in_degrees(image)),
        ("0.3 m, with overviews", scenes.fine(image)),
    ):
        cost = extract(other, RASTERS_ONLY)
        report(f"  {name}", cost, f"{native.seconds / cost.seconds:.0%} of the native rate")
    best = extract(image, RASTERS_ONLY, "--best-quality", repeats=1)
    report("  best quality", best, f"{best.seconds / native.seconds:.1f} x the time")


def scale() -> None:
    report("36 km², with centrelines", small := extract(scenes.mosaic(4, 4)))
    large = extract(scenes.mosaic(16, 10), repeats=1)
    growth = (
        f"time x {large.seconds / small.seconds:.1f}, memory x {large.peak_mb / small.peak_mb:.2f}"
    )
    report("360 km²", large, growth)


def training() -> None:
    # A process each, as the trainer changes how its process keeps memory.
    for recipe in ("fine-tuning", "all-layers", "imagenet", "long"):
        subprocess.run([sys.executable, "-m", "benchmarks.training", recipe], check=True)


def others() -> None:
    image, val = scenes.mosaic(1, 1), scenes.DATA / "massachusetts/val"
    report("evaluate, 31.5 km² with a report", measure(*DPBFN, "evaluate", val, "-o", "OUT"))
    report("explain, 2.25 km²", measure(*DPBFN, "explain", image, "-o", "OUT"))


def qgis() -> None:
    image = scenes.mosaic(5, 5)
    report("56 km², with centrelines: command line", extract(image))
    launch = [ROOT / "scripts/in-qgis", "python", "-m", "tests.plugin.launch"]
    options = ["-q", "-s", "-p", "tests.plugin.conftest", "benchmarks/in_qgis.py"]
    images = {"DPBFN_MOSAIC": str(image), "DPBFN_FINE": str(scenes.fine(scenes.mosaic(3, 3)))}
    subprocess.run([*launch, *options], env={**os.environ, **images}, check=True)


if __name__ == "__main__":
    all_parts = (extraction, roadless, reading, scale, training, others, qgis)
    parts = {part.__name__: part for part in all_parts}
    extract(scenes.mosaic(1, 1), repeats=1)  # fills the cache of the compiled model
    for name in sys.argv[1:] or parts:
        parts[name]()
