import json

import numpy as np
import pytest

from samesight import compare
from samesight.base.errors import SamesightError
from samesight.core.class_ids import COCO_CATEGORY_IDS
from samesight.core.results import ImageInfo, Results
from samesight.tasks.detections.coco import to_coco
from samesight.tasks.detections.result import Detections, edited

SIZE = (320, 200)


def reference(masked=False):
    random, by_image = np.random.default_rng(0), {}
    for key in range(16):
        corner = random.integers(2, 12, (4, 2)) + np.array([[0, 0], [150, 0], [0, 100], [150, 100]])
        boxes = np.hstack([corner, corner + random.integers(40, 70, (4, 2))])
        masks = np.zeros((4, *SIZE[::-1]))
        for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
            mask[top + 3 : bottom - 3, left + 3 : right - 3] = 1
            mask[top + 8 : bottom - 8, left + 8 : right - 8] = 0
        scores = random.uniform(0.05, 0.95, 4) * (0.2 if key < 2 else 1)
        by_image[key] = Detections(boxes, scores, random.integers(0, 80, 4), masks if masked else None)
    return Results(by_image=by_image, images=dict.fromkeys(by_image, ImageInfo(*SIZE)))


def written(folder, scored=True, shift=0, least=0.25, traced=False):
    folder.mkdir(exist_ok=True)
    for key, found in reference().by_image.items():
        lines = []
        for box, score, label in zip(found.boxes + shift, found.scores, found.classes, strict=True):
            a, b, c, d = box + np.array([3, 3, -4, -4])
            outline = [a, b, a, d, c, d, c, b, *[a + 1, b] * (1 + key % 2)]
            pixels = outline if traced else [*(box[:2] + box[2:]) / 2, *box[2:] - box[:2]]
            numbers = [label, *(np.reshape(pixels, (-1, 2)) / SIZE).ravel(), *[score] * scored]
            lines += [" ".join(f"{x:.5f}" for x in numbers) + "\n"] * int(score > least)
        if lines:
            (folder / f"{key:012}.txt").write_text("".join(lines))
    return folder


def statuses(first, second, **options):
    return {str(compare(*sides, **options).status) for sides in ((first, second), (second, first))}


def test_rounding_is_no_fault_and_absent_files_are_counted(tmp_path):
    assert statuses(reference(), written(tmp_path)) == {"same"}
    assert "has nothing for 2 images" in str(compare(reference(), tmp_path))
    assert statuses(tmp_path, tmp_path) == {"same"}
    assert statuses(reference(), written(tmp_path, shift=2)) == {"different"}


def test_fractions_with_no_sizes_are_refused(tmp_path):
    with pytest.raises(SamesightError, match="neither side gives the size"):
        compare(to_coco(reference().by_image), written(tmp_path))


@pytest.mark.parametrize("least", [0, 0.25, 0.7])
def test_without_scores_no_threshold_is_a_fault_and_nothing_is_the_same(tmp_path, least):
    bare = written(tmp_path / "a", scored=False, least=least)
    assert statuses(reference(), bare) == {"could not tell"}
    assert statuses(written(tmp_path / "b", scored=False), bare) == {"could not tell"}
    assert "has no scores" in str(compare(reference(), bare))


@pytest.mark.parametrize("shift", [6, 30])
def test_without_scores_moved_boxes_are_still_different(tmp_path, shift):
    assert statuses(reference(), written(tmp_path, scored=False, shift=shift)) == {"different"}


def test_outlines_are_held_to_masks_and_not_to_boxes(tmp_path):
    assert statuses(reference(masked=True), written(tmp_path, traced=True)) == {"same"}
    assert statuses(reference(), tmp_path) == {"could not tell"}
    written(tmp_path, traced=True, shift=6)
    for boxes_only in (False, True):
        assert statuses(reference(masked=True), tmp_path, boxes_only=boxes_only) == {"different"}


@pytest.mark.parametrize("table", [range(1, 81), COCO_CATEGORY_IDS])
def test_the_category_ids_of_val_become_the_model_s(tmp_path, table):
    rows = [
        {
            "image_id": x["image_id"],
            "file_name": f"{x['image_id']}.jpg",
            "category_id": table[x["category_id"]],
        }
        | {"bbox": x["bbox"], "score": round(x["score"], 5)}
        for x in to_coco(reference().by_image)
    ]
    path = tmp_path / "predictions.json"
    path.write_text(json.dumps(rows))
    assert statuses(reference(), path) == statuses(path, path) == {"same"}
    raised = {key: edited(found, classes=found.classes + 1) for key, found in reference().by_image.items()}
    assert statuses(path, raised) == {"different"}
