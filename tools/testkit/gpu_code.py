"""Compiling a Triton kernel for an H100, which needs no GPU."""

from collections.abc import Sequence
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def compiled(kernel: Any, types: Sequence[str], constants: Sequence[object]) -> bytes:
    """types: of the first arguments, such as "*fp32" and "i32". constants: the values of the rest."""
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    source = ASTSource(kernel, signature, dict(zip(kernel.arg_names[len(types) :], constants, strict=True)))
    return bytes(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"])
