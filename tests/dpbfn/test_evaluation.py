import numpy as np
import pytest
from shapely import LineString
from sklearn import metrics

import dpbfn
from dpbfn.evaluation.comparison import HeldOutBlock, compare
from dpbfn.evaluation.network import NetworkTally
from dpbfn.evaluation.pixels import PixelTally
from dpbfn.inputs import Labels
from dpbfn.shared.errors import InputError
from dpbfn.shared.events import Feedback, Notice
from tests.dpbfn.support import read, write_raster


def test_pixel_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.choice(np.uint8([0, 1, 255]), (200, 200), p=[0.7, 0.2, 0.1])
    probability = (random.normal(90 + 70 * (labels == 1), 50)).clip(0, 255).astype(np.uint8)
    tally = PixelTally(0.5)
    for half in (np.s_[:50], np.s_[50:]):
        tally.add(probability[half], labels[half])
    valid = (labels != 255) & (probability != 255)
    truth, values, scores = labels[valid], probability[valid], tally.scores()
    for name, score in {
        "overall_accuracy": metrics.accuracy_score,
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
        "f1": metrics.f1_score,
        "iou": metrics.jaccard_score,
    }.items():
        assert scores[name] == pytest.approx(score(truth, values >= 127))
    precision, recall, _ = metrics.precision_recall_curve(truth, values)
    assert tally.break_even() == pytest.approx(recall[abs(precision - recall).argmin()], abs=0.005)


@pytest.mark.parametrize(
    ("shift", "pixel_m", "relaxed"), [(3, 1, 1), (4, 1, 0), (6, 0.5, 1), (7, 0.5, 0)]
)
def test_relaxed_scores_forgive_three_metres(shift, pixel_m, relaxed):
    labels = np.zeros((20, 20), np.uint8)
    labels[5] = 1
    tally = PixelTally(0.5)
    tally.add(np.roll(labels, shift, 0) * 254, labels, pixel_m)
    assert (tally.scores()["iou"], tally.scores()["relaxed_f1"]) == (0, relaxed)


def test_network_scores_of_a_broken_road_worked_out_by_hand():
    # Control points lie at 25, 75, ... 375 m: four on each side of a 20 m gap.
    tally = NetworkTally()
    found = np.array([LineString([(0, 0), (190, 0)]), LineString([(210, 0), (400, 0)])])
    tally.add(found, np.array([LineString([(0, 0), (400, 0)])]))
    scores, kept = tally.scores(), 2 * 4 * 3 / (8 * 7)
    assert (scores["completeness"], scores["correctness"]) == pytest.approx(
        (390 / 400, 1), abs=0.003
    )
    assert scores["pairs_linked"] == pytest.approx(kept)
    assert scores["apls"] == pytest.approx(2 * kept / (1 + kept))


def test_a_detour_lowers_apls_but_links_its_pairs():
    left, right = LineString([(0, 0), (50, 0)]), LineString([(50, 0), (100, 0)])
    detour = LineString([(0, 0), (45, 0), (45, 10), (55, 10), (55, 0), (100, 0)])
    tally = NetworkTally()
    tally.add(np.array([detour]), np.array([left, right]))
    # One route each way: 70 m for the labels' 50, and 30 m for the found road's 50.
    assert tally.scores()["pairs_linked"] == 1 and tally.scores()["apls"] == pytest.approx(0.6)


def test_the_error_map_and_the_report(result, town, tmp_path):
    truth = np.roll(town.road, 2, 0)
    labels = Labels(str(write_raster(tmp_path / "l.tif", truth.astype("uint8"))), name="<script>x")
    found = dpbfn.evaluate(result.mask, labels=labels, mask=True, output_dir=tmp_path / "out")
    mask = read(result.mask) == 1
    assert (
        read(found.error_maps[0]) == 1 * (mask & truth) + 2 * (mask & ~truth) + 3 * (~mask & truth)
    ).all()
    page = (tmp_path / "out/report.html").read_text()
    assert (
        "&lt;script&gt;x" in page
        and "<script" not in page
        and "http" not in page.replace("base64", " ").split("<img")[0]
    )
    assert page.count("data:image/jpeg") == 8 and "<polyline" in page


def test_labels_with_no_road_are_no_score(image, town, tmp_path):
    with pytest.raises(InputError, match="hold no road"):
        dpbfn.evaluate(
            image, labels=write_raster(tmp_path / "l.tif", np.zeros((640, 640), "uint8"))
        )


def test_a_float_mask_is_not_taken_for_an_elevation_model(tmp_path):
    values = np.zeros((1000, 1000), np.float32)
    values[490:513] = 1
    mask = write_raster(tmp_path / "m.tif", values)
    labels = write_raster(tmp_path / "l.tif", values.astype(np.uint8))
    assert dpbfn.evaluate(mask, labels=labels, mask=True).scores.iou == 1


def test_an_offset_of_the_labels_is_reported_and_not_hidden(town, tmp_path):
    mask = write_raster(tmp_path / "m.tif", town.road.astype("uint8"))
    labels = write_raster(tmp_path / "l.tif", np.roll(town.road, 5, 0).astype("uint8"))
    events = []
    found = dpbfn.evaluate(
        mask, labels=labels, mask=True, output_dir=tmp_path / "out", on_event=events.append
    )
    assert found.offset.north_m == pytest.approx(-5, abs=0.5) and found.scores.iou < 0.6
    assert Notice(found.caution) in events and "about 5 m south" in found.caution
    assert found.caution in (tmp_path / "out/report.html").read_text()


def verdict_on(blocks, before, after):
    """Blocks with six roads each. `before` and `after` say how many each model finds in each."""

    def roads(count, value):
        pixels = np.zeros((200, 200), np.uint8)
        for row in range(15, 15 + 30 * count, 30):
            pixels[row : row + 7] = value
        return pixels

    held_out = [
        HeldOutBlock(roads(6, 1), roads(after[n % len(after)], 100), roads(before, 254))
        for n in range(blocks)
    ]
    return compare(held_out, 1.0, 0.5, (0.5, 0.35), Feedback())


@pytest.mark.parametrize(
    ("blocks", "after", "outcome"),
    [
        (8, [6], "better"),
        (8, [4], "no better"),
        (8, [2], "worse"),
        (3, [6], "too little ground"),
        (8, [6, 6, 6, 1], "too little ground"),
    ],
)
def test_a_gain_counts_only_if_enough_blocks_agree(blocks, after, outcome):
    assert verdict_on(blocks, 4, after)[1].outcome == outcome


def test_the_verdict_gives_length_f1_with_its_margin_at_the_threshold_that_it_chose():
    threshold, verdict = verdict_on(8, 3, [6, 4])
    change = verdict.length_f1
    assert threshold == 0.35 and (change.before, change.after) == pytest.approx((2 / 3, 10 / 11))
    # Recall has a standard error of (1 / 6) / sqrt(8), and F1 moves by 0.6 times that.
    assert change.margin == pytest.approx(1.89 * 0.6 / 6 / 8**0.5, rel=0.15)
    assert "On 0.32 km² of held-out ground: length F1 from 66.7 to 90.9 (+24.2 ± " in str(verdict)
