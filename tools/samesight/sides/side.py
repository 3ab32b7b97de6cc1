"""What a command was asked to run, in a form that another machine can carry out and a later run can recognise."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from samesight import __version__
from samesight.base.errors import SamesightError
from samesight.base.files import StrPath
from samesight.models.formats import open_source
from samesight.models.loading import load_model, load_pair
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

    def models(self) -> tuple[Model, Model]:
        """The original and the port, which are one unless a converted model was named."""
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
        if self.reference_only:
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
                graph = open_source(named, self.weights if self.against is None else None)[1].graph
                if not graph.fastest_first("cuda"):
                    return runner_class(graph.own_runner, graph).devices
        return "cpu", "cuda"
