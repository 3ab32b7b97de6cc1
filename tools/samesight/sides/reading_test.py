"""A side lists what it read, and the gate, the journal and the guard on outputs all go by that list."""

import os
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch

import samesight
from samesight import SamesightError
from samesight.cli import main
from samesight.datasets import running
from samesight.gate.recording import Recording
from samesight.sides import pipeline
from samesight.sides.subject import Subject
from testkit.toy_images import blotches, write_many
from testkit.toy_onnx import grid_detector

NET = """
import torch
{top}

class Net(torch.nn.Module):
    def forward(self, image):
        {inside}
        # A comment about trade secrets.
        return image * GAIN, -image  # more trade secrets

def build():
    return Net()
"""
IMPORTS = {
    "top": {"top": "from layers import GAIN", "inside": ""},
    "lazy": {"top": "", "inside": "from layers import GAIN"},
    "by name": {"top": "GAIN = __import__('lay' + 'ers').GAIN", "inside": ""},
}
ON_TORCH = {"on": "torch", "device": "cpu", "size": 8}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write_many(Path("photos"), 8)


def write_net(file, gain, how="top"):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(NET.format(**IMPORTS[how]))
    Path(file).with_name("layers.py").write_text(f"GAIN = {gain}")
    return f"{file}:build"


def write_external(name, location, gain):
    weights = onnx.numpy_helper.from_array(
        torch.tensor([1, 1, gain]).reshape(3, 1, 1).float().numpy(), "gain"
    )
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 18]> toy (float[1, 3, 8, 8] x)'
        "=> (float[1, 3, 8, 8] y, float[1, 3, 8, 8] z) { y = Mul(x, gain) z = Neg(x) }"
    )
    model.graph.initializer.append(weights)
    Path(location).unlink(missing_ok=True)
    onnx.save(model, name, save_as_external_data=True, location=location, size_threshold=0)
    return name


def recording(model):
    return Recording(Path("recorded"), Subject.of(model, "photos", None, None, {"size": 8}), "make update")


@pytest.mark.parametrize("how", IMPORTS)
@pytest.mark.parametrize("port", ["v2/port.py", "v2/net.py"])
def test_each_side_has_its_own_modules(port, how):
    first = write_net("v1/net.py", 1, how)
    assert not samesight.check(
        first, "photos", against=write_net(port, 2, how), causes=False, **ON_TORCH
    ).same
    assert samesight.check(first, "photos", against=write_net(port, 1, how), **ON_TORCH).same
    assert "layers" not in sys.modules


def test_a_module_of_the_caller_s_is_neither_used_nor_lost(monkeypatch):
    write_net("mine/net.py", 3)
    monkeypatch.syspath_prepend("mine")
    monkeypatch.setitem(sys.modules, "layers", None)
    del sys.modules["layers"]
    import layers

    found = samesight.run(write_net("v1/net.py", 2), "photos", **ON_TORCH).by_image[0].arrays
    assert (found["output0"] == -2 * found["output1"]).all()
    assert sys.modules["layers"] is layers


@pytest.mark.parametrize("how", IMPORTS)
def test_an_edit_between_two_calls_is_run_and_unchanged_code_is_not_imported_again(how, capsys):
    model = write_net("net.py", 1, how)
    Path("net.py").write_text(Path("net.py").read_text() + "print('imported')")
    before = samesight.run(model, "photos", **ON_TORCH)
    assert samesight.compare(before, samesight.run(model, "photos", **ON_TORCH)).same
    assert capsys.readouterr().out == "imported\n"
    times = Path("layers.py").stat()
    Path("layers.py").write_text("GAIN = 2")
    os.utime("layers.py", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert not samesight.compare(before, samesight.run(model, "photos", **ON_TORCH)).same


def test_the_gate_is_stale_after_a_change_to_external_data():
    write_external("port.onnx", "port.bin", 1)
    recording(write_external("model.onnx", "weights.bin", 1)).update()
    assert recording("model.onnx").check(against="port.onnx").same
    write_external("model.onnx", "weights.bin", 2)
    with pytest.raises(SamesightError, match=r"the model's files \(weights\.bin\) changed"):
        recording("model.onnx").check(against="port.onnx")


@pytest.mark.parametrize("how", IMPORTS)
def test_the_gate_is_stale_after_a_change_to_an_imported_module(how):
    model, port = write_net("v1/net.py", 1, how), write_external("port.onnx", "port.bin", 1)
    recording(model).update()
    assert recording(model).check(against=port).same
    Path("v1/layers.py").write_text("GAIN = 2")
    with pytest.raises(SamesightError, match=r"the model's files \(layers\.py\) changed"):
        recording(model).check(against=port)


def test_the_gate_is_stale_after_a_change_to_a_file_that_the_code_reads():
    Path("net.py").write_text(NET.format(top="GAIN = float(open('gain.txt').read())", inside=""))
    Path("gain.txt").write_text("1")
    recording("net.py:build").update()
    Path("gain.txt").write_text("2")
    with pytest.raises(SamesightError, match=r"gain\.txt"):
        recording("net.py:build").check(against=write_external("port.onnx", "port.bin", 1))


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("image * GAIN", "image / GAIN", True),
        ("GAIN = 1", "GAIN = 3", True),
        ("def build", "def make", False),
    ],
)
@pytest.mark.parametrize("from_a_file", [True, False])
def test_the_gate_is_stale_after_a_change_to_an_object_s_forward(old, new, stale, from_a_file):
    def module(text, name):
        if from_a_file:
            Path(name).write_text(text)
        exec(compile(text, str(Path(name).absolute()), "exec"), scope := {})
        return scope["Net"]()

    text, port = (
        textwrap.dedent(NET.format(top="GAIN = 1", inside="")),
        write_external("port.onnx", "port.bin", 1),
    )
    recording(module(text, "before.py")).update()
    after = recording(module(text.replace(old, new), "after.py"))
    if stale:
        with pytest.raises(SamesightError, match="the code changed"):
            after.check(against=port)
    else:
        assert after.check(against=port).same


def interrupted(monkeypatch, arguments):
    def open_image(path, bit_depth, real=pipeline.open_image):
        if path.stem == "6":
            raise KeyboardInterrupt
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "open_image", open_image)
        assert main(arguments) == 130


def change_an_image():
    times, size = Path("photos/1.bmp").stat(), Path("photos/1.bmp").stat().st_size
    blotches(24, 16, seed=99).save("photos/1.bmp")
    os.utime("photos/1.bmp", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert Path("photos/1.bmp").stat().st_size == size


@pytest.mark.parametrize("change", [lambda: write_external("y.onnx", "y.onnx.data", 2), change_an_image])
def test_a_resumed_run_holds_nothing_from_before_a_change(change, monkeypatch):
    Path("photos/1.png").unlink()
    blotches(24, 16).save("photos/1.bmp")
    # Running one image again need not show a change.
    monkeypatch.setattr(running, "judge", lambda *_, **__: SimpleNamespace(same=True))
    arguments = [
        "run",
        write_external("y.onnx", "y.onnx.data", 1),
        "photos",
        "--on",
        "onnxruntime",
        "-q",
        "--out",
    ]
    interrupted(monkeypatch, [*arguments, "resumed.json"])
    change()
    assert (main([*arguments, "resumed.json"]), main([*arguments, "fresh.json"])) == (0, 0)
    verdict = samesight.compare("resumed.json", "fresh.json")
    assert (verdict.same, verdict.counts["agrees"]) == (True, 16)


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "y.onnx", "photos", "--json", "y.onnx.data"],
        ["check", "z.onnx", "photos", "--against", "y.onnx", "--html", "link"],
        ["run", "y.onnx", "photos", "--out", "y.onnx.data"],
        ["run", "y.onnx", "photos", "--config", "y.toml", "--out", "labels.txt"],
        ["check", "y.onnx", "photos", "--mean-file", "mean.npy", "--json", "mean.npy"],
        ["bench", "y.onnx", "photos", "--save-baseline", "y.onnx.data"],
        ["check", "net.py:build", "photos", "--on", "torch", "--junit", "layers.py"],
        ["run", "net.py:build", "photos", "--on", "torch", "--out", "net.py"],
    ],
)
def test_no_output_replaces_a_file_that_a_side_read(arguments, capsys):
    write_external("y.onnx", "y.onnx.data", 1), write_external("z.onnx", "z.bin", 1), write_net("net.py", 1)
    Path("link").symlink_to("y.onnx.data")
    Path("y.toml").write_text('labels = "labels.txt"')
    Path("labels.txt").write_text("cat")
    np.save("mean.npy", np.zeros(3))
    before = Path(arguments[-1]).read_bytes()
    assert main(arguments) == 2
    assert f"{arguments[-2]} would overwrite {arguments[-1]}" in capsys.readouterr().err
    assert Path(arguments[-1]).read_bytes() == before


def test_reports_from_python_are_guarded_too():
    verdict = samesight.check(write_external("y.onnx", "y.onnx.data", 1), "photos", on="onnxruntime")
    with pytest.raises(SamesightError, match=r"would overwrite y\.onnx\.data"):
        samesight.write_reports(verdict, json="y.onnx.data")


@pytest.mark.parametrize("folder", ["", "memory://sidecars/"])
@pytest.mark.parametrize("names", [("m.json", "m.json.gz"), ("n.json.gz", "n.json")])
def test_no_output_replaces_another_result_s_sidecar(names, folder):
    model, runners = grid_detector(Path("grid.onnx")), ["onnxruntime", "openvino"]
    for name, on in zip(names, runners, strict=True):
        samesight.run(model, "photos", on=on, out=folder + name)
    assert [samesight.load_results(folder + name).runner for name in names] == runners


def test_no_report_replaces_a_sidecar():
    samesight.run(grid_detector(Path("grid.onnx")), "photos", on="onnxruntime", out="m.json.gz")
    assert main(["check", "grid.onnx", "photos", "--on", "onnxruntime", "--json", "m.json.meta"]) == 2
    assert samesight.load_results("m.json.gz").runner == "onnxruntime"


def test_a_file_to_ship_holds_nothing_of_the_source():
    samesight.convert(write_net("net.py", 2), out="ship.onnx", size=8)
    content = Path("ship.onnx").read_bytes()
    assert not [
        word
        for word in (b"secrets", b"GAIN", b"net.py", bytes(Path.cwd()), b"site-packages")
        if word in content
    ]
    assert samesight.check("net.py:build", "photos", against="ship.onnx", size=8).same


@pytest.mark.parametrize("inside", ["from layers import GAIN", "from layers import GAIN, ONLY_THE_PORT_S"])
def test_a_side_that_adds_to_its_path_gets_the_modules_there(inside, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    for name in ("net", "layers"):
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]
    Path("port/src").mkdir(parents=True)
    Path("port/src/layers.py").write_text("GAIN = ONLY_THE_PORT_S = 2")
    Path("port/port.py").write_text(
        NET.format(top=f"import sys\nsys.path.insert(0, 'port/src')\n{inside}", inside="")
    )
    verdict = samesight.check(
        write_net("net.py", 1), "photos", against="port/port.py:build", causes=False, **ON_TORCH
    )
    assert (verdict.exit_status, sys.modules["layers"].GAIN) == (1, 1)


def test_the_caller_keeps_its_own_import_of_the_model_s_file(monkeypatch):
    model = write_net("net.py", 1)
    monkeypatch.syspath_prepend(Path.cwd())
    for name in ("net", "layers"):
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]
    import net

    Path("layers.py").write_text("GAIN = 30")
    found = samesight.run(model, "photos", **ON_TORCH).by_image[0].arrays
    assert ((found["output0"] == -30 * found["output1"]).all(), sys.modules["net"]) == (True, net)


@pytest.mark.parametrize(
    ("top", "member", "use"),
    [
        ("CFG = {'gain': [X]}", "pass", "CFG['gain'][0]"),
        (
            "@dataclass\nclass Config:\n gain: float",
            "def set_up(self): self.cfg = Config(X)",
            "self.cfg.gain",
        ),
        ("", "gain = X", "self.gain"),
        ("", "gain = property(lambda self: X)", "self.gain"),
        ("", "def set_up(self): self._gain = torch.tensor(given)", "self._gain"),
        ("", "def set_up(self): self.register_buffer('gain', torch.tensor(given), False)", "self.gain"),
    ],
)
def test_an_object_s_fingerprint_follows_each_way_to_hold_a_number(top, member, use):
    def fingerprint(gain):
        text = f"{top}\nclass Net(torch.nn.Module):\n {member}\n def forward(self, x): return x * {use}"
        scope = {"torch": torch, "dataclass": dataclass, "__name__": "__main__", "given": gain}
        exec(text.replace("X", str(gain)), scope)
        module = scope["Net"]()
        getattr(module, "set_up", int)()
        scope["given"] = None
        return Subject.of(module, "photos", None, None, {}).fingerprint

    assert fingerprint(1.0) == fingerprint(1.0) != fingerprint(2.0)


def test_weights_that_native_code_reads_are_not_overwritten_and_are_read_again():
    def save(gain):
        torch.jit.trace(lambda x: x * gain, torch.ones(1)).save("gain.pt")

    loading = "GAIN = float(torch.jit.load('gain.pt')(torch.ones(1)))"
    Path("net.py").write_text(NET.format(top=loading, inside=""))
    for gain in (2, 3):
        save(gain)
        found = samesight.run("net.py:build", "photos", **ON_TORCH).by_image[0].arrays
        assert (found["output0"] == -gain * found["output1"]).all()
    with pytest.raises(SamesightError, match=r"would overwrite gain\.pt"):
        samesight.run("net.py:build", "photos", out="gain.pt", **ON_TORCH)
