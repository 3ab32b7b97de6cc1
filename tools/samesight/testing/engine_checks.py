"""Holds the CPU engine to ONNX Runtime's values."""

import tempfile
from pathlib import Path

import numpy as np

from samesight.engine.binding import instruction_sets
from samesight.engine.model import CompiledModel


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
