"""Telling a program from a model or a result file, without loading what runs either."""

import sys
from typing import Any

_PREFIXES = ("cmd:", "predict:", "ultralytics:")


def names_program(side: Any) -> bool:
    """Whether it turns images into results with code of its own, and so has no graph for us to load."""
    if isinstance(side, str):
        return side.lower().startswith(_PREFIXES)
    torch = sys.modules.get("torch")
    is_module = hasattr(side, "samesight_format") or (torch is not None and isinstance(side, torch.nn.Module))
    return callable(side) and not is_module
