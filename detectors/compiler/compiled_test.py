"""One compilation of a small Mask R-CNN, and everything that can be done with it."""

import json
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
import torch

from detectors import Predictor, compile_model, detect_target, load_compiled, postprocess, preprocess
from detectors.compiler import program
from detectors.fixtures.seeded import SMALL, picture, seeded_model
from samesight import SamesightError, assert_same

TARGET = detect_target("fp32", "cpu")
AS_IT_IS = replace(SMALL, min_size=0)
INPUTS = preprocess(picture(150, 100), SMALL)


@pytest.fixture(scope="module")
def model():
    return seeded_model()


@pytest.fixture(scope="module")
def package(model, tmp_path_factory):
    return compile_model(model, TARGET, tmp_path_factory.mktemp("work dir") / "new", "small").path


@pytest.fixture
def compiled(package):
    return load_compiled(package, rebuild=False)


def assert_close(outputs, expected):
    for values, wanted in zip(outputs, expected, strict=True):
        torch.testing.assert_close(values, wanted, atol=5e-3, rtol=0)


def rewritten(package, path, **changes):
    with safetensors.safe_open(package, "pt") as file:
        manifest = json.loads(file.metadata()["manifest"])
    for key, value in changes.items():
        manifest[key] = manifest[key] | value if isinstance(value, dict) else value
    safetensors.torch.save_file(
        safetensors.torch.load_file(package), path, {"manifest": json.dumps(manifest)}
    )
    return path


@pytest.mark.parametrize(
    "sizes", [[(150, 100)], [(70, 260)], [(64, 64)], [(9, 5)], [(300, 20)], [(90, 40), (33, 120), (64, 64)]]
)
def test_one_program_serves_every_size_and_batch(model, compiled, sizes):
    inputs = preprocess([picture(*size) for size in sizes], AS_IT_IS)
    assert model(*inputs).count.sum() > 0
    assert_close(compiled(*inputs), model(*inputs))


def test_it_runs_into_the_callers_buffers(model, compiled):
    buffers = compiled.empty_outputs()
    for buffer in buffers:
        buffer.fill_(7)
    assert compiled.run_with_tensors(INPUTS, buffers)["boxes"] is buffers.boxes
    assert [list(buffer.shape) for buffer in buffers] == [
        [1, 1],
        [1, 20, 4],
        [1, 20],
        [1, 20],
        [1, 20, 28, 28],
    ]
    assert_close(buffers, model(*INPUTS))
    named = compiled.empty_outputs()._asdict()
    timing = compiled.benchmark(INPUTS._asdict(), named, count=2)
    assert timing.median_ms > 0
    assert_close(named.values(), buffers)


def test_new_weights_need_no_compiler(compiled, monkeypatch, tmp_path):
    monkeypatch.setattr(program, "compile_to", None)
    other = seeded_model(replace(SMALL, min_size=64), seed=1)
    assert compiled.constant_names() == list(other.state_dict())
    for name, tensor in other.state_dict().items():
        compiled.set_constant_with_tensor(name, tensor)
    assert_close(compiled(*INPUTS), other(*INPUTS))
    assert_close(compile_model(other, TARGET, tmp_path, "other")(*INPUTS), other(*INPUTS))


def test_an_image_with_no_detection_gives_zeros_and_leaves_the_package_as_it_was(compiled, package):
    compiled.set_constant_with_tensor(
        "roi_heads.box_predictor.cls_score.bias", torch.tensor([0, 0, 0, 0, 0, 99])
    )
    assert not any(values.any() for values in compiled(*INPUTS))
    assert Predictor(compiled)(picture(40, 30)).pred_masks.shape == (0, 30, 40)
    assert load_compiled(package)(*INPUTS).count > 0


def test_the_predictor_reads_a_config_and_weights(model, package, tmp_path):
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    predictor, image = Predictor(SMALL, tmp_path / "model.safetensors", device="cpu"), picture(150, 100)
    [expected] = postprocess(model(*INPUTS), INPUTS.sizes, image)
    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(predictor, [image] * 3):
            assert_same(expected.detections(), found.detections(), precision="fp32")
    assert not predictor.model.built


def test_a_new_process_loads_it_without_the_compiler(model, package):
    script = (
        "import sys, detectors; from detectors.fixtures.seeded import picture;"
        "print(len(detectors.Predictor(detectors.load_compiled(sys.argv[1]))(picture(150, 100))),"
        "any(name in sys.modules for name in ('torch._inductor', 'torch._dynamo', 'sympy')))"
    )
    script = f"import sys; sys.path[:] = {sys.path!r}; {script}"
    printed = subprocess.run(
        [sys.executable, "-c", script, package], capture_output=True, text=True, check=True
    )
    assert printed.stdout.split() == [str(int(model(*INPUTS).count)), "False"]


@pytest.mark.parametrize(
    ("built_for", "message"),
    [
        ({"machine": "aarch64 sve"}, "another machine .only that has: aarch64 sve"),
        ({"torch": "2.1"}, "version of torch .2.1"),
        ({"detectors": "0"}, "version of detectors"),
    ],
)
def test_a_package_from_elsewhere_says_so_and_still_opens(model, package, tmp_path, built_for, message):
    path = rewritten(package, tmp_path / "other.rcnn", built_for=built_for)
    with pytest.raises(SamesightError, match=message):
        load_compiled(path, rebuild=False)
    with pytest.warns(UserWarning, match=message):
        assert_close(load_compiled(path)(*INPUTS), model(*INPUTS))


def test_a_package_of_format_version_1_opens(model, package, tmp_path):
    tensors = {f"weights/{name}": x for name, x in model.state_dict().items()}
    tensors["program/pt2"] = torch.zeros(1, dtype=torch.uint8)
    manifest = json.loads((Path(__file__).parents[1] / "fixtures/manifest_version_1.json").read_text())
    manifest["checksum"] = zlib.crc32(b"".join(tensors[name].numpy().tobytes() for name in sorted(tensors)))
    safetensors.torch.save_file(tensors, tmp_path / "old.rcnn", {"manifest": json.dumps(manifest)})
    with pytest.warns(UserWarning, match="another version"):
        compiled = load_compiled(tmp_path / "old.rcnn")
    assert compiled.config == SMALL
    assert_close(compiled(*INPUTS), model(*INPUTS))


@pytest.mark.manual
def test_torchs_convolutions_give_the_same_masks_when_compiled(model, tmp_path):
    compiled = compile_model(model, detect_target("fp32", "cpu", "torch"), tmp_path, "small")
    inputs = preprocess(picture(150, 100), SMALL)
    torch.testing.assert_close(compiled(*inputs), model(*inputs), atol=2e-3, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_gpu_replays_it_without_making_the_host_wait(model, tmp_path, precision):
    path = compile_model(model, detect_target(precision, "cuda"), tmp_path, "small").path
    compiled, found, expected = load_compiled(path, rebuild=False), {}, {}
    for seed in range(20):
        image = picture(*[(150, 100), (70, 260)][seed % 2], seed)
        inputs = preprocess(image, SMALL)
        torch.cuda.set_sync_debug_mode("error" if seed > 1 else "default")
        try:
            outputs = compiled(*inputs)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        found[seed] = postprocess(outputs, inputs.sizes, image)[0].detections()
        expected[seed] = postprocess(model(*inputs), inputs.sizes, image)[0].detections()
    assert_same(expected, found, precision=precision)
    compiled.set_constant_with_tensor("roi_heads.box_predictor.cls_score.bias", torch.tensor([0] * 5 + [99]))
    assert not compiled(*inputs).count.any()


def test_a_damaged_or_foreign_package_is_refused(package, tmp_path):
    whole, path = package.read_bytes(), tmp_path / "bad.rcnn"
    for contents in (
        b"",
        whole[: len(whole) // 2],
        whole[:-9000] + bytes([whole[-9000] ^ 1]) + whole[-8999:],
    ):
        path.write_bytes(contents)
        with pytest.raises(SamesightError, match=r"bad\.rcnn"):
            load_compiled(path)
    for changes, message in (
        ({"version": 2}, "Upgrade"),
        ({"format": "other"}, "not a compiled model"),
        ({"target": {"device": "cuda:99"}}, "cuda:99"),
    ):
        with pytest.raises(SamesightError, match=message):
            load_compiled(rewritten(package, path, **changes))


def test_wrong_arguments_are_named_before_the_program_sees_them(compiled):
    (images, sizes), buffers = INPUTS, compiled.empty_outputs()
    for call, message in (
        (lambda: compiled(images.float(), sizes), "uint8"),
        (lambda: compiled(images.permute(0, 3, 1, 2), sizes), "uint8"),
        (lambda: compiled(images[:, 1:], sizes), "multiples of 32"),
        (lambda: compiled(images[:0], sizes[:0]), "preprocess"),
        (lambda: compiled(images, sizes[0]), r"\[1, 2\]"),
        (lambda: compiled(images, sizes.flip(1)), "height and width"),
        (lambda: compiled.run_with_tensors(INPUTS, buffers[:4]), "masks"),
        (lambda: compiled.run_with_tensors(INPUTS, compiled.empty_outputs(2)), "buffer for count"),
        (lambda: compiled.set_constant_with_tensor("backbone.nothing", images), "constant_names"),
        (lambda: compiled.set_constant_with_tensor("backbone.fpn_output2.bias", torch.ones(3)), r"is \[32\]"),
    ):
        with pytest.raises(SamesightError, match=message):
            call()
