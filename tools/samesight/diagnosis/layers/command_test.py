import json

import numpy as np
import onnx
import pytest

import samesight
from samesight.cli import main
from testkit.toy_images import write_images
from testkit.toy_onnx import write_onnx

_GRAPH = """(float[1, 3, H, W] x) => (float[1, 3] logits) <int64[2] axes = {{2, 3}}, float gain = {{{}}}> {{
    ["<b>square"] squares = Mul(x, x)
    [pool] means = ReduceMean<keepdims = 0>(squares, axes)
    [scale] logits = Mul(means, gain)
}}"""


@pytest.fixture
def arguments(tmp_path):
    models = [write_onnx(tmp_path / f"{gain}.onnx", _GRAPH.format(gain)) for gain in (20, 30)]
    return [
        str(models[0]),
        *map(str, write_images(tmp_path)),
        "--on",
        "onnxruntime",
        "--against",
        str(models[1]),
    ]


def test_explain_names_the_layer_in_every_report_and_saves_it(arguments, tmp_path, capsys):
    files = {flag: tmp_path / f"report.{flag}" for flag in ("json", "junit", "html", "save")}
    assert main(["explain", *arguments, *(f"--{flag}={path}" for flag, path in files.items())]) == 1
    sentence = "at scale (Mul)."
    assert all(
        sentence in text
        for text in (capsys.readouterr().out, files["junit"].read_text(), files["html"].read_text())
    )
    assert "<b>square" not in files["html"].read_text()
    found = json.loads(files["json"].read_text())["layers"]
    assert (found["first"]["name"], found["piece"]) == ("scale", [2])
    np.testing.assert_allclose([layer["error"] for layer in found["layers"]], [0, 0, 0.5], atol=1e-6)
    assert [node.name for node in onnx.load(files["save"] / "piece.onnx").graph.node] == ["scale"]
    with pytest.raises(AssertionError, match=r"off by 50\.00%"):
        samesight.assert_piece(files["save"])
    assert main(["explain", *arguments, f"--save={files['save']}"]) == 2
    assert "is there already" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["check"], ["explain", "--no-layers"]])
def test_only_explain_looks_inside(arguments, tmp_path, command):
    assert main([*command, *arguments, f"--json={tmp_path}/report.json"]) == 1
    assert json.loads((tmp_path / "report.json").read_text())["layers"] is None
