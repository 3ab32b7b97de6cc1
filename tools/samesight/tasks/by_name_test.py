import json

import numpy as np
import pytest

from samesight import compare
from samesight.base.errors import SamesightError
from samesight.core.results import ImageInfo, Results
from samesight.tasks.detections.result import Detections
from samesight.tasks.store import load_results, names_results

SCORES = {"cat.jpg": {"probabilities": [0.75, 0.25]}, "007.png": {"probabilities": [0.5, 0.5]}}
ROW = {"category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}


def loaded(folder, *values, end="\n"):
    (path := folder / "results.jsonl").write_bytes(end.join(map(json.dumps, values)).encode("utf-8-sig"))
    assert names_results(path)
    return load_results(path)


@pytest.mark.parametrize("form", ["object", "\n", "\r\n\r\n", "\r", "folder"])
def test_a_classifiers_results_are_read_by_name(tmp_path, form):
    if form == "folder":
        for name, value in SCORES.items():
            (tmp_path / name).with_suffix(".json").write_text(json.dumps(value))
        results = load_results(tmp_path)
    else:
        parts = [SCORES] if form == "object" else [dict([each]) for each in SCORES.items()]
        results = loaded(tmp_path, *parts, end=form)
    found = {key: each.probabilities.tolist() for key, each in results.by_image.items()}
    assert (found, results.lists_every_image) == ({"cat": [0.75, 0.25], 7: [0.5, 0.5]}, True)


@pytest.mark.parametrize("count", [1, 3])
def test_coco_rows_may_have_a_line_each(tmp_path, count):
    results = loaded(tmp_path, *[{**ROW, "image_id": 5}] * count)
    assert results.by_image[5].boxes.tolist() == [[1, 2, 4, 6]] * count


def test_a_line_that_was_cut_off_is_named(tmp_path):
    line = json.dumps({**ROW, "image_id": 5})
    (tmp_path / "cut.json").write_text(f"{line}\n{line}\n{line[:-5]}")
    with pytest.raises(SamesightError, match="line 3 is not valid JSON"):
        load_results(tmp_path / "cut.json")


def test_two_runs_in_one_file_are_refused(tmp_path):
    with pytest.raises(SamesightError, match="results once"):
        loaded(tmp_path, SCORES, SCORES)


@pytest.mark.parametrize(("first", "expected"), [(None, np.nan), ("1.5", 1.5)])
@pytest.mark.parametrize("is_table", [False, True])
def test_numbers_may_be_null_or_in_quotes(tmp_path, first, expected, is_table):
    row = [first, 2, 3, 4, 0.5, 1] if is_table else {"xyxy": [first, 2, 3, 4], "score": 0.5, "class": 1}
    found = loaded(tmp_path, {"cat.jpg": [row, row]}).by_image["cat"]
    np.testing.assert_equal(found.boxes, [[expected, 2, 3, 4]] * 2)


def test_a_class_map_may_be_in_floats_that_are_whole(tmp_path):
    found = loaded(tmp_path, {"cat.jpg": {"class_map": [[0.0, 2.0]]}}).by_image["cat"]
    assert found.classes.tolist() == [[0, 2]]
    with pytest.raises(SamesightError, match=r"image cat.*integers"):
        loaded(tmp_path, {"cat.jpg": {"class_map": [[0.0, 0.9]]}})


def test_fractions_get_the_other_sides_sizes(tmp_path):
    port = loaded(tmp_path, {"cat.jpg": {"xyxyn": [[0.1, 0.2, 0.5, 0.8]], "scores": [0.9], "classes": [1]}})
    found = Detections([[20, 20, 100, 80]], [0.9], [1])
    verdict = compare(Results(by_image={"cat": found}, images={"cat": ImageInfo(200, 100)}), port)
    np.testing.assert_allclose(verdict.candidate.by_image["cat"].boxes, found.boxes)


def test_results_of_two_kinds_are_refused(tmp_path):
    with pytest.raises(SamesightError):
        compare(loaded(tmp_path, SCORES), loaded(tmp_path, {**SCORES, "007.png": [ROW]}))
