"""Inputs that are just past each stated limit, and the commands that must refuse them."""

import gzip
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx.parser
from PIL import Image

from samesight.base.files import MEGABYTE

Writer = Callable[[Path], object]
_DEEP = 100_000
_NETWORK = 'input: "data" input_shape { dim: [1, 3, 8, 8] } layer { name: "a" type: "ReLU" bottom: "data" top: "a" }\n'
_GRAPH = '<ir_version: 8, opset_import: ["" : 17]> g (float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Relu(x) }'
_ROW = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.9}


class Excess(NamedTuple):
    file: str
    write: Writer
    command: str
    """`{}` stands for the file. The other files are those of `write_sound_inputs`."""
    says: str


def write_sound_inputs(folder: Path) -> None:
    (folder / "sound.json").write_text(json.dumps([_ROW]))
    (folder / "sound.prototxt").write_text(_NETWORK)
    (folder / "sound.yaml").write_text("_BASE_: Base-RCNN-FPN.yaml\n")
    (folder / "sound.py").write_text("import torch\n\nbuild = torch.nn.ReLU\n")
    onnx.save(onnx.parser.parse_model(_GRAPH), folder / "sound.onnx")
    Image.new("RGB", (8, 8)).save(folder / "sound.png")


def _over(megabytes: int) -> Writer:
    """A sparse file, which takes no room."""

    def write(path: Path) -> None:
        path.touch()
        os.truncate(path, megabytes * MEGABYTE + 1)

    return write


def _text(*pieces: tuple[str, int]) -> Writer:
    return lambda path: path.write_text("".join(text * count for text, count in pieces))


def _nested(start: str = "", depth: int = _DEEP) -> Writer:
    return _text((start, 1), ("[", depth), ("]", depth))


def _gzipped(path: Path) -> None:
    with gzip.open(path, "wb", 1) as file:
        file.writelines([b" " * MEGABYTE] * 1025)


def _in_members(path: Path) -> None:
    """Its last bytes give the size of one member only."""
    path.write_bytes(gzip.compress(b" " * 16 * MEGABYTE) * 128)


def _field(number: int, content: bytes) -> bytes:
    """One of Protocol Buffers' messages or strings."""
    length, size = bytearray(), len(content)
    while size > 0x7F:
        length.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def _subgraphs(path: Path) -> None:
    graph = b""
    for _ in range(1000):
        graph = _field(1, _field(5, _field(6, graph)))
    path.write_bytes(_field(7, graph))


def _uff_nodes(path: Path) -> None:
    path.write_bytes(_field(4, _field(1, b"main") + _field(2, _field(1, b"node")) * 100_001))


def _aliases(path: Path) -> None:
    levels = (f"A{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    path.write_text("A0: &a0 [1]\n" + "".join(levels))


def _hugging_face(path: Path) -> None:
    path.mkdir()
    (path / "config.json").write_text("{}")
    _over(16384)(path / "model.safetensors")


def _mask(path: Path) -> None:
    path.write_text(json.dumps([_ROW | {"segmentation": {"size": [30_000, 30_000], "counts": "0"}}]))


_COMPARE, _LABELS = "compare sound.json {}", "compare sound.json sound.json --labels {}"
_ANNOTATIONS = "compare sound.json sound.json --annotations {}"
_MODEL, _IMAGE = "run {} sound.png", "run sound.onnx {} --on onnxruntime"
_CONFIG, _PLAN = "run sound.onnx sound.png --config {}", "run sound.onnx sound.png --plan {}"
_LAYER = (
    'layer { name: "conv" type: "Convolution" bottom: "a" top: "b" convolution_param { num_output: 8 } }\n'
)
EXCESSES = {
    "an image's pixels": Excess(
        "wide.png", lambda path: Image.new("1", (15_000, 10_001)).save(path), _IMAGE, "150,000,000 pixels"
    ),
    "an image's file": Excess("large.webp", _over(1024), _IMAGE, "1,024 MB"),
    "results": Excess("large.json", _over(1024), _COMPARE, "1,024 MB"),
    "results, gzipped": Excess("large.json.gz", _gzipped, _COMPARE, "1,024 MB"),
    "results, gzipped in parts": Excess("parts.json.gz", _in_members, _COMPARE, "1,024 MB"),
    "results' nesting": Excess("deep.json", _nested(), _COMPARE, "nested"),
    "a mask": Excess("mask.json", _mask, _COMPARE, "536,870,911 pixels"),
    "annotations": Excess("instances.json", _over(1024), _ANNOTATIONS, "1,024 MB"),
    "annotations' nesting": Excess("deep_instances.json", _nested(), _ANNOTATIONS, "nested"),
    "labels": Excess("labels.txt", _over(64), _LABELS, "64 MB"),
    "labels in YAML": Excess("labels.yaml", _text(("- cat\n", MEGABYTE)), _LABELS, "4 MB"),
    "labels' nesting": Excess("deep_labels.yaml", _nested("names: "), _LABELS, "nested"),
    "settings": Excess("large.toml", _over(1), _CONFIG, "1 MB"),
    "settings' nesting": Excess("deep.toml", _nested("mean = "), _CONFIG, "nested"),
    "settings' dotted keys": Excess("dots.toml", _text(("a.", _DEEP), ("a = 1", 1)), _CONFIG, "nested"),
    "a plan": Excess("plan.json", _over(64), _PLAN, "64 MB"),
    "a plan's nesting": Excess("deep_plan.json", _nested(), _PLAN, "nested"),
    "ONNX": Excess("large.onnx", _over(2047), _MODEL, "2,047 MB"),
    "ONNX's nesting": Excess("deep.onnx", _subgraphs, _MODEL, "as ONNX"),
    "TFLite": Excess("large.tflite", _over(2047), _MODEL, "2,047 MB"),
    "an engine": Excess("large.engine", _over(8192), _MODEL, "8,192 MB"),
    "a prototxt": Excess("large.prototxt", _over(8), _MODEL, "8 MB"),
    "a prototxt's nesting": Excess("deep.prototxt", _text(("a {", _DEEP)), _MODEL, "nested"),
    "a prototxt's layers": Excess("long.prototxt", _text((_LAYER, 80_000)), _MODEL, "20,000 layers"),
    "a caffemodel": Excess(
        "large.caffemodel", _over(2047), "run sound.prototxt sound.png --weights {}", "2,047 MB"
    ),
    "a mean image": Excess("mean.npy", _over(256), "run sound.onnx sound.png --mean-file {}", "256 MB"),
    "UFF": Excess("large.uff", _over(2047), _MODEL, "2,047 MB"),
    "UFF's nodes": Excess("long.uff", _uff_nodes, _MODEL, "100,000 nodes"),
    "a detector's config": Excess("large.yaml", _over(1), _MODEL, "1 MB"),
    "a config's nesting": Excess("deep.yaml", _nested("MODEL: "), _MODEL, "20 levels"),
    "a config's values": Excess("long.yaml", _text(("MODEL:\n", 1), ("- 1\n", 200_000)), _MODEL, "values"),
    "a config's aliases": Excess("aliases.yaml", _aliases, _MODEL, "values"),
    "a detector's checkpoint": Excess(
        "large.pkl", _over(4096), "run sound.yaml sound.png --weights {}", "4,096 MB"
    ),
    "a compiled detector": Excess("large.rcnn", _over(16384), _MODEL, "16,384 MB"),
    "a module's weights": Excess(
        "large.pth", _over(16384), "run sound:build sound.png --weights {}", "16,384 MB"
    ),
    "a Hugging Face folder": Excess("folder", _hugging_face, _MODEL, "16,384 MB"),
}
