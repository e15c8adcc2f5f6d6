"""No way of naming, copying or opening a project loses the user's work."""

import json
import os
import random
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

import pytest
from osgeo import ogr
from qgis.core import QgsFeature, QgsGeometry, QgsProject, QgsRasterLayer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QPushButton
from qgis.utils import iface

from dpbfn_roads.dpbfn.shared.errors import DpbfnError, OutputError
from dpbfn_roads.plugin.common import ROOT, profile_folder
from dpbfn_roads.plugin.gui import prompts
from dpbfn_roads.plugin.project import folders, models, records, row_writes, storage
from dpbfn_roads.plugin.project.corrections import Edit
from dpbfn_roads.plugin.project.store import ProjectStore
from dpbfn_roads.plugin.workbench.editor import Draft
from tests.plugin.driving import pixel_of, place, wait_for

STORED = Path(__file__).parents[1] / "stored"


def strokes(corrections):
    """The rows at which `User.paint` was used."""
    shapes = corrections.shapes("road") if corrections else []
    return sorted(round(pixel_of(shape.centroid().asPoint())[1], -1) for shape in shapes)


def paint(user, *rows):
    for row in rows:
        user.paint(row)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def full_disk(*folders):
    def copy(source, target):
        if any(target.is_relative_to(folder) for folder in folders):
            raise OutputError("The disk is full.")
        real(source, target)

    real, storage.copy_file = storage.copy_file, copy
    try:
        yield
    finally:
        storage.copy_file = real


class Window:
    """Another QGIS window: the plugin's store, on a project of its own."""

    def __init__(self, image):
        self.image, self.project, self.errors = image, QgsProject(), []
        self.store = ProjectStore(self.project, lambda: False)
        self.store.failed.connect(self.errors.append)
        self.new()

    def new(self):
        self.project.clear()
        QTest.qWait(1)  # QGIS closes files in its event loop
        self.project.addMapLayer(QgsRasterLayer(str(self.image), "scene"))

    def open(self, path):
        self.project.clear()
        assert self.project.read(str(path))

    def close(self):
        self.project.clear()
        self.store.close()

    @property
    def imagery(self):
        return self.project.mapLayersByName("scene")[0]

    @property
    def corrections(self):
        return self.store.shelf.of(self.store.library.key_of(self.imagery))

    def paint(self, row):
        draft = Draft("brush", self.store.shelf.for_editing(self.imagery), self.imagery.crs())
        draft.paint("road", QgsGeometry.fromPointXY(place(150, row)).buffer(3, 2))
        draft.apply()


@pytest.fixture
def windows(user, scene):
    opened = []
    yield lambda: opened.append(Window(scene / "scene.tif")) or opened[-1]
    for window in opened:
        window.close()


def test_a_project_and_its_folder_can_be_renamed(user, result, tmp_path):
    paint(user, 150, 160, 170)
    user.settle()
    user.save(tmp_path / "map.qgz")
    user.close_project()
    (tmp_path / "map.qgz").rename(tmp_path / "new.qgz")
    (tmp_path / "map_roads").rename(tmp_path / "new_roads")
    user.open(tmp_path / "new.qgz")
    paint(user, 180)
    user.settle()
    user.open(user.save(tmp_path / "new.qgz"))
    assert strokes(user.corrections) == [150, 160, 170, 180] and user.mask()[150, 150] == 1
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_dir()) == ["new_roads"]


def test_two_projects_of_one_name_keep_their_own_corrections(user, imagery, scene, tmp_path):
    paint(user, 150, 160, 170)
    user.save(tmp_path / "map.qgz")
    user.project.clear()
    user.add(scene / "scene.tif")
    paint(user, 300)
    user.save(tmp_path / "map.qgs")
    for name, rows in (("map.qgz", [150, 160, 170]), ("map.qgs", [300])):
        user.open(tmp_path / name)
        assert strokes(user.corrections) == rows


@pytest.mark.parametrize("route", ["save as", "copy both", "rename and back"])
def test_a_stale_folder_never_wins_over_the_projects_own(windows, tmp_path, route):
    window, project, other = windows(), tmp_path / "map.qgz", tmp_path / "backup.qgz"
    window.paint(150)
    window.project.write(str(project))
    if route == "save as":
        window.project.write(str(other))
    window.new()
    if route == "copy both":
        shutil.copy(project, other)
        shutil.copytree(tmp_path / "map_roads", tmp_path / "backup_roads")
    window.open(project.rename(other) if route == "rename and back" else project)
    for row in (160, 170):
        window.paint(row)
    window.project.write()
    window.new()
    window.open(
        other.rename(project) if route == "rename and back" else shutil.copy(project, other)
    )
    assert strokes(window.corrections) == [150, 160, 170] and window.errors == []


def test_work_goes_on_safely_when_the_disk_fills_during_the_first_save(user, imagery, tmp_path):
    paint(user, 150)
    with full_disk(tmp_path):
        user.save(tmp_path / "map.qgz")
    assert "They are safe in" in user.errors()[0] and not (tmp_path / "map_roads").exists()
    paint(user, 160, 170)
    user.open(tmp_path / "map.qgz")
    assert strokes(user.corrections) == [150, 160, 170]
    user.open(user.save(tmp_path / "map.qgz"))
    assert strokes(user.corrections) == [150, 160, 170] and user.folder == tmp_path / "map_roads"


def test_two_unsaved_windows_on_one_image_do_not_share(user, windows, scene, tmp_path):
    other = windows()
    for row in (300, 310, 320, 330):
        other.paint(row)
    user.add(scene / "scene.tif")
    paint(user, 150)
    user.save(tmp_path / "map.qgz")
    assert (strokes(user.corrections), strokes(other.corrections)) == ([150], [300, 310, 320, 330])
    other.project.write(str(tmp_path / "other.qgz"))
    user.open(tmp_path / "other.qgz")
    assert strokes(user.corrections) == [300, 310, 320, 330]


def test_an_undo_that_cannot_be_saved_can_be_tried_again(user, imagery, monkeypatch):
    paint(user, 150, 160)
    history = user.corrections.history
    with monkeypatch.context() as locked:
        locked.setattr(row_writes, "_remove", lambda *_: False)
        history.undo()
        user.settle()
    assert "Cannot save" in user.errors()[0] and strokes(user.corrections) == [150, 160]
    history.undo()
    assert strokes(user.corrections) == [150]
    history.undo()
    history.redo()
    history.redo()
    assert strokes(user.corrections) == [150, 160]


def test_undo_leaves_a_line_that_another_window_has_changed(user, imagery, windows, tmp_path):
    project, other = user.save(tmp_path / "map.qgz"), windows()
    user.draw((100, 100), (200, 100))
    user.draw((100, 200), (200, 200))
    user.save()
    other.open(project)
    edit, (line, _) = Edit("attributes"), other.corrections.features("roads")
    edit.removed["roads"].append(QgsFeature(line))
    line["name"] = "Mill Lane"
    edit.added["roads"].append(line)
    other.corrections.apply(edit)
    for _ in range(2):
        user.corrections.history.undo()
    assert [line["name"] for line in user.corrections.features("roads")] == ["Mill Lane"]
    assert "Another QGIS window" in user.errors()[0]


def test_imagery_that_was_moved_and_added_again_is_offered_its_work(user, scene, tmp_path):
    layer = user.add(shutil.copy(scene / "scene.tif", tmp_path / "old.tif"), "<i>flight</i>")
    user.look_at()
    result = user.extract()
    paint(user, 150)
    user.settle()
    user.project.removeMapLayer(layer)
    user.add((tmp_path / "old.tif").rename(tmp_path / "new.tif"))
    assert user.result is None and "your work on <i>flight</i>" in user.messages()[0]
    user.click(iface.messageBar().currentItem().findChild(QPushButton))
    assert user.result is result and strokes(user.corrections) == [150]


def test_a_renamed_file_of_corrections_is_known_by_its_id(windows, tmp_path):
    window = windows()
    window.paint(150)
    window.project.write(str(tmp_path / "map.qgz"))
    path = window.corrections.path
    window.new()
    path.rename(path.with_name("my strokes.gpkg"))
    window.open(tmp_path / "map.qgz")
    assert strokes(window.corrections) == [150]


def test_a_missing_folder_is_named_and_found_when_it_comes_back(windows, tmp_path):
    window = windows()
    window.paint(150)
    window.project.write(str(tmp_path / "map.qgz"))
    window.new()
    away = shutil.move(tmp_path / "map_roads", tmp_path / "away/elsewhere")
    window.open(tmp_path / "map.qgz")
    assert "map_roads, with this project's roads, is missing" in str(window.errors[0])
    with pytest.raises(DpbfnError, match="is missing"):
        window.paint(300)
    window.project.write()
    shutil.move(away, tmp_path)
    window.open(tmp_path / "map.qgz")
    assert strokes(window.corrections) == [150]


def test_a_project_can_start_again_without_its_folder(user, imagery, tmp_path):
    paint(user, 150)
    user.project.removeMapLayers([layer.id() for layer in user.layers()])
    user.save(tmp_path / "map.qgz")
    user.close_project()
    shutil.rmtree(tmp_path / "map_roads")
    user.open(tmp_path / "map.qgz")
    assert "is missing" in user.messages()[0]
    user.click(iface.messageBar().currentItem().findChild(QPushButton))
    paint(user, 300)
    user.open(user.save(tmp_path / "map.qgz"))
    assert strokes(user.corrections) == [300]


def test_an_unsaved_project_keeps_its_work_when_the_plugin_is_loaded_again(user, result):
    paint(user, 150)
    before = user.mask()
    user.plugin.unload()
    user.plugin.initGui()
    user.plugin.open_dock()
    assert user.result.id == result.id and strokes(user.corrections) == [150]
    assert (user.mask() == before).all()


@pytest.mark.parametrize(
    ("old", "new", "refused"),
    [
        ('"folder": "project_roads"', '"folder": "../outside"', True),
        ('"id": "run-20270102-180230-1d63"', '"id": "../../outside/run-1"', True),
        ('"mask": "mask-57f7ca37.tif"', '"mask": "../../../outside/run-1/mask.tif"', True),
        ('"files": {', '"files": {"other": "mask.tif", ', True),
        ('"shared": {}', '"shared": {"de95268b84": "/../../../outside/x"}', True),
        ('value="run-20270102-180230-1d63/probability.tif"', 'value="../../outside/x.tif"', False),
    ],
)
def test_a_project_cannot_touch_files_outside_its_folder(user, tmp_path, old, new, refused):
    inside = shutil.copytree(STORED / "1", tmp_path / "inside")
    shutil.copytree(STORED / "1/project_roads", outside := tmp_path / "outside")
    shutil.copytree(next(outside.glob("run-*")), outside / "run-1")
    shutil.copy(outside / "run-1/probability.tif", outside / "run-1/mask.tif")
    shutil.copy(outside / "run-1/probability.tif", outside / "x.tif")
    text, before = (inside / "project.qgs").read_text(), contents(outside)
    assert old in text
    (inside / "copy.qgs").write_text(text.replace(old, new))
    user.open(inside / "copy.qgs")
    user.extract()
    assert ["is damaged" in error for error in user.errors()] == [True] * refused
    user.save(inside / "again.qgs")
    assert contents(outside) == before and set(tmp_path.iterdir()) == {inside, outside}


def test_a_link_does_not_lead_the_plugin_out_of_the_folder(user, tmp_path):
    inside = shutil.copytree(STORED / "1", tmp_path / "inside")
    result = next(inside.glob("project_roads/run-*"))
    result.symlink_to(outside := result.rename(tmp_path / "outside"))
    shutil.copy(outside / "probability.tif", outside / "mask.tif")
    before = contents(outside)
    user.open(inside / "project.qgs")
    user.save()
    assert "leads out of its folder" in user.errors()[0] and contents(outside) == before


def changed(value, rng):
    """A copy with one value, key or type changed, at any depth."""
    odd = [None, True, -1, 0, 1e999, 7.5, "", "../x", "run-1", "a\0b", [], {}, [[]], {"a": 1}]
    if not isinstance(value, (dict, list)) or not value or rng.random() < 0.1:
        return rng.choice(odd)
    copy, key = (
        value.copy(),
        rng.choice(list(value) if isinstance(value, dict) else range(len(value))),
    )
    if isinstance(value, dict) and rng.random() < 0.25:
        copy[rng.choice(["../x", "other", "mask"])] = copy.pop(key)
    else:
        copy[key] = changed(value[key], rng)
    return copy


@pytest.mark.parametrize("version", ["1", "2"])
def test_changed_records_give_records_or_a_clear_refusal(version):
    project, rng, refused = QgsProject(), random.Random(0), 0
    text = (STORED / version / "project.qgs").read_text()
    stored = json.loads(text.partition("<records")[2].partition(">")[2].partition("</records>")[0])
    for _ in range(600):
        project.writeEntry("dpbfn_roads", "records", json.dumps(changed(stored, rng)))
        try:
            read = records.read_records(project)
        except DpbfnError as error:
            assert "is damaged" in str(error) or "newer DPBFN" in str(error)
            refused += 1
            continue
        files = [f"{one.id}/{name}" for one in read.results for name in one.files.values()]
        parts = [read.folder, *files, *read.imagery.values(), *read.shared.values()]
        assert not any(".." in part or part.startswith("/") or "\0" in part for part in parts)
        assert all(0 < one.threshold < 1 for one in read.results)
    assert 300 < refused < 590


def test_a_result_is_extended_with_its_own_model_which_travels(user, imagery, questions, tmp_path):
    with ZipFile(ROOT / "resources/roads.dpbfn") as bundled, ZipFile(tmp_path / "m", "w") as coarse:
        for name in bundled.namelist():
            part = bundled.read(name)
            if name == "description.json":
                part = json.dumps({**json.loads(part), "resolution_m": 2.0})
            coarse.writestr(name, part)
    model = models.add(tmp_path / "m", "Coast")
    user.choose_model(str(model))
    user.extract()
    before = user.mask()
    user.save(tmp_path / "map.qgz")
    model.unlink()
    user.choose_model("bundled")
    user.open(tmp_path / "map.qgz")
    assert user.result_name.endswith("(Coast)")
    user.look_at()
    user.press("Extend this result")
    assert (user.mask() == before).all() and user.result.model.name == "Coast" and questions == []

    for copy in (*models.installed(), *user.folder.glob("models/*")):
        copy.unlink()
    questions.answer, kept = False, user.result
    user.press("Extend this result")
    user.settle()
    assert "no longer here (Coast)" in questions[0] and user.result is kept


def test_a_rebuild_goes_on_after_its_worker_dies(user, result):
    paint(user, 300)
    user.settle()
    for worker in user.workers:
        os.kill(worker.pid, signal.SIGSTOP)
    user.set_threshold(90)
    wait_for(lambda: "Updating the roads" in user.tasks)
    QTest.qWait(100)
    for worker in list(user.workers):
        os.kill(worker.pid, signal.SIGKILL)
    user.settle()
    assert result.made_from["mask"].startswith("0.9/")


def test_an_abandoned_project_loses_its_results_but_not_its_corrections(user, result, scene):
    paint(user, 150)
    user.settle()
    for _ in range(2):  # its files are still open while it is being closed
        user.close_project()
    left = [path.name for path in (profile_folder() / "unsaved").rglob("*") if path.is_file()]
    assert len(left) == 1 and left[0].startswith("corrections-")
    user.add(scene / "scene.tif")
    assert strokes(user.corrections) == [150]


def test_a_saved_project_does_not_take_what_an_unsaved_one_left(user, imagery, scene, tmp_path):
    user.save(tmp_path / "map.qgz")
    user.close_project()
    user.add(scene / "scene.tif")
    paint(user, 150)
    user.open(tmp_path / "map.qgz")
    user.drawn()
    assert strokes(user.corrections) == [] and not (tmp_path / "map_roads").exists()


def test_going_back_to_a_copy_of_corrections_keeps_the_result(user, result, pick, monkeypatch):
    paint(user, 150)
    path = str(user.corrections.path)
    monkeypatch.setattr(prompts.QFileDialog, "getOpenFileName", lambda *_: (path, ""))
    for choice, row in (("A copy of", 160), ("Its own", 170), ("left the project", 180)):
        pick(choice)
        user.menu(user.button("More"), "Use other")
        paint(user, row)
    assert user.result is result and strokes(user.corrections) == [150, 160, 180]
    assert len(user.layers(role="roads")) == 1


def test_a_project_in_a_database_has_a_folder_of_its_own(user):
    places = set()
    for name in ("a", "b"):
        project = QgsProject()
        project.setFileName(f"postgresql://?dbname=gis&project={name}")
        places.add(folders.ProjectFile.of(project).free_folder())
    assert len(places) == 2 and all(profile_folder() in place.parents for place in places)


def test_everything_works_in_a_folder_with_an_awkward_name(user, result, tmp_path):
    """QGIS itself complains on opening a project whose path holds a newline."""
    for name, row in (("two\nlines", 150), ("!GIS a;b\tc #1 it's", 300)):
        (folder := tmp_path / name).mkdir()
        user.save(folder / "final!v2.qgz")
        paint(user, row)
        assert user.mask()[row, 150] == 1
    user.open(user.save(folder / "final!v2.qgz"))
    assert strokes(user.corrections) == [150, 300] and user.folder.parent == folder


class Office:
    """Two windows and a folder of projects, beside what each project ought to hold."""

    def __init__(self, windows, home, rng):
        self.windows, self.home, self.rng = [windows(), windows()], home, rng
        #: By file name, and for each window. A window on a saved project shares its list.
        self.saved, self.shown, self.undoable = {}, [[], []], [0, 0]
        self.rows, self.never_undone = iter(range(10, 10_000, 10)), set()

    def name_of(self, n):
        return Path(self.windows[n].project.fileName()).name

    def closed(self):
        return sorted(set(self.saved) - {self.name_of(0), self.name_of(1)})

    def free_name(self, taken, like=None):
        kinds = [Path(like).suffix] if like else [".qgz", ".qgs"]
        names = {stem + kind for stem in ("map", "b", "c") for kind in kinds}
        return self.rng.choice(sorted(names - set(taken)) or [None])

    def stroke(self, n):
        self.windows[n].paint(row := next(self.rows))
        self.shown[n].append(row)
        self.never_undone.add(row)
        self.undoable[n] += 1

    def undo(self, n):
        if self.undoable[n]:
            self.windows[n].corrections.history.undo()
            self.never_undone.discard(self.shown[n].pop())
            self.undoable[n] -= 1

    def save(self, n):
        if self.name_of(n):
            assert self.windows[n].project.write()

    def save_as(self, n):
        """Over any project that is not open."""
        name = self.free_name([self.name_of(0), self.name_of(1)])
        assert self.windows[n].project.write(str(self.home / name))
        self.saved[name] = self.shown[n] = list(self.shown[n])

    def fail_to_save_as(self, n):
        with full_disk(self.home):
            self.save_as(n)
        self.windows[n].errors.clear()

    def new(self, n):
        self.windows[n].new()
        self.shown[n], self.undoable[n] = [], 0

    def reopen(self, n, name=None):
        self.new(n)
        if name := name or (self.closed() and self.rng.choice(self.closed())):
            self.windows[n].open(self.home / name)
            self.shown[n] = self.saved[name]

    def rename(self, n):
        """The project file, and half of the time its folder too."""
        old = self.rng.choice(self.closed() or [None])
        if old and (name := self.free_name(self.saved, like=old)):
            self.reopen(n, old)
            folder = self.windows[n].store.storage.folder
            self.save(n)
            self.new(n)
            (self.home / old).rename(self.home / name)
            self.saved[name], target = self.saved.pop(old), self.home / f"{Path(name).stem}_roads"
            if folder.parent == self.home and not target.exists() and self.rng.random() < 0.5:
                folder.rename(target)
            self.reopen(n, name)

    def copy(self, n):
        """A saved project's file, over any that is not open. The copy is opened at once."""
        source = self.name_of(n)
        if source and (name := self.free_name([self.name_of(0), self.name_of(1)], like=source)):
            self.save(n)
            shutil.copy(self.home / source, self.home / name)
            self.saved[name] = list(self.shown[n])
            self.reopen(n, name)

    def move(self, n):
        """The whole folder of projects."""
        for each in (0, 1):
            self.save(each)
            self.new(each)
        self.home = self.home.rename(f"{self.home}_")

    def check(self):
        for window, expected in zip(self.windows, self.shown):
            assert strokes(window.corrections) == sorted(expected) and window.errors == []

    def all_strokes(self):
        found = set()
        for path in (
            *self.home.rglob("corrections-*.gpkg"),
            *profile_folder().rglob("corrections-*.gpkg"),
        ):
            package = ogr.Open(str(path))
            shapes = (
                one.GetGeometryRef().Centroid().GetY() for one in package.GetLayer("corrections")
            )
            found |= {round(place(0, 0).y() - y) for y in shapes}
        return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("DPBFN_SEEDS", 3))))
def test_every_project_shows_exactly_its_own_corrections_whatever_is_done(windows, tmp_path, seed):
    (home := tmp_path / "projects").mkdir()
    office = Office(windows, home, rng := random.Random(seed))
    actions = ["stroke"] * 4 + ["save_as", "reopen", "copy", "rename"] * 2
    actions += ["undo", "save", "fail_to_save_as", "new", "move"]
    for _ in range(50):
        print(action := rng.choice(actions), n := rng.randrange(2))  # shown if it fails
        getattr(office, action)(n)
        office.check()
    office.new(1)
    for name in list(office.saved):
        office.reopen(0, name)
        office.check()
    assert office.never_undone <= office.all_strokes() and len(office.never_undone) > 3
