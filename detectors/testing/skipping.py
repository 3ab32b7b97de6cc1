"""Decorators that skip a test, under unittest and under pytest."""

import functools
import os
import unittest
from collections.abc import Callable
from typing import Any

import torch
from torch.torch_version import TorchVersion

Decorator = Callable[[Any], Any]

skipIfOnCPUCI: Decorator = unittest.skipIf(
    bool(os.environ.get("CI")) and not torch.cuda.is_available(), "too slow for a CI machine with no GPU"
)


def min_torch_version(min_version: str) -> bool:
    """Whether torch is this version or later."""
    return bool(TorchVersion(str(torch.__version__).partition("+")[0]) >= min_version)


def skipIfUnsupportedMinTorchVersion(min_version: str) -> Decorator:
    return unittest.skipIf(not min_torch_version(min_version), f"needs torch {min_version} or later")


def skipIfUnsupportedMinOpsetVersion(
    min_opset_version: int, current_opset_version: int | None = None
) -> Decorator:
    """The current opset is the test case's `opset_version` if it has one, or else the second argument."""

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            case = arguments[0] if arguments else None
            current = getattr(case, "opset_version", current_opset_version)
            if current is None:
                raise TypeError("Give current_opset_version, or an opset_version on the test's class.")
            if current < min_opset_version:
                raise unittest.SkipTest(f"needs opset {min_opset_version} or later, and this is {current}")
            return test(*arguments, **keywords)

        return guarded

    return decorate
