import numpy as np
import pytest

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.decoders.choice import choose, decode
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size

PLACEMENT = place(Size(640, 640), Settings())


def filled(*shape, value=0.5):
    return np.full(shape, value, np.float32)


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
        ("torchvision", [filled(7, 4), np.ones(7, int), filled(7)]),
        ("torchvision", [filled(0, 4), filled(0), np.ones(0, int), filled(0, 1, 28, 28)]),
        ("yolov5", [filled(1, 25200, 85)]),
        ("yolov5", [filled(1, 25200, 6, value=0)]),
        ("yolov8", [filled(1, 84, 8400)]),
        ("yolov8", [filled(1, 8400, 84)]),
        ("yolov8", [filled(1, 116, 8400), filled(1, 32, 160, 160)]),
        ("yolo-end2end", [filled(1, 300, 6, value=0)]),
        ("yolo-end2end", [filled(1, 300, 38, value=1), filled(1, 32, 160, 160)]),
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
        ("yolo-end2end", filled(1, 84, 8400), "yolov8"),
        ("yolov5", filled(1, 84, 8400), "yolov8"),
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
    with pytest.raises(SamesightError, match=rf"gives odd \[2, 3\], which the {decoder} decoder cannot read"):
        decode(decoder, {"odd": filled(2, 3)}, PLACEMENT, Settings())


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
