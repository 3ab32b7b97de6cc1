"""The verdict on the keypoints of one object in each image."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.loss import Credit
from samesight.core.scenes import scenes_of, weights_of
from samesight.core.statistics import chance, samples, too_many
from samesight.core.task import Comparison
from samesight.core.words import count_of
from samesight.tasks.detections.pose.changes import KEYPOINT_AP, Objects, PointChanges
from samesight.tasks.detections.pose.faults import conclude, of_nan
from samesight.tasks.detections.pose.points import SURE, are_placed, object_sizes, padded, spans
from samesight.tasks.keypoints.result import Keypoints

# Such a model takes a crop around its object, which is then at least this part of the image, however few its points.
_LEAST_SIZE = 0.1
# Skeletons whose points differ by less than this part of their coordinates are of one scene.
_ALIKE = 0.01
_UNLIKELY = 0.05
_LABEL_NOISE, _MODEL_ERROR = 0.5, 0.4


def weigh_keypoints(
    images: Mapping[ImageId, tuple[Keypoints, Keypoints]], comparison: Comparison
) -> Weighing:
    keys, pairs = list(images), [(first.points, second.points) for first, second in images.values()]
    if any(len(first) != len(second) for first, second in pairs):
        return _of_other_counts(images, comparison)
    objects = _objects(keys, pairs, comparison)
    least_score = min(SURE, comparison.min_score)
    changes = PointChanges(objects, comparison.noise, least_score)
    changes.count_drifts()
    places = np.where(changes.sure[..., None], np.add(*changes.points)[..., :2], 0)
    scenes = scenes_of(keys, comparison.images, places.reshape(len(keys), -1), _ALIKE)
    weighing = Weighing("image", {}, measures={"noise": changes.size})
    of_nan(weighing, [int(own.sum()) for own in changes.broken], "image")
    is_biased = conclude(weighing, changes, scenes)
    weighing.findings = {
        key: [_finding(changes, row, oks, is_biased)]
        for row, (key, oks) in enumerate(zip(keys, changes.oks(), strict=True))
    }
    if not changes.judged.any():
        weighing.doubts.append(
            f"Neither side has a keypoint that scores {least_score:g}. Use other images, or lower --min-score."
        )
        return weighing
    if unseen := int(np.sum(~changes.judged)):
        weighing.notes.append(
            f"In {count_of(unseen, 'image')}, neither side has a keypoint that scores {least_score:g}."
        )
    _count_outliers(weighing, changes, scenes)
    weights = changes.weights().mean(axis=1)
    kept = weights * changes.kept()
    weighing.credit = Credit(KEYPOINT_AP, weights, kept, scenes, weights - kept, _LABEL_NOISE, _MODEL_ERROR)
    return weighing


def _objects(keys: list[ImageId], pairs: list[tuple[Floats, Floats]], comparison: Comparison) -> Objects:
    count = max(len(first) for first, _ in pairs)
    first, second = (
        np.concatenate([padded(own[None], count) for own in side]) for side in zip(*pairs, strict=True)
    )
    largest = max(np.abs(side[are_placed(side), :2]).max(initial=0) for side in (first, second))
    infos = [comparison.images.get(key) for key in keys]
    frames = np.array([(info.width, info.height) if info else (np.nan, np.nan) for info in infos], np.float64)
    # Points given as fractions of the image are judged as if it had the nominal size.
    if 0 < largest <= 1.5:
        pixel, frames = 1 / limits.NOMINAL_SIDE, np.ones_like(frames)
    else:
        pixel = 1.0
    least = _LEAST_SIZE * np.nan_to_num(frames.max(axis=1), nan=largest)
    return Objects(
        (first, second), np.maximum(object_sizes((spans(first) + spans(second)) / 2), least), frames, pixel
    )


def _of_other_counts(
    images: Mapping[ImageId, tuple[Keypoints, Keypoints]], comparison: Comparison
) -> Weighing:
    counts = {key: (len(first.points), len(second.points)) for key, (first, second) in images.items()}
    alike = {key: images[key] for key, (own, other) in counts.items() if own == other}
    weighed = weigh_keypoints(alike, comparison).findings if alike else {}
    findings = {
        key: weighed.get(key)
        or [Finding(Outcome.DIFFERS, "other_shape", f"{count_of(own, 'keypoint')} became {other}")]
        for key, (own, other) in counts.items()
    }
    fault = f"The sides have other numbers of keypoints in {count_of(len(images) - len(alike), 'image')}."
    return Weighing("image", findings, [fault])


def _count_outliers(weighing: Weighing, changes: PointChanges, scenes: Indices) -> None:
    """A model that sees two people can turn from one to the other at a near-tie."""
    differs, weights = changes.differs[changes.judged], weights_of(scenes[changes.judged])
    rate = min(limits.OUTLIER_RATE * min(changes.noise, changes.noise**0.6), limits.MOST_OUTLIERS)
    if too_many(differs, weights, rate):
        weighing.faults.insert(
            0, f"The keypoints differ in {differs.sum():,} of {count_of(len(differs), 'image')}."
        )
    elif weights @ differs > max(limits.MOST_EXCUSED, rate) * weights.sum():
        weighing.doubts.append("Too few images agree to tell rounding from a fault. Use twice as many.")
    elif changes.noise < limits.LEAST_SCALE and (
        chance(samples(weights[differs]), samples(weights), limits.LOSS_RATE * changes.noise) < _UNLIKELY
    ):
        weighing.doubts.append(
            f"The keypoints differ in {count_of(differs.sum(), 'image')}, which so little noise seldom does. "
            "Look at the report, or use more images."
        )
    elif differs.any() and not weighing.faults:
        weighing.excuses.append(
            f"Excused {count_of(differs.sum(), 'outlier')}, which this much noise explains."
        )


def _finding(changes: PointChanges, row: int, oks: float, is_biased: bool) -> Finding:
    if changes.broken[0][row] or changes.broken[1][row]:
        return Finding(Outcome.DIFFERS, "not_finite", "some keypoints are not finite")
    if not changes.judged[row]:
        return Finding(Outcome.AGREES, text="neither side is sure of any keypoint")
    errors = {"keypoints": 1 - float(oks), "keypoint_move": float(changes.distances[row].max())}
    counted, moved, jumped = (int(own[row].sum()) for own in (changes.counted, changes.moved, changes.jumped))
    points, similarity = count_of(counted, "keypoint"), f"with an OKS of {oks:.3f}"
    if is_biased and not jumped:
        text = f"{points} are off by a little, as in the whole set, {similarity}"
        return Finding(Outcome.BORDERLINE, "bias", text, errors=errors)
    if not jumped:
        return Finding(Outcome.AGREES, text=f"{points}, {similarity}", errors=errors)
    if 2 * moved >= jumped:
        worst = changes.skeleton.name(int(changes.distances[row].argmax()))
        difference, text = (
            "moved",
            f"{moved} of {points} moved, {worst} by {errors['keypoint_move']:.3g} px, {similarity}",
        )
    elif 2 * changes.left_out[row].sum() >= jumped:
        difference, text = "missing", f"one side lacks {changes.left_out[row].sum()} of {points}"
    else:
        change = np.abs(changes.score_changes[row]).max()
        difference, text = "other_score", f"{jumped} of {points} have another score, by up to {change:.2f}"
    if changes.differs[row]:
        return Finding(Outcome.DIFFERS, difference, text, errors=errors)
    return Finding(Outcome.BORDERLINE, "peak_tie", text, errors=errors)
