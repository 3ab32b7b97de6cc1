"""A batch's outputs, image by image."""

import re
from collections.abc import Mapping

from samesight.base.arrays import Array

# As `FlatOutputs` names a list with an entry for each image, which torchvision's detectors give.
_IN_A_LIST = re.compile(r"output(\d+)\.(.+)")


def by_slot(outputs: Mapping[str, Array], slots: int) -> list[Mapping[str, Array]] | None:
    """Each as from a batch of one, or None if none has an axis of images. Others, such as anchors, are shared."""
    if slots == 1:
        return [outputs]
    listed = [found for name in outputs if (found := _IN_A_LIST.fullmatch(name))]
    if len(listed) == len(outputs) and {int(found[1]) for found in listed} == set(range(slots)):
        return [
            {found[2]: outputs[found[0]] for found in listed if int(found[1]) == slot}
            for slot in range(slots)
        ]
    if not any(values.shape[:1] == (slots,) for values in outputs.values()):
        return None
    return [
        {
            name: values[slot : slot + 1] if values.shape[:1] == (slots,) else values
            for name, values in outputs.items()
        }
        for slot in range(slots)
    ]
