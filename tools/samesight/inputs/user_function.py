"""A function of the user's own, given as a setting."""

from collections.abc import Callable
from typing import Any

from typing_extensions import Self


class UserFunction(str):
    """Its name, which stands wherever a setting is shown or compared, with the function itself."""

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any], name: str = "") -> Self:
        kind = function if hasattr(function, "__qualname__") else type(function)
        named = cls(name or f"{kind.__module__}:{kind.__qualname__}")
        named.function = function
        return named

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        # Each process loads the function for itself.
        return str, (str(self),)


def names_code(value: object) -> bool:
    return isinstance(value, str) and ":" in value
