"""Real models' outputs on the public photographs: a reference, sound ports of it, and faulty ones."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from samesight.base import hardware
from samesight.commands.run import run
from samesight.core.results import Results
from samesight.tasks.store import load_results


class Recordings(NamedTuple):
    reference: Results
    sound: dict[str, Results]
    """By name. The last is the noisiest, and further faults are put into it."""
    faulty: dict[str, Results]


_RCNN_FAULTS = {
    "channels swapped": "channels_swapped",
    "wrong normalisation": "wrong_normalisation",
    "nearest resize": "nearest_resize",
    "unaligned RoIAlign": "roi_align_unaligned",
    "NMS at 0.7 for 0.5": "nms_too_loose",
}
_WRONG_SETTINGS: dict[str, dict[str, Any]] = {
    "channels swapped": {"channels": "bgr"},
    "wrong normalisation": {"mean": 0.5, "std": 0.5},
    "nearest resize": {"filter": "nearest"},
}


def mask_rcnn(public_data: Path) -> Recordings:
    def read(name: str) -> Results:
        return load_results(public_data / f"rcnn/results/{name}.json.gz")

    return Recordings(
        read("fp32"),
        {name: read(name) for name in ("fp16", "bf16")},
        {fault: read(name) for fault, name in _RCNN_FAULTS.items()},
    )


def record(model: Any, images: Path, kept: Path, settings: Mapping[str, Any]) -> Recordings:
    """Runs the model for each result that `kept` does not hold yet. The faulty ports have bf16's noise too."""
    kept.mkdir(parents=True, exist_ok=True)

    def once(name: str, on: str, changes: Mapping[str, Any]) -> Results:
        path = kept / f"{name.replace(':', ' ')}.json"
        if not path.exists():
            print(f"recording {kept.name}: {name}", file=sys.stderr)
            run(model, [images], on=on, out=path, **{**settings, **changes})
        # As if from another tool, so that the verdict is not told the precision.
        return replace(load_results(path), precision=None)

    ports = ["openvino:fp32", "torch:bf16", *(["openvino:bf16"] if hardware.cpu_has("bf16") else [])]
    return Recordings(
        once("reference", "torch:fp32", {}),
        {on: once(on, on, {}) for on in ports},
        {fault: once(fault, ports[-1], changes) for fault, changes in _WRONG_SETTINGS.items()},
    )
