import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import samesight
from samesight.core.summary import layer_lines
from samesight.core.trail import Layer
from samesight.diagnosis.layers.finding import find_layer
from samesight.diagnosis.layers.measuring import measure
from samesight.diagnosis.layers.search import follow
from samesight.diagnosis.layers.stages import stages_of
from samesight.models.loading import load_model, load_pair
from samesight.runners.choice import named_target
from samesight.sides.pipeline import Pipeline
from testkit.toy_images import write_images

DEPTH = 6


def trail_of(tmp_path, model, on, against=None, save=None, precision=None):
    [image] = write_images(tmp_path, [(24, 16)])
    original = load_model(model, None, None, {"decoder": "tensors"})
    original, port = load_pair(original, against, {}) if against else (original, original)
    with Pipeline(port, named_target(on, "cpu", 1, port.graph)) as pipeline:
        pipeline.build([image])
        return find_layer(
            original, port, pipeline.runner, image, precision or pipeline.target.precision, save
        )


def chain(path, change=lambda model: None, prefix="", gains=()):
    """Convolutions and ReLUs, with a shortcut from the second to the end."""
    random, nodes, weights, last = np.random.default_rng(0), [], [], "x"
    for index in range(DEPTH):
        values = (
            np.abs(random.normal(size=(3 + index + 1, 3 + index, 1, 1))) * dict(gains).get(index, 1) - 0.2
        )
        weights.append(
            onnx.numpy_helper.from_array(values.astype("f"), f"{prefix}block{index // 2}.conv{index}.weight")
        )
        nodes.append(onnx.helper.make_node("Conv", [last, weights[-1].name], [f"{prefix}c{index}"]))
        nodes.append(
            onnx.helper.make_node(
                "Relu", [f"{prefix}c{index}"], [last := f"{prefix}r{index}"], f"relu{index}"
            )
        )
    nodes.append(onnx.helper.make_node("Concat", [last, f"{prefix}r1"], ["y"], "join", axis=1))
    ends = [
        [onnx.helper.make_tensor_value_info(name, 1, [1, count, "H", "W"])]
        for name, count in (("x", 3), ("y", 14))
    ]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "chain", *ends, weights),
        ir_version=9,
        opset_imports=[onnx.helper.make_opsetid("", 18)],
    )
    change(model)
    onnx.save(model, path)
    return path


def swap_relu(model):
    model.graph.node[7].op_type = "Tanh"


def swap_last_relu(model):
    model.graph.node[11].op_type = "Tanh"


def quantise_narrowly(model):
    for name, values in (("scale", np.float32(0.001)), ("zero", np.uint8(0))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(values), name))
    model.graph.node[6].input[0] = "rounded"
    model.graph.node.insert(
        6, onnx.helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["rounded"])
    )
    model.graph.node.insert(6, onnx.helper.make_node("QuantizeLinear", ["r2", "scale", "zero"], ["codes"]))


@pytest.mark.parametrize(
    ("port", "on", "layer", "problem"),
    [
        ({"gains": {2: 1.1}}, "onnxruntime", ("block1.conv2", "Conv", "block1"), ""),
        ({"gains": {2: 1.1, 4: 3}}, "openvino", ("block1.conv2", "Conv", "block1"), ""),
        ({"gains": {4: 1.1}, "prefix": "other_"}, "onnxruntime", ("block2.conv4", "Conv", "block2"), ""),
        ({"change": swap_relu}, "onnxruntime", ("relu3", "Relu", "block1"), ""),
        ({"change": swap_last_relu}, "onnxruntime", ("relu5", "Relu", "block2"), ""),
        ({"change": quantise_narrowly}, "onnxruntime", ("relu2", "Relu", "block1"), "saturated"),
        ({"gains": {3: np.nan}}, "onnxruntime", ("block1.conv3", "Conv", "block1"), "nan"),
    ],
)
def test_the_first_faulty_layer_is_named_and_taints_no_other(tmp_path, port, on, layer, problem):
    trail = trail_of(tmp_path, chain(tmp_path / "a.onnx"), on, chain(tmp_path / "b.onnx", **port))
    assert (trail.first[:3], trail.departure.problem, trail.hidden, trail.runs) == (layer, problem, False, 2)
    assert sum(found.error > trail.tolerance for found in trail.measures) == len(port.get("gains", [0]))


@pytest.mark.parametrize("on", ["onnxruntime", "onnxruntime:fp16"])
def test_a_sound_port_has_no_such_layer(tmp_path, on):
    trail = trail_of(tmp_path, chain(tmp_path / "a.onnx"), on)
    assert (trail.subgraph, trail.problems, len(trail.layers)) == (None, [], 2 * DEPTH + 1)


def test_an_overflow_is_saved_with_a_test_that_fails_until_it_is_fixed(tmp_path):
    folder = tmp_path / "report"
    trail = trail_of(
        tmp_path, chain(tmp_path / "a.onnx", gains={2: 300, 3: 300}), "onnxruntime:fp16", save=folder
    )
    # Where the CPU has no fp16 convolution, ONNX Runtime first rounds at the ReLU.
    assert (trail.first.name in ("block1.conv3", "relu3"), trail.departure.problem) == (True, "overflow")
    assert [node.op_type for node in onnx.load(folder / "piece.onnx").graph.node] == [trail.first.kind]
    command = [
        sys.executable,
        "-c",
        "import test_piece as t; t.test_the_subgraph_gives_what_the_reference_does()",
    ]
    failed = subprocess.run(
        command, env={"PYTHONPATH": ":".join([str(folder), *sys.path])}, capture_output=True, text=True
    )
    assert (
        f"AssertionError: On onnxruntime:fp16, {trail.first.name} ({trail.first.kind}) overflows"
        in failed.stderr
    )
    (folder / "piece.json").write_text((folder / "piece.json").read_text().replace("fp16", "fp32"))
    samesight.assert_piece(folder)


class Loud(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.body, self.head = (
            nn.Conv2d(3, 4, 1),
            nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU(True)),
            nn.Linear(4, 2),
        )
        self.stem.weight.data.fill_(300)
        self.body[0].weight.data.fill_(300)

    def forward(self, image):
        return self.head(
            self.body(self.stem(image)).permute(0, 2, 3, 1).permute(0, 3, 1, 2).view(4, -1).T / 1e6
        )


def test_a_torch_module_against_itself_in_half_precision(tmp_path):
    trail = trail_of(tmp_path, Loud(), "torch:fp16", save=tmp_path / "report")
    assert (trail.first[:2], trail.departure.problem) == (("body.0", "conv2d"), "overflow")
    with pytest.raises(AssertionError, match=r"body\.0 \(conv2d\) overflows"):
        samesight.assert_piece(tmp_path / "report")
    assert trail_of(tmp_path, Loud(), "torch:bf16").subgraph is None


def test_an_overflow_under_autocast_is_a_cause(tmp_path):
    verdict = samesight.check(
        Loud(), write_images(tmp_path), on="torch:fp16", device="cpu", decoder="tensors"
    )
    [cause] = verdict.causes
    assert (cause.id, cause.complete, cause.details["node"].endswith("body.0")) == (
        "fp16_overflow",
        True,
        True,
    )


def test_a_torch_module_against_its_onnx_form(tmp_path):
    assert trail_of(tmp_path, Loud(), "onnxruntime").subgraph is None
    port = Loud().eval()
    port.body[0].bias.data += 1e5
    torch.onnx.export(port, (torch.zeros(1, 3, 16, 24),), tmp_path / "port.onnx", dynamo=False)
    assert trail_of(tmp_path, Loud(), "onnxruntime", tmp_path / "port.onnx").first.name.endswith("body.0")


@pytest.mark.manual
def test_a_torch_module_against_its_compiled_form(tmp_path):
    assert trail_of(tmp_path, Loud(), "compiled:fp16").first.name == "body.0"


class Fusing:
    """A runtime whose fused kernel for some layers is wrong, and which fuses none whose output is exposed."""

    can_join = True

    def __init__(self, depth, fused, refused=()):
        self.layers, self.fused, self.refused = (
            [Layer(str(index), "", "") for index in range(depth)],
            fused,
            refused,
        )

    def expected(self, index):
        return np.ones(4)

    def apart(self, start, end):
        if any(start <= index < end for index in self.refused):
            raise RuntimeError("unsupported")
        return dict.fromkeys(range(start, end), np.ones(4))

    def joined(self, start, end):
        return {end - 1: np.ones(4) * (2 if start <= self.fused[0] and self.fused[-1] < end else 1)}


@given(st.integers(2, 1000), st.integers(0, 1000), st.integers(2, 5))
def test_a_fault_that_exposure_hides_is_found_in_logarithmically_many_runs(depth, start, length):
    fused = range(start % (depth - 1), min(start % (depth - 1) + length, depth))
    trail = follow(Fusing(depth, fused), "fp32", "")
    assert (trail.subgraph, trail.hidden) == (fused, True)
    assert trail.runs <= 3 + 2 * np.ceil(np.log2(depth))


def test_the_summary_never_says_that_a_port_which_differs_has_sound_layers():
    [line, _] = layer_lines(follow(Fusing(20, [99]), "fp32", "a.png"))
    assert line == "No single layer of 20 was shown to be at fault, on the image a.png."


def test_a_layer_that_cannot_run_by_itself_is_named_and_the_rest_are_compared():
    trail = follow(Fusing(20, [99], refused=[7]), "fp32", "")
    assert np.isnan([found.error for found in trail.measures]).nonzero()[0].tolist() == [7]
    assert trail.notes == ["The runner cannot run these layers by themselves: 7."]


def test_masks_and_reordered_choices_are_no_error():
    assert measure(np.float32([-np.inf, -3.4e38, 1]), np.float32([-65504, -np.inf, 1])).error == 0
    assert measure(np.array([3, 1, 2, 9]), np.array([1, 3, 2, 9])).error == 0
    assert measure(np.array([3, 1, 2, 9]), np.array([1, 3, 2, 8])).error == 0.25


def test_no_stage_holds_most_of_the_layers():
    paths = ["", "net.body.a.conv", "", "net.body.b.conv", "net.head.fc", "net.head.fc"]
    assert stages_of(paths) == ["body.a", "body.a", "body.a", "body.b", "head", "head"]


def test_a_backbone_that_lost_its_names_does_not_take_its_necks():
    assert stages_of([""] * 20 + ["fpn.conv", "", "head.fc"]) == ["unnamed"] * 20 + ["fpn", "fpn", "head"]
