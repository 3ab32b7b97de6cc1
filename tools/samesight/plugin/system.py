"""Files, limits, the machine and native libraries. They need only Bazel's target //tools/samesight:light."""

from typing import TYPE_CHECKING

from samesight.base.lazy import on_first_use

__all__ = [
    "MEGABYTE",
    "Child",
    "brief",
    "check_triton",
    "check_writable",
    "hardware",
    "install_hint",
    "limits",
    "load_library",
    "on_first_use",
    "quiet",
    "read_bytes",
    "read_text",
    "without_warnings",
    "write_files",
]

if TYPE_CHECKING:
    from samesight.base import hardware, limits
    from samesight.base.child import Child
    from samesight.base.errors import brief, install_hint
    from samesight.base.files import MEGABYTE, check_writable, read_bytes, read_text, write_files
    from samesight.base.native import load_library
    from samesight.base.quiet import quiet, without_warnings
    from samesight.base.triton_check import check_triton
else:
    __getattr__ = on_first_use(__name__, __file__)
