import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import samesight
from edgetpu.fixtures.building import Network


@pytest.fixture
def explained(saved, tmp_path):
    images = [tmp_path / f"{seed}.png" for seed in range(8)]
    for seed, path in enumerate(images):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)).save(path)

    def explain(model, port, **options):
        paths = saved(model, "model.tflite"), saved(port, "port.tflite")
        return samesight.explain(
            paths[0], images, against=paths[1], scale=255, **{"decoder": "tensors"} | options
        )

    return explain


def coded(widest):
    return ("int8", (widest / 255, -128)) if widest else ()


def doubling(widest=0):
    net, shape = Network(), [1, 4, 4, 3]
    pixels = net.input(shape, *coded(widest), name="pixels")
    return net.finish(
        net.apply("ADD", [pixels, pixels], net.tensor(shape, *coded(2 * widest), name="doubled"))
    )


def test_ranges_for_pixels_up_to_255(explained):
    [cause] = explained(doubling(), doubling(255)).causes
    assert (cause.id, cause.complete, cause.details["tensor"]) == ("calibration_range", True, "pixels")
    assert "converter.representative_dataset" in cause.text
    assert explained(doubling(), doubling(1)).same


def joining(quantised):
    """The pixels times 640, and beside them the pixels as they are."""
    net, wide, narrow = Network(), coded(640 * quantised), coded(1 * quantised)
    pixels = net.input([1, 2, 2, 3], *narrow)
    flat = net.reshape(pixels, [1, 3, 4], *narrow)
    sizes = net.constant(np.full((1, 3, 4), 127 if quantised else 640), "int8" if quantised else "float32")
    if quantised:
        net.graph.tensors[sizes].quantization = schema.QuantizationParametersT(
            scale=[640 / 255], zeroPoint=[-128]
        )
    boxes = net.apply("MUL", [flat, sizes], net.tensor([1, 3, 4], *wide, name="boxes"))
    flat = net.apply("QUANTIZE", [flat], net.tensor([1, 3, 4], *wide)) if quantised else flat
    joined = net.tensor([1, 6, 4], *wide, name="joined")
    return net.finish(net.apply("CONCATENATION", [boxes, flat], joined, schema.ConcatenationOptionsT(axis=1)))


def test_boxes_and_scores_in_one_tensor(explained, tmp_path):
    (tmp_path / "head.py").write_text("def scores(outputs): return [*outputs.values()][0][:, 3:].copy()")
    [cause] = explained(joining(False), joining(True), decoder=f"{tmp_path}/head.py:scores").causes
    assert (cause.id, cause.complete, cause.details["node"]) == ("shared_output_scale", True, "joined")
    assert "denylisted_nodes" in cause.text


def enlarging(**options):
    net = Network()
    inputs = [net.input([1, 4, 4, 3]), net.constant([16, 16], "int32")]
    large = net.tensor([1, 16, 16, 3], name="large")
    return net.finish(net.apply("RESIZE_BILINEAR", inputs, large, schema.ResizeBilinearOptionsT(**options)))


def test_a_resize_that_aligns_its_corners(explained):
    verdict = explained(enlarging(halfPixelCenters=True), enlarging(alignCorners=True))
    [cause] = verdict.causes
    assert (cause.id, cause.complete, verdict.trail.first.name) == ("operator_attribute", True, "large")
    assert "align_corners=True where the reference needs False" in cause.text
