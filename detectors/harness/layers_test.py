import onnx
import pytest
import torch
from PIL import Image

from detectors.fixtures.seeded import picture, seeded_model
from detectors.harness.exports import cached_export
from samesight.plugin.testing import Pipeline, find_layer, load_model, load_pair, named_target

STAGES = ["preprocessing", "backbone", "FPN", "proposals", "pooling", "box head", "NMS", "masks"]


@pytest.fixture(scope="module")
def export():
    with torch.no_grad():
        return cached_export(seeded_model())[0]


def trail_of(tmp_path, model, on, against=None):
    Image.fromarray(picture(160, 128)).save(tmp_path / "a.png")
    original = load_model(model, None, None, {})
    original, port = load_pair(original, against, {}) if against else (original, original)
    with Pipeline(port, named_target(on, "cpu", None, port.graph)) as pipeline:
        pipeline.build([tmp_path / "a.png"])
        return find_layer(
            original, port, pipeline.runner, tmp_path / "a.png", pipeline.target.precision, None
        )


@pytest.mark.manual
def test_a_sound_export_in_fp16_has_every_stage_and_no_departure(export, tmp_path):
    trail = trail_of(tmp_path, export, "onnxruntime:fp16")
    assert (list(dict.fromkeys(layer.stage for layer in trail.layers)), trail.subgraph) == (STAGES, None)


@pytest.mark.manual
@pytest.mark.parametrize(
    ("kind", "which", "attribute", "value", "stage"),
    [
        ("MaxPool", 0, "pads", [0, 0, 2, 2], "backbone"),
        ("Resize", 0, "mode", "linear", "FPN"),
        ("NonMaxSuppression", 0, "center_point_box", 1, "proposals"),
        ("RoiAlign", 0, "coordinate_transformation_mode", "output_half_pixel", "pooling"),
        ("Gemm", 0, "alpha", 0.9, "box head"),
        ("Softmax", 0, "axis", 0, "NMS"),
        ("RoiAlign", 4, "spatial_scale", 0.2, "masks"),
    ],
)
def test_a_changed_operator_is_found_in_its_stage(export, tmp_path, kind, which, attribute, value, stage):
    model = onnx.load(export)
    node = [node for node in model.graph.node if node.op_type == kind][which]
    [own] = [each for each in node.attribute if each.name == attribute]
    own.CopyFrom(onnx.helper.make_attribute(attribute, value))
    onnx.save(model, tmp_path / "port.onnx")
    first = trail_of(tmp_path, export, "onnxruntime", tmp_path / "port.onnx").first
    assert (first.stage, first.kind) == (stage, kind)


@pytest.mark.parametrize("on", ["torch:fp16", pytest.param("compiled:bf16", marks=pytest.mark.manual)])
def test_the_runners_in_torch_go_layer_by_layer(tmp_path, on):
    with torch.no_grad():
        model = seeded_model()
        model.backbone.fpn_output3.weight *= 1e5
    trail = trail_of(tmp_path, model, on)
    assert list(dict.fromkeys(layer.stage for layer in trail.layers)) == STAGES[1:]
    found = trail.first and (trail.first.name, trail.departure.problem)
    assert found == (("backbone.fpn_output3", "overflow") if on == "torch:fp16" else None)
