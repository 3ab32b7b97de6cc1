"""Which images are near-copies of one another, and so count as one sample."""

import base64
from collections.abc import Mapping, Sequence

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo
from samesight.core.spreading import in_parts, runs_of

# A sensor's noise and a pixel of shake change a thumbnail by under this part of its contrast.
_ALIKE_PIXELS = 0.05
# With more scenes than this between two copies, there are samples enough.
_REMEMBERED = 64
_FOR_ROUNDING = 0.001


def shuffled(keys: Sequence[ImageId]) -> list[ImageId]:
    """In an order that is the same in every run, so that any first few are a fair sample."""
    return [keys[index] for index in np.random.default_rng(0).permutation(len(keys))]


def scenes_of(
    keys: Sequence[ImageId],
    infos: Mapping[ImageId, ImageInfo],
    results: Array | None = None,
    alike: float = 0.0,
) -> Indices:
    """For each image, the index of the first of its near-copies. All that is known of two images must be alike.

    results: a row for each image, where they can show a copy. alike: the most that two differ by, for their length.
    """
    views = [] if results is None else [(results, alike)]
    if (thumbnails := _thumbnails(keys, infos)) is not None:
        views.append((thumbnails, _ALIKE_PIXELS))
    scenes = np.arange(len(keys))
    lengths = [np.linalg.norm(rows, axis=1) for rows, _ in views]
    firsts: list[int] = []
    may_be_copy = np.zeros(0, bool)
    for image in range(len(keys) if views else 0):
        if image % _REMEMBERED == 0:
            may_be_copy = _near_any(*views[-1], firsts[-_REMEMBERED:], image)
        if not may_be_copy[image % _REMEMBERED]:
            firsts.append(image)
            continue
        known = np.array(firsts[-_REMEMBERED:], np.int64)
        for (rows, most), length in zip(views, lengths, strict=True):
            apart = np.square(rows[known] - rows[image]).sum(axis=1)
            known = known[apart <= np.square(most * (length[known] + length[image]))]
        if len(known):
            scenes[image] = known[0]
        else:
            firsts.append(image)
    return scenes


def _near_any(rows: Array, most: float, firsts: list[int], start: int) -> Array:
    """For the images from `start` on, whether one of the firsts or another of them may be alike. Mostly none is."""
    own = rows[start : start + _REMEMBERED].astype(np.float64)
    others = np.vstack([rows[firsts], own])
    with np.errstate(all="ignore"):
        lengths, of_others = np.linalg.norm(own, axis=1)[:, None], np.linalg.norm(others, axis=1)
        apart = lengths**2 + of_others**2 - 2 * own @ others.T
        is_far = apart > np.square((most + _FOR_ROUNDING) * (lengths + of_others))
    return np.asarray(np.tril(~is_far, len(firsts) - 1).any(axis=1))


def weights_of(scenes: Indices) -> Floats:
    """Each image's share of its scene."""
    return 1 / np.bincount(scenes)[scenes]


def _thumbnails(keys: Sequence[ImageId], infos: Mapping[ImageId, ImageInfo]) -> Array | None:
    rows = []
    for part in in_parts(_thumbnail_bytes, runs_of(keys), infos):
        if part is None:
            return None
        rows.append(part)
    pixels = (
        np.frombuffer(b"".join(rows), np.uint8).reshape(-1, ImageInfo.THUMBNAIL_SIDE**2).astype(np.float32)
    )
    return np.asarray(pixels - pixels.mean(axis=1, keepdims=True))


def _thumbnail_bytes(keys: Sequence[ImageId], infos: Mapping[ImageId, ImageInfo]) -> bytes | None:
    rows = []
    for key in keys:
        info = infos.get(key)
        if info is None or info.thumbnail is None:
            return None
        rows.append(base64.b64decode(info.thumbnail).ljust(ImageInfo.THUMBNAIL_SIDE**2, b"\0"))
    return b"".join(rows)
