"""One peer's file. Arguments: its name, the model, the output, and for a quantiser the inputs."""

import importlib
import sys
from pathlib import Path

import numpy as np

from samesight.benchmarks.published.quantisers import QUANTISERS


def main() -> None:
    peer, source, out, *stored = sys.argv[1:]
    if peer == "tflite2onnx":
        importlib.import_module(peer).convert(source, out)
        return
    inputs = list(np.load(stored[0]))
    if peer == "NNCF":
        import openvino

        nncf = importlib.import_module("nncf")
        model = nncf.quantize(
            openvino.Core().read_model(source), nncf.Dataset(inputs), subset_size=len(inputs)
        )
        openvino.save_model(model, out, compress_to_fp16=False)
    else:
        import onnx

        # Its default rounds a detector's boxes and scores together, which would be no contest.
        name = onnx.load(source).graph.input[0].name
        quantise = QUANTISERS["int8 by channel"]
        quantise(Path(source), Path(out), [{name: each} for each in inputs], images=len(inputs))  # type: ignore[call-arg]


if __name__ == "__main__":
    main()
