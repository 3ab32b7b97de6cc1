from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from samesight.base.errors import SamesightError
from samesight.tasks.detections.masks import (
    _run_lengths,
    as_masks,
    as_rle,
    bounding_box,
    decode,
    encode,
    from_runs,
)

BITMAPS = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40))
SQUARE = [1, 2, 4, 2, 4, 6, 1, 6]


def by_pycocotools(bitmap):
    packed = coco_mask.encode(np.asfortranarray(bitmap, np.uint8))
    return {"size": packed["size"], "counts": packed["counts"].decode()}


def as_text(runs):
    return coco_mask.frPyObjects({"size": [1, 1], "counts": runs}, 1, 1)["counts"].decode()


@given(BITMAPS)
def test_encoding_and_decoding_agree_with_pycocotools(bitmap):
    assert encode(bitmap) == by_pycocotools(bitmap)
    np.testing.assert_array_equal(decode(by_pycocotools(bitmap)), bitmap, strict=True)


@given(st.lists(BITMAPS, min_size=1, max_size=3))
def test_every_spelling_gives_one_mask(bitmaps):
    spellings, expected = [], []
    for bitmap in bitmaps:
        packed = by_pycocotools(bitmap)
        runs = [0] * int(bitmap[0, 0]) + [len(list(run)) for _, run in groupby(bitmap.T.flat)]
        counts = [packed["counts"], packed["counts"].encode(), runs, [float(run) for run in runs]]
        spellings += [packed | {"counts": each} for each in counts] + [bitmap[None] * 0.2 + 0.4]
        expected += [packed] * 5
    assert as_masks(spellings) == expected


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30).filter(sum), st.sampled_from([list, as_text]))
def test_empty_runs_are_dropped(runs, spelled):
    column = [[index % 2] for index, run in enumerate(runs) for _ in range(run)]
    assert as_masks([{"size": [sum(runs), 1], "counts": spelled(runs)}]) == [by_pycocotools(column)]


def test_the_longest_run_survives():
    [mask] = as_masks([{"size": [23_000, 23_000], "counts": [1, 23_000**2 - 1]}])
    assert as_masks([mask]) == [mask]
    assert coco_mask.area(mask) == 23_000**2 - 1


@pytest.mark.parametrize(
    "polygons",
    [[SQUARE], SQUARE, [[1, 2], [4, 2], [4, 6], [1, 6]], [[0, 0, 7, 7], SQUARE, [3, 3]]],
    ids=["nested", "flat", "points", "with-a-line-and-a-point"],
)
def test_polygons(polygons):
    [mask] = as_masks([polygons])
    expected = np.zeros((8, 9), bool)
    expected[2:6, 1:4] = True
    np.testing.assert_array_equal(decode(as_rle(mask, 8, 9)), expected)
    assert bounding_box(mask) == [1, 2, 3, 4]


def test_no_mask_is_not_an_empty_mask():
    *absent, line = as_masks([None, [], [[0, 0, 5, 5]]])
    assert absent == [None, None]
    assert decode(as_rle(line, 1, 2)).tolist() == [[False, False]]


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        ({"size": [2, 2], "counts": [1, 9]}, "do not add up"),
        ({"size": [2, 2], "counts": [5, -1]}, "do not add up"),
        ({"size": [2, 2], "counts": "19"}, "do not add up"),
        ({"size": [2, 2], "counts": "5O"}, "do not add up"),
        ({"size": [2, 2], "counts": "4P"}, "damaged"),
        ({"size": [2, 2], "counts": "4\0"}, "damaged"),
        ({"size": [2, 2], "counts": "oooooooo0"}, "damaged"),
        ({"size": [2, 2], "counts": "é"}, "neither"),
        ({"size": [2, 2]}, "neither"),
        ({"counts": "4"}, r"not \[height, width\]"),
        ({"size": [0, 2], "counts": "0"}, "positive whole numbers"),
        ({"size": [10**5, 10**5], "counts": "0"}, "over the limit"),
        ([[1, 2, 3]], "x, y pairs"),
        ([[0, 0, 1, 1, float("nan"), 2]], "not numbers within 23,000"),
        ([[0, 0, 1, 1, 1e9, 2]], "not numbers within 23,000"),
        ([[0, 0, 20_000, 20_000] * 20], "outline is over the limit"),
        ([SQUARE] * 10_001, "10,000 polygons"),
        ("mask.png", "neither"),
    ],
)
def test_a_malformed_mask_names_its_fault(mask, cause):
    with pytest.raises(SamesightError, match=cause):
        as_masks([mask])


@given(BITMAPS, st.data())
def test_damaged_text_is_refused_or_safe_for_pycocotools(bitmap, data):
    packed = by_pycocotools(bitmap)
    at = data.draw(st.integers(0, len(packed["counts"])))
    text = packed["counts"][:at] + data.draw(st.text("0123O@Po~", max_size=3)) + packed["counts"][at + 1 :]
    try:
        [mask] = as_masks([packed | {"counts": text}])
    except SamesightError:
        return
    assert mask == by_pycocotools(decode(mask))
    assert coco_mask.area(coco_mask.merge([mask, packed])) == (decode(mask) | bitmap).sum()


@given(
    st.lists(st.lists(st.floats(-50, 50), min_size=3, max_size=5).map(lambda xs: xs + xs[::-1]), min_size=1)
)
def test_any_polygon_gives_a_valid_mask(polygons):
    [mask] = as_masks([polygons])
    assert decode(as_rle(mask, 9, 7)).shape == (9, 7)


@given(
    st.lists(
        st.lists(st.integers(1, 40) | st.integers(1, 2**25), min_size=1, max_size=9), min_size=1, max_size=5
    )
)
def test_many_masks_runs_are_read_at_once(runs):
    lengths, starts = _run_lengths([from_runs(own, sum(own), 1)["counts"] for own in runs])
    assert [own.tolist() for own in np.split(lengths, starts[1:])] == runs
