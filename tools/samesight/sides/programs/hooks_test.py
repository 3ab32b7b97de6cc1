"""Each runtime doubles an image, and is watched in this process and in another."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from edgetpu.fixtures import models
from samesight import SamesightError
from samesight.sides.programs.hooks.sitecustomize import MOST_CALLS
from samesight.sides.programs.naming import program_of
from samesight.sides.programs.saved_tensors import Splice, read_calls
from samesight.testing.toy_programs import PYTHON, enter_project
from testkit.toy_onnx import write_onnx

IMAGE = np.arange(3 * 8 * 9, dtype=np.float32).reshape(1, 3, 8, 9)
# What runs once, and what runs for each image.
RUNTIMES = {
    "onnxruntime": (
        "import onnxruntime; own = onnxruntime.InferenceSession('twice.onnx')",
        "own.run(None, {'x': x})",
    ),
    "openvino": ("import openvino; own = openvino.Core().compile_model('twice.onnx', 'CPU')", "own([x])"),
    "openvino_async": (
        "import openvino; own = openvino.Core().compile_model('twice.onnx', 'CPU').create_infer_request()",
        "own.start_async([x]); own.wait()",
    ),
    "ncnn": (
        "import ncnn; net = ncnn.Net(); net.opt.use_fp16_storage = net.opt.use_bf16_storage = False\n"
        "net.load_param_mem('7767517\\n2 2\\nInput x 0 1 x\\nBinaryOp twice 1 1 x y 0=2 1=1 2=2.0\\n')\n"
        "open('empty.bin', 'w').close(); net.load_model('empty.bin')",
        "own = net.create_extractor(); own.input('x', ncnn.Mat(x[0]).clone()); own.extract('y')",
    ),
    "mnn_module": (
        "import MNN; own = MNN.nn.load_module_from_file('twice.mnn', ['x'], ['y'])",
        "own.forward(MNN.expr.const(x, x.shape, MNN.expr.NCHW))",
    ),
    "mnn_session": (
        "import MNN; own = MNN.Interpreter('twice.mnn'); session = own.createSession()",
        "own.getSessionInput(session).copyFrom(MNN.Tensor(x.shape, MNN.Halide_Type_Float, x, "
        "MNN.Tensor_DimensionType_Caffe)); own.runSession(session)",
    ),
    "torch": (
        "import torch; own = torch.nn.Sequential(torch.nn.PReLU(init=2.0), torch.nn.Identity())\n"
        "own.forward = lambda y: -own[0](-y)",
        "own(torch.nn.Identity()(torch.from_numpy(x)))",
    ),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    write_onnx(Path("twice.onnx"), "(float[1, 3, 8, 9] x) => (float[1, 3, 8, 9] y) { y = Add(x, x) }")


def user_program(loading, running, apart):
    Path("user.py").write_text(
        f"import numpy as np\n{loading}\n"
        f"def see(path):\n    x = np.arange(3 * 8 * 9, dtype='f').reshape(1, 3, 8, 9)\n    {running}\n    return []\n"
        "if __name__ == '__main__':\n    print(see(''))\n"
    )
    return program_of(f"cmd:{PYTHON} user.py {{image}}" if apart else "predict:user.py:see")


def watched(loading, running, apart, splices=()):
    with user_program(loading, running, apart) as program:
        seen, calls = program.watched(Path("photos/0.png"), splices)
    assert len(seen.result) == 0
    return calls


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("name", RUNTIMES)
def test_a_runtimes_tensors_are_seen(name, apart):
    if name.startswith("mnn"):
        from MNN import expr

        x = expr.placeholder(list(IMAGE.shape), expr.NCHW)
        y = x + x
        x.name, y.name = "x", "y"
        expr.save([y], "twice.mnn")
    [call] = watched(*RUNTIMES[name], apart)
    np.testing.assert_array_equal([*call.inputs.values(), *call.outputs.values()], [IMAGE, 2 * IMAGE])


@pytest.mark.parametrize("apart", [False, True])
def test_litert_gives_the_real_values_of_quantised_tensors(apart):
    Path("colours.tflite").write_bytes(models.colours("int8", (0.5, -100)))
    loading = (
        "from ai_edge_litert.interpreter import Interpreter\n"
        "own = Interpreter('colours.tflite'); own.allocate_tensors(); [first] = own.get_input_details()"
    )
    running = "own.set_tensor(first['index'], np.full(first['shape'], 20, 'i1')); own.invoke()"
    [call] = watched(loading, running, apart)
    assert [np.unique(each).tolist() for each in (*call.inputs.values(), *call.outputs.values())] == [
        [60],
        [60],
    ]
    [fed] = watched(
        loading, running, apart, [Splice(1, "input", 0, 0 * next(iter(call.inputs.values())) + 30)]
    )
    assert [np.unique(each).tolist() for each in (*fed.inputs.values(), *fed.outputs.values())] == [
        [30],
        [30],
    ]


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("name", "takes"), [("onnxruntime", True), ("ncnn", True), ("openvino", False)])
def test_the_saved_tensors_show_whether_a_spliced_one_went_in(name, takes, apart):
    [fed] = watched(*RUNTIMES[name], apart, [Splice(1, "input", 0, -IMAGE)])
    [given] = watched(*RUNTIMES[name], apart, [Splice(1, "output", 0, 5 * IMAGE)])
    seen = [*fed.inputs.values(), *fed.outputs.values(), *given.outputs.values()]
    np.testing.assert_array_equal(seen, [x * IMAGE for x in ((-1, -2, 5) if takes else (1, 2, 2))])


def test_a_buffer_that_outlives_the_call_gets_its_own_values_back():
    import onnxruntime

    buffer, session = IMAGE.copy(), onnxruntime.InferenceSession("twice.onnx")
    with program_of(lambda path: session.run(None, {"x": buffer})[0]) as program:
        seen, _ = program.watched(Path("photos/0.png"), [Splice(1, "input", 0, -IMAGE)])
        assert program.loaded == {Path("twice.onnx").absolute()}
    np.testing.assert_array_equal([*seen.result.arrays.values(), buffer], [-2 * IMAGE, IMAGE])


@pytest.mark.parametrize("apart", [False, True])
def test_a_file_whose_name_is_put_together_is_seen_to_be_loaded(apart):
    loading = "import openvino; own = openvino.Core().compile_model('twice' + '.on' + 'nx', 'CPU')"
    with user_program(loading, "own([x])", apart) as program:
        program.watched(Path("photos/0.png"))
    assert program.loaded == {Path("twice.onnx").absolute()}


def test_the_first_calls_and_the_last_are_kept_and_the_hooks_go_again():
    import onnxruntime

    before = onnxruntime.InferenceSession.run, list(sys.meta_path), dict(os.environ)
    calls = watched(
        RUNTIMES["onnxruntime"][0], "[own.run(['y'], input_feed={'x': x + n}) for n in range(20)]", False
    )
    assert [call.outputs["y"].min() for call in calls] == [*range(0, 2 * MOST_CALLS - 2, 2), 38]
    assert (onnxruntime.InferenceSession.run, sys.meta_path, dict(os.environ)) == before


def test_the_users_own_sitecustomize_still_runs(monkeypatch):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("open('customised', 'w')")
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(Path("site").absolute()), os.environ["PYTHONPATH"]])
    )
    assert len(watched(*RUNTIMES["onnxruntime"], apart=True)) == 1
    assert Path("customised").exists()


def test_saved_tensors_are_read_in_their_order(tmp_path):
    (folder := tmp_path / "saved").mkdir()
    IMAGE.astype("u1").tofile(folder / "Input.1X3X8X9.U8")
    for place in (10, 2):
        np.full(3, place, "f2").tofile(folder / f"output{place}.f16")
    [call] = read_calls(folder)
    np.testing.assert_array_equal(*call.inputs.values(), IMAGE)
    assert [each.tolist() for each in call.outputs.values()] == [[2] * 3, [10] * 3]


@pytest.mark.parametrize("name", ["input.bin", "input.f32", "input.2x2.u8", "input.npy"])
def test_a_saved_tensor_that_cannot_be_read_is_named(tmp_path, name):
    (folder := tmp_path / "saved").mkdir()
    (folder / name).write_bytes(b"12345")
    with pytest.raises(SamesightError, match=name):
        read_calls(folder)
