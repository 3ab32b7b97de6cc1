"""Make-believe people on seeded scenes, as a model with some rounding noise would see them."""

from dataclasses import replace

import numpy as np

from samesight.core.results import ImageInfo, Results
from samesight.tasks.detections.result import Detections, edited
from samesight.tasks.keypoints.result import Keypoints

_HEIGHTS = np.array([8, 5, 5, 7, 7, 20, 20, 36, 36, 50, 50, 54, 54, 76, 76, 98, 98]) / 100
_SIDES = np.array([0, 3, -3, 7, -7, 14, -14, 20, -20, 22, -22, 10, -10, 11, -11, 12, -12]) / 100
EXCHANGED = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]


def people(seed=0, *, noise=0.0, images=24, count=2) -> Results:
    """noise: 1 is as much as bf16 adds. Points that score little lie anywhere, on each run anew."""
    scene, rounding = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, int(1000 * noise)])
    by_image, infos = {}, {}
    for key in range(images):
        image = infos[key] = ImageInfo(*[(480, 640), (640, 480), (640, 400)][key % 3])
        heights = scene.uniform(120, 240, (count, 1, 1))
        places = (np.column_stack([_SIDES, _HEIGHTS]) + scene.normal(0, 0.02, (count, 17, 2))) * heights
        places[..., 0] += (
            image.width * (np.arange(count)[:, None] + scene.uniform(0.4, 0.6, (count, 1))) / count
        )
        places[..., 1] += scene.uniform(20, 130, (count, 1))
        boxes = np.hstack([places.min(axis=1) - 8, places.max(axis=1) + 8])
        scores, sureness = scene.uniform(0.6, 0.95, count), scene.uniform(0.35, 0.95, (count, 17, 1))
        hidden = scene.random((count, 17, 1)) < 0.15
        places += heights * rounding.normal(
            0, np.where(hidden, 0.1 * (noise > 0), 0.002 * noise), places.shape
        )
        sureness = np.where(hidden, 0.1, sureness) + rounding.normal(0, 0.006 * noise, sureness.shape)
        boxes += rounding.normal(0, 0.15 * noise, boxes.shape)
        scores += rounding.normal(0, 0.004 * noise, count)
        by_image[key] = Detections(boxes, scores, [0] * count, None, np.concatenate([places, sureness], 2))
    return Results(by_image=by_image, images=infos)


def changed(results: Results, change) -> Results:
    """change: from (N, 17, 3) and the image's width and height, to other keypoints."""
    by_image = {}
    for key, found in results.by_image.items():
        size = np.array([results.images[key].width, results.images[key].height], float)
        by_image[key] = edited(found, keypoints=change(found.keypoints, size))
    return replace(results, by_image=by_image)


def alone(results: Results) -> Results:
    return replace(results, by_image={key: Keypoints(x.keypoints[0]) for key, x in results.by_image.items()})


def _letterboxed(points, size):
    return (points + np.append((size.max() - size) / 2, 0)) * [256 / size.max(), 256 / size.max(), 1]


FAULTS = {
    "half a pixel": (lambda points, _: points + np.array([0.5, 0, 0]), "keypoint_scale"),
    "letterboxed": (_letterboxed, "keypoint_scale"),
    "fractions": (lambda points, size: points / [*size, 1], "keypoint_scale"),
    "padding kept": (lambda points, size: points + np.append((size.max() - size) / 2, 0), "keypoint_scale"),
    "axes": (lambda points, _: points[..., [1, 0, 2]], "keypoint_axes"),
    "axes as fractions": (lambda x, size: x[..., [1, 0, 2]] * [*size / size[::-1], 1], "keypoint_axes"),
    "mirrored": (lambda points, size: points * [-1, 1, 1] + [size[0], 0, 0], "keypoint_flip"),
    "left and right": (lambda points, _: points[:, EXCHANGED], "keypoint_order"),
    "rolled": (lambda points, _: np.roll(points, 1, axis=1), "keypoint_order"),
    "scores halved": (lambda points, _: points * [1, 1, 0.5], "keypoint_score"),
}
"""Each with the cause that is to be named."""
