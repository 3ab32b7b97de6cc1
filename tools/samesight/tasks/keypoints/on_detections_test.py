import json
from dataclasses import replace

import numpy as np
import pytest

from samesight import Keypoints, compare
from samesight.base.errors import SamesightError
from samesight.datasets import packing
from samesight.judge import judge
from samesight.reports.cards import Cards
from samesight.tasks.detections.coco import from_coco, to_coco
from samesight.tasks.detections.judging import blocks
from samesight.tasks.detections.result import Detections, edited, without_boxes
from samesight.tasks.store import load_results, save_results
from samesight.testing.poses import FAULTS, changed, people

REFERENCE, PORT = people(), people(noise=0.2)
ROW = {"image_id": 1, "category_id": 1, "score": 0.9, "bbox": [0, 0, 9, 9]}


def rows_of(results, *left_out):
    return [{key: x for key, x in row.items() if key not in left_out} for row in to_coco(results.by_image)]


def causes(verdict):
    return [(each.id, each.complete) for each in verdict.causes]


@pytest.mark.parametrize("left_out", ["", "bbox"])
@pytest.mark.parametrize(("precision", "noise"), [("fp16", 0.25), ("bf16", 1), ("int8", 4), (None, 4)])
def test_a_sound_port_is_the_same(precision, noise, left_out):
    for seed in range(3):
        verdict = compare(people(seed), rows_of(people(seed, noise=noise), left_out), precision=precision)
        assert verdict.same, verdict.reasons
        assert verdict.loss.metric == "keypoint AP"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_keypoints_alone_is_found_and_named(fault):
    change, cause = FAULTS[fault]
    assert causes(compare(REFERENCE, changed(PORT, change))) == [(cause, True)]
    assert judge(changed(PORT, change), REFERENCE).faults
    assert judge(REFERENCE, changed(PORT, change), boxes_only=True).same


@pytest.mark.parametrize("left_out", ["", "bbox"])
def test_letterboxed_keypoints_are_named_between_bare_lists(left_out):
    port = changed(PORT, FAULTS["letterboxed"][0])
    verdict = compare(rows_of(REFERENCE, left_out), rows_of(port, left_out))
    assert (causes(verdict), verdict.loss.estimate > 50) == ([("keypoint_scale", True)], True)


@pytest.mark.parametrize("points_too", [False, True])
@pytest.mark.parametrize(
    ("move", "cause"),
    [(lambda x: x * 0.4, "box_scale"), (lambda x: x + 30, "box_shift"), (lambda x: x[..., ::-1], "box_axes")],
)
def test_a_fix_of_the_boxes_moves_the_keypoints_that_share_their_fault(move, cause, points_too):
    port = changed(PORT, lambda x, _: np.dstack([move(x[..., :2]), x[..., 2]])) if points_too else PORT
    moved = {
        key: edited(x, boxes=move(x.boxes.reshape(-1, 2)).reshape(-1, 4)) for key, x in port.by_image.items()
    }
    verdict = compare(REFERENCE, replace(port, by_image=moved))
    assert causes(verdict) == [(cause, True)]
    assert ("keypoints" in verdict.causes[0].text) == points_too


def test_a_side_without_keypoints_is_treated_as_one_without_masks():
    bare = rows_of(PORT, "keypoints")
    assert "the candidate none" in compare(REFERENCE, bare).reasons[0]
    assert compare(REFERENCE, bare, boxes_only=True).same
    verdict = compare(bare, REFERENCE)
    assert (verdict.same, "The reference has no keypoints" in " ".join(verdict.notes)) == (True, True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda points, _: points * np.nan, "NaN or infinite keypoints in 48 detections"),
        (lambda points, _: points[:, :5], "17 keypoints for each object, and the candidate 5"),
        (lambda points, _: points * 0, "48 of 48 detections differ"),
        (lambda points, _: points[::-1], "48 of 48 detections differ"),
    ],
)
def test_a_fault_is_put_into_words(change, words):
    assert words in " ".join(judge(REFERENCE, changed(PORT, change)).faults)


def test_a_large_set_is_held_to_its_sample_in_every_block(monkeypatch):
    monkeypatch.setattr(blocks, "_SAMPLE", 30)
    monkeypatch.setattr(blocks, "_FEWEST_IMAGES", 8)
    assert judge(REFERENCE, PORT).same
    verdict = judge(REFERENCE, changed(PORT, FAULTS["rolled"][0]))
    assert [each.difference for own in verdict.findings.values() for each in own] == ["other_keypoints"] * 48
    assert all(each.errors["keypoints"] > 0.5 for own in verdict.findings.values() for each in own)


@pytest.mark.parametrize("form", [lambda found: found, without_boxes])
def test_keypoints_are_stored_and_read(form, tmp_path):
    results = replace(REFERENCE, by_image={key: form(x) for key, x in REFERENCE.by_image.items()})
    save_results(results, tmp_path / "rows.json")
    read, before = load_results(tmp_path / "rows.json"), results.by_image[3]
    assert (read.images, list(read.notes)) == (results.images, [])
    for after in (read.by_image[3], packing.unpack(packing.pack(before))):
        assert (after.keypoints, after.boxless) == (pytest.approx(before.keypoints, abs=1e-6), before.boxless)


@pytest.mark.parametrize(
    "given", [[1, 2, 1, 3, 4, 1], [1, 2, 3, 4], [[1, 2], [3, 4]], [[1, 2, 1], [3, 4, 1]]]
)
def test_other_tools_keypoints(given):
    found = from_coco([ROW | {"keypoints": given}, ROW], "a.json").by_image[1]
    assert found.keypoints.tolist() == [[[1, 2, 1], [3, 4, 1]], [[0, 0, 0]] * 2]


@pytest.mark.parametrize("given", ["nose", [1], {"x": 1}, [[1, 2], [3]], 7])
def test_what_is_no_list_of_keypoints_is_refused(given):
    with pytest.raises(SamesightError, match=r"a\.json, image 1: keypoints must be"):
        from_coco([ROW | {"keypoints": given}], "a.json")


def test_torchvision_s_dicts_keep_their_keypoints():
    sides = (REFERENCE, changed(PORT, FAULTS["left and right"][0]))
    dicts = (
        [
            {"boxes": x.boxes, "scores": x.scores, "labels": x.classes, "keypoints": x.keypoints}
            for x in side.by_image.values()
        ]
        for side in sides
    )
    assert causes(compare(*dicts)) == [("keypoint_order", True)]


def test_labelled_boxes_do_not_decide_the_loss_of_keypoints(tmp_path):
    rows = [row | {"id": number} for number, row in enumerate(rows_of(REFERENCE, "score"))]
    labels = {
        "images": [{"id": key} for key in REFERENCE.images],
        "categories": [{"id": 0}],
        "annotations": rows,
    }
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    verdict = compare(REFERENCE, PORT, annotations=tmp_path / "labels.json")
    assert (verdict.accuracy.reference.boxes["ap"], verdict.loss.measured) == (pytest.approx(1), None)


def test_the_page_gets_a_skeleton_with_each_box():
    entry = Cards(compare(REFERENCE, PORT), {}).drawing(0)["findings"][0]["candidate"]
    assert (len(entry["box"]), len(entry["points"]), len(entry["limbs"])) == (4, 17, 16)


def test_a_fix_applies_in_an_image_that_only_the_candidate_has_objects_in():
    weak = edited(PORT.by_image[0], scores=np.full(2, 0.1))
    port = changed(replace(PORT, by_image={**PORT.by_image, 0: weak}), FAULTS["axes as fractions"][0])
    reference = replace(REFERENCE, by_image={**REFERENCE.by_image, 0: Detections([], [], [])})
    assert causes(compare(reference, port)) == [("keypoint_axes", True)]


def test_rows_of_one_object_may_be_on_either_side_of_its_keypoints():
    points = {key: found.keypoints[0] for key, found in REFERENCE.by_image.items() if len(found)}
    alone = {key: Keypoints(own) for key, own in points.items()}
    rows = [
        {"image_id": key, "category_id": 1, "score": 1, "keypoints": own.ravel().tolist()}
        for key, own in points.items()
    ]
    assert compare(alone, rows).same
    assert compare(rows, alone).same
