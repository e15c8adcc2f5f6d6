"""The rules of the design that the import contracts cannot state."""

import dataclasses
import os
import subprocess
import sys
import typing
from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest

import dpbfn.worker
from dpbfn import api, requests
from dpbfn.shared.operation import Request

ROOT = Path(dpbfn.__file__).parents[1]


def test_few_modules_lie_outside_a_folder():
    assert len(list(ROOT.glob("dpbfn/*.py"))) <= 10 and len(list(ROOT.glob("plugin/*.py"))) <= 4


@pytest.mark.parametrize("kind", Request.kinds.values(), ids=Request.kinds)
def test_each_request_names_a_function_that_takes_it_and_gives_its_result(kind):
    module, function = kind.pipeline.split(".")
    hints = typing.get_type_hints(getattr(import_module(f"dpbfn.pipelines.{module}"), function))
    assert (hints["request"], hints["return"]) == (kind, kind.result_type())


@pytest.mark.parametrize(
    ("function", "options", "kind", "renamed"),
    [
        (api.extract, api.ExtractOptions, requests.Extract, {"imagery"}),
        (api.train, api.TrainOptions, requests.Train, {"validation"}),
        (api.evaluate, api.EvaluateOptions, requests.Evaluate, {"dataset", "masks"}),
    ],
)
def test_every_field_of_a_request_is_a_typed_keyword(function, options, kind, renamed):
    keywords = {*signature(function).parameters, *options.__optional_keys__}
    assert {field.name for field in dataclasses.fields(kind)} - keywords == renamed


def environment_after(code):
    """The names that `code` adds to a bare environment."""
    program = f"import os; before = set(os.environ); {code}; print(*set(os.environ) - before)"
    bare = {"PATH": os.environ["PATH"]}
    done = subprocess.check_output([sys.executable, "-c", program], env=bare, cwd=ROOT, text=True)
    return set(done.split())


def test_what_qgis_imports_leaves_its_environment_alone():
    shared = ", ".join(f"dpbfn.shared.{path.stem}" for path in ROOT.glob("dpbfn/shared/[a-z]*.py"))
    assert environment_after(f"import dpbfn.requests, {shared}") == set()


def test_telemetry_is_off_before_any_library_that_has_it_can_load():
    libraries = ("openvino", "nncf", "timm", "onnx", "huggingface_hub")
    packages = {
        path.relative_to(ROOT).parts[1].removesuffix(".py")
        for path in ROOT.glob("dpbfn/**/*.py")
        if any(
            f"{word} {name}" in path.read_text()
            for word in ("import", "from")
            for name in libraries
        )
    }
    assert {"model", "inference"} <= packages
    for package in packages:
        switches = {
            "OPENVINO_TELEMETRY_OPTOUT",
            "ORT_DISABLE_TELEMETRY",
            "HF_HUB_DISABLE_TELEMETRY",
        }
        assert switches <= environment_after(f"import dpbfn.{package}")
