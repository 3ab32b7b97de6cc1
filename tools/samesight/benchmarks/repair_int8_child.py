"""One peer's file. Arguments: its name, the model, the output, and for a quantiser a pickle of its `Given`."""

import importlib
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import openvino

from samesight.base.arrays import Array
from samesight.benchmarks.published.quantisers import QUANTISERS
from samesight.models.loading import load_model
from samesight.runners.choice import named_target
from samesight.runners.open_vino import OpenVino
from samesight.sides.pipeline import Pipeline

# That of `repair`.
_MOST_LOST = 0.02
# With all the images, ranking the layers takes ten times as long.
_RANKED_ON = 10


def _nncf(source: Path, out: Path, given: Any, tuned: bool = False) -> None:
    nncf = importlib.import_module("nncf")
    model, data = openvino.Core().read_model(source), nncf.Dataset(given.inputs)
    if tuned:
        model = nncf.quantize_with_accuracy_control(
            model,
            data,
            data,
            _validation(source, given),
            max_drop=_MOST_LOST,
            drop_type=nncf.DropType.RELATIVE,
            subset_size=len(given.inputs),
            advanced_accuracy_restorer_parameters=nncf.AdvancedAccuracyRestorerParameters(
                ranking_subset_size=_RANKED_ON, num_ranking_workers=1
            ),
        )
    else:
        model = nncf.quantize(model, data, subset_size=len(given.inputs))
    openvino.save_model(model, out, compress_to_fp16=False)


def _validation(source: Path, given: Any) -> Callable[[Any, Iterable[Array]], tuple[float | None, None]]:
    """The metric by the labels of the given photographs."""
    model = load_model(source, None, None, given.settings)
    pipeline = Pipeline(model, named_target("onnxruntime", "cpu", 1, model.graph))
    names = [output.name for output in onnx.load(source).graph.output]
    counts = np.array([key in given.paths for key in given.labelled.paths], float)

    def validate(compiled: Any, inputs: Iterable[Array]) -> tuple[float | None, None]:
        # One image has no AP, and NNCF then ranks the layers by the outputs' errors.
        if len(list(inputs)) < len(given.paths):
            return None, None
        vars(pipeline.runner)["run"] = lambda inputs: dict(
            zip(names, compiled(inputs).to_tuple(), strict=True)
        )
        results = pipeline.record(given.paths)
        uncounted = dict.fromkeys(given.labelled.paths, next(iter(results.by_image.values())))
        return given.labelled.metric(replace(results, by_image={**uncounted, **results.by_image}))(
            counts
        ), None

    return validate


def _quantize_static(source: Path, out: Path, given: Any) -> None:
    # Its default rounds a detector's boxes and scores together, which would be no contest.
    name, quantise = onnx.load(source).graph.input[0].name, QUANTISERS["int8 by channel"]
    # As its manual asks of a processor without VNNI.
    options = {"images": len(given.inputs), "reduce_range": OpenVino.weight_bits() < 8}
    quantise(source, out, [{name: each} for each in given.inputs], **options)


def _mct(source: Path, out: Path, given: Any) -> None:
    """It takes torch modules, and writes ONNX that rounds as its chips do and has float weights."""
    mct, timm, torch = map(importlib.import_module, ("model_compression_toolkit", "timm", "torch"))
    # Its exporter was written when this was the default.
    torch.onnx.export = partial(torch.onnx.export, dynamo=False)

    def batches() -> Iterator[list[Array]]:
        return ([each] for each in given.inputs)

    module = timm.create_model(given.source.removeprefix("timm/"), pretrained=True).eval()
    module, _ = mct.ptq.pytorch_post_training_quantization(module, batches)
    form = mct.exporter.QuantizationFormat.FAKELY_QUANT
    names = [output.name for output in onnx.load(source).graph.output]
    mct.exporter.pytorch_export_model(module, str(out), batches, quantization_format=form, output_names=names)


def _ai_edge_quantizer(source: Path, out: Path, given: Any) -> None:
    from samesight.commands.convert import convert

    convert(source, list(given.paths.values()), out=out, precision="int8", **given.settings)


def _integers_only(source: Path, out: Path, given: Any) -> None:
    """It is `repair` itself, but needs ai-edge-quantizer."""
    from samesight.commands.repair import repair

    images = list(given.paths.values())
    print(repair(source, images, on="litert:int8", out=out, integers_only=True, threads=1, **given.settings))


_PEERS: dict[str, Callable[[Path, Path, Any], None]] = {
    "NNCF": _nncf,
    "NNCF with labels": partial(_nncf, tuned=True),
    "quantize_static": _quantize_static,
    "MCT": _mct,
    "ai-edge-quantizer": _ai_edge_quantizer,
    "integers only": _integers_only,
}


def main() -> None:
    peer, source, out, *stored = sys.argv[1:]
    if peer == "tflite2onnx":
        importlib.import_module(peer).convert(source, out)
    elif peer == "litert-torch":
        importlib.import_module("samesight").convert(source, out=out)
    else:
        _PEERS[peer](Path(source), Path(out), pickle.loads(Path(stored[0]).read_bytes()))


if __name__ == "__main__":
    main()
