"""Telling torch's exporters of the translations."""

import sys
from importlib import import_module

from npu_ops.exporting import torchscript

# The newer exporter imports this just before it lists the operators that it can translate.
_LIBRARY = "onnxscript.function_libs.torch_lib.ops"


class _OnFirstExport:
    """A finder that finds nothing. onnxscript is optional, and takes a second to import."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == _LIBRARY:
            import_module("npu_ops.exporting.dynamo")


def register() -> None:
    torchscript.register()
    if _LIBRARY in sys.modules:
        import_module("npu_ops.exporting.dynamo")
    else:
        sys.meta_path.insert(0, _OnFirstExport())
