"""Each kind of output, on each runner and in each precision, against eager PyTorch in fp32."""

import numpy as np
import pytest

import samesight
from samesight.base.errors import SamesightError
from samesight.runners.choice import named_target
from samesight.runners.cpu_engine import CpuEngine
from samesight.testing.toy_catalogue import TOYS
from testkit.toy_images import write_images

QUICK = [
    "compiled:fp32",
    "torch:bf16",
    "torch:fp16",
    "onnxruntime:fp32",
    "onnxruntime:fp16",
    "openvino:fp32",
    "openvino:bf16",
]
COMPILED = ["compiled:bf16", "compiled:fp16"]
# Each export takes seconds, and each compilation many. builds_test.py has a compilation that is not manual.
CASES = [
    pytest.param(toy, on, marks=[] if on in QUICK and place % 3 == 0 else pytest.mark.manual)
    for place, toy in enumerate(TOYS)
    for on in QUICK + COMPILED
]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"))


def skip_where_the_library_lacks(on, device):
    """OpenVINO has no CUDA and no emulated bf16, and ONNX Runtime's CUDA build is a package apart."""
    if on == "openvino:bf16" or (device != "cpu" and on.startswith(("openvino", "onnxruntime"))):
        try:
            named_target(on, device, None)
        except SamesightError as error:
            pytest.skip(str(error))


def numbers(result):
    if isinstance(result, samesight.Tensors):
        return np.concatenate([values.ravel() for values in result.arrays.values()]).astype(float)
    return result.probabilities if isinstance(result, samesight.Classes) else result.scores


@pytest.mark.parametrize(("toy", "on"), CASES)
def test_a_runner_sees_what_torch_sees(images, device, toy, on):
    skip_where_the_library_lacks(on, device)
    verdict = samesight.check(TOYS[toy].model, images, on=on, device=device, **TOYS[toy].settings)
    assert verdict.same, str(verdict)
    assert f"{verdict.candidate.runner}:{verdict.candidate.precision}" == on
    assert verdict.candidate.device.startswith(device)
    # On a CPU, ONNX Runtime may cancel a cast to fp16 against the cast back.
    if toy != "segmentation" and (on, device) != ("onnxruntime:fp16", "cpu"):
        exact, rounded = (numbers(side.by_image[1]) for side in (verdict.reference, verdict.candidate))
        error = np.abs(exact - rounded).max() / np.abs(exact).max()
        # The YOLOs' products have three channels, which the engine's bf16 instructions leave in fp32.
        is_unrounded = (
            (on, device) == ("compiled:bf16", "cpu") and "yolo" in toy and CpuEngine.check("cpu", "bf16")
        )
        assert error < 1e-5 if on.endswith("fp32") or is_unrounded else 1e-6 < error < 0.05


@pytest.mark.thinned(3)
@pytest.mark.parametrize("toy", TOYS)
def test_the_decoder_is_found_and_the_toy_can_show_a_fault(images, toy, caplog):
    model, decoder, settings = TOYS[toy]
    with caplog.at_level("INFO", "samesight"):
        verdict = samesight.check(
            model, images, on="torch", against=model, against_set={"channels": "bgr"}, **settings
        )
    assert caplog.messages[:2] == [f"Reading the outputs of {model} with --decoder {decoder}"] * 2
    assert verdict.status == "different"


def test_streams_give_each_image_its_own_result(tmp_path):
    images = write_images(tmp_path, [(20 + step, 40 - step) for step in range(16)])
    verdict = samesight.check(TOYS["tensors"].model, images, on="openvino", threads=2, streams=2)
    assert verdict.same, str(verdict)
