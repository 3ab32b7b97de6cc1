from xml.etree import ElementTree

import numpy as np
import pytest

import samesight
from samesight import Classes, Detections, SamesightError, SegmentationMap, assert_same, compare

BOXES = np.array([[10.0, 10, 50, 90], [100, 20, 180, 60]])
FOUND = {"boxes": BOXES, "scores": np.array([0.9, 0.8]), "labels": np.array([1, 2])}
ROWS = [
    {"image_id": 0, "category_id": 2, "bbox": [100, 20, 80, 40], "score": 0.8},
    {"image_id": 0, "category_id": 1, "bbox": [10, 10, 40, 80], "score": 0.9},
]


@pytest.fixture(autouse=True)
def outputs(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_UNDECLARED_OUTPUTS_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    "form",
    [FOUND, [FOUND], {"000.jpg": FOUND}, Detections(*FOUND.values()), ROWS, {"annotations": ROWS}],
    ids=["dict", "list", "by-name", "detections", "coco", "annotations"],
)
def test_every_form_of_detections_means_the_same(form):
    assert assert_same(ROWS, form).counts == {"agrees": 2, "borderline": 0, "differs": 0}


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (BOXES, "tensors"),
        ({"logits": BOXES}, "tensors"),
        ([Classes([0.1, 0.9])], "classes"),
        (SegmentationMap(np.tri(8, dtype=int)), "segmentation"),
    ],
)
def test_other_kinds(value, kind):
    assert assert_same(value, value).reference.kind == kind


def test_a_difference_fails_with_the_summary_and_leaves_junit_for_bazel(outputs):
    (outputs / "labels.txt").write_text("cat\ndog\nowl\n")
    with pytest.raises(AssertionError, match=r"(?s)^DIFFERENT.*dog"):
        assert_same([FOUND] * 5, [FOUND | {"boxes": BOXES + 15}] * 5, labels=outputs / "labels.txt")
    [report] = outputs.glob("*.xml")
    assert ElementTree.parse(report).getroot().get("failures") == "6"


def test_two_empty_outputs_do_not_pass():
    with pytest.raises(AssertionError, match=r"^COULD NOT TELL"):
        assert_same([], [])


def test_options_reach_the_verdict():
    verdict = compare(FOUND, FOUND, min_score=0.85, precision="fp16")
    assert (verdict.precision, verdict.counts["agrees"]) == ("fp16", 1)


@pytest.mark.parametrize(
    ("value", "cause"),
    [(None, "NoneType is no result"), ({7: FOUND, "007": FOUND}, "two keys name one image")],
)
def test_a_bad_argument_is_named(value, cause):
    with pytest.raises(SamesightError, match=f"^the candidate: .*{cause}"):
        compare(FOUND, value)


def test_every_public_name_resolves():
    assert [getattr(samesight, name).__name__ for name in samesight.__all__] == samesight.__all__
