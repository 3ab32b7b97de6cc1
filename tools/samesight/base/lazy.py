"""Public names that are imported when first used, so that importing their module stays instant."""

import ast
import importlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any


def on_first_use(module: str, file: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which carries out its imports under `if TYPE_CHECKING` one at a time."""

    @cache
    def homes() -> dict[str, tuple[str, str]]:
        imports = (
            node for node in ast.walk(ast.parse(Path(file).read_bytes())) if isinstance(node, ast.ImportFrom)
        )
        return {
            own.asname or own.name: (str(node.module), own.name) for node in imports for own in node.names
        }

    def attribute(name: str) -> Any:
        if name.startswith("_") or name not in homes():
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, own = homes()[name]
        found = importlib.import_module(home)
        return getattr(found, own) if hasattr(found, own) else importlib.import_module(f"{home}.{own}")

    return attribute
