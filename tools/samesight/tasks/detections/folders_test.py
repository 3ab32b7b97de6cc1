import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from samesight.base.errors import SamesightError
from samesight.core.results import ImageInfo
from samesight.tasks.detections import folders, yolo_text
from samesight.tasks.store import load_results, names_results

SIZES = {7: ImageInfo(200, 100)}
BOX, CORNERS = "3 0.25 0.5 0.2 0.6", [30, 20, 70, 80]


def folder_of(path, **files):
    path.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (path / ".".join(name.lstrip("_").rsplit("_", 1))).write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("text", "score"),
    [
        (f"{BOX} 0.9\n", 0.9),
        (f"{BOX} 0.9 1\n", 0.9),
        (BOX, 1),
        ("\ufeff# class cx cy w h\r\n\r\n3.0\t2.5e-1  0.5 0.2 0.6 0.9 \r\n", 0.9),
    ],
)
def test_boxes(tmp_path, text, score):
    results = load_results(folder_of(tmp_path, _007_txt=text, classes_txt="cat"), SIZES)
    [(key, found)] = results.by_image.items()
    np.testing.assert_allclose(found.boxes, [CORNERS])
    assert (key, *found.classes, *found.scores) == (7, 3, score)
    assert (results.omissions.scores, results.lists_every_image) == (score == 1, False)


@pytest.mark.parametrize("count", [4, 5, 17, 21])
@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("end", ["", " 0.9", " 0.9 12"])
def test_poses(tmp_path, count, width, end):
    points = np.random.default_rng(0).uniform([0.15, 0.2, 0], [0.35, 0.8, 1], (6, count, 3))[..., :width]
    text = "".join(f"{BOX} {' '.join(f'{x:g}' for x in own.ravel())}{end}\n" for own in points)
    found = load_results(folder_of(tmp_path, _7_txt=text), SIZES).by_image[7]
    np.testing.assert_allclose(found.keypoints[..., :width], points * [200, 100, 1][:width], atol=1e-3)
    assert found.scores[0] == (0.9 if end else 1)


@pytest.mark.parametrize("end", ["", " 0.9"])
def test_outlines_and_oriented_boxes(tmp_path, end):
    text = f"1 0.1 0.1 0.5 0.1 0.3 0.9{end}\n2 0.1 0.1 0.5 0.1 0.5 0.5 0.1 0.5{end}\n"
    found = load_results(folder_of(tmp_path, _7_txt=text), SIZES).by_image[7]
    assert (found.masks[0], found.boxes[0].tolist()) == ([[20, 10, 100, 10, 60, 90]], [20, 10, 100, 90])
    text = f"1 0.1 0.1 0.3 0.4 0.27 0.48 0.07 0.18{end}"
    found = load_results(folder_of(tmp_path, _7_txt=text), SIZES).by_image[7]
    np.testing.assert_allclose(found.boxes, [[37, 29, 50, 10, np.arctan2(3, 4)]])


@pytest.mark.parametrize(
    ("labels", "images"), [("run/labels", "run"), ("labels/val", "images/val"), ("a", "a")]
)
def test_sizes_come_from_images_nearby_as_they_are_shown(tmp_path, labels, images):
    folder, exif = folder_of(tmp_path / labels, _7_txt=BOX), Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (100, 200)).save(folder_of(tmp_path / images) / "7.jpg", exif=exif)
    np.testing.assert_allclose(load_results(folder).by_image[7].boxes, [CORNERS])


@pytest.mark.parametrize(("width", "height"), [(1, 1), (200, 100)])
def test_ultralytics_json_in_pixels_or_fractions(tmp_path, width, height):
    box = dict(zip(("x1", "y1", "x2", "y2"), np.divide(CORNERS, [width, height] * 2).tolist(), strict=True))
    points = {"x": [40 / width, 60 / width], "y": [30 / height, 50 / height], "visible": [0.5, 0.25]}
    rows = json.dumps([{"name": "dog", "class": 3, "confidence": 0.9, "box": box, "keypoints": points}])
    results = load_results(folder_of(tmp_path, _7_json=rows, _8_json="[]"), SIZES)
    np.testing.assert_allclose(results.by_image[7].boxes, [CORNERS])
    np.testing.assert_allclose(results.by_image[7].keypoints, [[[40, 30, 0.5], [60, 50, 0.25]]])
    assert len(results.by_image[8]) == 0
    assert load_results(tmp_path / "7.json").by_image[7].classes.tolist() == [3]


def test_oriented_boxes_from_val(tmp_path):
    row = {"image_id": "a", "file_name": "a.jpg", "category_id": 1, "score": 0.9, "rbox": [5, 6, 7, 8, 0.5]}
    results = load_results(folder_of(tmp_path, p_json=json.dumps([row])) / "p.json")
    assert results.by_image["a"].boxes.tolist() == [row["rbox"]]
    assert results.omissions.class_base


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({}, "holds no .txt or .json"),
        ({"a_txt": f"{BOX}\ndog 0.1 0.1 0.1 0.1"}, "a.txt, line 2"),
        ({"a_txt": "0.93 tench"}, "a.txt, line 1"),
        ({"a_txt": "3 0,25 0,5 0,2 0,6"}, "a.txt, line 1"),
        ({"a_txt": "3 30 20 70 80 0.9"}, "holds pixels"),
        ({"a_txt": BOX, "b_txt": f"{BOX} 0.9"}, "line of 5 numbers, and .*b.txt one of 6"),
        ({"_7_txt": BOX, "_07_txt": BOX}, "name one image"),
        ({"a_json": json.dumps([{"image_id": n, "bbox": CORNERS} for n in (1, 2)])}, "of several images"),
        ({"a_json": "{}"}, "a.json: it is not a list of objects"),
    ],
)
def test_refusals(tmp_path, files, words):
    with pytest.raises(SamesightError, match=words):
        load_results(folder_of(tmp_path, **files))


def test_the_limit_and_a_run_that_found_nothing(tmp_path, monkeypatch):
    assert not load_results(tmp_path, SIZES).by_image
    monkeypatch.setattr(folders, "MAX_FILES", 1)
    with pytest.raises(SamesightError, match="over the limit"):
        load_results(folder_of(tmp_path, a_txt=BOX, b_txt=BOX))


def test_a_folder_of_a_model_or_of_images_names_no_results(tmp_path):
    assert names_results(folder_of(tmp_path / "a", a_txt="", classes_txt=""))
    for place, files in enumerate(
        [("a_txt", "a_jpg"), ("config_json",), ("a_json", "model_safetensors"), ()]
    ):
        assert not names_results(folder_of(tmp_path / str(place), **dict.fromkeys(files, "")))


NUMBERS = st.floats(0, 1) | st.sampled_from([np.nan, np.inf, -1e308, 3.0])


@given(
    st.integers(4, 14).flatmap(lambda n: st.lists(st.lists(NUMBERS, min_size=n, max_size=n + 2), max_size=4))
)
def test_any_numbers_give_an_object_for_each_line_or_a_message(lines):
    rows = yolo_text.parse("\n".join(" ".join(map(str, [0, *line])) for line in lines), "a.txt")
    try:
        found = yolo_text.detections(rows, yolo_text.layout_of({"a.txt": rows}), (200, 100))
    except SamesightError:
        return
    assert len(found) == len(lines)
