"""Whether Triton can launch a kernel here."""

from functools import cache

from samesight.base.errors import explained


@cache
def check_triton() -> None:
    """A Jetson's torch may come without it, and it compiles its launcher in C as it first meets the driver."""
    with explained("Triton cannot start", "Install triton, a C compiler and Python's headers (python3-dev)."):
        import triton

        triton.runtime.driver.active.get_current_target()
