"""Running torch code as the harness's own runners do."""

from typing import TYPE_CHECKING

from samesight.base.lazy import on_first_use

__all__ = [
    "Inductor",
    "as_array",
    "as_arrays",
    "autocast",
    "check_torch",
    "configured",
    "on_device",
    "without_tf32",
]

if TYPE_CHECKING:
    from samesight.base.arrays import as_array
    from samesight.runners.inductor import Inductor
    from samesight.runners.torch_support import (
        as_arrays,
        autocast,
        check_torch,
        configured,
        on_device,
        without_tf32,
    )
else:
    __getattr__ = on_first_use(__name__, __file__)
