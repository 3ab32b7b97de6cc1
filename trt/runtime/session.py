"""What the predictor asks of either."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol


class Session(Protocol):
    """One thread at a time may use it."""

    @property
    def stream(self) -> int | None:
        """CUDA's handle, or None on the CPU."""

    def current(self) -> AbstractContextManager[None]:
        """Makes its GPU the current one, which torch asks of whoever takes a tensor through DLPack."""

    def run(self, inputs: Mapping[str, Any]) -> None:
        """inputs: contiguous arrays or `DeviceView`s, of the right types."""

    def read(self, names: Sequence[str], on_device: bool) -> list[Any]:
        """Copies of the last run's outputs."""

    def close(self) -> None: ...
