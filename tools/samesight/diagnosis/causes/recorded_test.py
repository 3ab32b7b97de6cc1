"""Detectron2's own results. Only its looser NMS can be shown from them; the rest must not be guessed at."""

import pytest

from samesight import compare


@pytest.mark.parametrize("boxes_only", [False, True])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bf16", []),
        ("channels_swapped", []),
        ("wrong_normalisation", []),
        ("nearest_resize", []),
        ("roi_align_unaligned", []),
        ("reference", []),
        ("nms_too_loose", ["nms_threshold"]),
    ],
)
def test_the_causes(public_data, name, expected, boxes_only):
    folder = public_data / "rcnn/results"
    verdict = compare(folder / "fp32.json.gz", folder / f"{name}.json.gz", boxes_only=boxes_only)
    assert [cause.id for cause in verdict.causes] == expected
