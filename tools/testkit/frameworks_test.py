"""A check for after a lock update: the frameworks work as Bazel lays them out."""

import pytest

pytestmark = pytest.mark.manual


def test_aotinductor_compiles_and_runs(device, tmp_path):
    import torch

    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.ReLU()).to(device).eval()
    image = torch.rand(1, 3, 8, 8, device=device)
    package = torch._inductor.aoti_compile_and_package(
        torch.export.export(model, (image,)), package_path=str(tmp_path / "model.pt2")
    )
    compiled = torch._inductor.aoti_load_package(package)
    torch.testing.assert_close(compiled(image), model(image), atol=1e-2, rtol=0)


def test_the_onnx_runtimes_find_the_cpu():
    import onnxruntime
    import openvino

    assert "CPUExecutionProvider" in onnxruntime.get_available_providers()
    assert "CPU" in openvino.Core().available_devices


def test_detr_loads_from_its_folder(detr_dir):
    from transformers import AutoModelForObjectDetection

    assert "cat" in AutoModelForObjectDetection.from_pretrained(detr_dir).config.id2label.values()
