"""The values that each field of a `Config` may take."""

import reprlib
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

from samesight import SamesightError

LEVELS = 5
MOST_ANCHORS = 64
"""At each pixel: sizes times ratios, and for rotated boxes times angles."""
MOST_CHANNELS = 8192
_LARGEST_FLOAT = 1e9


class BadField(SamesightError):
    """Keeps its parts, so that a reader of files can name the key in the field's place."""

    def __init__(self, field: str, value: Any, wanted: str) -> None:
        super().__init__(field, value, wanted)
        self.field, self.value, self.wanted = field, value, wanted

    def __str__(self) -> str:
        return f"{self.field} is {shown(self.value)}, and must be {self.wanted}."


def shown(value: Any) -> str:
    short = reprlib.Repr()
    short.maxlevel, short.maxstring, short.maxother = 2, 80, 80
    return short.repr(value)


class Rule(NamedTuple):
    wanted: str
    read: Callable[[Any], Any]
    """Gives the value in its one spelling, so that equal configs share a compiled program, or None if it is bad."""


def _whole(least: int, most: int) -> Rule:
    number = _number(least, most)
    return Rule(
        f"a whole number from {least:,} to {most:,}",
        lambda value: int(value) if number.read(value) is not None and value == int(value) else None,
    )


def _number(least: float, most: float) -> Rule:
    def read(value: Any) -> float | None:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        return float(value) if is_number and least <= value <= most else None

    return Rule(f"a number from {least:g} to {most:g}", read)


def _one_of(*choices: Any) -> Rule:
    def read(value: Any) -> Any:
        return choices[choices.index(value)] if isinstance(value, str | Real) and value in choices else None

    return Rule(" or ".join(map(str, choices)), read)


def _list(item: Rule, least: int, most: int) -> Rule:
    def read(values: Any) -> tuple[Any, ...] | None:
        if not isinstance(values, list | tuple) or not least <= len(values) <= most:
            return None
        items = tuple(map(item.read, values))
        return None if None in items else items

    count = least if least == most else f"{least} to {most:,}"
    return Rule(f"a list of {count} items, each {item.wanted}", read)


_FLAG = Rule("true or false", lambda value: value if isinstance(value, bool) else None)
_TEXT = Rule("text", lambda value: str(value) if isinstance(value, str) else None)
_NORM = Rule(
    'true, false or "GN"', lambda value: value if isinstance(value, bool) else _one_of("GN").read(value)
)
_POSITIVE = _number(1 / _LARGEST_FLOAT, _LARGEST_FLOAT)
_FRACTION = _number(0, 1)
_CHANNELS = _whole(1, MOST_CHANNELS)
_LAYERS = _whole(0, 32)
_ANCHORS = _list(_list(_POSITIVE, 1, MOST_ANCHORS), LEVELS, LEVELS)
_MOST_CLASSES = 30_000

RULES = {
    "architecture": _one_of("rcnn", "cascade", "rotated", "retinanet"),
    "min_size": _whole(0, 16_384),
    # People give `sys.maxsize` to mean no limit.
    "max_size": _whole(1, 2**63 - 1),
    "pixel_format": _one_of("BGR", "RGB"),
    "pixel_mean": _list(_number(-_LARGEST_FLOAT, _LARGEST_FLOAT), 3, 3),
    "pixel_std": _list(_POSITIVE, 3, 3),
    "depth": _one_of(50, 101, 152),
    "stride_in_1x1": _FLAG,
    "stem_channels": _CHANNELS,
    "groups": _whole(1, 256),
    "bottleneck_channels": _CHANNELS,
    "res2_channels": _CHANNELS,
    "resnet_norm": Rule("a batch norm or GN", lambda value: _NORM.read(value) or None),
    "fpn_channels": _CHANNELS,
    "fpn_norm": _NORM,
    "anchor_sizes": _ANCHORS,
    "anchor_ratios": _ANCHORS,
    "anchor_angles": _list(_list(_number(-360, 360), 1, MOST_ANCHORS), LEVELS, LEVELS),
    "anchor_offset": _FRACTION,
    "rpn_box_weights": _list(_POSITIVE, 4, 5),
    "rpn_pre_nms_top_k": _whole(1, 100_000),
    "rpn_post_nms_top_k": _whole(1, 100_000),
    "rpn_nms_threshold": _FRACTION,
    "rpn_min_size": _number(0, _LARGEST_FLOAT),
    "num_classes": _whole(1, _MOST_CLASSES),
    "box_convs": _LAYERS,
    "box_conv_channels": _CHANNELS,
    "box_norm": _NORM,
    "box_fcs": _LAYERS,
    "box_fc_channels": _CHANNELS,
    "box_weights": _list(_POSITIVE, 4, 5),
    "cascade_box_weights": _list(_list(_POSITIVE, 4, 4), 1, 8),
    "class_agnostic_boxes": _FLAG,
    "score_threshold": _FRACTION,
    "nms_threshold": _FRACTION,
    "detections_per_image": _whole(1, 10_000),
    "mask_on": _FLAG,
    "mask_convs": _LAYERS,
    "mask_channels": _CHANNELS,
    "mask_norm": _NORM,
    "class_agnostic_masks": _FLAG,
    "keypoint_on": _FLAG,
    "keypoint_channels": _list(_CHANNELS, 0, 32),
    "num_keypoints": _whole(1, 1000),
    "retinanet_convs": _whole(1, 32),
    "retinanet_top_k": _whole(1, 20_000),
    "weights": _TEXT,
    "class_names": _list(_TEXT, 0, _MOST_CLASSES),
}
POOLER_RULES = {"resolution": _whole(1, 64), "sampling_ratio": _whole(0, 16), "aligned": _FLAG}


def settle(frozen: object, rules: dict[str, Rule]) -> None:
    """Check each field of a dataclass that is being made, and give it its one spelling."""
    for field, rule in rules.items():
        value = rule.read(getattr(frozen, field))
        if value is None:
            raise BadField(field, getattr(frozen, field), rule.wanted)
        object.__setattr__(frozen, field, value)
