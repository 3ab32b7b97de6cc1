"""ncnn, MNN, ExecuTorch, OpenVINO IR and saved modules, on files from their makers' own converters."""

import copy
import json
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import openvino
import pytest
import torch
import yaml

import samesight
from samesight import SamesightError
from samesight.base import hardware
from samesight.benchmarks import overhead
from samesight.cli import main
from samesight.models.loading import load_model
from samesight.runners.choice import named_target
from samesight.sides.pipeline import Pipeline
from testkit.toy_images import write_many
from testkit.toy_onnx import write_onnx

SETTINGS = {"size": 32, "decoder": "tensors"}


class TwoHeads(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, 16, 3), torch.nn.Conv2d(16, 16, 3, stride=2)

    def forward(self, image):
        features = self.first(image).relu()
        return {"wide": features, "deep": self.second(features)}


def built(module, photos, on, to):
    """A copy of what the runner's converter made."""
    model = load_model(module, None, None, SETTINGS)
    with Pipeline(model, named_target(on, "cpu", 1, model.graph)) as pipeline:
        pipeline.build([photos / "0.png"])
        path = pipeline.runner.build_path
    if path.suffix == ".param":
        shutil.copy(path.with_suffix(".bin"), to.with_suffix(".bin"))
    shutil.copy(path, to)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    photos = write_many(folder / "photos", 4)
    torch.manual_seed(0)
    module, example = TwoHeads().eval(), (torch.rand(1, 3, 32, 32),)
    samesight.convert(module, out=folder / "net.onnx", **SETTINGS)
    for name, on in {
        "net.param": "ncnn",
        "half.param": "ncnn:fp16",
        "net.mnn": "mnn",
        "half.mnn": "mnn:fp16",
    }.items():
        built(folder / "net.onnx", photos, on, folder / name)
    built(module, photos, "executorch", folder / "net.pte")
    for name, half in (("ir.xml", False), ("half_ir.xml", True)):
        openvino.save_model(openvino.Core().read_model(folder / "net.onnx"), folder / name, half)
    torch.jit.trace(module, example, strict=False).save(folder / "net.torchscript")
    torch.export.save(torch.export.export(module, example), folder / "net.pt2")
    return folder, module


@pytest.fixture(autouse=True)
def here(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made[0], tmp_path / "here"))


@pytest.mark.parametrize(
    ("port", "runner", "precision"),
    [
        ("net.param", "ncnn", "fp32"),
        ("half.param", "ncnn", "fp16"),
        ("net.mnn", "mnn", "fp32"),
        ("half.mnn", "mnn", "fp16"),
        ("net.pte", "executorch", "fp32"),
        ("ir.xml", "openvino", "fp32"),
        ("half_ir.xml", "openvino", "fp16"),
        ("torchscript:net.torchscript", "torch", "fp32"),
        ("pt2:net.pt2", "torch", "fp32"),
        ("net.onnx", "onnxruntime", "fp32"),
    ],
)
def test_a_port_runs_on_its_own_runtime_and_a_fault_shows(port, runner, precision):
    verdict = samesight.check("net.onnx", "photos", against=port, device="cpu")
    assert (verdict.same, verdict.candidate.runner, verdict.candidate.precision) == (True, runner, precision)
    # ExecuTorch's process takes seconds to start, and the search for causes is the same for every runner.
    if precision == "fp32" and runner != "executorch":
        swapped = samesight.check("net.onnx", "photos", against=port, against_set={"channels": "bgr"})
        assert [cause.id for cause in swapped.causes] == ["channel_order"]


@pytest.mark.thinned(3)
@pytest.mark.parametrize("on", ["ncnn", "mnn", "executorch"])
def test_a_module_is_converted_once_and_keeps_its_names(made, on):
    model, found = load_model(made[1], None, None, SETTINGS), []
    for _ in range(2):
        with Pipeline(model, named_target(on, "cpu", 1, model.graph)) as pipeline:
            found = pipeline.record({0: Path("photos/0.png")}).by_image[0].arrays
    assert not pipeline.runner.built
    expected = samesight.run(made[1], "photos/0.png", on="torch", **SETTINGS).by_image[0].arrays
    assert found.keys() == expected.keys()
    np.testing.assert_allclose(found["deep"], expected["deep"], atol=1e-5)


def test_ncnn_s_size_comes_from_a_flag_or_the_other_side():
    with pytest.raises(SamesightError, match=r"net\.param does not say what size it takes\. Give --size"):
        samesight.run("net.param", "photos")
    assert (
        samesight.run("net.param", "photos", size=20, decoder="tensors").by_image[0].arrays["out0"].shape[-1]
        == 18
    )
    verdict = samesight.check("net.param", "photos", against="net.onnx", decoder="tensors")
    assert (verdict.same, "got that of net.onnx, 32x32" in str(verdict)) == (True, True)


def test_an_int8_ncnn_file_runs_in_int8():
    Path("q.param").write_text(
        "7767517\r\n2 2\r\nInput in 0 1 x 0=8 1=8 2=3\r\nConvolution c 1 1 x y 0=4 1=1 6=12 8=1\r\n"
    )
    weights = np.eye(4, 3, dtype=np.int8) * 100
    Path("q.bin").write_bytes(
        struct.pack("<I", 0x000D4B38) + weights.tobytes() + struct.pack("<5f", *[100] * 4, 10)
    )
    results = samesight.run("q.param", "photos", decoder="tensors")
    values = results.by_image[0].arrays["y"]
    assert (results.precision, values.shape, values.any()) == ("int8", (1, 4, 8, 8), True)
    np.testing.assert_allclose(values * 10, np.round(values * 10), atol=1e-4)


def test_a_quantised_mnn_file_is_known_as_one():
    words = ["", "-f", "ONNX", "--modelFile", "net.onnx", "--MNNModel", "q.mnn", "--weightQuantBits", "8"]
    subprocess.run(
        [sys.executable, "-c", f"import _tools; _tools.mnnconvert({words})"], check=True, env=with_our_path()
    )
    verdict = samesight.check("net.onnx", "photos", against="q.mnn")
    assert (verdict.same, verdict.candidate.precision) == (True, "int8")


def with_our_path():
    return {"PYTHONPATH": ":".join(sys.path)}


@pytest.mark.parametrize(("port", "on"), [("net.param", "ncnn:fp16"), ("net.mnn", "mnn:fp16")])
def test_fp16_is_never_reported_where_it_did_not_run(port, on, monkeypatch):
    monkeypatch.setattr(hardware, "cpu_flags", set)
    with pytest.raises(SamesightError, match="has no fp16 on this processor"):
        samesight.check("net.onnx", "photos", against=port, on=on)


@pytest.mark.parametrize("files", [("net.param", "net.bin"), ("ir.xml", "ir.bin"), ("net.pte",)])
def test_an_exporter_s_folder_brings_its_metadata(files):
    folder = Path("net_model")
    folder.mkdir()
    for name in files:
        shutil.copy(name, folder)
    metadata = {"stride": 32, "task": "pose", "imgsz": [32, 32], "names": {0: "no"}, "args": {"nms": False}}
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    model = load_model(folder, None, None, {})
    assert (model.settings.labels, model.settings.resize, str(model.settings.size)) == (
        {0: "no"},
        "letterbox",
        "32x32",
    )
    assert model.files == {path.absolute() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("net.pt2", "can hold code. If you trust it, name it as pt2:net.pt2"),
        ("net.torchscript", "name it as torchscript:net.torchscript"),
        ("net.bin", "Name their graph, net.param"),
        (".", "holds [0-9]+ models"),
        ("absent.mnn", "there is no file absent.mnn"),
    ],
)
def test_what_is_not_named_rightly_says_how(name, words):
    with pytest.raises(SamesightError, match=words):
        samesight.run(name, "photos")


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: x[:60] + x[:59:-1]])
@pytest.mark.parametrize(("model", "file"), [("net.param",) * 2, ("net.mnn",) * 2, ("ir.xml",) * 2])
def test_a_broken_file_is_one_error(model, file, damage, capfd):
    Path(file).write_bytes(damage(Path(file).read_bytes()))
    assert main(["run", model, "photos", "--size", "32", "-q"]) == 2
    printed = capfd.readouterr()
    assert (printed.out, printed.err.count("\n"), model in printed.err) == ("", 1, True)


def test_a_file_that_crashes_its_runtime_is_named():
    # It declares room for one blob, and ncnn writes the others past it.
    layers = ["Input in 0 1 0", *(f"ReLU r{index} 1 1 {index} {index + 1}" for index in range(5000))]
    Path("crash.param").write_text("\n".join(["7767517", "5001 1", *layers]))
    Path("crash.bin").write_bytes(bytes(4))
    with pytest.raises(SamesightError, match=r"crash\.param"):
        samesight.run("crash.param", "photos", size=8)


def test_the_runtimes_print_nothing_into_a_report(capfd):
    assert main(["check", "net.onnx", "photos", "--against", "net.mnn", "-q", "--json", "/dev/stdout"]) == 0
    assert json.loads(capfd.readouterr().out)["format"] == "samesight-report"


def test_explain_does_not_look_at_another_runtime_in_its_place():
    Path("net.bin").write_bytes(Path("net.bin").read_bytes()[:-64] + bytes(64))
    verdict = samesight.explain("net.onnx", "photos", against="net.param")
    assert (verdict.exit_status, verdict.trail) == (1, None)
    assert "the ncnn runner does not show its inner tensors" in str(verdict)


def test_a_script_can_be_exported(made):
    torch.jit.script(made[1].first).save("first.pt")
    assert samesight.check("torchscript:first.pt", "photos", on="onnxruntime", **SETTINGS).same


def test_ncnn_has_no_batches():
    with pytest.raises(SamesightError, match="ncnn runner takes one image at a time"):
        samesight.run("net.param", "photos", size=32, batch=2)


@pytest.mark.thinned(3)
@pytest.mark.parametrize("name", ["net.onnx", "ir.xml", "net.param", "net.mnn", "net.pte", "pt2:net.pt2"])
def test_each_runner_gives_what_its_runtime_does_when_called_directly(name):
    _, seconds, ratio = overhead.measure(name, 32, threads=1, turns=1)
    assert min(seconds, ratio) > 0


@pytest.mark.parametrize(("dtype", "precision"), [(torch.float16, "fp16"), (torch.bfloat16, "bf16")])
@pytest.mark.parametrize("name", ["torchscript:frozen.pt", "pt2:half.pt2"])
def test_a_saved_module_in_half_precision_gets_that_input(made, name, dtype, precision):
    module, example = copy.deepcopy(made[1]).to(dtype), (torch.rand(1, 3, 32, 32).to(dtype),)
    torch.jit.freeze(torch.jit.trace(module, example, strict=False)).save("frozen.pt")
    torch.export.save(torch.export.export(module, example), "half.pt2")
    verdict = samesight.check("net.onnx", "photos", against=name, device="cpu")
    assert (verdict.same, verdict.candidate.precision) == (True, precision)


@pytest.mark.parametrize(("last", "precision"), [("Mul(x, real)", "fp32"), ("MatMul(x, scaled)", "int8")])
def test_bytes_in_an_ir_mean_int8_only_as_weights(last, precision):
    graph = "(float[1, 3, 2, 2] x) => (float[1, 3, 2, 2] y) <uint8[2, 2] w = {1, 0, 1, 1}, float s = {2}>"
    source = write_onnx(
        Path("bytes.onnx"), f"{graph} {{ real = Cast<to = 1>(w) scaled = Mul(real, s) y = {last} }}"
    )
    openvino.save_model(openvino.Core().read_model(source), "bytes.xml", False)
    assert load_model("bytes.xml", None, None, {}).graph.precision == precision
