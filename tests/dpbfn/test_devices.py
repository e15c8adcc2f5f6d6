"""The back ends and the choice between them. torch on the CPU stands in for a GPU."""

import platform
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import dpbfn
from dpbfn import jobs
from dpbfn.imagery.scene import Scene
from dpbfn.inference import choice, cpu, gpu, gpu_thread, stream
from dpbfn.inference.choice import DeviceChoice
from dpbfn.inference.devices import Device
from dpbfn.inference.gpu import TorchBackend
from dpbfn.inference.gpu_thread import Gpu
from dpbfn.inference.predictor import Predictor, load_predictor
from dpbfn.inputs import Imagery
from dpbfn.model import conversion
from dpbfn.model.file import Model
from dpbfn.model.graphs import settings
from dpbfn.pipelines import health
from dpbfn.shared.description import BUNDLED
from dpbfn.shared.errors import EngineError, is_out_of_memory
from dpbfn.shared.events import Feedback, Notice
from dpbfn.shared.health import SelfTest
from tests.dpbfn.support import iou

CARD = Device("cuda", "Card")


@pytest.fixture
def tiles(town):
    return [town.rgb[row : row + 256, :256].copy() for row in (0, 100, 200, 300)]


@pytest.fixture
def network():
    return dpbfn.load_model().network(surface=True)


def with_card(network, optional=False, seconds_per_tile=0.0, before=lambda: None):
    def load():
        before()
        return Gpu(CARD, TorchBackend(network, "cpu"), seconds_per_tile)

    return Predictor(dpbfn.load_model(), DeviceChoice(load, optional))


def roads(predictor, tiles, feedback=None):
    return np.stack(predictor.predict(tiles, feedback or Feedback())) >= 127


def test_int8_and_best_quality_agree_with_torch(tiles, network):
    exact, predictor = roads(with_card(network), tiles), load_predictor(BUNDLED, "cpu")
    assert iou(roads(predictor, tiles), exact) > 0.95
    assert np.max(predictor.predict(tiles, Feedback())) > 250
    best = predictor.predict(tiles[:1], Feedback(), best=True)[0]
    mirrored = tiles[0][::-1, ::-1].transpose(1, 0, 2).copy()
    plain, other = predictor.predict([tiles[0], mirrored], Feedback())
    assert np.abs(best - (plain / 2 + other.T[::-1, ::-1] / 2)).max() <= 0.5
    assert iou(best >= 127, exact[0]) > 0.8 and (best != plain).any()


@pytest.mark.parametrize(("fits", "name"), [(2, "Card"), (0, "CPU")])
def test_a_gpu_short_of_memory_takes_smaller_batches_and_then_the_cpu(tiles, network, fits, name):
    sizes, events = [], []

    def limited_memory(_, inputs):
        if len(inputs[0]) > fits:
            raise RuntimeError("CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED")
        sizes.append(len(inputs[0]))

    network.register_forward_pre_hook(limited_memory)
    predictor = with_card(network)
    found = roads(predictor, tiles, Feedback(events.append))
    assert iou(found, roads(load_predictor(BUNDLED, "cpu"), tiles)) > 0.95
    assert predictor.in_use.name == name and sizes == [2, 2][:fits]
    assert "fewer tiles" in events[0].text
    assert events[1:] == (
        [] if fits else [Notice("Card ran out of memory. Going on with the CPU.")]
    )


def test_torchs_own_words_for_a_lack_of_memory_are_known():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(1 << 58)
    on_windows = RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8")
    assert all(
        map(
            is_out_of_memory,
            (caught.value, on_windows, torch.OutOfMemoryError("CUDA out of memory")),
        )
    )
    assert not is_out_of_memory(RuntimeError("CUDNN_STATUS_NOT_SUPPORTED"))


def test_all_jobs_use_one_gpu_thread_and_blend_there(image, network, monkeypatch):
    threads, sizes = set(), []

    def record(_, inputs):
        threads.add(threading.current_thread())
        sizes.append(len(inputs[0]))

    def job(predictor):
        with Scene(Imagery(str(image)), 1.0) as scene, predictor:
            window = scene.window._replace(width=500, height=150)
            return dict(predictor.blocks(scene, [window], Feedback()))[window].astype(int)

    network.register_forward_pre_hook(record)
    predictor = with_card(network)
    with monkeypatch.context() as patch:
        patch.setattr(stream.Tiling, "blend", None)
        on_device = job(predictor)
    monkeypatch.setattr(gpu.TorchBackend, "blend", lambda *_: torch.empty(1 << 58))
    assert np.abs(on_device - job(predictor)).max() <= 1 and on_device.max() > 200
    assert len(threads) == 1 and sizes == [4, 4]  # three tiles, padded


def test_auto_begins_on_the_cpu_and_hands_over_once_the_gpu_is_ready(tiles, network):
    may_load = threading.Event()
    predictor = with_card(network, optional=True, before=lambda: may_load.wait(60))
    predictor.warm_up(Feedback())
    first = roads(predictor, tiles[:1])
    assert predictor.in_use.name == "CPU" and "starting" in predictor.in_use.note
    may_load.set()
    gpu_thread.on_gpu_thread(int)  # waits its turn behind the loading
    assert iou(roads(predictor, tiles[:1]), first) > 0.9 and predictor.in_use.name == "Card"


@pytest.mark.parametrize(
    ("tiles_in_job", "gpu_seconds_per_tile", "name", "note"),
    [(20, 0.001, "CPU", "small job"), (5000, 0.001, "Card", ""), (5000, 0.05, "CPU", "faster")],
)
def test_auto_takes_whichever_finishes_first(tiles_in_job, gpu_seconds_per_tile, name, note):
    race = DeviceChoice(lambda: Gpu(CARD, None, gpu_seconds_per_tile), optional=True)
    race.expect(tiles_in_job)
    race.note_cpu_work(10, 0.1)
    device = race.now(wait=True).device
    assert device.name == name and note in device.note


def test_a_job_of_unknown_size_starts_the_gpu_once_it_has_run_long():
    race = DeviceChoice(lambda: Gpu(CARD), optional=True)
    race.note_cpu_work(10, 0.6 * choice.GPU_START_S)
    assert race.now(wait=True).device != CARD
    race.note_cpu_work(10, 0.6 * choice.GPU_START_S)
    assert race.now(wait=True).device == CARD


def test_a_gpu_that_fails_to_start_costs_auto_nothing(monkeypatch):
    monkeypatch.setattr(gpu_thread, "choose_device", lambda _: Device("cuda:99", "Card"))
    monkeypatch.setattr(Model, "network", lambda *_, **__: torch.ones(2) @ torch.ones(3))
    device = gpu_thread.load_gpu(dpbfn.load_model(), "auto").device
    assert device.name == "CPU" and device.note.startswith("Card failed to start: ")
    with pytest.raises(RuntimeError):
        gpu_thread.load_gpu(dpbfn.load_model(), "cuda")


def test_arm_runs_the_float_graph_in_float32(monkeypatch, tmp_path):
    model, converted = dpbfn.load_model(), []
    int8 = model.int8_graph()  # stands in for the float graph, which takes long to make
    monkeypatch.setenv("DPBFN_CACHE", str(tmp_path))
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.setattr(conversion, "float_graph", lambda *given: converted.append(given) or int8)
    cpu.load_network(model)
    assert len(converted) == 1 and settings()["INFERENCE_PRECISION_HINT"] == "f32"


def test_the_self_test_finds_a_broken_openvino_beside_a_working_gpu(monkeypatch, network):
    def load(model, wanted):
        return with_card(network) if wanted == "cuda" else load_predictor(model, wanted)

    monkeypatch.setattr(health, "choose_device", lambda _: CARD)
    monkeypatch.setattr(health, "load_predictor", load)
    assert jobs.run(SelfTest()).name == "Card"
    monkeypatch.setattr(cpu.CpuBackend, "predict", lambda _, tiles: [0 * tiles[0].T[:1]])
    with pytest.raises(EngineError, match="with OpenVINO came out wrong"):
        jobs.run(SelfTest())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
def test_cuda_agrees_with_the_cpu(tiles):
    assert iou(*(roads(load_predictor(BUNDLED, one), tiles) for one in ("cuda", "cpu"))) > 0.95


def test_too_old_a_python_is_named(monkeypatch):
    monkeypatch.setattr(jobs, "sys", SimpleNamespace(version_info=(3, 11, 7)))
    with pytest.raises(EngineError, match=r"needs Python 3\.14 or later, and this is 3\.11"):
        jobs.run(SelfTest())
