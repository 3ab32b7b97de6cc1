"""Reading images, labels and settings, feeding pixels, and the arithmetic of common heads."""

from typing import TYPE_CHECKING

from samesight.base.lazy import on_first_use

__all__ = [
    "MAX_SIDE",
    "best_first",
    "choice",
    "class_ids",
    "convention_of",
    "embedded",
    "filled",
    "find_images",
    "from_runs",
    "input_range",
    "open_image",
    "open_reduced",
    "parse_labels",
    "parse_settings",
    "photographs",
    "place",
    "preprocess",
    "resized_across_first",
    "softmax",
    "ssd",
    "upright_rgb",
    "whole_pixels",
    "with_nearest_sides",
    "yolo",
]

if TYPE_CHECKING:
    from samesight.decoders import choice, ssd
    from samesight.decoders import yolo_tables as yolo
    from samesight.decoders.scores import best_first, class_ids, softmax
    from samesight.inputs.config import input_range
    from samesight.inputs.filters import resized_across_first
    from samesight.inputs.geometry import place, with_nearest_sides
    from samesight.inputs.images import find_images, open_image, open_reduced, upright_rgb
    from samesight.inputs.labels import parse_labels
    from samesight.inputs.photographs import photographs
    from samesight.inputs.preprocess import preprocess
    from samesight.inputs.settings import MAX_SIDE, parse_settings
    from samesight.models import embedded
    from samesight.models.families import convention_of
    from samesight.models.types import filled, whole_pixels
    from samesight.tasks.detections.masks import from_runs
else:
    __getattr__ = on_first_use(__name__, __file__)
