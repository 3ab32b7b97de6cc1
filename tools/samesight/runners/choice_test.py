import sys

import pytest

import samesight
from samesight.base import hardware
from samesight.base.errors import SamesightError
from samesight.cli import main
from samesight.core.plan import plan_keeping
from samesight.models.types import OnnxGraph, TorchGraph
from samesight.runners.base import Target
from samesight.runners.choice import fastest_target, named_target, reference_target, with_streams
from samesight.runners.compiled import Compiled
from samesight.runners.cpu_engine import CpuEngine
from samesight.runners.inductor import Inductor
from testkit.toy_images import write_images
from testkit.toy_onnx import channel_classifier

MODULE, DETECTOR = TorchGraph(None), TorchGraph(None, needs_torchscript=True)
FILE = OnnxGraph(None, ())


@pytest.fixture(autouse=True)
def plain_machine(monkeypatch):
    monkeypatch.setattr(hardware, "gpu_names", list)
    monkeypatch.setattr(hardware, "cpu_flags", lambda: {"avx2"})


@pytest.fixture
def uninstall(monkeypatch):
    return lambda *modules: [monkeypatch.setitem(sys.modules, module, None) for module in modules]


@pytest.fixture
def gpu(monkeypatch):
    """As far as choosing can tell, there is one, with its toolkit."""
    monkeypatch.setattr(hardware, "gpu_names", lambda: ["Test card"])
    monkeypatch.setattr("torch.utils.cpp_extension.CUDA_HOME", "cuda")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("samesight.runners.torch_support._compute_on", lambda device: None)
    monkeypatch.setattr("samesight.runners.inductor.check_triton", lambda: None)


def test_a_name_gives_fp32_unless_it_says_otherwise():
    assert named_target("onnxruntime", None, 3) == Target("onnxruntime", "fp32", "cpu", 3)
    assert named_target(" Torch:BFloat16", "CPU", 1) == Target("torch", "bf16", "cpu", 1)


@pytest.mark.parametrize(
    ("on", "device", "threads", "complaint"),
    [
        ("onnx", None, None, "unknown runner 'onnx'. Choose from torch, compiled, onnxruntime, openvino"),
        ("torch:int4", None, None, "unknown precision 'int4'"),
        ("torch:int8", None, None, "does not make int8"),
        ("onnxruntime:bf16", None, None, "Use openvino:bf16 or compiled:bf16"),
        ("torch", "tpu", None, "unknown device 'tpu'"),
        ("torch", "cuda", None, "--device cuda is missing"),
        ("torch", None, 0, "--threads is 0"),
    ],
)
def test_what_cannot_be_run_is_refused(on, device, threads, complaint):
    with pytest.raises(SamesightError, match=complaint):
        named_target(on, device, threads)


@pytest.mark.parametrize("command", ["run", "check", "bench"])
def test_a_missing_runner_is_an_error_though_another_is_there(tmp_path, uninstall, capsys, command):
    model, [image, *_] = channel_classifier(tmp_path / "m.onnx"), write_images(tmp_path)
    uninstall("openvino")
    assert main([command, str(model), str(image), "--on", "openvino"]) == 2
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert "[openvino]" in err


def test_an_onnx_file_on_torch_is_pointed_to_its_runners(tmp_path):
    with pytest.raises(
        SamesightError, match=r"only torch modules\. Try --on compiled or onnxruntime or openvino"
    ):
        samesight.run(channel_classifier(tmp_path / "m.onnx"), write_images(tmp_path), on="torch")


@pytest.mark.parametrize(
    ("graph", "missing", "chosen"),
    [
        (MODULE, [], "openvino:fp32"),
        (MODULE, ["openvino"], "onnxruntime:fp32"),
        (MODULE, ["openvino", "onnxruntime"], "compiled:fp32"),
        (MODULE, ["onnxscript"], "compiled:fp32"),
        (FILE, ["onnxscript"], "openvino:fp32"),
        (DETECTOR, ["openvino", "onnxruntime"], "torch:fp32"),
    ],
)
def test_the_default_is_the_fastest_that_is_there_and_is_never_emulated(uninstall, graph, missing, chosen):
    uninstall(*missing)
    assert str(fastest_target(graph, None, None)) == chosen


def test_native_bf16_is_the_default_but_a_port_runs_as_it_is(monkeypatch):
    monkeypatch.setattr(hardware, "cpu_flags", lambda: {"avx512_bf16"})
    assert fastest_target(MODULE, None, None).precision == "bf16"
    assert fastest_target(MODULE, None, None, is_port=True) == named_target("torch:fp32", None, None)


@pytest.mark.parametrize(
    ("has_pairs", "has_plan", "chosen"),
    [(True, False, CpuEngine), (True, True, Inductor), (False, False, Inductor)],
)
def test_a_module_in_bf16_gets_the_engine_only_where_that_is_native(monkeypatch, has_pairs, has_plan, chosen):
    prepared = []
    monkeypatch.setattr(CpuEngine, "check", lambda device, precision: has_pairs)
    monkeypatch.setattr(CpuEngine, "try_out", lambda runner, inputs: None)
    for kind in (CpuEngine, Inductor):
        monkeypatch.setattr(kind, "prepare", lambda runner, inputs: prepared.append(type(runner)))
    runner = Compiled(MODULE, Target("compiled", "bf16", "cpu", 1), ())
    runner.plan = plan_keeping((), [], "compiled", "bf16") if has_plan else None
    runner.prepare([])
    assert prepared == [chosen]


def test_a_gpu_is_preferred_and_the_reference_runs_there_too(gpu):
    target = fastest_target(MODULE, None, 2)
    assert target == Target("compiled", "fp16", "cuda:0", 2)
    assert reference_target(MODULE, target) == Target("torch", "fp32", "cuda:0", 2)


def test_a_runner_that_cannot_use_the_gpu_fails_only_if_that_was_asked_for(gpu):
    assert named_target("openvino", None, None).device == "cpu"
    with pytest.raises(SamesightError, match="openvino runner does not run on CUDA"):
        named_target("openvino", "cuda", None)


@pytest.mark.parametrize(
    ("runner", "threads", "images", "streams"),
    [("openvino", 2, 3, 1), ("openvino", 2, 100, 2), ("openvino", 16, 100, 4), ("torch", 16, 100, 1)],
)
def test_streams_are_used_where_there_are_enough_images(runner, threads, images, streams):
    assert with_streams(Target(runner, "fp32", "cpu", threads), None, images).streams == streams


@pytest.mark.parametrize(("runner", "streams"), [("openvino", 3), ("openvino", 0), ("torch", 2)])
def test_streams_that_cannot_be_had_are_refused(runner, streams):
    with pytest.raises(SamesightError, match="--streams"):
        with_streams(Target(runner, "fp32", "cpu", 2), streams, 100)
