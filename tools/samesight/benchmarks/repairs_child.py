"""One peer's conversion, as its documentation advises. Arguments: its name, the model, its inputs, the output."""

import importlib
import sys

import numpy as np
import onnx
from onnxscript import optimizer


def main() -> None:
    peer, source, stored, out = sys.argv[1:]
    model = onnx.load(source)
    feeds = [{model.graph.input[0].name: image} for image in np.load(stored).values()]
    if peer == "nncf":
        nncf = importlib.import_module("nncf")
        # It fails an assertion on a product of two constants, as DETR's first queries make.
        optimizer.fold_constants(model, input_size_limit=2**24, output_size_limit=2**24)
        optimizer.remove_unused_nodes(model)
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
