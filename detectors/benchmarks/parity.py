"""Seeded models against the real Detectron2, stage by stage, from the config and checkpoint that it saved.

bazel run //detectors/benchmarks:parity -- [--device cuda] [--families NAME ...] [--no-compiler] [--record]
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
from detectors.benchmarks.families import FAMILIES, ZOO_NAMES, seeded
from detectors.compiler import program
from detectors.compiler.lowering import Lowering
from detectors.compiler.target import Target, detect_target
from detectors.config import zoo
from detectors.config.files import save_config
from detectors.config.schema import Config
from detectors.fixtures import variations
from detectors.fixtures.seeded import seeded_model
from detectors.loading import load_config, load_model
from detectors.model.base import DetectionModel
from detectors.operators.interface import Operators, operators_for
from detectors.preprocessing import preprocess
from detectors.testing import get_sample_coco_image
from detectors.weights.downloads import ZOO_URL
from samesight import SamesightError
from samesight.plugin.system import quiet
from samesight.plugin.testing import table
from samesight.plugin.torch import without_tf32
from testkit.peers import in_peer

_SMALLER = ["INPUT.MIN_SIZE_TEST", 400, "INPUT.MAX_SIZE_TEST", 560]
_TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
_LEAST_PROPOSALS = {"fp32": 0.995, "fp16": 0.9}
_LEAST_KEYPOINTS = 0.995


def _write_case(folder: Path, model: DetectionModel, pictures: Sequence[Any], zoo_name: str = "") -> None:
    folder.mkdir()
    save_config(model.config, folder / "ours.yaml")
    case = {
        "zoo": zoo_name,
        "overrides": _SMALLER if zoo_name else [],
        "weights": model.state_dict(),
        "pictures": [torch.from_numpy(picture) for picture in pictures],
    }
    torch.save(case, folder / "case.pt")


def _loaded(folder: Path, config: Config) -> DetectionModel:
    model = load_model(folder / "dumped.yaml", folder / "checkpoint.pth")
    assert model.config == load_config(config, {"MODEL.WEIGHTS": ""})
    torch.testing.assert_close(
        model.state_dict(), torch.load(folder / "checkpoint.pth")["model"], rtol=0, atol=0
    )
    return model


def _lowered_stages(
    model: DetectionModel,
    target: Target,
    inputs: Sequence[Tensor],
    given: stages.Stages,
    program_path: Path | None,
) -> stages.Stages:
    """Without a path for the program, its kernels are called from Python."""
    lowering, rotated = Lowering(model.config, target), model.config.rotated
    constants, names = lowering.pack(model, {}), list[str]()
    inputs = [values.to(target.device) for values in (*inputs, *given.values())]

    def forward(
        lowered: DetectionModel, operators: Operators, images: Tensor, sizes: Tensor, *rest: Tensor
    ) -> list[Tensor]:
        ours = stages.staged(lowered, operators, images, sizes, dict(zip(given, rest, strict=True)))
        names[:] = ours
        return list(ours.values())

    if program_path:
        with quiet():
            program.compile_to(program_path, program.export(lowering, constants, forward, inputs[2:]))
    with without_tf32():
        if program_path:
            flat = [each for part in constants.values() for each in part]
            outputs = program.load(program_path, target, rotated)([*inputs, *flat])
        else:
            outputs = forward(
                lowering.bind(constants), operators_for(torch.device(target.device), rotated), *inputs
            )
    return dict(zip(names, outputs, strict=True))


def _rows(
    folder: Path, config: Config, targets: Sequence[Target | None], compiles: bool
) -> Iterator[list[str]]:
    """A target of None is the eager model."""
    model, theirs = _loaded(folder, config), torch.load(folder / "stages.pt")
    pictures, given = torch.load(folder / "case.pt")["pictures"], stages.given(theirs)
    inputs = preprocess(pictures, model.config)
    postprocessing, keypoints = stages.postprocessing_errors(theirs, inputs.sizes, pictures)
    # RetinaNet is given maps, whose sizes would fix the images' in a program.
    compiles = compiles and config.architecture != "retinanet"
    for target in targets:
        precision = target.precision if target else "fp32"
        if target:
            ours = _lowered_stages(
                model, target, inputs, given, folder / f"{precision}.pt2" if compiles else None
            )
        else:
            ours = stages.staged(model, operators_for(torch.device("cpu"), config.rotated), *inputs, given)
        errors = stages.errors(ours, theirs) | {"postprocessing": postprocessing}
        worst = max(errors, key=errors.__getitem__)
        shares = [
            (stages.found_proposals(ours, theirs, _TOLERANCES[precision]), _LEAST_PROPOSALS[precision]),
            (keypoints, _LEAST_KEYPOINTS),
        ]
        holds = errors[worst] <= _TOLERANCES[precision] and all(
            share is None or share >= least for share, least in shares
        )
        row = [
            *(folder.name, f"{'compiled' if compiles else 'lowered'}:{precision}" if target else "eager"),
            *(str(int((theirs["scores"] > 0).sum())), worst, f"{errors[worst]:.1e}"),
            *("" if share is None else f"{share:.1%}" for share, _ in shares),
            "ok" if holds else "FAILED",
        ]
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
    parser.add_argument(
        "--families", nargs="*", choices=FAMILIES, default=list(FAMILIES), help="those at full size"
    )
    parser.add_argument("--precisions", nargs="+", choices=_TOLERANCES, default=list(_TOLERANCES))
    parser.add_argument(
        "--no-compiler", action="store_true", help="call the compiled model's kernels from Python"
    )
    parser.add_argument("--record", action="store_true", help="write the small models' results for the tests")
    options = parser.parse_args()
    targets = [detect_target(precision, options.device) for precision in options.precisions]
    photograph = get_sample_coco_image(tensor=False)
    photographs = [photograph, np.rot90(photograph[:, 90:700]).copy()]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        cases: list[tuple[Path, Config, Sequence[Target | None]]] = []
        for name, config in variations.VARIATIONS.items():
            _write_case(root / name, seeded_model(config), variations.PICTURES)
            cases.append((root / name, config, [None]))
        for name in options.families:
            folder, config = root / f"{name}, full size", load_config(FAMILIES[name], _SMALLER)
            _write_case(folder, seeded(config), photographs, ZOO_NAMES.get(name, ""))
            cases.append((folder, config, targets))
        command, environment = in_peer("detectron2", Path(__file__).with_name("parity_child.py"))
        subprocess.run([*command, root], env=environment, check=True)
        if options.record:
            _record(root)
        problems = list(_zoo_problems(torch.load(root / "zoo.pt")))
        rows = [row for case in cases for row in _rows(*case, not options.no_compiler)]
    print(
        table([["model", "run", "detections", "worst stage", "error", "proposals", "keypoints", ""], *rows]),
        *problems,
        sep="\n",
    )
    return int(bool(problems) or any(row[-1] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
