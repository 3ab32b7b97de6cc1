"""A Q/DQ graph as OpenVINO's own files."""

import ast
import io
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import onnx
import yaml

METADATA = "metadata.yaml"


def as_ir(model: onnx.ModelProto, path: Path) -> dict[Path, bytes]:
    """The contents of the .xml at this path, of its .bin, and of the metadata that Ultralytics reads beside them."""
    import openvino

    converted = openvino.convert_model(io.BytesIO(model.SerializeToString()))
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    for key, value in metadata.items():
        converted.set_rt_info(value, ["framework", key])
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "model.xml")
        # In fp16 the scales and the biases would be others than those that were calibrated.
        openvino.save_model(converted, draft, compress_to_fp16=False)
        contents = {
            path: _compact(draft.read_bytes()),
            path.with_suffix(".bin"): draft.with_suffix(".bin").read_bytes(),
        }
    if {"names", "stride"} <= metadata.keys():
        own = {key: _literal(value) for key, value in metadata.items() if not key.startswith("samesight.")}
        contents[path.with_name(METADATA)] = yaml.safe_dump(own, sort_keys=False, allow_unicode=True).encode()
    return contents


def _compact(text: bytes) -> bytes:
    """The same graph, without what OpenVINO works out again as it reads. That is a sixth of a small float model."""
    net = ElementTree.fromstring(text)
    layers, edges = net.findall("layers/layer"), net.findall("edges/edge")
    results = {layer.get("id") for layer in layers if layer.get("type") == "Result"}
    ends = results | {edge.get("from-layer") for edge in edges if edge.get("to-layer") in results}
    constants: dict[bytes, str] = {}
    merged: dict[str, str] = {}
    for layer in layers:
        number = layer.attrib["id"]
        if number in ends or layer.get("type") == "Parameter" or layer.find(".//layers") is not None:
            continue
        for port in layer.iter("port"):
            port[:] = [child for child in port if child.tag != "dim"]
            port.attrib.pop("names", None)
        for port in layer.findall("input/port"):
            port.attrib.pop("precision", None)
        if layer.get("type") == "Const":
            layer.set("name", f"c{number}")
            merged[number] = constants.setdefault(b"".join(map(ElementTree.tostring, layer)), number)
    for parent in net.findall("layers"):
        parent[:] = [layer for layer in layers if merged.get(number := layer.attrib["id"], number) == number]
    for edge in edges:
        edge.set("from-layer", merged.get(edge.attrib["from-layer"], edge.attrib["from-layer"]))
    for element in net.iter():
        element.text, element.tail = (element.text or "").strip(), None
    return b'<?xml version="1.0"?>\n' + bytes(ElementTree.tostring(net, "utf-8")).replace(b" />", b"/>")


def _literal(text: str) -> Any:
    """In ONNX, Ultralytics stores each value as Python prints it."""
    try:
        value = ast.literal_eval(text)
        yaml.safe_dump(value)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, yaml.YAMLError):
        return text
    return value
