"""Real engines, which TensorRT-RTX builds with no GPU, and on a GPU their verdicts."""

import numpy as np
import onnx
import pytest

import samesight
from samesight.plugin.onnx import Recipe
from testkit.toy_images import write_images
from testkit.toy_onnx import write_onnx
from trt.engines.building import Options, build_engine
from trt.engines.library import library
from trt.engines.progress import monitor
from trt.graphs.preparing import for_tensorrt

PRECISIONS = ["fp32", "fp16", "bf16", "int8"]
_MARKS = {
    "fp32": set(),
    "fp16": {onnx.TensorProto.FLOAT16},
    "bf16": {onnx.TensorProto.BFLOAT16},
    "int8": {onnx.TensorProto.INT8},
}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_each_format_and_precision_builds(classifier, tmp_path, precision):
    images = write_images(tmp_path)
    options = {"weights": classifier[1], "precision": precision, "device": "cpu", "batch_size": 4}
    samesight.convert(classifier[0], images, out=tmp_path / "typed.onnx", **options)
    onnx.checker.check_model(tmp_path / "typed.onnx", full_check=True)
    types = {tensor.data_type for tensor in onnx.load(tmp_path / "typed.onnx").graph.initializer}
    assert types - {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64} == _MARKS[precision]

    notes = samesight.convert(classifier[0], images, out=tmp_path / "m.engine", **options)
    assert any("to [4, " in note for note in notes)
    engine = (tmp_path / "m.engine").read_bytes()
    assert engine.startswith(b"vtrt")
    assert f'"samesight.precision":"{precision}"'.encode() in engine


def test_a_transposed_convolution_stays_in_fp32_among_layers_in_bf16(tmp_path):
    graph = """(float[1, 1, 4, 4] x) => (float[1, 1, 8, 8] y)
        <float[1, 1, 1, 1] w = {2}, float[1, 1, 2, 2] v = {1, 2, 3, 4}> {
        a = Conv(x, w) b = ConvTranspose<strides = [2, 2]>(a, v) y = Conv(b, w) }"""
    model = for_tensorrt(onnx.load(write_onnx(tmp_path / "m.onnx", graph)), Recipe("bf16"))
    onnx.checker.check_model(model, full_check=True)
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    products = [types[node.output[0]] for node in model.graph.node if node.op_type.startswith("Conv")]
    assert products == [onnx.TensorProto.BFLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.BFLOAT16]
    assert build_engine(library(needs_no_gpu=True), model, Options({}), None).startswith(b"vtrt")


def test_layers_that_tensorrt_lacks_are_named_together(tmp_path):
    graph = "(float[1, 3, 4, 4] x) => (float[1, 3] y) { [first] a = Det(x) [second] y = Binarizer(a) }"
    with pytest.raises(samesight.SamesightError, match=r"first \(Det.*second \(Binarizer"):
        samesight.convert(write_onnx(tmp_path / "m.onnx", graph), out=tmp_path / "m.engine", device="cpu")
    assert not (tmp_path / "m.engine").exists()


def test_a_long_build_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("trt.engines.progress._SHOWN_AFTER_S", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TQDM_MININTERVAL", "0")
    with monitor(library(needs_no_gpu=True).module) as progress:
        progress.phase_start("Building", None, 4)
        assert progress.step_complete("Building", 0)
    assert "Building the engine" in capsys.readouterr().err


@pytest.mark.gpu
@pytest.mark.parametrize("precision", PRECISIONS)
def test_each_format_and_precision_sees_what_the_cpu_does(classifier, tmp_path, precision):
    images = write_images(tmp_path)
    verdict = samesight.check(classifier[0], images, weights=classifier[1], on=f"tensorrt:{precision}")
    assert verdict.same, str(verdict)
    samesight.convert(
        classifier[0], images, out=tmp_path / "m.engine", weights=classifier[1], precision=precision
    )
    again = samesight.run(tmp_path / "m.engine", images)
    assert again.precision == precision
    assert all(np.isfinite(result.probabilities).all() for result in again.by_image.values())
    samesight.assert_same(verdict.reference, again)
