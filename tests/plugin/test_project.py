"""Results and corrections follow the project."""

import json
import shutil
from pathlib import Path

from osgeo import ogr
from qgis.PyQt.QtTest import QTest
from qgis.utils import iface

from dpbfn_roads.plugin.common import profile_folder
from tests.plugin.driving import distance_to, on_scene, place, wait_for

STORED = Path(__file__).parents[1] / "stored"


def sources(user):
    return [Path(layer.source().split("|")[0]) for layer in user.layers()]


def test_results_move_from_the_profile_to_the_project_and_follow_save_as(user, result, tmp_path):
    user.paint(150)
    mask = user.mask()
    assert all(path.is_relative_to(profile_folder()) for path in sources(user))
    assert user.project.write(str(tmp_path / "first.qgz"))
    assert all(path.is_relative_to(tmp_path / "first_roads") for path in sources(user))
    wait_for(lambda: not list((profile_folder() / "unsaved").iterdir()), 5)

    (tmp_path / "it's #2").mkdir()
    assert user.project.write(str(tmp_path / "it's #2/second.qgs"))
    user.paint(300)
    user.settle()
    assert user.project.write()
    user.close_project()
    (tmp_path / "it's #2").rename(tmp_path / "moved")
    user.open(tmp_path / "moved/second.qgs")
    assert all(path.is_relative_to(tmp_path / "moved/second_roads") for path in sources(user))
    assert user.mask()[[150, 300], 150].tolist() == [1, 1]
    user.open(tmp_path / "first.qgz")
    assert (user.mask() == mask).all()


def test_the_live_view_is_drawn_the_same_after_reopening(user, result, tmp_path):
    user.tool("eraser")
    user.set_width(100)
    user.drag((0, 0), (640, 640))
    user.settle()
    iface.actionPan().trigger()
    user.drawn()
    before = user.canvas.grab().toImage()
    assert user.project.write(str(tmp_path / "map.qgz"))
    user.open(tmp_path / "map.qgz")
    user.drawn()
    assert user.canvas.grab().toImage() == before


def test_a_saved_geopackage_is_whole_without_its_journal(user, result, tmp_path):
    assert user.project.write(str(tmp_path / "map.qgz"))
    user.paint(150)
    user.paint(300)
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
    user.paint(150)
    user.settle()
    user.open(tmp_path / "map.qgz")
    assert user.result.threshold == saved and user.mask()[150, 150] == 1
    assert user.project.write()
    assert (
        len(list((tmp_path / "map_roads").glob("run-*/*.tif"))) == 3
    )  # mask, probability, surface


def test_old_corrections_can_be_cleared_and_no_result_keeps_them(user, result, questions, tmp_path):
    def clear(*box):
        user.look_at(*box)
        user.menu(user.button("More"), "Clear corrections")
        return user.mask()

    found = user.mask()
    user.paint(150)
    user.tool("sign_off")
    user.drag((100, 100), (150, 150), (200, 400))
    user.settle()
    user.paint(560)
    corrected, later = user.mask(), user.extract()
    user.project.write(str(tmp_path / "p.qgz"))
    user.open(tmp_path / "p.qgz")
    assert user.result.id == later.id
    questions.answer = False
    assert (clear(110, 130, 190, 170) == corrected).all()
    questions.answer = True
    cleared = clear(110, 130, 190, 170)
    assert cleared[[150, 560], 150].tolist() == [0, 1] and corrected[150, 150] == 1
    (reviewed,) = user.corrections.shapes("signed_off")
    assert reviewed.contains(place(150, 350)) and not reviewed.contains(place(150, 150))
    user.press("Undo")
    assert (user.mask() == corrected).all()
    QTest.qWait(20)
    user.press("Redo")
    user.settle()

    # The earlier result was last drawn before the clearing, which left the newest stroke alone.
    user.project.write()
    user.open(tmp_path / "p.qgz")
    user.choose_result(next(one for one in user.results if one.id == result.id))
    assert (user.mask() == cleared).all()
    assert (clear() == found).all() and user.corrections.stamp == 0


def test_a_project_from_a_newer_version_is_left_untouched(user, result, tmp_path):
    records = json.loads(user.project.readEntry("dpbfn_roads", "records")[0])
    assert user.project.write(str(tmp_path / "map.qgs"))
    text = (tmp_path / "map.qgs").read_text()
    assert records["format_version"] == 2 and str(profile_folder()) not in text
    (tmp_path / "map.qgs").write_text(text.replace('"format_version": 2', '"format_version": 3'))
    user.open(tmp_path / "map.qgs")
    assert user.extract() is None
    assert "newer DPBFN Roads" in user.errors()[0]
    assert user.project.write()
    assert '"format_version": 3' in (tmp_path / "map.qgs").read_text()


def test_corrections_found_after_a_crash_move_with_the_first_save(user, imagery, scene, tmp_path):
    user.paint(150)
    user.project.clear()
    user.add(scene / "scene.tif")
    assert user.project.write(str(tmp_path / "map.qgz"))
    user.open(tmp_path / "map.qgz")
    assert len(user.corrections.shapes("road")) == 1
    assert user.corrections.path.is_relative_to(tmp_path)


def test_saving_during_an_extraction(user, imagery, tmp_path):
    user.paint(150)
    user.settle()
    user.press("Extract roads")
    assert user.project.write(str(tmp_path / "map.qgz"))
    assert user.mask()[150, 150] == 1
    wait_for(lambda: not list((profile_folder() / "unsaved").iterdir()), 5)
    assert all(path.is_relative_to(tmp_path) for path in sources(user))


def test_saving_while_the_roads_are_redrawn(user, result, tmp_path):
    user.stop_engine()  # so that the job outlasts the save
    user.set_threshold(90)
    wait_for(lambda: result.threshold == 0.9)
    user.save(tmp_path / "map.qgz")
    user.settle()
    assert result.made_from["mask"].startswith("0.9/") and user.errors() == []


def test_extending_leaves_the_saved_project_whole(user, result, tmp_path):
    assert user.project.write(str(tmp_path / "map.qgz"))
    user.press("Extend this result")
    user.settle()
    user.open(tmp_path / "map.qgz")
    assert user.result.id == result.id


def test_a_copied_project_file_does_not_edit_the_original(user, result, tmp_path):
    user.paint(150)
    user.settle()
    assert user.project.write(str(tmp_path / "map.qgz"))
    user.open(shutil.copy(tmp_path / "map.qgz", tmp_path / "trial.qgz"))
    user.paint(300)
    user.settle()
    for name, strokes in (("map.qgz", 1), ("trial.qgz", 2)):
        user.open(tmp_path / name)
        assert len(user.corrections.shapes("road")) == strokes


def test_a_project_stored_in_format_1_opens_whole(user, tmp_path):
    user.open(
        shutil.copytree(STORED / "1", tmp_path / "1") / "project.qgs",
    )
    result, stored = user.result, user.mask()
    assert (result.name, result.threshold, (stored == 1).sum()) == ("Roads 1: generated", 0.7, 2469)
    assert [len(user.corrections.shapes(kind)) for kind in ("not_road", "reviewed")] == [1, 1]
    result.made_from["mask"] = ""
    user.choose_result(result)
    assert (user.mask() == stored).all() and user.layer("centrelines").featureCount() == 6


def test_a_derived_file_that_has_gone_is_made_again(user, result, tmp_path):
    before = user.mask()
    user.save(tmp_path / "map.qgz")
    path = Path(user.layer("mask").source())
    user.project.removeMapLayer(user.layer("mask"))
    user.save()
    user.close_project()
    path.unlink()
    user.open(tmp_path / "map.qgz")
    user.settle()
    assert (on_scene(path.with_name(user.result.files["mask"])) == before).all()


def test_corrections_of_format_1_are_upgraded_by_the_first_edit(user, tmp_path):
    project = shutil.copytree(STORED / "1", tmp_path / "1") / "project.qgs"
    user.open(project)
    stored, before = (
        user.mask(),
        [one.attributeMap() for one in user.corrections.features("corrections")],
    )
    user.look_at(0, 0, 200, 200)
    user.draw((20, 20), (60, 20))
    user.network()
    user.press("Undo")
    assert (user.mask() == stored).all() and user.corrections.header.version == 2
    after = [one.attributeMap() for one in user.corrections.features("corrections")]
    assert [{name: new[name] for name in old} for old, new in zip(before, after)] == before
    user.open(user.save(project))
    assert (user.mask() == stored).all() and user.folder.name == "project_roads"


def test_a_project_stored_in_format_2_opens_whole(user, tmp_path):
    user.open(shutil.copytree(STORED / "2", tmp_path / "2") / "project.qgs")
    result, stored, lines = user.result, user.mask(), user.network()
    assert (result.name, result.model.name) == ("Roads 1: generated", "Bundled model")
    assert ((stored == 1).sum(), len(lines), user.folder.name) == (2482, 6, "project_roads")
    kinds = {one["kind"] for one in user.corrections.features("corrections")}
    assert kinds == {"road", "not_road", "cleared", "signed_off", "frozen"}
    assert [len(user.corrections.features(table)) for table in ("removed", "checked")] == [1, 1]
    result.made_from.update(mask="", centrelines="")
    user.choose_result(result)
    assert (user.mask() == stored).all() and distance_to(user.network(), 74, 130) > 20
    own = [[one[name] for name in ("name", "level", "oneway", "lanes")] for one in user.network()]
    assert ["Brücke", 1, "yes", 2] in own
