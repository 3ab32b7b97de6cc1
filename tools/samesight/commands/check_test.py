import json

import pytest
import torch

import samesight
from samesight.cli import main
from samesight.tasks.detections.coco import to_coco
from samesight.testing import toy_yolo
from samesight.testing.toy_models import Queries
from testkit.toy_images import write_images

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
MODEL = "samesight.testing.toy_models:Queries"


class TakesBytes(torch.nn.Module):
    """A port with the preprocessing in its graph."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        scaled = (pixels / 255 - torch.tensor(IMAGENET["mean"])) / torch.tensor(IMAGENET["std"])
        return self.model(scaled.permute(0, 3, 1, 2))


def seeded(build=Queries):
    torch.manual_seed(0)
    return build().eval()


def exported(module, path, example):
    torch.onnx.export(module.eval(), (example,), path, verbose=False)
    return path


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(
        tmp_path_factory.mktemp("images"), [(40 + 3 * step, 70 - 2 * step) for step in range(12)]
    )


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    return exported(seeded(), tmp_path_factory.mktemp("port") / "port.onnx", torch.zeros(1, 3, 48, 48))


@pytest.mark.parametrize("on", [None, "onnxruntime", "openvino"])
def test_a_sound_port_is_the_same_and_is_run_without_more_rounding(images, port, on):
    verdict = samesight.check(MODEL, images, against=port, on=on, size=48, **IMAGENET)
    assert verdict.same, str(verdict)
    assert (verdict.reference.runner, verdict.candidate.model, verdict.precision) == (
        "torch",
        str(port),
        "fp32",
    )


@pytest.mark.parametrize(
    ("flags", "status"),
    [([], 0), (["channels=bgr"], 1), (["scale=1"], 1), (["resize=crop"], 1), (["colour=bgr"], 2)],
)
def test_a_setting_for_the_port_alone_decides_the_exit_status(images, port, flags, status):
    command = ["check", MODEL, *map(str, images), "--size", "48", "--against", str(port), "--quiet"]
    assert main([*command, *(f"--against-set={flag}" for flag in flags)]) == status


def test_a_port_that_takes_bytes_is_not_normalised_twice(tmp_path, images):
    port = exported(
        TakesBytes(seeded()), tmp_path / "port.onnx", torch.zeros(1, 48, 48, 3, dtype=torch.uint8)
    )
    verdict = samesight.check(MODEL, images, against=port, size=48, **IMAGENET)
    assert verdict.same, str(verdict)


def test_a_port_in_half_precision_gets_its_tolerances(tmp_path, images):
    port = exported(seeded().half(), tmp_path / "port.onnx", torch.zeros(1, 3, 48, 48).half())
    verdict = samesight.check(MODEL, images, against=port, size=48)
    assert verdict.same, str(verdict)
    assert verdict.precision == "fp16"


def test_a_port_may_have_another_head(images):
    # With NMS turned off, the raw head gives what the end-to-end one does.
    raw, final = seeded(toy_yolo.V8), seeded(toy_yolo.EndToEnd)
    for original, port in ((raw, final), (final, raw)):
        verdict = samesight.check(original, images, against=port, on="torch", size=64, nms_iou=1)
        assert verdict.same, str(verdict)


def test_an_onnx_model_has_its_reference_on_onnxruntime(images, port):
    verdict = samesight.check(port, images, on="openvino")
    assert verdict.same, str(verdict)
    assert (verdict.reference.runner, verdict.candidate.runner) == ("onnxruntime", "openvino")


def test_a_bad_image_withholds_the_verdict_and_the_others_are_compared(tmp_path, images):
    (tmp_path / "bad.png").touch()
    verdict = samesight.check(MODEL, [tmp_path / "bad.png", *images], on="torch")
    assert (verdict.exit_status, list(verdict.skipped), len(verdict.findings)) == (2, ["bad"], len(images))


def test_a_port_with_another_kind_of_result_is_an_error(images):
    with pytest.raises(samesight.SamesightError, match=r"holds detections.*holds classes"):
        samesight.check(MODEL, images, against="samesight.testing.toy_models:Classifier", on="torch")


def test_settings_for_a_port_need_a_port(images):
    with pytest.raises(samesight.SamesightError, match="Name that with --against"):
        samesight.check(MODEL, images, against_set={"channels": "bgr"})


@pytest.mark.parametrize("images_in_a_part", [500, 4])
def test_annotations_give_both_sides_ap(images, tmp_path, monkeypatch, images_in_a_part):
    monkeypatch.setattr("samesight.datasets.parts._MOST_IMAGES", images_in_a_part)
    monkeypatch.setattr("samesight.datasets.parts._FEWEST_IMAGES", 4)
    seen = samesight.run(MODEL, images, on="torch")
    numbers = {key: 900 - n for n, key in enumerate(seen.images)}
    truth = {
        "images": [{"id": numbers[key], "file_name": image.path} for key, image in seen.images.items()],
        "annotations": [row | {"image_id": numbers[row["image_id"]]} for row in to_coco(seen.by_image)],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    accuracy = samesight.check(MODEL, images, on="torch", annotations=tmp_path / "truth.json").accuracy
    assert (accuracy.images, accuracy.images_by) == (12, "file name")
    assert accuracy.reference.boxes["ap"] == accuracy.candidate.boxes["ap"] == pytest.approx(1)
