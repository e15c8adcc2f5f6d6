import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from typer.testing import CliRunner

import dpbfn
from dpbfn import requests
from dpbfn.cli import app
from dpbfn.inputs import Area, Dataset, Imagery, Labels, Pair
from dpbfn.shared import protocol
from dpbfn.shared.results import Extraction
from tests.dpbfn.support import files_in, iou, read

#: Runs the command line, and fails if Python opens any socket.
WATCHED = """
import os, sys
def watch(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        print(event, arguments, file=sys.stderr)
        os._exit(9)
sys.addaudithook(watch)
from dpbfn.cli import app
try:
    app()
finally:
    links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
    heavy = [name for name in ("torch", "scipy") if name in sys.modules]
    print(heavy, sum("socket:" in link for link in links))
"""


def dpbfn_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.skipif(
    sys.platform != "linux" or torch.cuda.is_available(), reason="reads /proc, on a CPU"
)
def test_extraction_opens_no_socket_and_loads_no_torch(image, tmp_path):
    """With a fresh home and no sign of CI, either of which would silence telemetry anyway."""
    command = [
        sys.executable,
        "-c",
        WATCHED,
        "extract",
        image,
        "-o",
        tmp_path / "out",
        "--no-centrelines",
    ]
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == "[] 0" and not (tmp_path / "intel").exists()


def test_importing_the_package_loads_no_library():
    code = "import sys, dpbfn; dpbfn.extract; assert not {'numpy', 'torch'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_one_bad_image_does_not_stop_a_batch(image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(image, "[b]second.tif")
    done = dpbfn_command(
        "extract", image, "./[red]gone.tif", "[b]second.tif", "-o", "out", "--no-centrelines"
    )
    assert (
        done.exit_code == 1
        and done.stderr == "error: ./[red]gone.tif does not exist. Check the path.\n"
    )
    assert (
        files_in(tmp_path / "out/town")
        == files_in(tmp_path / "out/[b]second")
        == ["mask.tif", "probability.tif", "surface.tif"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "none.dpbfn"], "town.tif: Cannot open the model none.dpbfn"),
        (["--device", "tpu"], "'tpu' is not a device"),
        (["--device", "cuda:99"], "Cannot use the device cuda:99"),
        (["--threshold", "50"], "between 0 and 1"),
        (["--bands", "1", "2", "9"], "Cannot use bands 1, 2, 9"),
        (["--crs", "here"], "'here' is not a CRS"),
        (["--corrections", "none.gpkg"], "Cannot read the corrections in none.gpkg"),
    ],
)
def test_bad_options_are_named_on_stderr(image, tmp_path, options, message):
    done = dpbfn_command("extract", image, "-o", tmp_path, *options)
    assert done.exit_code == 1 and message in done.stderr and files_in(tmp_path) == []


def test_images_with_one_name_are_refused_before_any_work(image, tmp_path):
    done = dpbfn_command("extract", image, "other/TOWN.png", "-o", tmp_path)
    assert done.exit_code == 2 and files_in(tmp_path) == []


def test_evaluate_prints_json(dataset, result, town):
    scores = json.loads(dpbfn_command("evaluate", dataset, "--json").stdout)
    assert scores["iou"] == pytest.approx(iou(read(result.mask) == 1, town.road))


def test_explain_is_hot_on_the_roads(image, town, tmp_path):
    assert (
        dpbfn_command(
            "explain", image, "-o", tmp_path, "--bounds", 320_000, 4_699_700, 320_300, 4_700_000
        ).exit_code
        == 0
    )
    assert files_in(tmp_path) == ["cnn_after_dcpa.tif", "cnn_before_dcpa.tif", "transformer.tif"]
    road, heat = town.road[:300, :300], read(tmp_path / "cnn_after_dcpa.tif")
    assert heat[road].mean() > 1.5 * heat[~road].mean()


def test_the_onnx_export_can_be_of_the_fine_scale(tmp_path):
    assert dpbfn_command("export-onnx", "-o", tmp_path / "m.onnx", "--fine").exit_code == 0
    metadata = {one.key: one.value for one in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert json.loads(metadata["resolution"]) == 65


def test_the_onnx_export_gives_torchs_probabilities(town, tmp_path):
    assert dpbfn_command("export-onnx", "-o", tmp_path / "m.onnx", "--tile", 512).exit_code == 0
    runtime = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    rgb = town.rgb[None, :512, :512].transpose(0, 3, 1, 2) / np.float32(255)
    (found,) = runtime.run(None, {"rgb": rgb})
    with torch.no_grad():
        assert np.allclose(found, dpbfn.load_model().network()(torch.from_numpy(rgb)), atol=2e-3)
    assert iou(found[0, 0] > 0.5, town.road[:512, :512]) > 0.7
    assert json.loads(runtime.get_modelmeta().custom_metadata_map["resolution"]) == 100
    assert sys.prefix.encode() not in (tmp_path / "m.onnx").read_bytes()
    assert onnx.load(tmp_path / "m.onnx").ir_version <= 9
    assert "Use --overwrite" in dpbfn_command("export-onnx", "-o", tmp_path / "m.onnx").stderr


def test_requests_cross_as_json_unchanged():
    pair = Pair(
        Imagery("ü\n.tif", bands=(3, 2, 1), nodata=((0, 1.5),)), Labels("l"), Area("POLYGON")
    )
    request = requests.Train((Dataset(pairs=(pair,)),), "m", steps=3)
    assert (
        protocol.decode_order(line := protocol.encode(request)) == request
        and line.count(b"\n") == 1
    )


def test_the_worker_survives_errors_and_chatter_and_ends_with_its_caller(image, tmp_path):
    noisy = "from dpbfn import jobs, worker; import os; run = jobs.run\n"
    noisy += "jobs.run = lambda *a: os.write(1, b'chatter') and run(*a); worker.main()"
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", noisy], **streams) as worker:

        def outcome(request):
            worker.stdin.write(protocol.encode(request))
            worker.stdin.flush()
            replies = (protocol.decode_reply(line, request) for line in worker.stdout)
            return next(r for r in replies if isinstance(r, Extraction | protocol.Failure))

        assert outcome(requests.Extract(Imagery("gone"), str(tmp_path))).kind == "InputError"
        assert outcome(requests.Extract(None, str(tmp_path))).kind == "EngineError"
        assert outcome(requests.Extract(Imagery(str(image)), "a\0b")).kind == "EngineError"
        assert outcome(requests.Extract(Imagery(str(image)), str(tmp_path))).length_km > 4
        worker.stdin.close()
        assert worker.wait(5) == 0 and worker.stderr.read().count(b"chatter") == 3
