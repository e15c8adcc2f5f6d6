"""Results and corrections follow the project."""

import json
import shutil
from pathlib import Path

from osgeo import ogr
from qgis.core import QgsProject
from qgis.PyQt.QtTest import QTest

from dpbfn_roads.plugin.common import profile_folder
from dpbfn_roads.plugin.project import storage
from tests.plugin.driving import place, wait_for


def reopen(user, path):
    user.project.clear()
    assert user.project.read(str(path))
    QTest.qWait(20)
    assert all(layer.isValid() for layer in user.project.mapLayers().values())


def paint(user, row):
    user.look_at()
    user.tool("brush")
    user.drag((130, row), (170, row))


def sources(user):
    return [Path(layer.source().split("|")[0]) for layer in user.layers()]


def test_results_move_from_the_profile_to_the_project_and_follow_save_as(user, result, tmp_path):
    paint(user, 150)
    mask = user.mask()
    assert all(path.is_relative_to(profile_folder()) for path in sources(user))
    assert user.project.write(str(tmp_path / "first.qgz"))
    assert all(path.is_relative_to(tmp_path / "first_roads") for path in sources(user))
    assert not list((profile_folder() / "unsaved").iterdir())

    (tmp_path / "it's #2").mkdir()
    assert user.project.write(str(tmp_path / "it's #2/second.qgs"))
    paint(user, 300)
    user.settle()
    assert user.project.write()
    (tmp_path / "it's #2").rename(tmp_path / "moved")
    reopen(user, tmp_path / "moved/second.qgs")
    assert all(path.is_relative_to(tmp_path / "moved/second_roads") for path in sources(user))
    assert user.mask()[[150, 300], 150].tolist() == [1, 1]
    reopen(user, tmp_path / "first.qgz")
    assert (user.mask() == mask).all()


def test_the_live_view_is_drawn_the_same_after_reopening(user, result, tmp_path):
    user.tool("eraser")
    user.set_width(100)
    user.drag((0, 0), (640, 640))
    user.settle()
    user.click(user.tool_button("eraser"))
    user.drawn()
    before = user.canvas.grab().toImage()
    assert user.project.write(str(tmp_path / "map.qgz"))
    reopen(user, tmp_path / "map.qgz")
    user.drawn()
    assert user.canvas.grab().toImage() == before


def test_a_saved_geopackage_is_whole_without_its_journal(user, result, tmp_path):
    assert user.project.write(str(tmp_path / "map.qgz"))
    paint(user, 150)
    paint(user, 300)
    assert user.project.write()
    copy = shutil.copy(user.corrections.path, tmp_path / "copy.gpkg")
    package = ogr.Open(str(copy))
    assert package.GetLayer("corrections").GetFeatureCount() == 2


def test_closing_without_saving_keeps_the_saved_result_and_the_later_corrections(
    user, result, tmp_path
):
    saved = result.threshold
    assert user.project.write(str(tmp_path / "map.qgz"))
    user.set_threshold(90)
    wait_for(lambda: result.threshold == 0.9)
    paint(user, 150)
    user.settle()
    reopen(user, tmp_path / "map.qgz")
    assert user.result.threshold == saved and user.mask()[150, 150] == 1
    assert user.project.write()
    assert len(list((tmp_path / "map_roads").glob("run-*/*.tif"))) == 2


def test_old_corrections_can_be_cleared_and_no_result_keeps_them(user, result, questions, tmp_path):
    def clear(*box):
        user.look_at(*box)
        user.menu(user.button("More"), "Clear corrections")
        return user.mask()

    found = user.mask()
    paint(user, 150)
    user.tool("reviewed")
    user.drag((100, 100), (150, 150), (200, 400))
    user.settle()
    paint(user, 560)
    corrected, later = user.mask(), user.extract()
    user.project.write(str(tmp_path / "p.qgz"))
    reopen(user, tmp_path / "p.qgz")
    assert user.result.id == later.id
    questions.answer = False
    assert (clear(110, 130, 190, 170) == corrected).all()
    questions.answer = True
    cleared = clear(110, 130, 190, 170)
    assert cleared[[150, 560], 150].tolist() == [0, 1] and corrected[150, 150] == 1
    (reviewed,) = user.corrections.shapes("reviewed")
    assert reviewed.contains(place(150, 350)) and not reviewed.contains(place(150, 150))
    user.press("Undo")
    assert (user.mask() == corrected).all()
    QTest.qWait(20)
    user.press("Redo")
    user.settle()

    # The earlier result was last drawn before the clearing, which left the newest stroke alone.
    user.project.write()
    reopen(user, tmp_path / "p.qgz")
    user.choose_result(next(one for one in user.results if one.id == result.id))
    assert (user.mask() == cleared).all()
    assert (clear() == found).all() and user.corrections.stamp == 0


def test_a_project_from_a_newer_version_is_left_untouched(user, result, tmp_path):
    records = json.loads(user.project.readEntry("dpbfn_roads", "records")[0])
    assert user.project.write(str(tmp_path / "map.qgs"))
    text = (tmp_path / "map.qgs").read_text()
    assert records["format_version"] == 1 and str(profile_folder()) not in text
    (tmp_path / "map.qgs").write_text(text.replace('"format_version": 1', '"format_version": 2'))
    reopen(user, tmp_path / "map.qgs")
    assert user.extract() is None
    assert "newer DPBFN Roads" in user.errors()[0]
    assert user.project.write()
    assert '"format_version": 2' in (tmp_path / "map.qgs").read_text()


def test_corrections_found_after_a_crash_move_with_the_first_save(user, imagery, scene, tmp_path):
    paint(user, 150)
    user.project.clear()
    user.add(scene / "scene.tif")
    assert user.project.write(str(tmp_path / "map.qgz"))
    reopen(user, tmp_path / "map.qgz")
    assert len(user.corrections.shapes("road")) == 1
    assert user.corrections.path.is_relative_to(tmp_path)


def test_saving_during_an_extraction(user, imagery, tmp_path):
    paint(user, 150)
    user.settle()
    user.press("Extract roads")
    assert user.project.write(str(tmp_path / "map.qgz"))
    assert user.mask()[150, 150] == 1 and not list((profile_folder() / "unsaved").iterdir())
    assert all(path.is_relative_to(tmp_path) for path in sources(user))


def test_extending_leaves_the_saved_project_whole(user, result, tmp_path):
    assert user.project.write(str(tmp_path / "map.qgz"))
    user.press("Extend this result")
    user.settle()
    reopen(user, tmp_path / "map.qgz")
    assert user.result.id == result.id


def test_a_copied_project_file_does_not_edit_the_original(user, result, tmp_path):
    paint(user, 150)
    user.settle()
    assert user.project.write(str(tmp_path / "map.qgz"))
    reopen(user, shutil.copy(tmp_path / "map.qgz", tmp_path / "trial.qgz"))
    paint(user, 300)
    user.settle()
    for name, strokes in (("map.qgz", 1), ("trial.qgz", 2)):
        reopen(user, tmp_path / name)
        assert len(user.corrections.shapes("road")) == strokes


def test_a_project_stored_in_format_1_opens_whole(user, tmp_path):
    reopen(
        user,
        shutil.copytree(Path(__file__).parents[1] / "stored/1", tmp_path / "1") / "project.qgs",
    )
    result, stored = user.result, user.mask()
    assert (result.name, result.threshold, (stored == 1).sum()) == ("Roads 1: generated", 0.7, 2469)
    assert [len(user.corrections.shapes(kind)) for kind in ("not_road", "reviewed")] == [1, 1]
    result.made_from["mask"] = ""
    user.choose_result(result)
    assert (user.mask() == stored).all() and user.layer("centrelines").featureCount() == 6


def test_a_project_in_a_database_has_a_folder_of_its_own(user):
    folders = set()
    for name in ("", "postgresql://?dbname=gis&project=a", "postgresql://?dbname=gis&project=b"):
        project = QgsProject()
        project.setFileName(name)
        folders.add(storage.find_folder(project, None))
    assert len(folders) == 3 and all(profile_folder() in folder.parents for folder in folders)


def test_a_derived_file_that_has_gone_is_made_again(user, result):
    before = user.mask()
    user.bench.library.path(result, "mask").unlink()
    user.choose_result(result)
    assert (user.mask() == before).all()
