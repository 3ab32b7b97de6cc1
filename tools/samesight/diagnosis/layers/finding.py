"""The search on the image that differs most, and the smallest failing subgraph as a bug report."""

import json
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from samesight.base import registry
from samesight.base.errors import SamesightError, explained
from samesight.base.files import StrPath
from samesight.core.findings import Status
from samesight.core.trail import Pair, Ranking, Trail
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.network.search import ranking_of
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.layers.measuring import measure
from samesight.diagnosis.layers.pairing import Sides, pair_of
from samesight.diagnosis.layers.search import follow
from samesight.inputs.images import open_image
from samesight.inputs.preprocess import preprocess
from samesight.models.types import Model
from samesight.runners.base import Runner

_log = logging.getLogger("samesight")
_FORMAT, _VERSION = "samesight-piece", 1
# These name their tensors, whose error a comparison of layers takes for rounding.
_OF_INT8 = ("shared_output_scale", "calibration_range", "int8_saturation")
_TEST = '''"""The subgraph beside this file must give expected.npz for inputs.npz. piece.json says where it runs."""

from pathlib import Path

import samesight


def test_the_subgraph_gives_what_the_reference_does():
    samesight.assert_piece(Path(__file__).parent)
'''


def check_saveable(folder: Path, searches: bool) -> None:
    if not searches:
        raise SamesightError(
            "--save writes a layer of a model that is searched. Leave it out, or name a model."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SamesightError(f"--save {folder} is there already. Name a new or empty folder.")


def with_trail(
    verdict: Verdict, reference: Reruns, port: Reruns, boxes_only: bool, save: StrPath | None
) -> Verdict:
    """The verdict stands whether or not the models can be looked into."""
    fixed = any(cause.complete and cause.flags for cause in verdict.causes)
    loses_much = verdict.loss and verdict.loss.estimate > verdict.loss.budget
    if verdict.status is Status.UNKNOWN and loses_much and not save:
        return _with_ranking(verdict, ranking_of(verdict, port, reference, boxes_only))
    if verdict.status is not Status.DIFFERENT or fixed:
        return (
            replace(verdict, notes=[*verdict.notes, "No layer is at fault, so none was saved."])
            if save
            else verdict
        )
    shown = [cause for cause in verdict.causes if cause.part == "network" and cause.complete]
    if any(cause.id in _OF_INT8 for cause in shown) and not save:
        return verdict
    image = port.paths[verdict.worst_first()[0]]
    ranking = None if shown else ranking_of(verdict, port, reference, boxes_only)
    try:
        folder = Path(save) if save else None
        trail = find_layer(
            reference.model, port.model, port.pipeline.runner, image, verdict.precision, folder
        )
    except SamesightError as error:
        if ranking:
            return _with_ranking(verdict, ranking)
        return replace(verdict, notes=[*verdict.notes, f"The layers were not compared: {error}"])
    if shown and not (trail.first or save):
        return verdict
    if ranking and not save and not (trail.departure and trail.departure.problem):
        # A large error in a tensor need not cost anything, and the ranking has measured what does.
        trail = replace(trail, subgraph=None, departure=None, hidden=False)
    return replace(verdict, trail=replace(trail, ranking=ranking))


def _with_ranking(verdict: Verdict, ranking: Ranking | None) -> Verdict:
    return replace(
        verdict, trail=Trail("", (), (), 0.0, None, None, False, 0, (), ranking) if ranking else None
    )


def find_layer(
    reference: Model, port: Model, runner: Runner, image: Path, precision: str, save: Path | None
) -> Trail:
    """runner: the port's, which has run already."""
    pixels = open_image(image, reference.settings.bit_depth)
    first, second = (
        side.graph.feed(preprocess(pixels, side.settings, side.integer_pixels)[0])
        for side in (reference, port)
    )
    _log.info("Looking for the first layer that differs, on %s", image)
    with (
        tempfile.TemporaryDirectory() as scratch,
        explained("a subgraph of the model cannot be run by itself"),
    ):
        pair = pair_of(Sides(reference, port, runner, (first, second), Path(scratch)))
        trail = follow(pair, precision, str(image))
        if save is None or trail.subgraph is None:
            return trail
        if not pair.can_join:
            return replace(trail, notes=[*trail.notes, "This runner's layers cannot be saved as a subgraph."])
        _save(pair, trail, save)
    saved = f"The subgraph, its input and a test that fails on it are in the folder {save}."
    return replace(trail, notes=[*trail.notes, saved])


def _save(pair: Pair, trail: Trail, folder: Path) -> None:
    assert trail.subgraph is not None
    with explained(f"cannot write {folder}", "Free some space, or choose another place."):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".samesight-", dir=folder.parent) as scratch:
            draft = Path(scratch, "piece")
            draft.mkdir()
            recipe = pair.save(trail.subgraph.start, trail.subgraph.stop, draft)
            layers = [f"{trail.layers[index].name} ({trail.layers[index].kind})" for index in trail.subgraph]
            document = {
                "format": _FORMAT,
                "version": _VERSION,
                **recipe,
                "tolerance": trail.tolerance,
                "layers": layers,
            }
            (draft / "piece.json").write_text(json.dumps(document, indent=1) + "\n")
            (draft / "test_piece.py").write_text(_TEST)
            draft.replace(folder)


def assert_piece(folder: StrPath) -> None:
    """Run what `samesight explain --save` wrote, and raise `AssertionError` while it differs from the reference."""
    __tracebackhide__ = True
    folder = Path(folder)
    with explained(f"cannot run the subgraph in {folder}", "Save it again with `samesight explain --save`."):
        recipe = json.loads((folder / "piece.json").read_bytes())
        if recipe["version"] > _VERSION:
            raise SamesightError(f"{folder} is of version {recipe['version']}. Upgrade samesight.")
        inputs, expected = (list(np.load(folder / name).values()) for name in ("inputs.npz", "expected.npz"))
        replay = registry.load("subgraphs", Path(recipe["piece"]).suffix)
        worst = max(map(measure, expected, replay(folder / recipe["piece"], recipe, inputs)))
    if worst.error > recipe["tolerance"]:
        seen = worst.detail or f"is off by {worst.error:.2%}, and {recipe['tolerance']:.2%} is allowed"
        raise AssertionError(f"On {recipe['on']}, {', '.join(recipe['layers'])} {seen}.")
