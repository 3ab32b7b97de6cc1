"""Mending what ONNX Runtime's quantiser makes of a small detector's head."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_static

from samesight import SamesightError
from samesight.onnx_tools.int8.mending import mends_of

HEAD = """
<ir_version: 8, opset_import: ["" : 13]> g (float[1, 3, 8, 8] x) => (float[1, 8, 8, 8] y) {
    stem = Conv(x, w_stem, b_stem)
    features = Relu(stem)
    offsets = Conv(features, w_boxes, b_boxes)
    logits = Conv(features, w_scores, b_scores)
    boxes = Add(offsets, anchors)
    scores = Sigmoid(logits)
    y = Concat<axis = 1>(boxes, scores)
}
"""
BATCHES = [{"x": x} for x in np.random.default_rng(1).uniform(size=(8, 1, 3, 8, 8)).astype(np.float32)]


def head():
    model, random = onnx.parser.parse_model(HEAD), np.random.default_rng(0)
    weights = {"anchors": random.uniform(0, 640, (4, 8, 8))}
    for name, shape in {"stem": (8, 3), "boxes": (4, 8), "scores": (4, 8)}.items():
        weights |= {
            f"w_{name}": random.normal(0, 0.5, (*shape, 1, 1)),
            f"b_{name}": random.normal(size=shape[0]),
        }
    model.graph.initializer.extend(
        numpy_helper.from_array(x.astype(np.float32), k) for k, x in weights.items()
    )
    return model


def broken(path, gain=1, activations=QuantType.QUInt8):
    feeds = ({"x": gain * batch["x"]} for batch in BATCHES)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    # With 7 bits no processor saturates.
    quantize_static(head(), path, reader, per_channel=True, reduce_range=True, activation_type=activations)
    return onnx.load(path)


def is_right(model):
    """On fused kernels, which read the biases' codes and not their scales."""
    exact, found = (
        onnxruntime.InferenceSession(x.SerializeToString()).run(["y"], BATCHES[0])[0] for x in (head(), model)
    )
    return np.abs(found - exact)[:, :4].max() < 0.15 and np.abs(found - exact)[:, 4:].max() < 0.03


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_boxes_and_scores_get_out_of_one_scale_and_sound_ranges_stay(tmp_path, activations):
    given, mended = mends_of(broken(tmp_path / "m.onnx", 1, activations), head(), BATCHES, 1)
    assert (is_right(given.model), is_right(mended.model)) == (False, True)
    assert mended.change == "3 Q/DQ pairs removed after the last layers"
    assert mended.model.graph.output == given.model.graph.output
    onnx.checker.check_model(mended.model, full_check=True)


@pytest.mark.parametrize("gain", [0.1, 255])
def test_ranges_from_another_normalisation_need_both_mends(tmp_path, gain):
    mends = list(mends_of(broken(tmp_path / "m.onnx", gain), head(), BATCHES, 1))
    assert [is_right(mend.model) for mend in mends] == [False, False, False, True]


def test_a_file_of_another_model_is_refused(tmp_path):
    with pytest.raises(SamesightError, match="no Q/DQ pair"):
        next(mends_of(head(), head(), BATCHES, 1))
    other = broken(tmp_path / "m.onnx")
    other.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    with pytest.raises(SamesightError, match="inputs are not those"):
        next(mends_of(other, head(), BATCHES, 1))
