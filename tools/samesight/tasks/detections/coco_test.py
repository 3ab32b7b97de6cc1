import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.base.errors import SamesightError
from samesight.core.results import ImageInfo
from samesight.tasks.detections.coco import from_coco
from samesight.tasks.store import load_results

ROW = {"image_id": 7, "category_id": 3, "bbox": [1, 2, 3, 4], "score": 0.5}
SQUARE = [[1, 2, 4, 2, 4, 6, 1, 6]]
ANNOTATIONS = {
    "info": {},
    "images": [{"id": 7, "width": 9, "height": 8, "file_name": "a.jpg"}, {"id": 8}],
    "categories": [{"id": 3, "name": "cat"}],
    "annotations": [{"id": 1, "image_id": 7, "category_id": 3, "bbox": [1, 2, 3, 4], "segmentation": SQUARE}],
}


def rows_of(results):
    return {
        key: list(zip(found.boxes.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True))
        for key, found in results.by_image.items()
    }


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"image_id": "000007"},
        {"image_id": "val/000007.jpg"},
        {"image_id": 7.0, "category_id": 3.0},
        {"category_id": "3", "score": "0.5", "bbox": ["1", "2", "3", "4"]},
        {"area": 12, "keypoints": [1, 2], "note": {"a": None}},
        {"segmentation": []},
        {"segmentation": SQUARE, "bbox": None},
        {"segmentation": {"size": [6, 4], "counts": [8, 4, 2, 4, 2, 4]}, "bbox": []},
    ],
)
def test_other_tools_rows(change):
    assert rows_of(from_coco([ROW | change], "a.json")) == {7: [([1, 2, 4, 6], 0.5, 3)]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_from_windows(tmp_path, encoding):
    (tmp_path / "a.json").write_text(json.dumps([ROW], indent="\t"), encoding, newline="\r\n")
    assert rows_of(load_results(tmp_path / "a.json")) == {7: [([1, 2, 4, 6], 0.5, 3)]}


def test_rows_are_grouped_by_image_in_their_order():
    results = from_coco([ROW, ROW | {"image_id": "cat"}, ROW | {"image_id": "7", "score": 0.9}], "a.json")
    assert {key: found.scores.tolist() for key, found in results.by_image.items()} == {
        7: [0.5, 0.9],
        "cat": [0.5],
    }
    assert not results.lists_every_image


def test_an_annotations_file_brings_sizes_names_and_empty_images():
    results = from_coco(ANNOTATIONS, "a.json")
    assert rows_of(results) == {7: [([1, 2, 4, 6], 1.0, 3)], 8: []}
    assert results.by_image[7].masks == [SQUARE]
    assert (results.images, results.labels) == ({7: ImageInfo(9, 8, "a.jpg")}, {3: "cat"})
    assert results.lists_every_image


@pytest.mark.parametrize("spelling", ["NaN", "null", '"nan"'])
def test_nan_is_kept_for_the_verdict_to_see(tmp_path, spelling):
    (tmp_path / "a.json").write_text(json.dumps([ROW]).replace("0.5", spelling))
    assert np.isnan(load_results(tmp_path / "a.json").by_image[7].scores).tolist() == [True]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"boxes": []}, "neither a list of COCO results"),
        ([ROW, 5], "row 2: it is not an object"),
        ([ROW, {key: ROW[key] for key in ROW if key != "score"}], "row 2 has no 'score'"),
        ([ROW | {"bbox": [1, 2, 3, 4, 5, 6]}], "row 1: bbox must be four numbers"),
        ([ROW, ROW | {"bbox": [1, 2, 3, 4, 5]}], "row 2: bbox has 5 numbers"),
        ([ROW | {"score": "0,5"}], "row 1: score holds '0,5'"),
        ([ROW | {"category_id": "cat"}], "row 1: category_id holds 'cat'"),
        ([ROW | {"category_id": 2**60}], "row 1: .* 15 digits"),
        ([ROW | {"image_id": None}], "None is no image id"),
        ([ROW | {"segmentation": {"size": [2, 2], "counts": "9"}}], "image 7: .*do not add up"),
        (ANNOTATIONS | {"images": [{}]}, "'images' must be a list of objects"),
    ],
)
def test_a_fault_is_located(document, cause):
    with pytest.raises(SamesightError, match=rf"^a\.json.*{cause}"):
        from_coco(document, "a.json")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("01P.", max_size=3) | st.just(10**400),
    lambda inner: (
        st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["size", "counts", "id"]), inner)
    ),
    max_leaves=10,
)


@given(st.sampled_from([*ROW, "segmentation", "images", "categories"]), JSON)
def test_any_value_anywhere_gives_results_or_our_error(key, value):
    try:
        results = from_coco({"annotations": [ROW | {key: value}], key: value}, "a.json")
    except SamesightError as error:
        assert str(error).startswith("a.json")
    else:
        assert sum(map(len, results.by_image.values())) == 1
