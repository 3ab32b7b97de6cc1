"""Faults that torch's exporter makes, and two exports that have little in common."""

import torch
import torchvision
from torch import nn
from torchvision.models.detection.anchor_utils import AnchorGenerator

import samesight
from samesight.base.quiet import without_warnings
from samesight.testing.seeded_detectors import small_faster_rcnn
from testkit.toy_images import write_images

OPTIONS = {"device": "cpu", "threads": 1}


def exported(module, path, example, opset=17, **options):
    with without_warnings(), torch.no_grad():
        torch.onnx.export(
            module, (example,), path, input_names=["x"], opset_version=opset, dynamo=False, **options
        )
    return path


def seeded(build):
    torch.manual_seed(0)
    return build().eval()


def normed():
    layers = nn.Sequential(
        nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 4, 3), nn.Flatten(2)
    )
    layers[1].weight.data.uniform_(0.5, 2)
    return layers


def test_a_norm_in_training_mode_against_the_module(tmp_path):
    images, example = write_images(tmp_path, [(16, 16)] * 4), torch.randn(1, 3, 16, 16)
    training = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    port = exported(seeded(normed).train(), tmp_path / "port.onnx", example, **training)
    verdict = samesight.explain(seeded(normed), images, against=port, decoder="tensors", **OPTIONS)
    assert [(cause.id, cause.complete, cause.details["node"]) for cause in verdict.causes] == [
        ("training_mode", True, "/1/BatchNormalization")
    ]
    assert "at /0/Conv" not in str(verdict) and "model.eval()" in str(verdict)


def test_a_convolution_is_not_blamed_for_the_norm_that_one_export_has_folded_into_it(tmp_path):
    images, example, port = write_images(tmp_path, [(16, 16)] * 4), torch.zeros(1, 3, 16, 16), seeded(normed)
    port[1].running_var *= 2
    model = exported(seeded(normed), tmp_path / "model.onnx", example)
    port = exported(port, tmp_path / "port.onnx", example, do_constant_folding=False)
    verdict = samesight.explain(model, images, against=port, decoder="tensors", **OPTIONS)
    assert (verdict.trail.first, verdict.causes) == (None, ())
    assert "and the port Conv, BatchNormalization, Relu, from /0/Conv to /2/Relu." in str(verdict)


class Pooler(nn.Module):
    """One head on two levels, as in a feature pyramid, and RoIAlign with its half pixel."""

    def __init__(self):
        super().__init__()
        self.stem, self.head, self.last = nn.Conv2d(3, 4, 4, 4), nn.Conv2d(4, 4, 3, 1, 1), nn.Linear(16, 3)

    def forward(self, image):
        fine = self.stem(image)
        coarse = self.head(nn.functional.max_pool2d(fine, 2)).mean((2, 3), keepdim=True)
        boxes = torch.tensor([[0.0, 2, 3, 20, 17], [0, 9, 1, 30, 28]])
        pooled = torchvision.ops.roi_align(self.head(fine) + coarse, boxes, 2, 0.25, 2, aligned=True)
        return self.last(pooled.flatten(1))[None]


def test_roi_align_at_an_opset_that_cannot_align(tmp_path):
    images = write_images(tmp_path, [(32, 32)] * 4)
    port = exported(seeded(Pooler), tmp_path / "port.onnx", torch.zeros(1, 3, 32, 32), opset=11)
    # With no export of the reference to read, the usual values are tried.
    for command in (samesight.check, samesight.explain):
        verdict = command(seeded(Pooler), images, against=port, decoder="tensors", **OPTIONS)
        [cause] = verdict.causes
        [found] = cause.details["attributes"]
        assert (found["operator"], found["port"], found["reference"]) == (
            "RoiAlign",
            "output_half_pixel",
            "half_pixel",
        )
        assert cause.complete and "opset_version=16" in cause.text
    assert verdict.trail.first.kind == "RoiAlign"


def detector_port(detector, path, opset):
    free = {"dynamic_axes": {"x": [2, 3]}, "output_names": ["boxes", "labels", "scores"]}
    return exported(detector, path, torch.rand(1, 3, 96, 96), opset, **free)


def test_other_anchors_are_laid_on_no_layer_with_weights(tmp_path):
    images, port = write_images(tmp_path, [(96, 96)] * 3), seeded(small_faster_rcnn)
    port.rpn.anchor_generator = AnchorGenerator(((12, 56),), ((1.0,),))
    port = detector_port(port, tmp_path / "port.onnx", 11)
    verdict = samesight.explain(seeded(small_faster_rcnn), images, against=port, min_score=0.1, **OPTIONS)
    first = verdict.trail.first
    assert verdict.trail.subgraph and not [cause for cause in verdict.causes if cause.part == "network"]
    assert first is None or (first.kind not in ("Conv", "Gemm") and "rpn" in first.name), str(verdict)


def test_a_size_that_the_trace_rounds_otherwise_than_the_module(tmp_path):
    images, detector = write_images(tmp_path, [(352, 230)] * 3), seeded(small_faster_rcnn)
    detector.transform.min_size, detector.transform.max_size = (320,), 640
    port = detector_port(detector, tmp_path / "port.onnx", 11)
    trail = samesight.explain(detector, images, against=port, min_score=0.1, **OPTIONS).trail
    assert (trail.first.kind, trail.departure.detail) == (
        "Resize",
        "is [1, 3, 319, 489] in place of [1, 3, 320, 489]",
    )


def test_the_first_layer_is_not_blamed_for_its_input(tmp_path):
    images = write_images(tmp_path, [(16, 16)] * 4)
    model = exported(seeded(normed), tmp_path / "model.onnx", torch.zeros(1, 3, 16, 16))
    verdict = samesight.explain(
        model,
        images,
        against=model,
        against_set={"channels": "bgr"},
        causes=False,
        decoder="tensors",
        **OPTIONS,
    )
    assert verdict.trail.first is None and "The difference starts at the input" in str(verdict)
