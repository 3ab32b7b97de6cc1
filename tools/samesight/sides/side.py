"""What a command was asked to run, in a form that another machine can carry out and a later run can recognise."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from samesight import __version__
from samesight.base.errors import SamesightError
from samesight.base.files import StrPath
from samesight.base.programs import names_program
from samesight.base.reading import files_opened, protect
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.inputs.config import read_config
from samesight.inputs.images import ImageFile
from samesight.inputs.settings import parse_settings
from samesight.models.formats import open_source
from samesight.models.loading import load_model, load_pair, weights_and_settings
from samesight.models.types import Model
from samesight.runners.base import Target
from samesight.runners.choice import (
    chosen_target,
    reference_target,
    runner_class,
    runner_for,
    target_for,
    with_batch,
    with_streams,
)
from samesight.sides.pipeline import Pipeline, Seen
from samesight.sides.programs.base import Program
from samesight.sides.programs.naming import program_of

Side = Pipeline | Program
"""What can be run. Either is a context manager."""


def entered(stack: ExitStack, side: Side) -> Side:
    stack.enter_context(side)
    return side


def results_on(side: Side, files: Mapping[ImageId, ImageFile]) -> Results:
    """For a few images, with no journal. Those that fail are left out."""
    keys, paths = list(files), list(files.values())
    outcomes = dict(enumerate(side.see(paths)) if isinstance(side, Pipeline) else side.see(paths))
    seen = {keys[place]: own for place, own in sorted(outcomes.items()) if isinstance(own, Seen)}
    return replace(
        side.origin(),
        by_image={key: own.result for key, own in seen.items()},
        images={key: own.image for key, own in seen.items()},
    )


@dataclass(frozen=True, kw_only=True)
class Job:
    model: Any
    weights: StrPath | None
    config: StrPath | None
    settings: Mapping[str, Any]
    on: str | None
    device: str | None
    threads: int | None
    streams: int | None
    batch: int | None = None
    against: Any = None
    against_set: Mapping[str, Any] = field(default_factory=dict)
    reference_only: bool = False
    timeout: float | None = None

    @property
    def has_program(self) -> bool:
        return names_program(self.model) or names_program(self.against)

    @property
    def has_reference_in_memory(self) -> bool:
        return not isinstance(self.model, str | os.PathLike) or any(map(callable, self.settings.values()))

    def check_options(self, ray: str | None = None) -> None:
        """Refuses those that would have no effect, since the side that they are for is a program."""
        named = [self.model] if self.against is None else [self.model, self.against]
        programs = [program_of(each) if names_program(each) else None for each in named]
        taken = {key for program in programs if program for key in program.takes}
        if self.timeout is not None and "timeout" not in taken:
            raise SamesightError(
                '--timeout is the time limit of a "cmd:" side, and there is none. Leave it out.'
            )
        reference, port = programs[0], programs[-1]
        if reference:
            _refuse(reference, {"--ray": ray, "--weights": self.weights})
        if port:
            unknown = parse_settings(self.against_set, "--against-set").keys() - port.takes
            _refuse(port, {"--ray": ray, "--on": self.on} | {f"--against-set {key}": key for key in unknown})
        if reference and port:
            given = self._settings() | {
                key: getattr(self, key) for key in ("device", "threads", "streams", "batch")
            }
            _refuse(port, {f"--{key.replace('_', '-')}": given[key] for key in given if key not in taken})

    def reference(self, images: int) -> Side:
        """For a port that is a program or recorded results, or for a reference that is a program."""
        if names_program(self.model):
            return self._program(self.model, {})
        original = load_model(self.model, self.weights, self.config, self.settings)
        return Pipeline(original, self.reference_target(original, original, images))

    def port(self, images: int) -> Side:
        """The side that `on` is for."""
        named = self.model if self.against is None else self.against
        if names_program(named):
            return self._program(named, self.against_set)
        _, port = self.models()
        return Pipeline(port, self.target(port, images))

    def _settings(self) -> dict[str, Any]:
        with files_opened() as opened:
            settings = (read_config(self.config) if self.config else {}) | parse_settings(self.settings)
        protect(opened, "the program")
        return settings

    def _program(self, named: Any, changes: Mapping[str, Any]) -> Program:
        options = {"device": self.device, "threads": self.threads, "timeout": self.timeout}
        return program_of(named, self._settings() | parse_settings(changes, "--against-set") | options)

    def models(self) -> tuple[Model, Model]:
        """The original and the port, which are one unless a converted model was named."""
        if names_program(self.model):
            # A program has no settings to hand down, so its port is a model in its own right.
            weights, changes = weights_and_settings(self.against_set)
            port = load_model(self.against, weights, self.config, parse_settings(self.settings) | changes)
            return port, port
        original = load_model(self.model, self.weights, self.config, self.settings)
        return (
            (original, original)
            if self.against is None
            else load_pair(original, self.against, self.against_set)
        )

    def target(self, port: Model, images: int) -> Target:
        target = target_for(port, self.on, self.device, self.threads, is_port=self.against is not None)
        return with_batch(with_streams(target, self.streams, images, port.graph), self.batch, port)

    def reference_target(self, original: Model, port: Model, images: int) -> Target:
        if self.reference_only or self.has_program:
            beside = chosen_target(None, original.graph, self.device, self.threads, is_port=True)
        else:
            beside = self.target(port, images)
        return reference_target(original.graph, beside)

    def facts(self, command: str, sources: Sequence[StrPath]) -> object:
        """What must be equal for a run to go on from another's results. None for a model that is in memory only.

        Threads, streams and the cluster are left out, so that a run can go on with more or fewer. The files that
        a side reads are known once it is loaded, and are compared then.
        """
        models = [self.model] if self.against is None else [self.model, self.against]
        if not all(isinstance(model, str | os.PathLike) for model in models):
            return None
        settings = [sorted(map(ascii, given.items())) for given in (self.settings, self.against_set)]
        options = (
            models,
            self.weights,
            self.config,
            settings,
            self.on,
            self.device,
            self.batch,
            self.reference_only,
        )
        return __version__, command, str(Path.cwd()), list(map(str, sources)), options

    def kinds_of_device(self) -> Sequence[str]:
        """Those that the port may compute on. Without `on` only its file can say, where that is on this machine."""
        if self.on:
            return runner_for(self.on).devices
        named = self.model if self.against is None else self.against
        if isinstance(named, str | os.PathLike) and os.path.exists(named):  # noqa: PTH110
            with suppress(SamesightError):
                graph = open_source(
                    named, self.weights if self.against is None else self.against_set.get("weights")
                )[1].graph
                if not graph.fastest_first("cuda"):
                    return runner_class(graph.own_runner, graph).devices
        return "cpu", "cuda"


def _refuse(program: Program, options: Mapping[str, Any]) -> None:
    for flag in (flag for flag, value in options.items() if value is not None):
        raise SamesightError(
            f"{flag} is for a model that samesight runs, and {program.name} is a program that runs its own. "
            + (
                "Leave it out, and set the threads in the program."
                if flag == "--threads"
                else "Leave it out."
            )
        )
