"""The manual's examples run as they are written, apart from training for fewer steps."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dpbfn.cli import app
from dpbfn.pipelines import train
from tests.dpbfn.support import on_map, write_raster, write_vector

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def examples(language):
    text = (ROOT / "docs/scripting.md").read_text(encoding="utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


@pytest.fixture
def users_folder(town, image, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "int8_graph", lambda *_: None)  # slow, and tested elsewhere
    monkeypatch.chdir(tmp_path)
    shutil.copy(image, "scene.tif")
    shutil.copytree(dataset, "dataset")
    write_raster(Path("photo.png"), town.rgb, None, None, "PNG")
    write_vector(Path("lines.gpkg"), on_map(town.lines))


def test_the_command_lines(users_folder):
    lines = re.findall("^dpbfn (.*)", examples("sh").replace("--minutes 3", "--steps 1"), re.M)
    for line in lines:
        assert CliRunner().invoke(app, shlex.split(line)).exit_code == 0, line
    assert all(map(Path.exists, map(Path, ("batch/photo/mask.tif", "scores/report.html"))))


def test_the_python(users_folder, capsys):
    exec(examples("python").replace("minutes=3", "steps=1"), {})
    resolution_m, iou = map(float, capsys.readouterr().out.splitlines()[-1].split())
    assert resolution_m == 1 and iou > 0.5


def test_every_link_leads_to_a_file():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"]\(([^):#]+)[)#]", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 15 and [link for link in links if not link.exists()] == []
