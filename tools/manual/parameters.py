"""Docstrings describe a parameter as "name: text", several to a line. In the manual each gets a line of its own."""

import re
from typing import Any

import griffe


class ParametersAsList(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        _as_list(func, func.parameters)

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        _as_list(cls, getattr(cls.members.get("__init__"), "parameters", griffe.Parameters()))


def _as_list(described: griffe.Object, parameters: griffe.Parameters) -> None:
    if described.docstring and len(parameters):
        name = "(?:" + "|".join(parameter.name for parameter in parameters) + ")"
        opening = rf"(?m)(?:^|(?<=\.) )({name}(?:, {name})*): "
        listed = re.sub(opening, r"\n\n- `\1`: ", described.docstring.value)
        described.docstring.value = listed.replace("\nThe other arguments", "\n\nThe other arguments").strip()
