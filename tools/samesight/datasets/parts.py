"""Results that should not be in memory at once."""

import math
from collections.abc import Iterable
from dataclasses import replace

from samesight.base.files import MEGABYTE
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.datasets.packing import pack
from samesight.datasets.running import RecordedSide

_MOST_IMAGES = 500
_MOST_BYTES = 32 * MEGABYTE
_FEWEST_IMAGES = 20
_WEIGHED = 16


def images_that_fit(*sides: RecordedSide) -> int | None:
    """How many of these may be in memory at once. None if all."""
    images = max(len(side.results.by_image) for side in sides)
    parts = max(images / _MOST_IMAGES, sum(side.size for side in sides) / _MOST_BYTES)
    return (
        max(math.floor(images / parts), _FEWEST_IMAGES)
        if parts > 1 and images >= 2 * _FEWEST_IMAGES
        else None
    )


def sized(results: Results) -> RecordedSide:
    """With their bytes, going by a few from all over the set."""
    keys = list(results.by_image)
    some = keys[:: math.ceil(len(keys) / _WEIGHED) or 1]
    size = sum(len(pack(results.by_image[key])) for key in some)
    return RecordedSide(results, size * len(keys) // max(len(some), 1))


def in_memory(results: Results, keys: Iterable[ImageId] | None = None) -> Results:
    kept = [key for key in (results.by_image if keys is None else keys) if key in results.by_image]
    return replace(
        results,
        by_image={key: results.by_image[key] for key in kept},
        images={key: results.images[key] for key in kept if key in results.images},
        failures=results.failures if keys is None else {},
    )
