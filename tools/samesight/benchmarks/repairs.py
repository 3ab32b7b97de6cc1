"""`repair` beside onnxconverter-common and NNCF. Each gets the same half of the images, and is judged on the other."""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import samesight
from detectors.benchmarks.trained import add_public_data, trained
from samesight.benchmarks.cause_scores import unseen_faults
from samesight.benchmarks.repair_graphs import copy_metadata, fp32_share, overflowing, stays_finite
from samesight.commands.repair import repair
from samesight.core.words import table
from samesight.diagnosis.repair.outcome import Repair
from samesight.inputs.images import find_images
from samesight.models.loading import load_model
from samesight.sides.conversion import Conversion
from testkit.inputs import model_folder
from testkit.peers import with_packages

_PEERS = {
    "onnxconverter-common": ("onnxconverter-common==1.16.0",),
    "nncf": (
        "nncf==3.0.0",
        "pandas==2.3.3",
        "pydot==3.0.4",
        "pyparsing==3.2.5",
        "python-dateutil==2.9.0.post0",
        "pytz==2025.2",
        "six==1.17.0",
        "tabulate==0.9.0",
    ),
}
_HEAD = [
    "model",
    "tool",
    "took",
    "in fp32",
    "unseen images",
    "speed-up",
    "of all's saving",
    "finite in true fp16",
    "faults still caught",
]
Rows = Iterator[list[str]]


def _ours(name: str, run: Callable[[], Repair]) -> list[str]:
    started = time.perf_counter()
    found = run()
    print(found, flush=True)
    return [
        name,
        "samesight",
        f"{time.perf_counter() - started:.0f} s",
        "" if found.fp32_share is None else f"{found.fp32_share:.1%}",
        "none found" if found.verdict is None else found.verdict.status,
        f"{found.fp32_s / found.mixed_s:.2f}" if found.fp32_s and found.mixed_s else "",
        "" if found.saving_kept is None else f"{found.saving_kept:.0%}",
    ]


def _theirs(name: str, peer: str, model: Path, images: list[Path], on: str, limit: float) -> list[str]:
    """Its graph is left beside the model, under the peer's name."""
    loaded, out = load_model(model, None, None, {}), model.with_name(f"{peer}.onnx")
    inputs = [inputs[0] for inputs in Conversion(loaded, "fp32", images[::2], None, 1).calibration_inputs()]
    np.savez(model.with_suffix(".npz"), *inputs)
    child = Path(__file__).with_name("repairs_child.py")
    environment = with_packages(*_PEERS[peer])
    started = time.perf_counter()
    try:
        command = [
            sys.executable,
            "-Wignore",
            str(child),
            peer,
            str(model),
            str(model.with_suffix(".npz")),
            str(out),
        ]
        subprocess.run(command, env=environment, check=True, timeout=limit, stdout=subprocess.DEVNULL)
    except subprocess.TimeoutExpired:
        return [name, peer, f"over {limit:.0f} s", "", "", "", ""]
    except subprocess.CalledProcessError:
        return [name, peer, f"{time.perf_counter() - started:.0f} s", "", "failed", "", ""]
    took = time.perf_counter() - started
    copy_metadata(model, out)
    runner, _, precision = on.partition(":")
    verdict = samesight.check(model, images[1::2], against=out, on=runner, precision=precision)
    print(verdict, flush=True)
    seconds: dict[Path, list[float]] = {model: [], out: []}
    for path in (model, out) * 2:
        timing = samesight.run(path, images[1:6:2], on=runner).timing
        assert timing is not None
        seconds[path].append(min(timing.image_s))
    share = fp32_share(model, out, inputs[0])
    speedup = min(seconds[model]) / min(seconds[out])
    return [name, peer, f"{took:.0f} s", f"{share:.1%}", verdict.status, f"{speedup:.2f}", ""]


def _detector(
    name: str, model: Path, images: list[Path], on: str, scratch: Path, budget: float, **given: Any
) -> list[str]:
    """Repairs it, and then puts each fault of the suite into the repaired port's results."""
    plan = scratch / "plan.json"
    row = [*_ours(name, lambda: repair(model, images, on=on, out=plan, budget=budget, **given)), ""]
    if not plan.exists():
        return [*row, ""]
    runner = on.partition(":")[0]
    reference = samesight.run(model, images, on=f"{runner}:fp32", out=scratch / "reference.json", **given)
    port = samesight.run(model, images, on=on, plan=plan, out=scratch / "port.json", **given)
    unseen, tried = unseen_faults(reference, port)
    print(f"{name}, not caught: {'; '.join(unseen) or 'none'}", flush=True)
    return [*row, f"{tried - len(unseen)} of {tried}"]


def _overflow(options: argparse.Namespace, images: list[Path], scratch: Path) -> Rows:
    name, model, on = "ResNet-50, fp16", scratch / "resnet.onnx", "onnxruntime:fp16"
    samesight.convert(model_folder("resnet"), out=model)
    [image] = Conversion(load_model(model, None, None, {}), "fp32", (), None, 1).inputs_for(images[1])
    overflowing(model, image)

    def finite(path: Path) -> list[str]:
        return [("yes" if stays_finite(path, image) else "no") if path.exists() else "", ""]

    samesight.convert(model, out=scratch / "plain.onnx", precision="fp16")
    plain = samesight.check(model, images[1::2], against=scratch / "plain.onnx", on="onnxruntime")
    share = fp32_share(model, scratch / "plain.onnx", image)
    yield [name, "convert", "", f"{share:.1%}", plain.status, "", "", *finite(scratch / "plain.onnx")]
    out = scratch / "fixed.onnx"
    yield _ours(name, lambda: repair(model, images, on=on, out=out, budget=options.budget)) + finite(out)
    peer = "onnxconverter-common"
    yield _theirs(name, peer, model, images, on, options.budget) + finite(scratch / f"{peer}.onnx")


def _detr(options: argparse.Namespace, images: list[Path], scratch: Path) -> Rows:
    name, model, on = f"DETR at {options.size}, int8", scratch / "detr.onnx", "openvino:int8"
    samesight.convert(model_folder("detr"), images, out=model, size=options.size)
    if "samesight" in options.tools:
        yield _detector(name, model, images, on, scratch, options.budget)
    if "nncf" in options.tools:
        yield [*_theirs(name, "nncf", model, images, on, options.budget), "", ""]


def _rcnn(options: argparse.Namespace, images: list[Path], scratch: Path) -> Rows:
    config, weights, _ = trained(options.public_data, model_folder("detr"), scratch)
    name, given = f"Mask R-CNN at {options.size}, int8", {"weights": weights, "size": options.size}
    yield _detector(name, config, images, "compiled:int8", scratch, options.budget, **given)


def main() -> None:
    cases = {"overflow": _overflow, "detr": _detr, "rcnn": _rcnn}
    parser = argparse.ArgumentParser(description=__doc__)
    add_public_data(parser)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    parser.add_argument(
        "--tools", nargs="+", choices=("samesight", "nncf"), default=("samesight", "nncf"), help="for DETR"
    )
    parser.add_argument("--size", type=int, default=800, help="the detectors' short side")
    parser.add_argument("--budget", type=float, default=1200, help="seconds for each tool")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the graphs, plans and results")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("samesight").setLevel(logging.INFO)
    images, rows = list(find_images(options.public_data / "data/coco").values()), [_HEAD]
    for case in options.cases:
        with nullcontext(options.keep / case) if options.keep else tempfile.TemporaryDirectory() as scratch:
            Path(scratch).mkdir(parents=True, exist_ok=True)
            for row in cases[case](options, images, Path(scratch)):
                rows.append(row)
                print(table(rows), flush=True)


if __name__ == "__main__":
    main()
