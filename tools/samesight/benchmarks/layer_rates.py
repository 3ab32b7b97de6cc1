"""Put one fault at a time into a layer of real models, and count how often the search names that layer."""

import argparse
import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import samesight
from detectors.benchmarks.trained import add_public_data, trained
from edgetpu.conversion.coral import packed, unpacked
from edgetpu.harness.layers import TfliteNetwork
from samesight.core.trail import Trail
from samesight.core.words import table
from samesight.diagnosis.layers.finding import find_layer
from samesight.models.loading import load_model, load_pair
from samesight.runners.choice import named_target
from samesight.sides.pipeline import Pipeline
from testkit.inputs import model_folder

_SSD = "data/coral/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
# It keeps a search to seconds.
_SHORT_SIDE = 320
Fault = Callable[[Any, dict[str, Any]], None]


def _attribute(name: str, value: Callable[[Any], Any]) -> Fault:
    def change(node: Any, weights: dict[str, Any]) -> None:
        [own] = [each for each in node.attribute if each.name == name]
        own.CopyFrom(onnx.helper.make_attribute(name, value(onnx.helper.get_attribute_value(own))))

    return change


def _weights(place: int, changed: Callable[[Any], Any]) -> Fault:
    def change(node: Any, weights: dict[str, Any]) -> None:
        tensor = weights[node.input[place]]
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(changed(onnx.numpy_helper.to_array(tensor)), tensor.name)
        )

    return change


def _operator(name: str) -> Fault:
    return lambda node, weights: setattr(node, "op_type", name)


def _is_wide(node: Any) -> bool:
    return any(each.name == "pads" and any(each.ints) for each in node.attribute)


# The operator, which of its nodes can have the fault, and the fault.
_ONNX_FAULTS: dict[str, tuple[str, Callable[[Any], bool], Fault]] = {
    "weights 2% too large": ("Conv", bool, _weights(1, lambda x: x * np.float32(1.02))),
    "weights in 4 bits": (
        "Conv",
        bool,
        _weights(1, lambda x: np.round(x / np.abs(x).max() * 7) * np.abs(x).max() / 7),
    ),
    "input channels reversed": ("Conv", bool, _weights(1, lambda x: x[:, ::-1])),
    "kernel transposed": ("Conv", _is_wide, _weights(1, lambda x: x.swapaxes(2, 3))),
    "bias lost": ("Conv", lambda node: len(node.input) == 3, _weights(2, np.zeros_like)),
    "weights not finite": ("Conv", bool, _weights(1, lambda x: x * np.float32(np.nan))),
    "padded on one side": (
        "Conv",
        _is_wide,
        _attribute("pads", lambda pads: [0, 0, 2 * pads[2], 2 * pads[3]]),
    ),
    "pooling shifted": ("MaxPool", _is_wide, _attribute("pads", lambda pads: [0, 0, 2, 2])),
    "another activation": ("Relu", bool, _operator("Softplus")),
    "activation lost": ("Relu", bool, _operator("Identity")),
    "another epsilon": ("LayerNormalization", bool, _attribute("epsilon", lambda epsilon: 0.1)),
    "softmax on another axis": ("Softmax", bool, _attribute("axis", lambda axis: -2)),
    "RoIAlign unaligned": (
        "RoiAlign",
        bool,
        _attribute("coordinate_transformation_mode", lambda mode: "output_half_pixel"),
    ),
    "NMS on other boxes": ("NonMaxSuppression", bool, _attribute("center_point_box", lambda centred: 1)),
}


def _trail(original: Path, port: Path, image: Path, on: str) -> Trail:
    settings = {"size": _SHORT_SIDE} if original.stem != "resnet" and original.suffix == ".onnx" else {}
    first, second = load_pair(
        load_model(original, None, None, settings), port, {key: str(x) for key, x in settings.items()}
    )
    with Pipeline(second, named_target(on, "cpu", None, second.graph)) as pipeline:
        return find_layer(first, second, pipeline.runner, image, pipeline.target.precision, None)


def _onnx_cases(path: Path, port: Path, random: np.random.Generator) -> Iterator[tuple[str, set[str]]]:
    """Writes each faulty port, and gives its fault with the names of the layer that has it."""
    for title, (operator, suits, change) in _ONNX_FAULTS.items():
        model = onnx.load(path)
        weights = {tensor.name: tensor for tensor in model.graph.initializer}
        nodes = [node for node in model.graph.node if node.op_type == operator and suits(node)]
        if nodes:
            node = nodes[random.integers(len(nodes))]
            change(node, weights)
            onnx.save(model, port)
            yield title, {node.name, *(name.removesuffix(".weight") for name in node.input[1:2])}


def _tflite_cases(path: Path, port: Path, random: np.random.Generator) -> Iterator[tuple[str, set[str]]]:
    for title in ("range too narrow", "weights' scale doubled", "weights' zero point off", "activation lost"):
        model = unpacked(path.read_bytes())
        tensors = model.subgraphs[0].tensors
        rectified = [
            each
            for each in model.subgraphs[0].operators
            if getattr(each.builtinOptions, "fusedActivationFunction", 0)
        ]
        layer = rectified[random.integers(len(rectified))]
        kernel, bias, output = (
            tensors[index].quantization for index in (*layer.inputs[1:], layer.outputs[0])
        )
        if title == "weights' scale doubled":
            kernel.scale, bias.scale = kernel.scale * 2, bias.scale * 2
        elif title == "weights' zero point off":
            kernel.zeroPoint = np.clip(kernel.zeroPoint - 20, 0, 255)
        elif title == "activation lost":
            layer.builtinOptions.fusedActivationFunction, output.zeroPoint = 0, [128]
        else:
            output.scale = output.scale / 4
        for reader in (each for each in model.subgraphs[0].operators if each.inputs[0] == layer.outputs[0]):
            tensors[reader.inputs[2]].quantization.scale = (
                tensors[reader.inputs[1]].quantization.scale * output.scale
            )
        port.write_bytes(packed(model))
        yield title, {TfliteNetwork(str(path), port.parent).name_of(layer.outputs[0])}


def _row(name: str, path: Path, image: Path) -> list[str]:
    is_onnx = path.suffix == ".onnx"
    with tempfile.TemporaryDirectory() as folder:
        port = Path(folder, "port").with_suffix(path.suffix)
        outcomes, runs = [], []
        for title, names in (_onnx_cases if is_onnx else _tflite_cases)(path, port, np.random.default_rng(0)):
            trail = _trail(path, port, image, "onnxruntime" if is_onnx else "litert")
            outcomes.append(
                "none" if trail.first is None else "right" if trail.first.name in names else "wrong"
            )
            runs.append(trail.runs)
            print(f"{name}, {title}: {outcomes[-1]}, {trail.first and trail.first[:3]}", flush=True)
    sound = _trail(path, path, image, "onnxruntime:fp16" if is_onnx else "litert")
    counts = [
        len(sound.layers),
        len(outcomes),
        *map(outcomes.count, ("right", "wrong")),
        math.ceil(np.median(runs)),
    ]
    return [name, *map(str, counts), sound.first.name if sound.first else "none"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_public_data(parser)
    data = parser.parse_args().public_data
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rcnn = trained(data, model_folder("detr"), folder)
        models = {"resnet": model_folder("resnet"), "detr": model_folder("detr"), "rcnn": rcnn.config}
        image = next(iter(rcnn.images.values()))
        rows = [_row("ssd", data / _SSD, image)]
        for name, model in models.items():
            samesight.convert(
                model, out=folder / f"{name}.onnx", weights=rcnn.weights if name == "rcnn" else None
            )
            rows.append(_row(name, folder / f"{name}.onnx", image))
    print(
        table(
            [["", "layers", "faults", "right layer", "wrong layer", "runs", "named in a sound port"], *rows]
        )
    )


if __name__ == "__main__":
    main()
