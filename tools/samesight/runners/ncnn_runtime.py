"""ncnn: its .param files, its runner, and conversion with pnnx."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from samesight.base.arrays import Array
from samesight.base.crashes import ending
from samesight.base.errors import explained, require_installed
from samesight.base.files import StrPath, read_text
from samesight.base.limits import MAX_PROTOTXT_BYTES
from samesight.inputs.settings import parse_settings
from samesight.models.graph_inputs import Input
from samesight.models.signature import metadata_beside, source_of, weights_beside
from samesight.models.types import FileGraph, OnnxGraph, Source, TorchGraph
from samesight.runners.base import Target
from samesight.runners.isolated import Isolated, Session, computes_in_fp16

_MAGIC = "7767517"
# It stands before each block of weights in fp16. As a weight in fp32 it would be 3e-38.
_FP16_TAG = 0x01306B47
_PLANE_ALIGNMENT = 16
# By type of layer, the key of `int8_scale_term`.
_INT8_KEYS = {
    **dict.fromkeys(("Convolution", "ConvolutionDepthWise", "InnerProduct"), "8"),
    **dict.fromkeys(("Gemm", "MultiHeadAttention"), "18"),
}


@dataclass(frozen=True)
class NcnnGraph(FileGraph):
    weights: Path = field(kw_only=True)
    own_runner = "ncnn"

    @property
    def batch(self) -> None:
        return None


def load(name: str, weights: StrPath | None) -> Source:
    path, binary = Path(name), weights_beside(name, weights)
    with explained(
        f"cannot read {name} as ncnn's", "Name the .param in text form, or convert the model again."
    ):
        layers = _layers(path)
        inputs = [_input(blobs[-1], values) for kind, blobs, values in layers if kind == "Input"]
        is_int8 = any(int(values.get(_INT8_KEYS.get(kind, ""), 0)) for kind, _, values in layers)
        words = np.fromfile(binary, "<u4")
    precision = "int8" if is_int8 else "fp16" if _FP16_TAG in words else "fp32"
    source = source_of(
        name, NcnnGraph(path, tuple(inputs), precision, weights=binary), metadata_beside(path), []
    )
    if "size" in source.settings:
        # Ultralytics' export holds the anchors of that size, and gives nonsense at another.
        return replace(source, fixed_size=parse_settings(source.settings, name)["size"], files=[binary])
    # ncnn runs at any size that the layers allow, whatever its Input says.
    settings = {"size": str(source.fixed_size)} if source.fixed_size else {}
    return replace(
        source, settings=settings | dict(source.settings), fixed_size=None, needs_size=True, files=[binary]
    )


def _layers(path: Path) -> list[tuple[str, list[str], dict[str, str]]]:
    """Each one's type, blobs and parameters."""
    lines = [words for line in read_text(path, MAX_PROTOTXT_BYTES).splitlines() if (words := line.split())]
    if lines[:1] != [[_MAGIC]]:
        raise ValueError(f"it does not start with {_MAGIC}")
    layers = []
    for kind, _, reads, writes, *rest in lines[2:]:
        count = int(reads) + int(writes)
        layers.append((kind, rest[:count], dict(word.partition("=")[::2] for word in rest[count:])))
    return layers


def _input(name: str, values: dict[str, str]) -> Input:
    return Input(name, np.dtype(np.float32), (1, *(max(int(values.get(key, 0)), 0) or None for key in "210")))


class Ncnn(Isolated):
    graphs = (NcnnGraph, TorchGraph, OnnxGraph)
    limits = "it takes .param files, and what pnnx can convert"
    precisions = ("fp32", "fp16")

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        require_installed("ncnn", "ncnn")
        return precision != "fp16" or computes_in_fp16()

    @staticmethod
    def open(graph: FileGraph, target: Target) -> Session:
        import ncnn

        assert isinstance(graph, NcnnGraph)
        net = ncnn.Net()
        net.opt.num_threads, net.opt.use_vulkan_compute, net.opt.use_bf16_storage = (
            target.threads,
            False,
            False,
        )
        # Left alone, it takes fp16 wherever the processor has it.
        half = target.precision == "fp16"
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = half
        # Its own reader of text stumbles over what editors add.
        text = "\n".join(read_text(graph.path, MAX_PROTOTXT_BYTES).splitlines()) + "\n"
        if net.load_param_mem(text) or net.load_model(str(graph.weights)):
            raise ValueError("ncnn cannot load it")
        names = net.output_names()
        if all(re.fullmatch(r"out\d+", name) for name in names):
            names.sort(key=lambda name: int(name[3:]))
        reader = net.layers()[net.blobs()[net.input_indexes()[0]].consumer].type

        def run(inputs: Sequence[Array]) -> dict[str, Array]:
            planes = np.ascontiguousarray(inputs[0][0], np.float32)
            # A convolution only reads its input. Other layers may work in place, on memory that must be ncnn's own.
            as_it_is = reader == "Convolution" and planes[0].nbytes % _PLANE_ALIGNMENT == 0
            with net.create_extractor() as extractor:
                image = ncnn.Mat(planes)
                extractor.input(net.input_names()[0], image if as_it_is else image.clone())
                found = {name: extractor.extract(name) for name in names}
            if failed := [name for name, (status, _) in found.items() if status]:
                raise ValueError(f"ncnn cannot compute {failed[0]}")
            return {
                name: np.zeros((1, 0), np.float32) if blob.empty() else np.asarray(blob)[None]
                for name, (_, blob) in found.items()
            }

        return run

    def converted(self, inputs: Sequence[Array]) -> tuple[FileGraph, Sequence[str]]:
        pnnx = require_installed("pnnx", "ncnn").with_name("pnnx")
        shapes = ",".join(f"{list(x.shape)}{x.dtype.kind}{8 * x.itemsize}".replace(" ", "") for x in inputs)

        def convert(source: Path, draft: Path) -> None:
            options = {"inputshape": shapes, "fp16": int(self.target.precision == "fp16")}
            # It writes several more files beside its input.
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, "model.onnx").write_bytes(_in_one_file(source))
                command = [str(pnnx), "model.onnx", *(f"{key}={value}" for key, value in options.items())]
                done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
                if done.returncode:
                    last = done.stderr.strip().rpartition("\n")[2]
                    raise RuntimeError(f"pnnx {ending(done.returncode)} ({last})")
                for suffix in (".param", ".bin"):
                    shutil.move(Path(scratch, f"model.ncnn{suffix}"), draft.with_suffix(suffix))

        path, names = self.from_onnx(inputs, ".param", (version("pnnx"), shapes), convert)
        return NcnnGraph(path, (), weights=path.with_suffix(".bin")), names


def _in_one_file(path: Path) -> bytes:
    from samesight.onnx_tools.files import read_onnx

    return bytes(read_onnx(path).SerializeToString())
