import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.base.errors import SamesightError
from samesight.decoders.choice import decode
from samesight.decoders.suppression import nms
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size
from samesight.tasks.detections import masks

# The image is 128 by 64, so the input shows it at half its size, with 16 rows of padding above.
# Centre and size in the input, then two classes' scores. The first two overlap by 0.6.
ROWS = np.array(
    [
        [20, 32, 16, 8, 0.9, 0.1],
        [24, 32, 16, 8, 0.8, 0.1],
        [20, 32, 16, 8, 0.1, 0.7],
        [60, 16, 20, 8, 0.6, 0.1],
        [40, 40, 4, 4, 0.04, 0.01],
    ],
    np.float32,
)
IN_IMAGE = [[24, 24, 56, 40], [32, 24, 64, 40], [24, 24, 56, 40], [100, 0, 128, 8]]
CELLS = 8 * 8 + 4 * 4 + 2 * 2


def read(decoder, *outputs, **settings):
    settings = Settings(size=Size(64, 64), resize="letterbox", **settings)
    named = {f"output{index}": values[None] for index, values in enumerate(outputs)}
    return decode(decoder, named, place(Size(128, 64), settings), settings)


@pytest.mark.parametrize("anchors_first", [False, True])
def test_v8_boxes_lose_the_letterbox_and_are_clipped(anchors_first):
    table = np.pad(ROWS, ((0, CELLS - len(ROWS)), (0, 0)))
    found = read("yolov8", table if anchors_first else table.T)
    assert (found.boxes.tolist(), found.classes.tolist()) == (IN_IMAGE, [0, 0, 1, 0])
    np.testing.assert_allclose(found.scores, [0.9, 0.8, 0.7, 0.6], atol=1e-6)


def test_v5_weighs_by_objectness_and_suppresses_sooner():
    found = read("yolov5", np.insert(ROWS, 4, 0.5, axis=1))
    assert found.boxes.tolist() == [IN_IMAGE[0], *IN_IMAGE[2:]]
    np.testing.assert_allclose(found.scores, [0.45, 0.35, 0.3], atol=1e-6)


def test_the_threshold_and_the_cut_can_be_set():
    assert read("yolov8", ROWS.T, nms_iou=0.5, max_detections=2).classes.tolist() == [0, 1]


def test_end_to_end_rows_are_not_suppressed_again():
    table = np.array([[12, 28, 28, 36, 0.5, 7], [12, 28, 28, 36, 0.75, 7], [0] * 6], np.float32)
    found = read("yolo-end2end", table)
    assert (found.boxes.tolist(), found.scores.tolist()) == ([IN_IMAGE[0]] * 2, [0.75, 0.5])
    assert found.classes.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("decoder", "table"),
    [
        ("yolov5", [[20, 32, 16, 8, 1, 0.9, 0, -1]]),
        ("yolov8", np.transpose([[20, 32, 16, 8, 0.9, 0, -1]])),
        ("yolo-end2end", [[12, 28, 28, 36, 0.9, 0, 0, -1]]),
    ],
)
def test_a_mask_is_its_mix_of_prototypes_within_its_box(decoder, table):
    prototypes = np.ones((2, 16, 16), np.float32)
    prototypes[1, :, :5] = -1
    expected = np.zeros((64, 128), bool)
    expected[24:40, 24:40] = True
    [mask] = read(decoder, np.array(table, np.float32), prototypes).masks
    np.testing.assert_array_equal(masks.decode(mask), expected)


def test_nothing_found_is_an_empty_result():
    assert len(read("yolov8", np.zeros((8, CELLS), np.float32), np.ones((2, 16, 16), np.float32))) == 0


def test_rows_with_no_room_for_classes_are_refused():
    with pytest.raises(SamesightError, match="leave none for YOLO's classes"):
        read("yolov5", ROWS[:, :5])


_small = st.integers(0, 4)


@given(
    st.lists(st.tuples(_small, _small, _small, _small, st.integers(0, 1)), max_size=12), st.integers(1, 12)
)
def test_nms_agrees_with_counting_pixels(rows, most):
    pixels = [{(x + i, y + j) for i in range(w + 1) for j in range(h + 1)} for x, y, w, h, _ in rows]
    kept = []
    for index, own in enumerate(pixels):
        rivals = [pixels[other] for other in kept if rows[other][4] == rows[index][4]]
        if all(2 * len(own & rival) <= len(own | rival) for rival in rivals):
            kept.append(index)
    boxes = np.array([[x, y, x + w + 1, y + h + 1] for x, y, w, h, _ in rows], float).reshape(-1, 4)
    assert nms(boxes, np.array([row[4] for row in rows]), 0.5, most).tolist() == kept[:most]


@pytest.mark.parametrize("unit", [1, 64], ids=["pixels", "fractions"])
@pytest.mark.parametrize("layout", ["anchors last", "anchors first", "final"])
@pytest.mark.parametrize("width", [2, 3])
def test_keypoints_lose_the_letterbox_in_every_layout(layout, unit, width):
    points = np.array([[10, 20, 0.9], [30, 60, 0.2], [32, 32, 1]]) / [unit, unit, 1]
    head = [*np.divide([12, 28, 28, 36] if layout == "final" else [20, 32, 16, 8], unit), 0.9, 0]
    table = np.zeros((10 if layout == "final" else CELLS, 6 + 3 * width), np.float32)
    table[0] = [*head, *points[:, :width].ravel()]
    found = read(
        "yolo-pose", table.T if layout == "anchors last" else table, labels={0: "a", 1: "b"}, keypoints=3
    )
    assert found.boxes.tolist() == IN_IMAGE[:1]
    np.testing.assert_allclose(
        found.keypoints[0, :, :width], np.array([[20, 8, 0.9], [60, 64, 0.2], [64, 32, 1]])[:, :width]
    )


def test_keypoints_that_do_not_fill_the_rows_are_refused():
    with pytest.raises(SamesightError, match="do not end in whole keypoints"):
        read("yolo-pose", np.zeros((13, CELLS), np.float32), labels={0: "a"}, keypoints=5)


def test_a_quantised_class_number_is_rounded():
    assert read("yolo-end2end", np.array([[12, 28, 28, 36, 0.5, 6.9]], np.float32)).classes.tolist() == [7]


@pytest.mark.parametrize("tail", [[0.8, 2], [0.1, 0.2, 0.8]], ids=["chosen class", "every class"])
def test_rtdetr_gives_centres_and_sizes_in_fractions(tail):
    found = read("rtdetr", np.array([[20 / 64, 0.5, 0.25, 0.125, *tail]] * 2))
    assert (found.boxes.tolist(), found.classes.tolist()) == (IN_IMAGE[:1] * 2, [2, 2])
    assert found.scores == pytest.approx(0.8)


@hypothesis.settings(max_examples=15)
@given(st.integers(0, 2**16), st.integers(1, 500))
def test_nms_over_several_blocks_is_greedy(seed, most):
    random = np.random.default_rng(seed)
    corners, classes = random.uniform(0, 60, (300, 2)), random.integers(0, 2, 300)
    boxes, kept = np.hstack([corners, corners + 20]), []
    for row, (corner, label) in enumerate(zip(corners, classes, strict=True)):
        shared = (20 - np.abs(corners[kept] - corner)).clip(0).prod(axis=1)
        if not ((shared / (800 - shared) > 0.5) & (classes[kept] == label)).any():
            kept.append(row)
    assert nms(boxes, classes, 0.5, most).tolist() == kept[:most]
