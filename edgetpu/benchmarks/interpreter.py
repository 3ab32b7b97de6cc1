"""A Python interpreter used as its makers' examples do. As a program: PACKAGE MODEL INPUT.npy THREADS OUT.npz."""

import importlib
import sys
import time
from typing import Any

import numpy as np

_RUNS = 15


def opened(package: str, model: str, threads: int) -> Any:
    interpreter = importlib.import_module(f"{package}.interpreter").Interpreter(model, num_threads=threads)
    interpreter.allocate_tensors()
    return interpreter


def dequantised(interpreter: Any, details: Any) -> Any:
    values, (scale, zero_point) = interpreter.get_tensor(details["index"]).ravel(), details["quantization"]
    return (values.astype(np.float32) - zero_point) * np.float32(scale or 1)


def main(package: str, model: str, tensor: str, threads: str, out: str) -> None:
    interpreter = opened(package, model, int(threads))
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.load(tensor))
    interpreter.invoke()
    joined = np.concatenate(
        [dequantised(interpreter, details) for details in interpreter.get_output_details()]
    )
    seconds = []
    for _ in range(_RUNS):
        started = time.perf_counter()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.load(tensor))
        interpreter.invoke()
        seconds.append(time.perf_counter() - started)
    np.savez(out, joined=joined, seconds=np.median(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
