"""What to change in the port, for each cause. A report is read far from the manual, so it says this itself."""

import json
from functools import cache
from importlib.resources import files

from samesight.core.findings import Cause

_BEFORE, _AFTER = "In the program, on the decoded image", "In the output code, as its last step"


@cache
def _fixes() -> dict[str, str]:
    """tools/manual/fixes.py copies them from the pages of docs/causes."""
    return dict(json.loads((files(__package__) / "page" / "fixes.json").read_text("utf-8")))


def remedy(cause: Cause) -> str:
    """With code in backticks. Empty for a plug-in's cause."""
    return _fixes().get(cause.id, "")


def code(cause: Cause, is_alone: bool) -> tuple[str, str]:
    """Where a line of Python goes, and the line. Empty unless it is right whatever the code around it.

    is_alone: whether it is the whole fault. The numbers of one among others depend on the order of undoing them.
    """
    details = cause.details
    if cause.imitates and cause.id == "channel_order" and details.get("channels") in ("rgb", "bgr"):
        return _BEFORE, "image = image[..., ::-1].copy()"
    if cause.imitates and cause.id == "exif_rotation":
        return _BEFORE, "image = PIL.ImageOps.exif_transpose(image)"
    if is_alone and cause.id == "box_shift" and "shift" in details:
        x, y = (round(value, 2) + 0 for value in details["shift"])
        return _AFTER, f"x, y = x - {x:g}, y - {y:g}  # Of each corner, or the centre.".replace("- -", "+ ")
    if is_alone and cause.id == "angle_direction":
        return _AFTER, "angles = -angles"
    return "", ""
