"""What a command was asked to run, in a form that another machine can carry out and a later run can recognise."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from samesight import __version__
from samesight.base.files import StrPath
from samesight.inputs.sources import stamp_of
from samesight.models.loading import load_model, load_pair
from samesight.models.types import Model
from samesight.runners.base import Target
from samesight.runners.choice import chosen_target, reference_target, target_for, with_streams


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
        # A converted file is judged as it is: more rounding on top would only widen the tolerances.
        target = target_for(port, self.on, self.device, self.threads, exact=self.against is not None)
        return with_streams(target, self.streams, images)

    def reference_target(self, original: Model, port: Model, images: int) -> Target:
        if self.reference_only:
            beside = chosen_target(None, original.graph, self.device, self.threads, exact=True)
        else:
            beside = self.target(port, images)
        return reference_target(original.graph, beside)

    def facts(self, command: str, sources: Sequence[StrPath]) -> object:
        """What must be equal for a run to go on from another's results. None for a model that is in memory only.

        Threads, streams and the cluster are left out, so that a run can go on with more or fewer.
        """
        models = [self.model] if self.against is None else [self.model, self.against]
        if not all(isinstance(model, str | os.PathLike) for model in models):
            return None
        code = [str(model).rpartition(":")[0] for model in models]
        values = [*models, self.weights, self.config, *self.settings.values(), *self.against_set.values()]
        named = [*values, *code, *(f"{module.replace('.', '/')}.py" for module in code)]
        options = (
            values,
            list(self.settings),
            list(self.against_set),
            self.on,
            self.device,
            self.reference_only,
        )
        return __version__, command, str(Path.cwd()), list(map(str, sources)), options, list(_stamps(named))


def _stamps(values: Sequence[Any]) -> Iterator[str]:
    for value in values:
        if value and isinstance(value, str | os.PathLike):
            # Unlike pathlib, these take any text for a name.
            names = sorted(os.listdir(value)) if os.path.isdir(value) else [""]  # noqa: PTH112, PTH208
            paths = [Path(value, name) for name in names if not name.startswith(".")]
            yield from (stamp_of(path) for path in paths if os.path.isfile(path))  # noqa: PTH113
