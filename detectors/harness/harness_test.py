"""The samesight command on a small Mask R-CNN."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import samesight
from detectors import compile_model, detect_target, postprocess, preprocess
from detectors.config.files import save_config
from detectors.fixtures.seeded import SMALL, picture, seeded_model
from detectors.harness.exports import cached_export
from samesight import SamesightError
from samesight.plugin.system import hardware
from samesight.plugin.testing import fastest_target, load_model, main

SIZES = [(150, 100), (70, 260), (128, 128), (333, 111), (201, 150)]


@pytest.fixture(scope="module")
def model():
    return seeded_model()


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("my detector")
    save_config(SMALL, folder / "config.yaml")
    torch.save({"model": model.state_dict()}, folder / "model.pth")
    (folder / "images").mkdir()
    for seed, size in enumerate(SIZES):
        Image.fromarray(picture(*size, seed)).save(folder / f"images/{seed}.png")
    return folder


@pytest.fixture
def command(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(name, *flags, model=("config.yaml", "--weights", "model.pth")):
        return main([name, *model, "images", *flags]), "".join(capsys.readouterr())

    return run


def test_the_harness_sees_what_the_library_sees(model, folder):
    results = samesight.run(model, folder / "images", on="torch", device="cpu")
    for key, found in results.by_image.items():
        path = folder / f"images/{key}.png"
        inputs = preprocess(path, SMALL)
        [expected] = postprocess(model(*inputs), inputs.sizes, path, rle=True)
        assert len(expected) > 0
        np.testing.assert_allclose(found.boxes, expected.pred_boxes, atol=1e-4)
        assert found.masks == expected.pred_masks_rle


@pytest.mark.thinned(4)
@pytest.mark.parametrize("on", ["compiled", "onnxruntime", "onnxruntime:fp16", "openvino"])
def test_each_runner_gives_the_same(command, on):
    status, said = command("check", "--on", on, "--device", "cpu")
    assert (status, "SAME" in said) == (0, True), said


@pytest.mark.manual
@pytest.mark.parametrize("precision", ["bf16", "fp16", "int8"])
def test_each_precision_runs_and_is_recorded(command, folder, precision):
    assert command("run", "--on", f"compiled:{precision}", "--device", "cpu", "--out", "low.json")[0] == 0
    results = samesight.load_results(folder / "low.json")
    assert (results.precision, all(map(len, results.by_image.values()))) == (precision, True)


def test_int8_is_calibrated_on_the_images_that_are_named(command, folder, monkeypatch):
    seen = []

    def calibrate(model, batches):
        seen.append([sizes.tolist() for _, sizes in batches])
        raise SamesightError("that will do")

    monkeypatch.setattr("detectors.harness.runners.calibrate", calibrate)
    assert command("run", "--on", "compiled:int8")[0] == 2
    assert command("run", "--on", "compiled:int8", "--calibration", "images/2.png")[0] == 2
    assert (len(seen[0]), seen[1]) == (len(SIZES), [[[96, 96]]])
    assert "does not make int8" in command("run", "--on", "torch:int8")[1]


@pytest.mark.manual
def test_an_export_is_a_port_and_a_model(command, model, folder):
    shutil.copy(cached_export(model)[0], folder / "port.onnx")
    assert command("check", "--against", "port.onnx", "--device", "cpu")[0] == 0
    assert (
        command("check", "--against", "port.onnx", "--against-set", "channels=rgb", "--device", "cpu")[0] == 1
    )
    assert command("check", "--on", "openvino", model=["port.onnx"])[0] == 0


def test_a_package_is_a_port_and_a_model(command, model, folder):
    compile_model(model, detect_target("fp32", "cpu"), folder, "small")
    for status, said in (command("check", "--against", "small.rcnn"), command("check", model=["small.rcnn"])):
        assert (status, "small.rcnn on compiled:fp32 (cpu)" in said) == (0, True), said


def test_overrides_change_the_model_and_its_name(command, folder):
    shutil.copy(folder / "model.pth", folder / "Ann's model.pth")
    overrides = [
        "MODEL.WEIGHTS",
        "Ann's model.pth",
        "TEST.DETECTIONS_PER_IMAGE",
        "3",
        "MODEL.MASK_ON",
        "False",
    ]
    status, said = command("run", "--on", "torch", *overrides, "--out", "few.json", model=["config.yaml"])
    assert (status, "TEST.DETECTIONS_PER_IMAGE 3" in said) == (0, True), said
    found = samesight.load_results(folder / "few.json").by_image.values()
    assert [(len(each), each.masks) for each in found] == [(3, None)] * len(SIZES)


def test_bench_times_it(command, folder):
    assert command("bench", "--on", "compiled", "--device", "cpu", "--runs", "1", "--json", "b.json")[0] == 0
    rows = json.loads((folder / "b.json").read_text())["rows"]
    assert [(row["runner"], row["verdict"]) for row in rows] == [
        ("torch:fp32", None),
        ("compiled:fp32", "same"),
    ]


@pytest.mark.parametrize(
    ("flags", "chosen"), [({"avx2"}, "compiled:fp32"), ({"avx512_bf16"}, "compiled:bf16")]
)
def test_the_default_is_compiled_and_never_emulated(model, monkeypatch, flags, chosen):
    monkeypatch.setattr(hardware, "cpu_flags", lambda: flags)
    assert str(fastest_target(load_model(model, None, None, {}).graph, "cpu", None)) == chosen


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["config.yaml"], "no checkpoint was given"),
        (["model.pth"], "--weights model.pth"),
        (["mask_rcnn_R_50_FPN_3x", "--weights", "model.pth"], "does not fit the config"),
        (["COCO-Detection/faster_rcnn_R_50_C4_3x"], "check predict:app.py:detect IMAGES --against"),
        (["config.yaml", "MODEL.ROI_HEADS.NUM_CLASS", "2"], "Did you mean MODEL.ROI_HEADS.NUM_CLASSES"),
        (["config.yaml", "MODEL.MASK_ON", "MODEL.WEIGHTS", "model.pth"], "MODEL.MASK_ON has no value"),
        (["absent.rcnn", "MODEL.MASK_ON", "False"], "absent.rcnn is none"),
        (["absent.rcnn"], "cannot read the package absent.rcnn"),
        (["config.yaml", "--weights", "model.pth", "--layout", "nchw"], "Leave out --layout"),
    ],
)
def test_bad_input_gives_one_message(command, given, message):
    status, said = command("run", "--on", "torch", "-q", model=given)
    assert (status, message in said, len(said.splitlines())) == (2, True, 1), said


@pytest.mark.gpu
@pytest.mark.parametrize("on", ["compiled:fp32", "compiled:fp16"])
def test_it_runs_on_a_gpu(command, on):
    status, said = command("check", "--on", on, "--device", "cuda")
    assert (status, "cuda:0" in said) == (0, True), said
