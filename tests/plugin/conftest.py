import os
import shutil
import subprocess

import pytest
from qgis.core import QgsProject, QgsSettings, QgsVectorLayer
from qgis.utils import iface

from dpbfn_roads.plugin.common import profile_folder
from dpbfn_roads.plugin.gui import prompts
from dpbfn_roads.plugin.runtime import host
from tests.plugin.driving import SIZE, User, pixels, place


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """A folder with scene.tif, truth.tif and lines.gpkg."""
    folder = tmp_path_factory.mktemp("scene")
    command = [os.environ["DPBFN_PYTHON"], "-m", "tests.plugin.write_scene", folder, str(SIZE)]
    subprocess.run(command, env=host.environment(), check=True)
    return folder


@pytest.fixture(scope="session")
def truth(scene):
    return pixels(scene / "truth.tif")


@pytest.fixture
def user(qtbot):
    """A new project with the dock open. A test must leave no error that it has not looked at."""
    iface.mainWindow().setGeometry(0, 0, 1366, 768)
    iface.mainWindow().activateWindow()
    user = User()
    iface.messageBar().clearWidgets()
    yield user
    user.settle()
    errors = user.errors()
    user.forget_training_dialog()
    iface.actionPan().trigger()
    user.canvas.setRotation(0)
    user.choose_area("view")
    QgsProject.instance().setDirty(False)
    iface.newProject()
    user.drawn()  # QGIS has now let go of its files
    QgsSettings().remove("dpbfn_roads")
    for name in ("unsaved", "projects", "models", "training", "unfinished"):
        shutil.rmtree(profile_folder() / name, ignore_errors=True)
    user.choose_model("bundled")
    assert errors == []


@pytest.fixture
def imagery(user, scene):
    layer = user.add(scene / "scene.tif")
    user.look_at()
    return layer


@pytest.fixture
def result(user, imagery):
    return user.extract()


@pytest.fixture
def true_lines(scene):
    return QgsVectorLayer(str(scene / "lines.gpkg"), "true roads")


@pytest.fixture
def questions(monkeypatch):
    """The yes-or-no questions asked. They are answered with `questions.answer`."""

    class Questions(list):
        answer = True

    asked = Questions()
    monkeypatch.setattr(prompts, "confirm", lambda _, text: asked.append(text) or asked.answer)
    return asked


@pytest.fixture
def save_as(monkeypatch):
    """Makes the next file dialog give this path."""

    def choose(path):
        monkeypatch.setattr(prompts.QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(prompts.QFileDialog, "getExistingDirectory", lambda *_: str(path))
        return path

    return choose


@pytest.fixture
def street(true_lines):
    """A street between two crossroads near the middle, running east and west."""
    lines = [feature.geometry() for feature in true_lines.getFeatures()]
    level = [line for line in lines if line.boundingBox().width() > 100]
    return min(level, key=lambda line: line.centroid().asPoint().distance(place(300, 230)))


@pytest.fixture
def pick(monkeypatch):
    """Makes the next list in a dialog give the entry that holds this text."""

    def choose(text):
        def answer(parent, title, question, items, *_):
            return next(item for item in items if text in item), True

        monkeypatch.setattr(prompts.QInputDialog, "getItem", answer)

    return choose
