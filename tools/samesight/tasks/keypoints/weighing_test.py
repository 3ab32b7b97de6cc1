import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools.cocoeval import COCOeval

from samesight import Results, compare
from samesight.base.errors import SamesightError
from samesight.core.noise import Noise
from samesight.core.results import ImageInfo
from samesight.datasets import packing
from samesight.judge import judge
from samesight.reports.cards import Cards
from samesight.tasks.detections.coco import to_coco
from samesight.tasks.detections.pose.changes import Objects, PointChanges
from samesight.tasks.keypoints.result import Keypoints
from samesight.tasks.keypoints.task import KeypointTask
from samesight.tasks.store import load_results, save_results
from samesight.testing.poses import FAULTS, alone, changed, people

REFERENCE = alone(people(count=1))


def port(change=lambda points, _: points, noise=0.2):
    return alone(changed(people(noise=noise, count=1), change))


def with_image(results, key, points):
    return replace(results, by_image={**results.by_image, key: Keypoints(points)})


@pytest.mark.parametrize(
    ("precision", "noise"), [("fp32", 0.001), ("fp16", 0.25), ("bf16", 1), ("int8", 4), (None, 4)]
)
def test_a_sound_port_is_the_same_though_its_doubtful_points_wander(precision, noise):
    for seed in range(5):
        verdict = compare(alone(people(seed)), alone(people(seed, noise=noise)), precision=precision)
        assert verdict.same, verdict.reasons
        assert (verdict.loss.metric, verdict.loss.estimate < 5) == ("keypoint AP", True)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_and_named(fault):
    change, cause = FAULTS[fault]
    verdict = compare(REFERENCE, port(change))
    assert [(each.id, each.complete) for each in verdict.causes] == [(cause, True)]
    assert judge(port(change), REFERENCE).faults


def with_wrist_off(points, _):
    return points + np.outer(np.arange(17) == 9, [2, 0, 0])


def about_the_middle(points, _):
    return points + (points - np.median(points, axis=1)) * [0.03, 0.03, 0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (with_wrist_off, "the left wrist is 2"),
        (about_the_middle, "skeletons are 3.0% taller"),
        (lambda points, _: points[:, [*range(15), 16, 15]], "ankle"),
        (lambda points, size: points * (size[0] > size[1]), "differ in 8 of 24 images"),
        (lambda points, _: points * np.nan, "candidate has NaN"),
        (lambda points, _: points[:, :5], "other numbers of keypoints"),
    ],
)
def test_a_fault_is_put_into_words(change, words):
    assert words in " ".join(compare(REFERENCE, port(change)).reasons)


def without_doubtful_points(points, _):
    return points * np.where(points[..., 2:] < 0.5, [0, 0, 1], 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda points, _: points + np.array([0.1, 0, 0]),
        lambda points, _: np.dstack([points[..., :2].round(), points[..., 2]]),
        lambda points, _: points[..., :2],
        without_doubtful_points,
    ],
    ids=["a-tenth-of-a-pixel", "whole-pixels", "no-scores", "doubtful-left-out"],
)
def test_what_does_not_matter_is_no_fault(change):
    assert compare(REFERENCE, port(change), precision="fp16").same


def test_more_noise_than_the_precision_has_is_a_fault():
    assert compare(REFERENCE, port(noise=4), precision="fp16").faults


def test_one_jump_is_borderline_and_an_exact_port_is_excused_no_skeleton():
    points = REFERENCE.by_image[0].points
    jumped = points + np.outer(np.arange(17) == points[:, 2].argmax(), [60, 0, 0])
    verdict = compare(REFERENCE, with_image(port(), 0, jumped))
    assert (verdict.same, verdict.findings[0][0].difference) == (True, "peak_tie")
    assert compare(REFERENCE, with_image(REFERENCE, 0, points + np.array([60, 0, 0]))).faults


def test_points_that_no_side_is_sure_of_prove_nothing():
    sides = (alone(changed(people(noise=noise), lambda points, _: points * [1, 1, 0.2])) for noise in (0, 1))
    assert "Neither side has a keypoint that scores 0.3" in compare(*sides).reasons[0]


def test_oks_is_pycocotools():
    first, second = (people(noise=noise).by_image[0].keypoints[:1].copy() for noise in (0, 20))
    first[..., 2] = second[..., 2] = 2
    rows = [
        {"id": 1, "keypoints": side.ravel(), "area": 100**2, "bbox": [0] * 4, "score": 1}
        for side in (first, second)
    ]
    peer = COCOeval(iouType="keypoints")
    peer._gts[0, 0], peer._dts[0, 0] = rows[:1], rows[1:]
    objects = Objects((first, second), np.array([100.0]), np.full((1, 2), np.nan))
    assert PointChanges(objects, Noise.stated("fp32")).oks() == pytest.approx(peer.computeOks(0, 0)[0])


ODD = st.sampled_from([0, 1, 0.5, -3, 40, 300, 1e300, np.nan, np.inf])


@given(st.integers(1, 5).flatmap(lambda count: arrays(float, (2, 4, count, 3), elements=ODD)))
def test_any_values_get_a_verdict_whose_faults_do_not_depend_on_the_order(values):
    first, second = (Results(by_image=dict(enumerate(map(Keypoints, side)))) for side in values)
    assert bool(compare(first, second).faults) == bool(judge(second, first).faults)
    assert not judge(first, first).faults


def test_results_are_stored_and_read(tmp_path):
    results = with_image(REFERENCE, 0, [[1, np.nan, 0.5]])
    save_results(results, tmp_path / "points.json")
    for key, result in load_results(tmp_path / "points.json").by_image.items():
        np.testing.assert_allclose(result.points, results.by_image[key].points, rtol=1e-8)
        np.testing.assert_array_equal(packing.unpack(packing.pack(result)).points, result.points)


def test_a_port_may_give_coco_rows_or_dicts(tmp_path):
    rows = [
        {key: x for key, x in row.items() if key != "bbox"}
        for row in to_coco(people(noise=0.2, count=1).by_image)
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    assert compare(REFERENCE, tmp_path / "rows.json").same
    with pytest.raises(SamesightError, match="image 0 has 2 rows"):
        compare(REFERENCE, [*rows, rows[0]])
    every = (result.points for result in port().by_image.values())
    assert compare(
        REFERENCE, [{"keypoints": x[None, :, :2], "keypoint_scores": x[None, :, 2]} for x in every]
    ).same


def test_the_page_gets_the_points_that_count():
    [entry] = Cards(compare(REFERENCE, port()), {}).drawing(0)["findings"]
    sure = REFERENCE.by_image[0].points[:, 2] > 0.3
    assert [point is not None for point in entry["candidate"]["points"]] == sure.tolist()


def test_what_a_wrong_decoder_gives_is_implausible():
    points, image = REFERENCE.by_image[0].points, ImageInfo(480, 640)
    sides = points, points * [192, 192, 1], points * [0, 0, 1] + [9, 9, 0]
    words = [KeypointTask().implausible(Keypoints(own), image) for own in sides]
    assert (words[0], "outside" in words[1], "one place" in words[2]) == ("", True, True)


def test_other_shapes_are_refused():
    with pytest.raises(SamesightError, match=r"must be \(K, 3\)"):
        Keypoints(np.zeros((2, 17, 3)))


def test_another_number_of_points_in_one_image_leaves_the_others_judged():
    verdict = compare(REFERENCE, with_image(port(), 3, REFERENCE.by_image[3].points[:16]))
    assert (verdict.status, list(verdict.counts.values())) == ("different", [23, 0, 1])


@pytest.mark.parametrize(("count", "status"), [(1, "could not tell"), (6, "different")])
def test_slight_noise_does_not_move_a_whole_skeleton(count, status):
    moved = port(noise=0.1)
    for key in range(count):
        points = moved.by_image[key].points
        moved = with_image(
            moved, key, points + np.eye(3)[0] * (1.5 + 0.015 * np.ptp(points[:, :2], axis=0).max())
        )
    for sides in ((REFERENCE, moved), (moved, REFERENCE)):
        assert compare(*sides, precision="fp16", causes=False).status == status
