"""`samesight explain`: why two sides differ."""

import inspect
import os
from pathlib import Path
from typing import Any

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.base.programs import names_program
from samesight.commands.compare import compare
from samesight.core.ids import IMAGE_SUFFIXES
from samesight.core.verdict import Verdict
from samesight.tasks.store import names_results

_FOR_RESULTS = frozenset(inspect.signature(compare).parameters)


def explain(first: Any, second: Any, /, **options: Any) -> Verdict:
    """The verdict, with the causes that could be shown in its `causes`.

    It takes what `compare` takes, a reference's and a candidate's results, or what `check` takes, a model and
    images. With a model, other preprocessing is tried too, and then the first layer that differs is looked for,
    which goes in its `trail`.
    """
    if not are_results(first, second):
        # Only now, so that result files need none of what runs a model.
        from samesight.commands.check import check

        options.setdefault("layers", True)
        return check(first, second, **options)
    if unknown := sorted(options.keys() - _FOR_RESULTS):
        flag = "--" + unknown[0].replace("_", "-")
        raise SamesightError(f"{flag} is for a model, and these are results. Leave it out.")
    return compare(first, second, **options)


def are_results(first: Any, second: Any) -> bool:
    """Whether these are two sides' results, and not a model and its images."""
    if not isinstance(first, str | os.PathLike):
        return not (callable(first) or hasattr(first, "samesight_format"))
    if names_program(first):
        return False
    return names_results(first) or names_results(second) or all(map(_is_other_file, (first, second)))


def _is_other_file(value: Any) -> bool:
    """Neither a model nor an image, as a shell's pipe is."""
    if not isinstance(value, str | os.PathLike) or not os.path.exists(value) or os.path.isdir(value):  # noqa: PTH110, PTH112
        return False
    return Path(value).suffix.lower() not in (*IMAGE_SUFFIXES, *registry.entries("formats"))
