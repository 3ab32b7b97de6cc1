import re
import sys

import pytest

import samesight
from samesight.base import hardware


def states(runner):
    return {
        support.precision: support.state
        for support in samesight.doctor().runners
        if (support.runner, support.device) == (runner, "cpu") and support.precision != "int8"
    }


@pytest.mark.parametrize(("flags", "bf16"), [({"avx2"}, "emulated"), ({"avx2", "avx512_bf16"}, "native")])
def test_precisions_follow_the_processor(monkeypatch, flags, bf16):
    monkeypatch.setattr(hardware, "cpu_flags", lambda: flags)
    assert states("torch") == states("compiled") == {"fp32": "native", "bf16": bf16, "fp16": "emulated"}
    assert states("onnxruntime") == {"fp32": "native", "bf16": "missing", "fp16": "emulated"}


@pytest.mark.parametrize(
    ("module", "runner"),
    [
        ("torch", "torch"),
        ("onnxruntime", "onnxruntime"),
        ("openvino", "openvino"),
    ],
)
def test_a_missing_runner_has_its_install_command(monkeypatch, module, runner):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(hardware, "gpu_names", list)
    assert set(states(runner).values()) == {"missing"}
    assert re.search(
        rf"^{runner}: cannot import {module}.*pip install .*\[{runner}\]", str(samesight.doctor()), re.M
    )


def test_compiled_needs_setuptools_for_fp16_only(monkeypatch):
    monkeypatch.setitem(sys.modules, "setuptools", None)
    monkeypatch.setattr(hardware, "cpu_flags", lambda: {"avx2"})
    monkeypatch.setattr(hardware, "gpu_names", list)
    assert states("compiled") == {"fp32": "native", "bf16": "emulated", "fp16": "missing"}
    assert re.search(r"cannot import setuptools.*pip install .*\[compiled\]", str(samesight.doctor()))


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "Install g++, or name a compiler in CXX" in str(samesight.doctor())


def test_a_missing_library_for_a_kind_of_model_has_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    formats = samesight.doctor().formats
    assert "[huggingface]" in formats["Hugging Face"]
    assert formats[".onnx"] == ""


def test_a_gpu_is_listed_with_what_each_runner_needs_for_it(monkeypatch):
    monkeypatch.setattr(hardware, "gpu_names", lambda: ["Test card"])
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    text = str(samesight.doctor())
    assert re.search(r"cuda:0 +Test card", text)
    assert "Install a CUDA build" in text
    assert "[onnxruntime-gpu]" in text


def test_torch_is_native_on_a_device_that_is_there(device):
    [fp32] = [
        support
        for support in samesight.doctor().runners
        if support[:3] == ("torch", "cpu" if device == "cpu" else "cuda:0", "fp32")
    ]
    assert fp32.state == "native"


def test_another_distribution_with_a_backends_name_is_named(monkeypatch, tmp_path):
    (tmp_path / "trt-0.1.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    [clash] = samesight.doctor().clashes
    assert "pip uninstall trt" in clash
