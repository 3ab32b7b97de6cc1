"""Put each fault of a network into published models that its search was not developed on, and count the causes."""

import argparse
import copy
import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import timm
import torch
from onnx.helper import make_node
from onnxruntime.transformers.float16 import convert_float_to_float16

import samesight
from detectors.benchmarks.trained import add_public_data
from edgetpu.conversion.coral import packed, unpacked
from edgetpu.harness.simulation import kind_of
from samesight.benchmarks.published.catalogue import MODELS
from samesight.benchmarks.published.quantisers import QUANTISERS, Feeds
from samesight.core.words import table
from samesight.diagnosis.causes.network.onnx_editor import set_attributes
from samesight.inputs.images import open_image
from samesight.inputs.preprocess import preprocess
from samesight.models.loading import load_model

_IMAGES = 16
_SETTINGS = {model.name: model.settings for model in MODELS}
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "resize": "crop"}
_NONE = "no fault in the network"


class Case(NamedTuple):
    title: str
    wanted: str
    port: Path
    reference: Path
    settings: Mapping[str, Any] = {}
    against_set: Mapping[str, Any] = {}


def _changed(source: Path, out: Path, change: Callable[[Any], None]) -> Path:
    model = onnx.load(source)
    change(model.graph)
    onnx.save(model, out)
    return out


def _constant(graph: Any, name: str, values: Any) -> str:
    graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return name


def _decode_yolox(graph: Any) -> None:
    """Boxes in pixels, as YOLOX's own export gives with --decode_in_inference."""
    cells = [
        (x, y, stride) for stride in (8, 16, 32) for y in range(416 // stride) for x in range(416 // stride)
    ]
    grid, strides = np.split(np.array(cells, np.float32), [2], axis=1)
    output, graph.node[-1].output[0] = graph.output[0].name, "raw"
    graph.node.extend(
        [
            make_node("Split", ["raw"], ["xy", "wh", "scores"], "split", axis=2, split=[2, 2, 81]),
            make_node("Add", ["xy", _constant(graph, "grid", grid)], ["cells"], "add"),
            make_node("Mul", ["cells", _constant(graph, "strides", strides)], ["centres"], "place"),
            make_node("Exp", ["wh"], ["grown"], "exp"),
            make_node("Mul", ["grown", "strides"], ["sizes"], "size"),
            make_node("Concat", ["centres", "sizes", "scores"], [output], "join", axis=2),
        ]
    )


def _decode_nanodet(graph: Any) -> None:
    """Into YOLOv8's layout. Each edge's distance from its cell's centre is the mean of a distribution over 8 bins."""
    cells = [
        (x, y, stride) for stride in (8, 16, 32) for y in range(320 // stride) for x in range(320 // stride)
    ]
    grid, strides = np.split(np.array(cells, np.float32), [2], axis=1)
    shapes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in graph.output
    }
    names = sorted(shapes, key=lambda name: -shapes[name][1])
    to_box = np.array([[-0.5, 0, 1, 0], [0, -0.5, 0, 1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]], np.float32)
    means = np.kron(to_box, np.arange(8, dtype=np.float32)[:, None])
    centres = np.pad((grid + 0.5) * strides, [(0, 0), (0, 2)])
    steps: list[tuple[str, list[str], str, dict[str, Any]]] = [
        ("Concat", [name for name in names if shapes[name][2] == 80], "scores", {"axis": 1}),
        ("Concat", [name for name in names if shapes[name][2] == 32], "logits", {"axis": 1}),
        ("Reshape", ["logits", _constant(graph, "by_edge", [-1, 8])], "edges", {}),
        ("Softmax", ["edges"], "bins", {"axis": 1}),
        ("Reshape", ["bins", _constant(graph, "by_cell", [1, -1, 32])], "rows", {}),
        ("MatMul", ["rows", _constant(graph, "means", means)], "in_cells", {}),
        ("Mul", ["in_cells", _constant(graph, "strides", strides)], "in_pixels", {}),
        ("Add", ["in_pixels", _constant(graph, "centres", centres)], "boxes", {}),
        ("Concat", ["boxes", "scores"], "joined", {"axis": 2}),
        ("Transpose", ["joined"], "table", {"perm": [0, 2, 1]}),
    ]
    graph.node.extend(make_node(kind, read, [name], name, **own) for kind, read, name, own in steps)
    del graph.output[:]
    graph.output.append(
        onnx.helper.make_tensor_value_info("table", onnx.TensorProto.FLOAT, [1, 84, len(cells)])
    )


def _other_attribute(graph: Any) -> None:
    resizes = [node for node in graph.node if node.op_type == "Resize"]
    for node in resizes:
        is_linear = any(each.s == b"linear" for each in node.attribute)
        way = "align_corners" if is_linear else "half_pixel"
        set_attributes(node, {"coordinate_transformation_mode": way, "nearest_mode": "ceil"})
    if not resizes:
        padded = [x for x in graph.node if any(a.name == "pads" and a.ints == [1] * 4 for a in x.attribute)]
        set_attributes(padded[len(padded) // 2], {"pads": [0, 0, 2, 2]})


def _loud_layer(graph: Any) -> None:
    """The same function, with one tensor 60,000 times as large, in operators that a CPU runs in fp16."""
    places = [place for place, node in enumerate(graph.node) if node.op_type == "Conv"]
    node = graph.node[places[len(places) // 4]]
    output, node.output[0], gain = node.output[0], "quiet", _constant(graph, "gain", np.float32(60_000))
    added = [
        make_node("Mul", ["quiet", gain], ["loud"], "amplify"),
        make_node("Split", ["loud"], ["upper", "lower"], "split_loud", axis=2),
        make_node("Concat", ["upper", "lower"], ["whole"], "join_loud", axis=2),
        make_node("Div", ["whole", gain], [output], "attenuate"),
    ]
    for each in reversed(added):
        graph.node.insert(places[len(places) // 4] + 1, each)


def _other_weights(graph: Any) -> None:
    name = [node.input[1] for node in graph.node if node.op_type == "Conv"][5]
    tensor = next(each for each in graph.initializer if each.name == name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor) * np.float32(1.5), name))


def _halved(source: Path, out: Path) -> Path:
    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), out)
    return out


def _feeds(path: Path, settings: Mapping[str, Any], data: Path) -> Feeds:
    model: Any = load_model(path, None, None, settings)
    images = map(open_image, sorted((data / "data/coco").glob("*.jpg"))[:_IMAGES])
    return [{model.graph.inputs[0].name: preprocess(image, model.settings)[0]} for image in images]


def _onnx_cases(path: Path, settings: Mapping[str, Any], data: Path, folder: Path) -> Iterator[Case]:
    port, feeds = folder / "port.onnx", _feeds(path, settings, data)
    case = partial(Case, port=port, reference=path, settings=settings)
    for name in ("int8 by tensor", "int8 by channel"):
        QUANTISERS[name](path, port, feeds)
        yield case(name, _NONE)
    swapped = "rgb" if settings.get("channels") == "bgr" else "bgr"
    yield case("int8, fed another channel order", _NONE, against_set={"channels": swapped})
    for title, gain in (("8 times", 8), ("an eighth of", 1 / 8)):
        QUANTISERS["int8 by channel"](path, port, [{k: gain * x for k, x in each.items()} for each in feeds])
        yield case(f"calibrated on {title} the input", "calibration_range")
    _halved(path, port)
    yield case("fp16", _NONE)
    _changed(path, port, _other_weights)
    yield case("one layer's weights too large", _NONE)
    _changed(path, port, _other_attribute)
    yield case("another attribute", "operator_attribute")
    loud = _changed(path, folder / "loud.onnx", _loud_layer)
    yield Case("fp16 with a loud layer", "fp16_overflow", _halved(loud, port), loud, settings)


def _yolox(data: Path, folder: Path) -> Iterator[Case]:
    path, settings = data / "zoo/yolox-nano/yolox_nano.onnx", _SETTINGS["YOLOX-nano"]
    yield from _onnx_cases(path, settings, data, folder)
    yield _all_in_int8(
        _changed(path, folder / "decoded.onnx", _decode_yolox), {**settings, "decoder": "yolov5"}, data
    )


def _nanodet(data: Path, folder: Path) -> Iterator[Case]:
    path, settings = data / "zoo/nanodet-m/nanodet_m_320.onnx", _SETTINGS["NanoDet-m"]
    yield from _onnx_cases(path, settings, data, folder)
    yield _all_in_int8(
        _changed(path, folder / "decoded.onnx", _decode_nanodet), {**settings, "decoder": "yolov8"}, data
    )


def _all_in_int8(path: Path, settings: Mapping[str, Any], data: Path) -> Case:
    quantise: Any = QUANTISERS["int8 by channel"]
    port = path.with_name("port.onnx")
    quantise(path, port, _feeds(path, settings, data), op_types_to_quantize=None)
    return Case("all of it in int8, with its boxes decoded", "shared_output_scale", port, path, settings)


def _regnet(data: Path, folder: Path) -> Iterator[Case]:
    module, path = (
        timm.create_model("regnety_002.pycls_in1k", pretrained=True, drop_rate=0.2),
        folder / "model.onnx",
    )
    export = partial(torch.onnx.export, args=(torch.randn(1, 3, 224, 224),), opset_version=17, dynamo=False)
    export(module.eval(), f=path)
    yield from _onnx_cases(path, _IMAGENET, data, folder)
    as_it_is: dict[str, Any] = {"training": torch.onnx.TrainingMode.PRESERVE, "do_constant_folding": False}
    for title, part in (("all", ""), ("one stage", "s3"), ("dropout", "head")):
        trained = copy.deepcopy(module)
        trained.get_submodule(part).train()
        export(trained, f=folder / "port.onnx", **as_it_is)
        yield Case(f"{title} in training mode", "training_mode", folder / "port.onnx", path, _IMAGENET)


def _with_wider_input(source: Path, out: Path, factor: int) -> Path:
    model = unpacked(source.read_bytes())
    graph = model.subgraphs[0]
    graph.tensors[graph.inputs[0]].quantization.scale = (
        graph.tensors[graph.inputs[0]].quantization.scale * factor
    )
    for operator in graph.operators:
        is_first_layer = kind_of(model, operator) == "CONV_2D"
        tensor = graph.tensors[operator.inputs[2] if is_first_layer else operator.outputs[0]]
        tensor.quantization.scale = tensor.quantization.scale * factor
        if is_first_layer:
            bias = model.buffers[tensor.buffer]
            bias.data = np.rint(bias.data.view(np.int32) / factor).astype(np.int32).view(np.uint8)
            break
    out.write_bytes(packed(model))
    return out


def _tflite(data: Path, folder: Path) -> Iterator[Case]:
    for model in (each for each in MODELS if each.name in ("YOLOv5n", "MLPerf Tiny's MobileNet")):
        reference, port = data / model.source, data / str(model.own_ports[0].file)
        settings = {"scale": 255}
        yield Case(f"{model.name}, published int8", _NONE, port, reference, settings)
        wider = _with_wider_input(port, folder / "port.tflite", 32)
        yield Case(f"{model.name}, a wider input", "calibration_range", wider, reference, settings)
    path = data / "zoo/deeplabv3/lite-model_deeplabv3_1_metadata_2.tflite"
    deeplab = unpacked(path.read_bytes())
    for operator in (x for x in deeplab.subgraphs[0].operators if kind_of(deeplab, x) == "RESIZE_BILINEAR"):
        operator.builtinOptions.alignCorners = False
    (folder / "port.tflite").write_bytes(packed(deeplab))
    yield Case("DeepLabv3, corners not aligned", "operator_attribute", folder / "port.tflite", path)


_SUITES = {"YOLOX-nano": _yolox, "NanoDet-m": _nanodet, "RegNetY": _regnet, "TFLite": _tflite}
_OUTCOMES = ("right", 'judged "same"', "missed", "wrong")


def _outcome(case: Case, images: list[Path], threads: int) -> str:
    verdict = samesight.check(
        case.reference,
        images,
        against=case.port,
        against_set=case.against_set,
        threads=threads,
        **case.settings,
    )
    named = [cause.id for cause in verdict.causes if cause.part == "network"]
    loss = f", loss {verdict.loss.estimate:.0f}%" if verdict.loss else ""
    print(f"  {case.title}: {verdict.status}{loss}, {[cause.id for cause in verdict.causes]}", flush=True)
    if named:
        return "right" if named == [case.wanted] else "wrong"
    return "right" if case.wanted == _NONE else _OUTCOMES[1] if verdict.same else "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_public_data(parser)
    parser.add_argument("--only", choices=_SUITES, nargs="+", default=list(_SUITES))
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    images = sorted((options.public_data / "zoo/photos").glob("*.jpg"))[-_IMAGES:]
    counts: dict[str, Counter[str]] = {}
    for name in options.only:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for case in _SUITES[name](options.public_data, Path(folder)):
                counts.setdefault(case.wanted, Counter())[_outcome(case, images, options.threads)] += 1
    rows = [
        [wanted, str(own.total()), *(str(own[each]) for each in _OUTCOMES)] for wanted, own in counts.items()
    ]
    print(table([["", "cases", *_OUTCOMES], *rows]))


if __name__ == "__main__":
    main()
