"""Running a graph on the CPU, to measure it."""

from typing import Any

import onnx

from samesight.base.errors import explained, require

_FATAL_ONLY = 4


def quiet_options(threads: int) -> Any:
    options = require("onnxruntime", "onnxruntime").SessionOptions()
    options.intra_op_num_threads = threads
    # Errors come as exceptions too, and would be printed twice.
    options.log_severity_level = _FATAL_ONLY
    return options


def exact_options(threads: int) -> Any:
    options = quiet_options(threads)
    # Without VNNI its quick int8 products saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def cpu_session(model: onnx.ModelProto, threads: int = 0, in_order: bool = False) -> Any:
    """in_order: run the nodes as they are listed, so that a tensor is freed as soon as that order allows."""
    onnxruntime = require("onnxruntime", "onnxruntime")
    options = exact_options(threads)
    if in_order:
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with explained("ONNX Runtime cannot load it", "Check it with onnx.checker."):
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
