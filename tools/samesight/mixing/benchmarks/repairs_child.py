"""One peer's conversion, as its documentation advises. Arguments: its name, the model, its inputs, the output."""

import importlib
import sys

import numpy as np
import onnx


def main() -> None:
    peer, source, stored, out = sys.argv[1:]
    model = onnx.load(source)
    feeds = [{model.graph.input[0].name: image} for image in np.load(stored).values()]
    if peer == "nncf":
        nncf = importlib.import_module("nncf")
        model = nncf.quantize(
            model, nncf.Dataset(feeds), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(feeds)
        )
    else:
        mixing = importlib.import_module("onnxconverter_common.auto_mixed_precision")
        # It takes one input.
        model = mixing.auto_convert_mixed_precision(
            model, feeds[0], rtol=0.01, atol=0.001, keep_io_types=True
        )
    onnx.save(model, out)


if __name__ == "__main__":
    main()
