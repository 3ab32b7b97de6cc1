"""Results that a later call of the user's function changes, as when each call returns one buffer."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy

from samesight.base.errors import SamesightError
from samesight.core.results import Result
from samesight.core.task import task_of

OVERWRITTEN = (
    "A later call of the function changed what it had returned for an earlier image, "
    "as when each call fills one buffer or list. Return a copy."
)
# A ring of buffers comes round within the first, and a function that shares none shows it within the second.
_MOST_HELD, _MOST_CALLS = 8, 64


class Returned:
    """Holds on to what the first calls returned, as a caller would, and reads it again after later ones."""

    def __init__(self) -> None:
        self._held: deque[tuple[Callable[[], Result], object]] = deque()
        self._calls = 0
        self.was_overwritten = False

    def taken(self, read: Callable[[], Result]) -> Result:
        """A result that shares nothing with the function. read: makes it from the value that was just returned."""
        result = deepcopy(read())
        self._calls += 1
        if self._calls <= _MOST_CALLS:
            self._held.append((read, _contents(result)))
        if len(self._held) > (_MOST_HELD if self._calls <= _MOST_CALLS else 0):
            self._look(*self._held.popleft())
        return result

    def look_at_all(self) -> None:
        for each in self._held:
            self._look(*each)

    def _look(self, read: Callable[[], Result], before: object) -> None:
        with suppress(SamesightError):
            if _contents(read()) == before:
                return
        self.was_overwritten = True


def _contents(result: Result) -> object:
    arrays, extra = task_of(result.kind).to_arrays(result)
    return result.kind, repr(extra), [(name, x.shape, x.tobytes()) for name, x in arrays.items()]
