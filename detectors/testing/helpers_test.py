import importlib
import io
import sys
import unittest
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from detectors import Instances, load_config, preprocess, testing
from detectors.fixtures.seeded import SMALL, picture, seeded_model
from detectors.model.boxes import decode
from detectors.testing import skipping
from samesight import SamesightError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Boxes:
    """As Detectron2 wraps them."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __len__(self):
        return len(self.tensor)


def instances(size=(40, 60), **changes):
    fields = {
        "pred_boxes": torch.tensor([[1.0, 2, 30, 40], [5, 5, 9, 9]]),
        "scores": torch.tensor([0.5, 0.25]),
        "pred_classes": torch.tensor([3, 4]),
    }
    return Instances(size, **{name: x for name, x in (fields | changes).items() if x is not None})


def test_a_zoo_name_gives_a_model_that_runs_on_the_photograph():
    model = testing.get_model_no_weights("COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml")
    small = load_config(model.config, {"INPUT.MIN_SIZE_TEST": 64, "MODEL.RPN.POST_NMS_TOPK_TEST": 5})
    assert model(*preprocess(testing.get_sample_coco_image(), small)).boxes.shape == (1, 100, 4)


def test_the_photograph_is_bgr_in_both_forms():
    array, tensor = testing.get_sample_coco_image(tensor=False), testing.get_sample_coco_image()
    assert (array.shape, tensor.dtype) == ((500, 741, 3), torch.uint8)
    assert np.array_equal(tensor.permute(1, 2, 0), array)
    blue, _, red = array[180:230, 350:450].mean((0, 1))
    assert red > 1.5 * blue, "the motorcycle's tank is red"


@given(count=st.integers(0, 50), most=st.integers(3, 5000))
def test_random_boxes_have_area_and_stay_within_bounds(count, most):
    torch.manual_seed(most)
    boxes = testing.random_boxes(count, most)
    assert boxes.shape == (count, 4)
    assert ((boxes >= 1) & (boxes <= most)).all()
    assert (boxes[:, 2:] > boxes[:, :2]).all()


@pytest.mark.parametrize(
    "other",
    [
        instances(pred_boxes=instances().pred_boxes + 9e-4),
        instances(pred_boxes=Boxes(instances().pred_boxes + 9e-4)),
        instances(scores=instances().scores + 4e-6),
    ],
)
def test_instances_within_the_tolerances_pass(other):
    testing.assert_instances_allclose(instances(), other)
    testing.assert_instances_allclose(instances()[:0], instances()[:0])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (instances((40, 61)), "image_size"),
        (instances(scores=None), "Fields are"),
        (instances()[:1], "pred_boxes has shape"),
        (instances(pred_boxes=Boxes(instances().pred_boxes + 1.2e-3)), "pred_boxes differs too much"),
        (instances(scores=instances().scores + 6e-6), "scores differs too much"),
        (instances(scores=torch.tensor([0.5, torch.nan])), "scores differs too much"),
        (instances(pred_classes=torch.tensor([3, 5])), "pred_classes is different"),
    ],
)
def test_instances_beyond_them_fail_by_name(other, message):
    with pytest.raises(AssertionError, match=f"^After export: .*{message}"):
        testing.assert_instances_allclose(instances(), other, msg="After export: ")


def test_a_scripted_models_instances_are_converted():
    fields = {f"_{name}": values for name, values in instances().get_fields().items()}
    names = (*instances().get_fields(), "pred_masks")
    scripted = SimpleNamespace(
        image_size=torch.tensor([40, 60]), _field_names=names, _pred_masks=None, **fields
    )
    assert not testing.convert_scripted_instances(scripted).has("pred_masks")
    testing.assert_instances_allclose(instances(), scripted, size_as_tensor=True)
    with pytest.raises(AssertionError, match="Expected Instances"):
        testing.convert_scripted_instances({})


def test_box_decoding_survives_torchscript():
    inputs = (torch.randn(5, 4), testing.random_boxes(5))
    traced = torch.jit.trace(lambda deltas, boxes: decode(deltas, boxes, SMALL.box_weights), inputs)
    torch.testing.assert_close(
        testing.reload_script_model(traced)(*inputs), decode(*inputs, SMALL.box_weights)
    )


@testing.skipIfUnsupportedMinTorchVersion("2.11")
def test_a_layer_survives_torch_export():
    model = seeded_model()
    pixels = model.normalise(*preprocess(picture(64, 64), SMALL))
    pyramid, stages = model.backbone.fpn_output5, model.backbone.bottom_up(pixels)
    inputs = (model.backbone.fpn_lateral5(stages[-1]),)
    reloaded = testing.reload_exported_model(torch.export.export(pyramid, inputs))
    torch.testing.assert_close(reloaded.module()(*inputs), pyramid(*inputs))


def test_a_config_survives_saving_and_a_lazy_one_needs_detectron2(monkeypatch):
    assert testing.reload_lazy_config(SMALL) == SMALL
    monkeypatch.setitem(sys.modules, "detectron2.config", None)
    with pytest.raises(SamesightError, match="LazyConfig"):
        testing.reload_lazy_config(type("DictConfig", (), {"__module__": "omegaconf.dictconfig"})())


@pytest.mark.parametrize(("shape", "dynamic"), [(["n", None], True), (["n", 3], False), (["n", "3"], False)])
def test_one_fixed_dimension_is_not_dynamic(shape, dynamic):
    free, given = (onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, s) for s in (["n"], shape))
    for inputs, outputs in (([free], [given]), ([given], [free])):
        model = onnx.helper.make_model(onnx.helper.make_graph([], "g", inputs, outputs))
        assert testing.has_dynamic_axes(model) is dynamic


def test_an_operator_is_registered_only_for_an_older_torch():
    def exported():
        file = io.BytesIO()
        torch.onnx.export(torch.nn.Tanh(), (torch.ones(2),), file, opset_version=17, dynamo=False)
        return [node.op_type for node in onnx.load_from_string(file.getvalue()).graph.node]

    for version, operator in (("1.0", "Tanh"), ("99", "Softsign")):
        testing.register_custom_op_onnx_export("::tanh", lambda g, x: g.op("Softsign", x), 17, version)
        assert exported() == [operator]
        testing.unregister_custom_op_onnx_export("::tanh", 17, version)
        assert exported() == ["Tanh"]


def test_versions_compare_as_numbers(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.11.0+cu130")
    versions = ("2.9", "2.11", "2.11.0", "2.11.1", "10")
    assert [testing.min_torch_version(version) for version in versions] == [True, True, True, False, False]


@pytest.mark.parametrize(("ci", "has_gpu", "skipped"), [("1", False, 1), ("1", True, 0), ("", False, 0)])
def test_the_decorators_skip_what_they_should(monkeypatch, ci, has_gpu, skipped):
    with monkeypatch.context() as patched:
        patched.setenv("CI", ci)
        patched.setattr(torch.cuda, "is_available", lambda: has_gpu)
        on_cpu_ci = importlib.reload(skipping).skipIfOnCPUCI

    def skips(decorator, **attributes):
        case = type("Case", (unittest.TestCase,), {"runTest": decorator(lambda self: None), **attributes})
        result = case().run()
        assert result.wasSuccessful()
        return len(result.skipped)

    assert skips(on_cpu_ci) == skipped
    assert [skips(testing.skipIfUnsupportedMinTorchVersion(version)) for version in ("1.8", "99")] == [0, 1]
    assert [skips(testing.skipIfUnsupportedMinOpsetVersion(16, opset)) for opset in (16, 11)] == [0, 1]
    assert skips(testing.skipIfUnsupportedMinOpsetVersion(16, 18), opset_version=11) == 1
