"""Seeded models against the real Detectron2, stage by stage, from the config and checkpoint that it saved.

bazel run //detectors/benchmarks:parity -- [--device cuda] [--small] [--record]
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detectors.benchmarks import stages
from detectors.compiler import program
from detectors.compiler.lowering import Lowering
from detectors.compiler.target import Target, detect_target
from detectors.config import zoo
from detectors.config.files import save_config
from detectors.config.schema import Config
from detectors.fixtures import variations
from detectors.fixtures.seeded import seeded_model
from detectors.loading import load_config, load_model
from detectors.model.rcnn import RCNN
from detectors.operators.interface import operators_for
from detectors.preprocessing import preprocess
from detectors.testing import get_sample_coco_image
from detectors.weights.downloads import ZOO_URL
from samesight import SamesightError
from samesight.plugin.system import quiet
from samesight.plugin.testing import table
from samesight.plugin.torch import without_tf32
from testkit.peers import in_peer

_ARCHITECTURES = [
    f"{family}_rcnn_R_{depth}_FPN_3x"
    for family in ("COCO-Detection/faster", "COCO-InstanceSegmentation/mask")
    for depth in (50, 101)
]
_SMALLER = ["INPUT.MIN_SIZE_TEST", 400, "INPUT.MAX_SIZE_TEST", 560]
_TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
_LEAST_PROPOSALS = {"fp32": 0.995, "fp16": 0.9}


def _write_case(folder: Path, config: Config, pictures: Sequence[Any], zoo_name: str = "") -> None:
    folder.mkdir()
    save_config(config, folder / "ours.yaml")
    case = {
        "zoo": zoo_name,
        "overrides": _SMALLER if zoo_name else [],
        "weights": seeded_model(config).state_dict(),
        "pictures": [torch.from_numpy(picture) for picture in pictures],
    }
    torch.save(case, folder / "case.pt")


def _loaded(folder: Path, config: Config) -> RCNN:
    model = load_model(folder / "dumped.yaml", folder / "checkpoint.pth")
    assert model.config == config
    torch.testing.assert_close(
        model.state_dict(), torch.load(folder / "checkpoint.pth")["model"], rtol=0, atol=0
    )
    return model


def _compiled_stages(model: RCNN, target: Target, inputs: Sequence[Tensor], scratch: Path) -> list[Tensor]:
    lowering = Lowering(model.config, target)
    constants, path = lowering.pack(model, {}), scratch / f"{target.precision}.pt2"
    inputs = [values.to(target.device) for values in inputs]
    with quiet():
        program.compile_to(path, program.export(lowering, constants, stages.staged, inputs[2:]))
    with without_tf32():
        return program.load(path, target)([*inputs, *(each for part in constants.values() for each in part)])


def _rows(folder: Path, config: Config, targets: Sequence[Target | None]) -> Iterator[list[str]]:
    """A target of None is the eager model."""
    model, theirs = _loaded(folder, config), torch.load(folder / "stages.pt")
    pictures = torch.load(folder / "case.pt")["pictures"]
    inputs = [*preprocess(pictures, model.config), *(theirs[name] for name in stages.GIVEN)]
    for target in targets:
        if target:
            outputs = _compiled_stages(model, target, inputs, folder)
        else:
            outputs = stages.staged(model, operators_for(torch.device("cpu")), *inputs)
        precision = target.precision if target else "fp32"
        errors = stages.errors(outputs, theirs) | {
            "pasting": stages.pasting_error(theirs, inputs[1], pictures)
        }
        worst = max(errors, key=errors.__getitem__)
        found = stages.found_proposals(outputs, theirs, _TOLERANCES[precision])
        holds = errors[worst] <= _TOLERANCES[precision] and found >= _LEAST_PROPOSALS[precision]
        name = f"compiled:{precision}" if target else "eager"
        row = [folder.name, name, worst, f"{errors[worst]:.1e}", f"{found:.1%}", "ok" if holds else "FAILED"]
        print(*row, file=sys.stderr)
        yield row


def _zoo_problems(recorded: dict[str, Any]) -> Iterator[str]:
    """Each of Detectron2's own YAML files is refused, or gives what its name gives here."""
    root = Path(recorded["configs"])
    for name, config in zoo.MODELS.items():
        if (path := root / f"{name}.yaml").exists() and load_config(path) != config:
            yield f"{name} is not its YAML file"
        if config.weights.replace(zoo.SCHEME, ZOO_URL) != recorded["urls"].get(name, ""):
            yield f"{name} has another checkpoint"
    for name in sorted(recorded["urls"].keys() - zoo.MODELS.keys()):
        with contextlib.suppress(SamesightError):
            load_config(root / f"{name}.yaml")
            yield f"{name} can run, and has no name here"


def _record(root: Path) -> None:
    lines = (
        f"{json.dumps(name)}: "
        + json.dumps([variations.summary(each) for each in torch.load(root / name / "stages.pt")["final"]])
        for name in variations.VARIATIONS
    )
    variations.RECORDED.resolve().write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--small", action="store_true", help="leave out the four compiled architectures")
    parser.add_argument("--record", action="store_true", help="write the small models' results for the tests")
    options = parser.parse_args()
    targets = [detect_target(precision, options.device) for precision in _TOLERANCES]
    photograph = get_sample_coco_image(tensor=False)
    photographs = [photograph, np.rot90(photograph[:, 90:700]).copy()]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        cases: list[tuple[Path, Config, Sequence[Target | None]]] = []
        for name, config in variations.VARIATIONS.items():
            _write_case(root / name, config, variations.PICTURES)
            cases.append((root / name, config, [None]))
        for name in [] if options.small else _ARCHITECTURES:
            folder, config = root / name.partition("/")[2], load_config(name, _SMALLER)
            _write_case(folder, config, photographs, name)
            cases.append((folder, config, targets))
        command, environment = in_peer("detectron2", Path(__file__).with_name("parity_child.py"))
        subprocess.run([*command, root], env=environment, check=True)
        if options.record:
            _record(root)
        problems = list(_zoo_problems(torch.load(root / "zoo.pt")))
        rows = [row for case in cases for row in _rows(*case)]
    print(table([["model", "run", "worst stage", "error", "proposals", ""], *rows]), *problems, sep="\n")
    return int(bool(problems) or any(row[-1] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
