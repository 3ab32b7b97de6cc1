"""A small seeded Mask R-CNN on a device, stage by stage, against the eager model on the CPU.

It needs only torch and NumPy, a C++ compiler, and on a GPU the CUDA toolkit.
"""

import argparse
import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from detectors.compiler import program
from detectors.compiler.cuda_graphs import MOST_GRAPHS, CudaGraphs, most_images
from detectors.compiler.lowering import Lowering
from detectors.compiler.target import detect_target
from detectors.config.schema import PAD_TO
from detectors.fixtures.weights import SMALL, seeded_for
from samesight.plugin.torch import without_tf32

# A seeded model has near ties, which rounding may settle either way.
_LEAST_MATCHED = 0.9


def _inputs(rows: int, columns: int) -> tuple[Tensor, Tensor]:
    size = (rows * PAD_TO, columns * PAD_TO)
    coarse = torch.rand(1, 3, 7, 9, generator=torch.Generator().manual_seed(0)) * 255
    return F.interpolate(coarse, size, mode="bilinear").permute(0, 2, 3, 1).byte().contiguous(), torch.tensor(
        [size]
    )


def _compare(stage: str, found: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    """Each detection is its box, score, class and mask in one row."""
    ours, theirs = (
        torch.cat([values[0].reshape(len(values[0]), -1).float().cpu() for values in rest], 1)[
            : int(count[0])
        ]
        for count, *rest in (found, expected)
    )
    matched = int((torch.cdist(theirs, ours, torch.inf) < 0.05).any(1).sum())
    print(f"{stage}: {matched} of {len(theirs)} detections agree, and it gives {len(ours)}.")
    assert matched and matched >= _LEAST_MATCHED * max(len(ours), len(theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    target = detect_target("fp32", parser.parse_args().device, "torch")
    inputs = _inputs(4, 5)
    model, moved = seeded_for(inputs, SMALL), [values.to(target.device) for values in inputs]
    expected = model(*inputs)
    lowering = Lowering(SMALL, target)
    constants = lowering.pack(model, {})
    flat = [tensor for tensors in constants.values() for tensor in tensors]
    with without_tf32(), tempfile.TemporaryDirectory() as folder:
        _compare("eager", copy.deepcopy(model).to(target.device)(*moved), expected)
        exported = program.export(lowering, constants)
        # Its guards are about the example's strides, and hold for no small image.
        _compare("exported", exported.module(check_guards=False)(moved, constants), expected)
        program.compile_to(Path(folder, "program.pt2"), exported)
        run = program.load(Path(folder, "program.pt2"), target)
        _compare("compiled", run([*moved, *flat]), expected)
        if target.device != "cpu":
            graphs = CudaGraphs(run, flat, target, most_images(SMALL))
            # More shapes than are kept, the largest first.
            for rows in range(MOST_GRAPHS + 4, 3, -1):
                graphs(*_inputs(rows, 5))
            _compare("as a CUDA graph", graphs(*inputs), expected)


if __name__ == "__main__":
    main()
