"""Photographs, shrunk to fit in the page."""

import os
from pathlib import Path

from samesight.base.errors import SamesightError
from samesight.core.pictures import data_url
from samesight.inputs.images import ImageFile, open_image


def photograph(path: ImageFile, longest_side: int) -> tuple[str, tuple[int, int]] | None:
    """A data URL and the full size. None if the file cannot be read here: the page then draws on a blank."""
    # The path may come from a result file: it can be too long for pathlib's test, or a pipe that never ends.
    if isinstance(path, Path) and not os.path.isfile(path):  # noqa: PTH113
        return None
    try:
        image = open_image(path)
    except SamesightError:
        return None
    size = image.size
    image.thumbnail((longest_side, longest_side))
    image.info.clear()
    return data_url(image, "jpeg"), size
