"""What a text recogniser read in one image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from samesight.base.arrays import Floats, Indices, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Result

MAX_CHARACTERS = 4096
"""Aligning two lines takes the product of their lengths."""


class Text(Result):
    """A line of N characters. Without a dictionary, a character is its class in brackets, such as "[17]".

    scores: (N,), each character's probability. NaN stands for an output that was not finite.
    gaps: (N + 1,), the probability that no character was missed before each, and after the last.
    classes: (N,), each character's index among the model's outputs.
    """

    kind = "text"
    __slots__ = ("characters", "classes", "gaps", "scores")

    def __init__(
        self,
        text: str | Sequence[str],
        scores: ArrayLike | None = None,
        gaps: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> None:
        if not isinstance(text, str | list | tuple) or not all(isinstance(each, str) for each in text):
            raise SamesightError(f"a line of text must be a string, and {text!r:.40} is none.")
        if (count := len(text)) > MAX_CHARACTERS:
            raise SamesightError(
                f"a line of {count:,} characters is over the limit of {MAX_CHARACTERS:,}. Give one line an image."
            )
        self.characters = tuple(text)
        self.scores = _probabilities("scores", scores, count)
        self.gaps = _probabilities("gaps", gaps, count + 1)
        with explained(f"classes must be {count} whole numbers"):
            self.classes: Indices | None = (
                None if classes is None else as_array(classes, np.int64).reshape(count)
            )

    @classmethod
    def of_classes(
        cls, classes: Indices, scores: ArrayLike | None = None, gaps: ArrayLike | None = None
    ) -> Self:
        return cls([f"[{index}]" for index in classes.tolist()], scores, gaps, classes)

    @property
    def text(self) -> str:
        return "".join(self.characters)

    @property
    def lacks_dictionary(self) -> bool:
        return self.classes is not None and any(len(each) > 1 for each in self.characters[:1])

    @property
    def is_finite(self) -> bool:
        return not any(np.isnan(values).any() for values in (self.scores, self.gaps) if values is not None)

    def __len__(self) -> int:
        return len(self.characters)

    def __bool__(self) -> bool:
        """An empty line is a result too."""
        return True

    def __repr__(self) -> str:
        return f"Text({self.text!r})"


def _probabilities(name: str, given: ArrayLike | None, count: int) -> Floats | None:
    if given is None:
        return None
    with explained(f"{name} must be numbers"):
        values: Floats = as_array(given, np.float64)
    if values.shape != (count,) or ((values < 0) | (values > 1.01)).any():
        raise SamesightError(f"{name} must be {count} numbers from 0 to 1 for this line, or left out.")
    return values
