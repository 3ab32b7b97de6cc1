"""The code that drives CUDA and TensorRT, against stand-ins whose every name is checked against the real libraries."""

import gc
import inspect
import json
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
import tensorrt_rtx
from cuda.bindings import runtime as real_cuda

from samesight import SamesightError
from testkit.toy_onnx import write_onnx
from trt import Node, Predictor
from trt.fixtures import stand_in_tensorrt
from trt.fixtures.stand_in_cuda import StandInCuda
from trt.runtime import cuda
from trt.runtime.dlpack import DeviceArray, DeviceView

DOUBLING = "(float[N, 2] x) => (float[N, 2] y) { y = Add(x, x) }"
LOOPING = """(float[N, 2] x) => (float[N, 2] y) <int64 once = {1}, bool go = {1}> {
    y = Loop(once, go, x) <body = b (int64 i, bool c, float[N, 2] v) => (bool d, float[N, 2] w) {
        d = Identity(c) w = Add(v, v) }>
}"""


def doubles(predictor, count):
    values = np.random.default_rng().random((count, 2), np.float32)
    predictor.predict(values)
    return np.array_equal(predictor.read_prediction_outputs(), [2 * values])


def test_the_stand_ins_have_nothing_that_the_real_libraries_lack():
    for name, kind in inspect.getmembers(stand_in_tensorrt, inspect.isclass):
        if kind.__module__ == stand_in_tensorrt.__name__:
            assert {own for own in vars(kind) if own[0] != "_"} <= set(dir(getattr(tensorrt_rtx, name))), name
    for name, own in vars(StandInCuda).items():
        if name.startswith("cuda") and inspect.isfunction(own):
            real = inspect.signature(getattr(real_cuda, name))
            assert len(real.parameters) == len(inspect.signature(own).parameters) - 1, name
        elif name.startswith("cuda"):
            assert all(hasattr(getattr(real_cuda, name), member) for member in getattr(own, "__dict__", ()))


@pytest.mark.parametrize(
    ("graph", "wanted", "captures", "launches"),
    [(DOUBLING, True, 2, 4), (DOUBLING, False, 0, 0), (LOOPING, True, 1, 0)],
)
def test_a_repeated_shape_runs_as_a_cuda_graph_where_it_can(
    stand_in, tmp_path, graph, wanted, captures, launches
):
    predictor = Predictor(write_onnx(tmp_path / "m.onnx", graph), batch_size=4, cuda_graphs=wanted)
    assert all(doubles(predictor, count) for count in (4, 4, 4, 4, 1, 4, 4))
    calls = stand_in.cuda.calls
    assert (calls["capture"], calls["launch"], calls["device"], calls["pinned"]) == (captures, launches, 2, 2)


@pytest.mark.parametrize("closes", [True, False])
def test_everything_is_given_back(either_stand_in, tmp_path, closes):
    predictor = Predictor(write_onnx(tmp_path / "m.onnx", DOUBLING), batch_size=4)
    assert all(doubles(predictor, count) for count in (1, 4, 4))
    if closes:
        predictor.close()
    else:
        del predictor
    gc.collect()
    assert (either_stand_in.cuda.memory, either_stand_in.cuda.streams, either_stand_in.cuda.graphs) == (
        {},
        {},
        {},
    )


def test_an_output_whose_shape_depends_on_the_data(either_stand_in, tmp_path):
    predictor = Predictor(
        write_onnx(tmp_path / "m.onnx", "(float[1, 99] x) => (int64[2, ?] y) { y = NonZero(x) }")
    )
    for count in (2, 0, 99, 3):
        predictor.predict(np.arange(99) < count)
        assert predictor.read_prediction_outputs()[0].tolist() == [[0] * count, list(range(count))]


def test_device_arrays_go_out_and_in_and_outlive_their_predictor(stand_in, tmp_path):
    path = write_onnx(tmp_path / "m.onnx", DOUBLING)
    with Predictor(path, batch_size=2) as first:
        first.predict([[1, 2], [3, 4]])
        [there] = first.read_prediction_outputs(on_device=True)
        first.predict([0, 0])
    assert (there.shape, there.__dlpack_device__()) == ((2, 2), (2, 0))
    with Predictor(path, batch_size=2) as second:
        second.predict(there)
        assert second.read_prediction_outputs()[0].tolist() == [[4, 8], [12, 16]]
    with pytest.raises(SamesightError, match="Copy it to the host"):
        Predictor(path, device="cpu", batch_size=2).predict(there)
    view = DeviceView.of(there, 1, "x")
    del there
    gc.collect()
    assert list(stand_in.cuda.memory) == [view.address]
    del view
    assert not stand_in.cuda.memory


def test_a_second_gpu_takes_its_own_tensors_and_the_callers_stays_current(stand_in, tmp_path):
    class LikeTorchs:
        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, stream):
            if stand_in.cuda.current != 1:
                raise BufferError("Can't export tensors on a different CUDA device index")
            return there.__dlpack__(stream=stream)

    with Predictor(write_onnx(tmp_path / "m.onnx", DOUBLING), device="cuda:1") as predictor:
        predictor.predict([1, 2])
        [there] = predictor.read_prediction_outputs(on_device=True)
        predictor.predict(LikeTorchs())
        assert predictor.read_prediction_outputs()[0].tolist() == [[4, 8]]
    assert stand_in.cuda.current == 0


@pytest.mark.parametrize(("stream", "allocations"), [(1, 3), (777, 7)])
def test_an_outputs_memory_is_used_again_once_its_reader_is_done(stand_in, tmp_path, stream, allocations):
    predictor, seen = Predictor(write_onnx(tmp_path / "m.onnx", DOUBLING)), []
    for number in range(5):
        predictor.predict([number, 0])
        address = DeviceView.of(predictor.read_prediction_outputs(on_device=True)[0], stream, "y").address
        if stream == 1:
            values = np.frombuffer(stand_in.cuda.span(address, 4, "device"), np.float32)
            stand_in.cuda.default_stream.append(lambda values=values: seen.append(values[0]))
    assert (stand_in.cuda.calls["device"], seen) == (allocations, [0, 2, 4, 6] if stream == 1 else [])


def test_bf16_goes_out_through_dlpack(stand_in):
    there = DeviceArray(cuda.Loan(8, deque()), (4,), np.dtype(ml_dtypes.bfloat16), 0)
    assert DeviceView.of(there, 1, "y")[1:3] == ((4,), ml_dtypes.bfloat16)


def test_a_driver_that_is_older_than_the_bindings_says_what_to_install(stand_in, tmp_path):
    stand_in.cuda.cudaGetDevice = lambda: (real_cuda.cudaError_t.cudaErrorInsufficientDriver, None)
    with pytest.raises(SamesightError, match=r"\[tensorrt-cu12\]"):
        Predictor(write_onnx(tmp_path / "m.onnx", DOUBLING))


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_each_thread_reads_its_own_outputs(stand_in, tmp_path, device):
    predictor = Predictor(write_onnx(tmp_path / "m.onnx", DOUBLING), device=device)
    with ThreadPoolExecutor(1) as other:
        other.submit(predictor.predict, [1, 1]).result()
        predictor.predict([5, 5])
        assert other.submit(predictor.read_prediction_outputs).result()[0].tolist() == [[2, 2]]
        assert predictor.read_prediction_outputs()[0].tolist() == [[10, 10]]
        with pytest.raises(SamesightError, match="another thread"):
            other.submit(predictor.read_prediction_outputs).result()


def test_another_librarys_capsule_is_read_rightly():
    class Lent:
        def __init__(self, values):
            self.__dlpack__ = lambda stream: values.__dlpack__()

    values = np.zeros((5, 3, 2), np.float16)
    assert DeviceView.of(Lent(values[1:]), 1, "x")[:3] == (values[1:].ctypes.data, (4, 3, 2), np.float16)
    with pytest.raises(SamesightError, match="not contiguous"):
        DeviceView.of(Lent(values[:, 1:]), 1, "x")


@pytest.mark.gpu
def test_torch_tensors_go_in_and_out(tmp_path):
    torch = pytest.importorskip("torch")
    values = torch.rand(2, 2, device="cuda")
    with Predictor(write_onnx(tmp_path / "m.onnx", DOUBLING), batch_size=2) as predictor:
        predictor.predict(values)
        result = torch.from_dlpack(predictor.read_prediction_outputs(on_device=True)[0])
    assert torch.equal(result, 2 * values)


def test_tf32_is_on_only_when_asked_and_a_free_size_needs_a_range(stand_in, tmp_path):
    path = write_onnx(tmp_path / "m.onnx", DOUBLING.replace("2]", "W]"))
    with pytest.raises(SamesightError, match=r"m\.onnx.*min_shape and max_shape"):
        Predictor(path)
    for tf32 in (False, True):
        Predictor(
            path, batch_size=3, input_nodes=[Node("x", (5,), min_shape=(2,), max_shape=(9,))], tf32=tf32
        )
        assert (tensorrt_rtx.BuilderFlag.TF32 in stand_in.builds[-1]._flags) == tf32
    assert stand_in.builds[-1]._ranges == {"x": ((1, 2), (3, 5), (3, 9))}


def test_ones_own_engine_with_or_without_a_header(stand_in, tmp_path):
    model = onnx.load(write_onnx(tmp_path / "m.onnx", DOUBLING))
    engine = stand_in_tensorrt.engine_of(model, ranges={"x": [(1, 2), (2, 2), (4, 2)]})
    header = json.dumps({"names": {"0": "cat"}}).encode()
    compatible = engine.replace(b"10.99", b"compatible", 1)
    for content in (compatible, engine, len(header).to_bytes(4, "little") + header + engine):
        (tmp_path / "own.engine").write_bytes(content)
        assert doubles(Predictor(tmp_path / "own.engine", batch_size=4), 3)
    for options, message in (
        ({"batch_size": 5}, "up to 4"),
        ({"device": "cpu"}, "only on a GPU"),
        ({"precision": "fp16"}, "its own"),
    ):
        with pytest.raises(SamesightError, match=message):
            Predictor(tmp_path / "own.engine", **options)
    (tmp_path / "own.engine").write_bytes(stand_in_tensorrt.engine_of(model, version="8.6"))
    with pytest.raises(SamesightError, match=r"own\.engine.*not compatible.*Build it again"):
        Predictor(tmp_path / "own.engine")


def test_rtx_on_a_data_centre_gpu_says_what_to_install(monkeypatch, tmp_path):
    stand_in_tensorrt.plug_in(monkeypatch, "tensorrt_rtx").cuda.major = 9
    with pytest.raises(SamesightError, match=r"does not run on cuda:0 \(SM90\).*\[tensorrt\]"):
        Predictor(write_onnx(tmp_path / "m.onnx", DOUBLING))
