from types import SimpleNamespace as Bag

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.base.errors import SamesightError
from samesight.tasks.answers import as_answer
from samesight.tasks.coercion import as_results
from samesight.tasks.detections.boxes import points, written_like
from samesight.tasks.detections.masks import decode
from samesight.tasks.detections.objects import rotated_from_corners

BOXES, SCORES, CLASSES = [[10, 20, 50, 80], [30, 10, 90, 40]], [0.9, 0.5], [3, 1]
TABLE = np.column_stack([BOXES, SCORES, CLASSES])
ROWS = list(zip(BOXES, SCORES, CLASSES, strict=True))
NAMES = {1: "cat", 3: "dog"}


def ultralytics(**parts):
    held = dict.fromkeys(("boxes", "masks", "keypoints", "obb", "probs"))
    return Bag(orig_shape=(100, 200), names=NAMES, **held | {name: Bag(data=x) for name, x in parts.items()})


def instances(boxes):
    fields = {"pred_boxes": Bag(tensor=np.array(boxes)), "scores": SCORES, "pred_classes": CLASSES}
    return {"instances": Bag(image_size=(100, 200), get_fields=lambda: fields)}


def sized(box):
    return [*box[:2], box[2] - box[0], box[3] - box[1]]


FORMS = {
    "table": TABLE,
    "rows": [tuple(row) for row in TABLE.tolist()],
    "tuple": (BOXES, SCORES, CLASSES),
    "tuple in another order": (np.array([CLASSES]), np.array([BOXES]), np.array([SCORES])),
    "triples": [(label, score, box) for box, score, label in ROWS],
    "torchvision": {"boxes": BOXES, "scores": SCORES, "labels": CLASSES},
    "other keys": {"bboxes": np.array(BOXES), "conf": np.array(SCORES), "class_ids": np.array(CLASSES)},
    "centres": {"cxcywh": [[30, 50, 40, 60], [60, 25, 60, 30]], "scores": SCORES, "cls": CLASSES},
    "coco": [{"bbox": sized(b), "score": s, "category_id": c} for b, s, c in ROWS],
    "objects": {
        "detections": [{"bbox": b, "confidence": s, "class_id": c, "label": "x"} for b, s, c in ROWS]
    },
    "edges": [{"x1": b[0], "y1": b[1], "x2": b[2], "y2": b[3], "conf": s, "class": c} for b, s, c in ROWS],
    "ultralytics": ultralytics(boxes=TABLE),
    "tracked": ultralytics(boxes=np.insert(TABLE, 4, [7, 8], axis=1)),
    "supervision": Bag(xyxy=np.array(BOXES), confidence=np.array(SCORES), class_id=np.array(CLASSES)),
    "detectron2": instances(BOXES),
}


def check(found):
    np.testing.assert_allclose(np.column_stack([found.boxes, found.scores, found.classes]), TABLE)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_alone_in_a_list_and_by_image(form):
    value = FORMS[form]
    check(as_answer(value).result)
    check(as_answer([value]).result)
    check(as_results([value, value], "side").by_image[1])
    check(as_results({"a.jpg": value}, "side").by_image["a"])
    if form not in ("rows", "triples"):
        [found] = as_results(value, "side").by_image.values()
        check(found)


def test_names_and_fractions_use_what_is_known_of_the_image():
    edges = ("xmin", "ymin", "xmax", "ymax")
    named = [{"box": dict(zip(edges, b, strict=True)), "score": s, "label": NAMES[c]} for b, s, c in ROWS]
    check(as_answer(named, labels=NAMES).result)
    with pytest.raises(SamesightError, match="'dog' is a name that has no id"):
        as_answer(named)
    tensorflow = {
        "detection_boxes": np.array([[[0.2, 0.05, 0.8, 0.25], [0.1, 0.15, 0.4, 0.45], [0, 0, 0, 0]]]),
        "detection_scores": np.array([[*SCORES, 0]]),
        "detection_classes": np.array([[*CLASSES, 0]]),
        "num_detections": np.array([2.0]),
    }
    check(as_answer(tensorflow, (200, 100)).result)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (FORMS["objects"], "'bbox' were read as x0, y0, x1, y1"),
        (FORMS["tuple"], "in a tuple were read as"),
        ([{"x": 1, "y": 2, "w": 3, "h": 4, "score": 1, "cls": 0}], "top left corner"),
        ({"boxes": BOXES, "scores": SCORES}, "all are of class 0"),
        (FORMS["torchvision"] | {"depth": [1, 2]}, "not compared: 'depth'"),
    ],
)
def test_a_guess_is_stated(value, words):
    assert words in " ".join(as_results([value], "side").notes)


@pytest.mark.parametrize(
    "value", [[], (), ([], [], []), np.array([]), np.zeros((0, 6)), {"objects": []}, [[]]]
)
def test_nothing_found(value):
    assert len(as_answer(value).result) == 0


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "NoneType is no result"),
        ([None], "NoneType is no result"),
        ([{"box": [1, 2, 3, 4], "class": 1}], "no score"),
        ([{"box": [1, 2, 3, 4], "score": "high"}], "cannot be read as a result"),
        ([FORMS["ultralytics"]] * 2, "list of 2 is not one image's"),
        (ultralytics(), "hold no boxes"),
    ],
)
def test_refusals(value, words):
    with pytest.raises(SamesightError, match=words):
        as_answer(value)


def test_raw_outputs_under_such_names_stay_tensors():
    assert as_answer({"boxes": np.ones((1, 9, 4)), "scores": np.ones((1, 9, 2))}).result.kind == "tensors"
    assert as_results([TABLE, np.ones(3)], "side").by_image[0].kind == "tensors"


def test_ultralytics_masks_lose_their_padding():
    masks = np.zeros((2, 64, 100), np.uint8)
    masks[:, 7 + 10 : 7 + 40, 5:25] = 1
    answer = as_answer(ultralytics(boxes=TABLE, masks=masks, keypoints=np.ones((2, 17, 2))))
    inside = np.argwhere(decode(answer.result.masks[0]))
    assert (*inside.min(axis=0), *inside.max(axis=0) + 1) == (20, 10, 80, 50)
    assert (answer.size, answer.labels, answer.result.keypoints.shape) == ((200, 100), NAMES, (2, 17, 3))
    assert as_answer(ultralytics(probs=np.array([0.2, 0.8]))).result.top(1) == [(1, 0.8)]


def test_each_library_s_angle_becomes_clockwise_radians():
    box = [50, 40, 30, 10, 0.5]
    np.testing.assert_allclose(as_answer(ultralytics(obb=np.array([[*box, 0.9, 1]]))).result.boxes, [box])
    np.testing.assert_allclose(as_answer(instances([[*box[:4], -np.degrees(0.5)]] * 2)).result.boxes[0], box)


@given(st.floats(1, 99), st.floats(1, 99), st.floats(-7, 7), st.integers(0, 3), st.sampled_from([1, -1]))
def test_corners_in_any_turn_give_their_box(width, height, angle, start, direction):
    box = np.array([[5, 6, width, height, angle]])
    corners = np.roll(points(box), start, axis=1)[:, ::direction]
    np.testing.assert_allclose(written_like(rotated_from_corners(corners), box), box, atol=1e-9)
