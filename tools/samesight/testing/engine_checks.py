"""Holds the CPU engine to ONNX Runtime's values."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from samesight.base import hardware
from samesight.engine import binding
from samesight.engine.binding import instruction_sets
from samesight.engine.model import CompiledModel

SECOND_FACTORS = ("weights", "tensors", "batch of weights")


def provide_bf16(monkeypatch):
    """A processor that lacks AVX512-BF16 gets a stand-in for its instructions."""
    if not instruction_sets()[-1].has_pairs:
        flags = hardware.cpu_flags() | {"avx512_bf16"}
        monkeypatch.setattr(hardware, "cpu_flags", lambda: flags)
        monkeypatch.setattr(binding, "_FOLDER", Path(__file__).with_name("bf16_kernels"))


def matrix_product(sketch, outputs, second):
    """The input times one of `SECOND_FACTORS`."""
    *batch, _, depth = sketch.shape("x")
    if second == "tensors":
        other = sketch("Transpose", "x", perm=[*range(len(batch)), len(batch) + 1, len(batch)])
    else:
        other = sketch.normal(*(batch[1:] if second != "weights" else ()), depth, outputs)
    return sketch("MatMul", "x", other)


def as_bf16(values):
    """Eight bits of the significand, with a tie going to the even one."""
    significand, exponent = np.frexp(values)
    return np.ldexp(np.round(significand * 256) / 256, exponent).astype(np.float32)


def of_rounded_factors(sketch, result):
    """What ONNX Runtime gives for the input and the weights in bf16."""
    exact = sketch.constants
    sketch.constants = {name: as_bf16(each) if each.ndim > 1 else each for name, each in exact.items()}
    with tempfile.TemporaryDirectory() as folder:
        session = onnxruntime.InferenceSession(sketch.save(Path(folder, "m.onnx"), [result]))
    sketch.constants = exact
    return session.run(None, {"x": as_bf16(sketch.values["x"])})[0]


def assert_computes(sketch, *outputs, lacking=(), tolerance=2e-5):
    """With each instruction set that the processor has. Returns the names of the best one's operations."""
    given = {"x": sketch.values["x"].copy()}
    with tempfile.TemporaryDirectory() as folder:
        path = sketch.save(Path(folder, "model.onnx"), outputs)
        for threads, instructions in enumerate(instruction_sets(), 2):
            model = CompiledModel(path, threads, instructions=instructions)
            # The second run finds the first one's values in the arena.
            model({"x": np.full_like(given["x"], np.nan)})
            results = model(given)
            assert list(results) == list(outputs)
            for name, values in results.items():
                wanted = sketch.values[name]
                largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
                np.testing.assert_allclose(values, wanted, rtol=0, atol=tolerance * largest, strict=True)
            steps = model.prepare(given).steps
    np.testing.assert_array_equal(given["x"], sketch.values["x"])
    if lacking is not None:
        assert {name for step in steps for name in step.lacking} == set(lacking)
    return [operation.kind.name for step in steps for operation in step.operations]
