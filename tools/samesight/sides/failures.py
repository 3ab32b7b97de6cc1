"""The images that a side could not read or run."""

from typing import NamedTuple

from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId

# A model that fails on this many images before it succeeds on one does not fit them.
_PATIENCE = 5


class Failure(NamedTuple):
    message: str
    of_the_model: bool
    """False where the image could not be read."""


class Failures:
    """The images that failed. It raises once they show that going on is of no use."""

    def __init__(self, images: int) -> None:
        self.messages: dict[ImageId, str] = {}
        self._images = images
        self._misfits: list[str] = []

    def add(self, key: ImageId, failure: Failure, any_succeeded: bool) -> None:
        self.messages[key] = failure.message
        self._misfits += [failure.message] if failure.of_the_model else []
        if len(self.messages) == self._images or (not any_succeeded and len(self._misfits) >= _PATIENCE):
            raise SamesightError([*self._misfits, *self.messages.values()][0])
