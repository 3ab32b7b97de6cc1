"""A Q/DQ graph as OpenVINO's own files."""

import ast
import tempfile
from pathlib import Path
from typing import Any

import onnx
import yaml

METADATA = "metadata.yaml"


def as_ir(model: onnx.ModelProto, path: Path) -> dict[Path, bytes]:
    """The contents of the .xml at this path, of its .bin, and of the metadata that Ultralytics reads beside them."""
    import openvino

    converted = openvino.Core().read_model(model.SerializeToString())
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    for key, value in metadata.items():
        converted.set_rt_info(value, ["framework", key])
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "model.xml")
        # In fp16 the scales and the biases would be others than those that were calibrated.
        openvino.save_model(converted, draft, compress_to_fp16=False)
        contents = {
            path: draft.read_bytes(),
            path.with_suffix(".bin"): draft.with_suffix(".bin").read_bytes(),
        }
    if {"names", "stride"} <= metadata.keys():
        own = {key: _literal(value) for key, value in metadata.items() if not key.startswith("samesight.")}
        contents[path.with_name(METADATA)] = yaml.safe_dump(own, sort_keys=False, allow_unicode=True).encode()
    return contents


def _literal(text: str) -> Any:
    """In ONNX, Ultralytics stores each value as Python prints it."""
    try:
        value = ast.literal_eval(text)
        yaml.safe_dump(value)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, yaml.YAMLError):
        return text
    return value
