import numpy as np
import pytest

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.decoders.cells import grid
from samesight.decoders.choice import choose, decode
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size

PLACEMENT = place(Size(640, 640), Settings())


def filled(*shape, value=0.5):
    return np.full(shape, value, np.float32)


RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=(8400, 32))
CORNERS = np.arange(7.0)[:, None] * 50 + [0, 0, 40, 40]
QUERIES = RANDOM.uniform([0.1, 0.1, 0.05, 0.05], [0.9, 0.9, 0.2, 0.2], (300, 4))


def anchors(*scores, more=None, per_cell=1):
    """A box on each cell, with so many columns of scores that see nothing."""
    cells = grid(PLACEMENT.input, 8400)
    columns = [
        (cells[:, :2] + 0.5) * cells[:, 2:],
        cells[:, [2, 2]] * 3,
        filled(8400, sum(scores), value=1e-3),
    ]
    return np.hstack([*columns, *([] if more is None else [more])]).repeat(per_cell, axis=0)[None]


def no_objects():
    logits = filled(1, 100, 92, value=-5)
    logits[..., -1] = 5
    return logits


@pytest.mark.parametrize(
    ("decoder", "outputs"),
    [
        ("classes", [filled(1, 1000)]),
        ("classes", [filled(1, 1000, 1, 1)]),
        ("classes", [filled(1, 6, value=0)]),
        ("detr", [no_objects(), filled(1, 100, 4)]),
        ("detr", [filled(1, 100, 4), no_objects()]),
        ("detr-sigmoid", [filled(1, 300, 80, value=-5), filled(1, 300, 4)]),
        ("torchvision", [CORNERS, np.ones(7, int), filled(7)]),
        ("torchvision", [filled(0, 4), filled(0), np.ones(0, int), filled(0, 1, 28, 28)]),
        ("torchvision", [np.ones((1, 7), int), CORNERS[None], filled(1, 7)]),
        ("detectron2", [CORNERS[:2], np.ones(2, int), filled(2, 1, 28, 28), filled(2), np.array([640, 640])]),
        ("mmdeploy", [np.c_[CORNERS, filled(7)][None], np.ones((1, 7), int)]),
        ("paddle", [np.c_[np.ones(7), filled(7), CORNERS], np.array([7])]),
        ("yolov5", [anchors(1, 80, per_cell=3)]),
        ("yolov5", [filled(1, 25200, 6, value=0)]),
        ("yolov8", [anchors(80).swapaxes(-1, -2)]),
        ("yolov8", [anchors(80)]),
        ("yolov8", [anchors(80) / np.r_[[640] * 4, [1] * 80]]),
        ("yolov8", [anchors(80, more=NOISE[:, :32]).swapaxes(-1, -2), filled(1, 32, 160, 160)]),
        ("yolov8", [filled(1, 160, 160, 32), anchors(80, more=NOISE[:, :32]).swapaxes(-1, -2)]),
        ("yolov5", [anchors(1, more=np.full((8400, 80), 0.2))]),
        ("yolox", [np.c_[NOISE[:, :4], anchors(81)[0, :, 4:]][None]]),
        ("yolo-obb", [anchors(15, more=NOISE[:, :1] / 4 + 0.7).swapaxes(-1, -2)]),
        ("yolo-pose", [anchors(2, more=np.tile(anchors(1)[0][:, [0, 1, 4]], 5)).swapaxes(-1, -2)]),
        ("nanodet", [np.c_[filled(8500, 80, value=0.01), np.resize(NOISE, (8500, 32))][None]]),
        ("yolo-end2end", [filled(1, 300, 6, value=0)]),
        ("yolo-end2end", [filled(1, 300, 38, value=0), filled(1, 32, 160, 160)]),
        ("rtdetr", [np.c_[QUERIES, filled(300, value=0.1), np.ones(300)][None]]),
        ("rtdetr", [np.c_[QUERIES, filled(300, 80, value=0.01)][None]]),
        ("tensors", [anchors(more=NOISE[:, :20] - 8).swapaxes(-1, -2)]),
        ("tensors", [anchors(1, more=NOISE[:, :11] * 100, per_cell=3)]),
        ("tensors", [np.resize(NOISE, (1, 5000, 4)), filled(1, 5000, 2)]),
        ("segmentation", [filled(1, 21, 80, 80)]),
        ("segmentation", [np.ones((1, 80, 80), int)]),
        ("segmentation", [np.ones((1, 80, 6), int)]),
        ("tensors", [filled(1, 2048, 7, 7)]),
        ("tensors", [filled(1, 197, 768)]),
        ("tensors", [filled(1, 1, 80, 80)]),
        ("tensors", [filled(1, 10), filled(1, 10)]),
        ("tensors", [filled()]),
    ],
)
def test_shapes_point_to_their_decoder(decoder, outputs):
    named = {f"output{index}": values for index, values in enumerate(outputs)}
    assert choose(named, PLACEMENT, Settings()) == decoder


@pytest.mark.parametrize(
    ("original", "table", "port"),
    [
        ("yolov8", filled(1, 300, 6, value=0), "yolo-end2end"),
        ("yolo-end2end", anchors(80).swapaxes(-1, -2), "yolov8"),
        ("yolov5", anchors(80).swapaxes(-1, -2), "yolov8"),
        ("yolox", anchors(1, more=np.full((8400, 80), 0.2)), "yolov5"),
        ("yolov8", anchors(80).swapaxes(-1, -2) * np.nan, "yolov8"),
        ("yolov8", anchors(more=NOISE[:, :20]).swapaxes(-1, -2), "yolov8"),
        ("yolov8", filled(1, 84, 777), "yolov8"),
        ("tensors", filled(1, 84, 8400), "tensors"),
        ("detr", filled(1, 10), "classes"),
    ],
)
def test_a_port_keeps_the_originals_decoder_unless_its_head_changed(original, table, port):
    assert choose({"output": table}, PLACEMENT, Settings(), original) == port


@pytest.mark.parametrize(
    "decoder", [name for name in registry.own_names("decoders") if name not in ("tensors", "rcnn")]
)
def test_a_decoder_that_does_not_fit_shows_the_outputs(decoder):
    with pytest.raises(
        SamesightError, match=rf"gives odd \[2, 3, 1, 1, 5\], which the {decoder} decoder cannot read"
    ):
        decode(decoder, {"odd": filled(2, 3, 1, 1, 5)}, PLACEMENT, Settings())


@pytest.mark.parametrize(
    ("decoder", "shapes"),
    [
        ("detr", [(1, 5, 3), (1, 5, 4)]),
        ("detr-sigmoid", [(1, 5, 3), (1, 5, 4)]),
        ("yolov5", [(1, 9, 7)]),
        ("yolov8", [(1, 9, 20), (1, 2, 8, 8)]),
        ("yolo-end2end", [(1, 9, 8), (1, 2, 8, 8)]),
    ],
)
@pytest.mark.parametrize("overflow", [np.nan, np.inf])
def test_an_overflow_reaches_the_result(decoder, shapes, overflow):
    outputs = {str(index): filled(*shape, value=overflow) for index, shape in enumerate(shapes)}
    found = decode(decoder, outputs, PLACEMENT, Settings())
    assert len(found) and not np.isfinite(found.boxes).any()
