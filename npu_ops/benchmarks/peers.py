"""Making the same calls in the real mmcv or Detectron2."""

import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from npu_ops.benchmarks import calls
from testkit.peers import in_peer

_MODULES = {"mmcv": "mmcv.ops", "detectron2": "detectron2.layers detectron2.layers.rotated_boxes"}


def perform_in(peer: str, every: Iterable[calls.Call], runs: int = 1) -> list[tuple[Tensor, list[float]]]:
    command, environment = in_peer(peer, Path(calls.__file__))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "calls.pt")
        torch.save(list(every), path)
        arguments = [_MODULES[peer], str(torch.get_num_threads()), str(runs), str(path)]
        subprocess.run([*command, *arguments], env=environment, check=True)
        return list(torch.load(path))


def difference(ours: Tensor, theirs: Tensor) -> float:
    """The largest, or infinity for other indices."""
    if ours.shape != theirs.shape or not ours.is_floating_point():
        return 0 if torch.equal(ours, theirs) else torch.inf
    return float((ours - theirs).abs().nan_to_num(torch.inf).max())
