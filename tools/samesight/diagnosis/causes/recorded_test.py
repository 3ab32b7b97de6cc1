"""Detectron2's own results. Only its looser NMS can be shown from them; the rest must not be guessed at."""

import random
from dataclasses import replace

import pytest

from samesight import compare, load_results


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


def test_a_search_that_has_moved_the_masks_can_look_at_a_part_again(public_data):
    sides = [
        load_results(public_data / f"rcnn/results/{name}.json.gz")
        for name in ("reference", "roi_align_unaligned")
    ]
    keys = random.Random(4).sample(sorted(sides[0].by_image), 5)
    few = [
        replace(side, by_image={key: x for key, x in side.by_image.items() if key in keys}) for side in sides
    ]
    verdict = compare(*few, precision="bf16")
    assert (verdict.exit_status, verdict.causes) == (1, ())
