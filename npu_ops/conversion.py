"""Between boxes, corner polygons and the usual conventions for angles. They are plain torch, with gradients."""

import math

import torch
from torch import Tensor

from npu_ops.arguments import BadArgument, as_rows, turned, working_type

# In right angles.
_LONG_EDGE_STARTS = {"le90": -1, "le135": -0.5}


def boxes_to_polygons(boxes: Tensor, clockwise: bool = True) -> Tensor:
    """(..., 4, 2) corners from (..., 5) boxes: top left, top right, bottom right and bottom left before the turn."""
    boxes = as_rows("boxes", boxes, batched=True)
    x, y, width, height, angle = boxes.to(working_type(boxes.dtype)).unbind(-1)
    cos, sin = angle.cos(), angle.sin() * (1 if clockwise else -1)
    u, v = (
        torch.stack([-width, width, width, -width]) / 2,
        torch.stack([-height, -height, height, height]) / 2,
    )
    return torch.stack([x + u * cos - v * sin, y + u * sin + v * cos], -1).movedim(0, -2).to(boxes.dtype)


def polygons_to_boxes(polygons: Tensor, convention: str = "le90", clockwise: bool = True) -> Tensor:
    """The least box around each four corners, which are (..., 4, 2) or (..., 8) and in any order."""
    if isinstance(polygons, Tensor) and polygons.shape[-2:] == (4, 2):
        polygons = polygons.flatten(-2)
    polygons = as_rows("polygons", polygons, "x1, y1, x2, y2, x3, y3, x4, y4", batched=True)
    corners = polygons.to(working_type(polygons.dtype)).unflatten(-1, (4, 2))
    origin = corners.mean(-2)
    x, y = (corners - origin[..., None, :]).unbind(-1)
    # The least box lies along an edge of the hull, which is one of the six pairs.
    dx, dy = (torch.cat([each.roll(1, -1) - each, each[..., 2:] - each[..., :2]], -1) for each in (x, y))
    angles = torch.atan2(dy, dx.masked_fill((dx == 0) & (dy == 0), 1))
    cos, sin = angles.cos(), angles.sin()
    u = x[..., None, :] * cos[..., None] + y[..., None, :] * sin[..., None]
    v = y[..., None, :] * cos[..., None] - x[..., None, :] * sin[..., None]
    (mid_u, width), (mid_v, height) = _span(u), _span(v)
    centre = (origin[..., :1] + mid_u * cos - mid_v * sin, origin[..., 1:] + mid_u * sin + mid_v * cos)
    boxes = torch.stack([*centre, width, height, angles if clockwise else -angles], -1)
    least = (width * height).argmin(-1)[..., None, None].expand(*width.shape[:-1], 1, 5)
    return convert_boxes(boxes.gather(-2, least).squeeze(-2), convention).to(polygons.dtype)


def _span(values: Tensor) -> tuple[Tensor, Tensor]:
    """Its middle and length. Compiled, `amax` can miss its own recomputed value, and give a gradient of NaN."""
    low, high = values.min(-1).values, values.max(-1).values
    return (low + high) / 2, high - low


def convert_boxes(
    boxes: Tensor,
    convention: str | None = None,
    *,
    from_degrees: bool = False,
    to_degrees: bool = False,
    flip: bool = False,
) -> Tensor:
    """The same (..., 5) boxes, written another way.

    convention: "oc" for an angle in (0, 90] degrees; "le90" or "le135" for w >= h, and an angle in [-90, 90) or
      [-45, 135); None to leave sides and range as they are. It applies to the result.
    flip: from clockwise to anticlockwise, or back.
    """
    if convention not in (None, "oc", *_LONG_EDGE_STARTS):
        raise BadArgument(f"convention is {convention!r}. Give 'oc', 'le90', 'le135' or None.")
    given = as_rows("boxes", boxes, batched=True)
    before, right = (90 if degrees else math.pi / 2 for degrees in (from_degrees, to_degrees))
    boxes = turned(given.to(working_type(given.dtype)), right / before * (-1 if flip else 1))
    x, y, width, height, angle = boxes.unbind(-1)
    if convention == "oc":
        angle = -_wrapped(-angle, -2 * right, 2 * right)
        swap = angle > right
        angle = torch.where(swap, angle - right, angle)
    elif convention:
        swap = width < height
        angle = _wrapped(
            torch.where(swap, angle + right, angle), _LONG_EDGE_STARTS[convention] * right, 2 * right
        )
    else:
        return boxes.to(given.dtype)
    sides = torch.where(swap, height, width), torch.where(swap, width, height)
    return torch.stack([x, y, *sides, angle], -1).to(given.dtype)


def _wrapped(angle: Tensor, start: float, period: float) -> Tensor:
    """In [start, start + period). One that is there already keeps every bit."""
    moved = (angle - start).remainder(period) + start
    moved = torch.where(moved < start + period, moved, moved - period)
    return torch.where((angle >= start) & (angle < start + period), angle, moved)
