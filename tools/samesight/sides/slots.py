"""A batch's outputs, image by image."""

import re

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.base import Outputs

# As `FlatOutputs` names a list with an entry for each image, which torchvision's detectors give.
_IN_A_LIST = re.compile(r"output(\d+)\.(.+)")


class Slots:
    """Which outputs have a row for each image. A shape alone does not say: two anchors look like two images."""

    def __init__(self, count: int, first: Outputs, second: Outputs) -> None:
        """first, second: the outputs for a batch of copies of one input, and for one of another."""
        self._count = count
        entries = self._entries(first)
        shapes = [{name: values.shape for name, values in entry.items()} for entry in entries]
        self._is_list = bool(entries) and shapes.count(shapes[0]) == count
        # A list of feature levels has the batch in each entry, and a list of images has copies.
        if self._is_list and all(map(self._has_rows, (*first.values(), *second.values()))):
            self._is_list = all(np.allclose(entries[0][name], entries[-1][name], 1e-3) for name in entries[0])
        constant = {name: values for name, values in first.items() if np.array_equal(values, second[name])}
        self._shared = {
            name: values
            for name, values in constant.items()
            if not (self._has_rows(values) and (values == values[0]).all())
        }
        self._by_row = {
            name
            for name in first.keys() - self._shared
            if all(self._has_rows(own[name]) for own in (first, second))
        }

    def are_apart(self, outputs: Outputs) -> bool:
        """Whether each output either has a row for each image, or does not depend on the images."""
        return self._is_list or all(
            self._has_rows(values)
            if name in self._by_row
            else name in self._shared and np.array_equal(values, self._shared[name])
            for name, values in outputs.items()
        )

    def split(self, outputs: Outputs) -> list[Outputs]:
        """Each slot's, as from a batch of one. An output without such rows goes to every slot."""
        if self._is_list:
            return self._entries(outputs)
        rows = {name for name in self._by_row if self._has_rows(outputs[name])}
        return [
            {name: values[slot : slot + 1] if name in rows else values for name, values in outputs.items()}
            for slot in range(self._count)
        ]

    def _has_rows(self, values: Array) -> bool:
        return values.shape[:1] == (self._count,)

    def _entries(self, outputs: Outputs) -> list[Outputs]:
        listed = [found for name in outputs if (found := _IN_A_LIST.fullmatch(name))]
        if len(listed) < len(outputs) or {int(found[1]) for found in listed} != set(range(self._count)):
            return []
        return [
            {found[2]: outputs[found[0]] for found in listed if int(found[1]) == slot}
            for slot in range(self._count)
        ]
