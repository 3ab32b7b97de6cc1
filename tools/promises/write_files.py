"""Has a released samesight write one file of each format into the working directory.

cd tools/promises/version_N && PYTHONPATH=RELEASE/tools:RELEASE python ../write_files.py
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import samesight

_NET = """import torch
from gains import GAIN


class Net(torch.nn.Module):
    def forward(self, image):
        return image.mean((2, 3)) * GAIN


def build():
    return Net()
"""
_CHECKS = """import pytest
from net import build

MODELS = ["boxes.onnx", "classes.onnx", "segmentation.onnx", "tensors.onnx", "net.py:build"]


@pytest.mark.parametrize("model", MODELS)
def test_a_file(samesight_check, model):
    samesight_check(model, "photos", on="torch" if ":" in model else "onnxruntime", size=16)


def test_an_object(samesight_check):
    samesight_check(build(), "photos", on="torch", size=16)


def test_a_port(samesight_check):
    samesight_check("classes.onnx", "photos", against="converted.onnx", on="onnxruntime", config="net.toml")
"""
_IMAGE = "(float[1, 3, 16, 16] x)"
_CONVOLUTIONS = """=> (float[1, 2] y) <float[2, 3, 1, 1] a = {1, -2, 1, 3, 1, -4}, float[2, 2, 1, 1] b = {2, -1, -1, 3}>
    { p = Conv(x, a) q = %s(p) r = Conv(q, b) s = GlobalAveragePool(r) y = Flatten(s) }"""
_GRAPHS = {
    "classes": _CONVOLUTIONS % "Relu",
    "faulty": _CONVOLUTIONS % "LeakyRelu<alpha = 0.9>",
    "segmentation": "=> (float[1, 3, 16, 16] y) { y = Softmax<axis = 1>(x) }",
    "tensors": "=> (float[1, 3, 1, 1] y, float[1, 3, 1, 1] z) { y = GlobalAveragePool(x) z = Neg(y) }",
    "boxes": """=> (float[3, 4] boxes, int64[3] labels, float[3] scores)
        <float[3, 4] b = {0, 0, 5, 5, 6, 6, 12, 12, 1, 9, 4, 15}, int64[3] c = {0, 1, 2}, int64[1] flat = {-1}>
        { m = GlobalMaxPool(x) scores = Reshape(m, flat) boxes = Identity(b) labels = Identity(c) }""",
}


def write_inputs() -> None:
    Path("photos").mkdir()
    for seed in range(4):
        coarse = np.random.default_rng(seed).integers(0, 256, (3, 3, 3), np.uint8)
        Image.fromarray(coarse).resize((16, 16), Image.Resampling.BICUBIC).save(f"photos/{seed}.png")
    for name, graph in _GRAPHS.items():
        text = f'<ir_version: 9, opset_import: ["" : 18]> toy {_IMAGE} {graph}'
        onnx.save(onnx.parser.parse_model(text), f"{name}.onnx")
    Path("net.py").write_text(_NET)
    Path("gains.py").write_text("GAIN = 8\n")
    Path("gate_checks.py").write_text(_CHECKS)
    Path("net.toml").write_text('channels = "bgr"\nmean = [0.1, 0.2, 0.3]\nlabels = ["cat", "dog"]\n')


def write_outputs() -> None:
    def command(words: str) -> None:
        subprocess.run([sys.executable, "-m", "samesight", *words.split(), "-q"], check=False)

    for kind in ("boxes", "classes", "segmentation", "tensors"):
        command(f"run {kind}.onnx photos --on onnxruntime --out results/{kind}.json")
    command("run boxes.onnx photos --on onnxruntime --out results/packed.json.gz")
    command("convert classes.onnx --config net.toml --out converted.onnx")
    command(
        "explain classes.onnx photos --against faulty.onnx --on onnxruntime --save piece --json report.json"
    )
    command("repair classes.onnx photos --on onnxruntime:fp16 --out plan.json")
    command(
        "bench classes.onnx photos --on onnxruntime --threads 1 --save-baseline baseline.json --json bench.json"
    )
    options = [
        "-psamesight.gate.plugin",
        "-pno:cacheprovider",
        "-c",
        "/dev/null",
        "--rootdir=.",
        "--confcutdir=.",
    ]
    subprocess.run(
        [sys.executable, "-m", "pytest", "gate_checks.py", "--samesight-update", *options], check=True
    )
    shutil.rmtree("__pycache__", ignore_errors=True)


if __name__ == "__main__":
    print(f"Writing with {samesight.__file__}")
    write_inputs()
    write_outputs()
