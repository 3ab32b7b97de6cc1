"""Real engines, which TensorRT-RTX builds with no GPU, and on a GPU their verdicts."""

import numpy as np
import onnx
import pytest

import samesight
from samesight.plugin.onnx import Recipe, cpu_session, in_precision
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


def attention(scores, largest=1.0):
    """A block of two heads, and a batch for it."""
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 18]>
        block (float[1, 2, 48, 32] x) => (float[1, 2, 48, 32] y) <float scale = {{0.25}}> {{
        q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv) keys = Transpose<perm = [0, 1, 3, 2]>(k)
        {scores} mixed = MatMul(shares, v) y = MatMul(mixed, wy) }}""")
    random = np.random.default_rng(0)
    weights = {f"w{name}": random.normal(0, 0.2, (32, 32)) for name in "qkvy"}
    for name, values in (weights | {"mask": np.triu(np.full((48, 48), -1e30), 1)}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model, {"x": np.float32(random.uniform(-largest, largest, (1, 2, 48, 32)))}


ATTENTIONS = {
    "plain": "s = Mul(q, scale) a = MatMul(s, keys) shares = Softmax(a)",
    "masked": "a = MatMul(q, keys) s = Mul(a, scale) m = Add(s, mask) shares = Softmax(m)",
}


@pytest.mark.parametrize("form", ATTENTIONS)
def test_attention_in_an_int8_engine_is_one_kernel(form):
    model, batch = attention(ATTENTIONS[form])
    recipe = Recipe("int8", [batch])
    prepared = for_tensorrt(model, recipe)
    onnx.checker.check_model(prepared, full_check=True)
    assert b"_gemm_mha" in build_engine(library(needs_no_gpu=True), prepared, Options({}), None)
    found, wanted = (cpu_session(each).run(None, batch) for each in (prepared, in_precision(model, recipe)))
    np.testing.assert_allclose(found, wanted, atol=0.01)


def test_attention_whose_scores_would_overflow_stays_in_fp32():
    model, batch = attention(ATTENTIONS["masked"], largest=200)
    recipe = Recipe("int8", [batch])
    prepared = for_tensorrt(model, recipe)
    found, wanted = (cpu_session(each).run(None, batch) for each in (prepared, in_precision(model, recipe)))
    assert np.isfinite(found).all() and np.array_equal(found, wanted)
    assert "Cast" not in {node.op_type for node in prepared.graph.node}


def test_a_model_with_its_own_int8_nodes_is_built_as_it_is():
    model, batch = attention(ATTENTIONS["plain"])
    recipe = Recipe("int8", [batch])
    quantised = in_precision(model, recipe)
    assert for_tensorrt(quantised, recipe) == quantised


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
