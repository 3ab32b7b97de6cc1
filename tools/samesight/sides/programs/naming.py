"""From what the user typed to a program."""

from collections.abc import Callable, Mapping
from typing import Any

from samesight.sides.programs.base import Program
from samesight.sides.programs.command import Command
from samesight.sides.programs.function import Function
from samesight.sides.programs.ultralytics_predictor import Ultralytics

_BY_PREFIX: dict[str, Callable[[str, Mapping[str, Any]], Program]] = {
    "cmd": Command,
    "predict": Function,
    "ultralytics": Ultralytics,
}


def program_of(named: Any, options: Mapping[str, Any] | None = None) -> Program:
    """named: a value that `names_program`. options: checked settings, of which it uses those that it takes."""
    given = {key: value for key, value in (options or {}).items() if value is not None}
    return (
        _BY_PREFIX[named.partition(":")[0].lower()](named, given)
        if isinstance(named, str)
        else Function(named, given)
    )
