"""How far the keypoints of paired detections differ."""

from collections.abc import Iterable

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.findings import Weighing
from samesight.core.noise import Noise
from samesight.tasks.detections.boxes import sizes
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.judging.survey import Survey
from samesight.tasks.detections.pose import faults
from samesight.tasks.detections.pose.changes import KEYPOINT_AP, Objects, PointChanges
from samesight.tasks.detections.pose.points import object_sizes
from samesight.tasks.detections.result import Detections


class KeypointChanges:
    """The first pairs that it measures are the sample. They show the noise, to which all later ones are held."""

    def __init__(self, survey: Survey, rules: Rules, noise: Noise, shown: float) -> None:
        """shown: the noise of the boxes and scores."""
        self._survey, self._rules, self._noise, self._shown = survey, rules, noise, shown
        self._sample: PointChanges | None = None
        self._scenes: Array = np.empty(0, np.int64)

    def measure(self, pairs: Pairs, images: Iterable[tuple[Detections, Detections]]) -> None:
        survey = self._survey
        if not survey.keypoints[0] == survey.keypoints[1] > 0:
            return
        points, places = self._points(pairs, images), pairs.places[pairs.image]
        frames = survey.shapes[places] if survey.pixel == 1 else np.ones((len(places), 2))
        pairs.oks, pairs.similarity = np.full((2, len(places)), np.nan)
        pairs.keypoints_differ, pairs.metric = np.zeros(len(places), bool), KEYPOINT_AP
        # A neighbour that NMS kept has keypoints of its own, which count in the loss and show no noise or bias.
        in_place = pairs.comparable & (pairs.box_error(self._rules) <= 1)
        for rows in (in_place, ~in_place):
            scales = object_sizes(sizes(pairs.middle[rows]))
            objects = Objects((points[0, rows], points[1, rows]), scales, frames[rows], survey.pixel)
            changes = PointChanges(objects, self._noise, shown=self._shown, sample=self._sample)
            pairs.oks[rows], pairs.similarity[rows] = changes.oks(), changes.kept()
            pairs.keypoints_differ[rows] = changes.differs
            if self._sample is None:
                self._sample, self._scenes = changes, survey.scenes[places[rows]]

    def _points(self, pairs: Pairs, images: Iterable[tuple[Detections, Detections]]) -> Floats:
        """(2, pairs, K, 3). What an object lacks is not placed."""
        points = np.zeros((2, len(pairs.image), self._survey.keypoints[0], 3))
        ends = np.searchsorted(pairs.image, np.arange(len(pairs.places) + 1))
        for image, pair in enumerate(images):
            own = slice(ends[image], ends[image + 1])
            for side, found in enumerate(pair):
                if found.keypoints is not None and own.stop > own.start:
                    chosen = found.keypoints[pairs.rows[side, own] - pairs.sides[side].starts[image]]
                    points[side, own, : chosen.shape[1]] = chosen
        return points

    def conclude(self, weighing: Weighing) -> None:
        (before, after), has_found = self._survey.keypoints, [own.any() for own in self._survey.counts]
        faults.of_nan(weighing, self._survey.broken_keypoints, "detection")
        if self._sample:
            faults.conclude(weighing, self._sample, self._scenes)
            weighing.measures["noise"] = max(weighing.measures["noise"], self._sample.size)
            if len(self._scenes) and not self._sample.judged.any():
                weighing.doubts.append("No side is sure of any keypoint. Pass --boxes-only if that is meant.")
        elif before and after:
            weighing.faults.append(
                f"The reference has {before} keypoints for each object, and the candidate {after}."
            )
        elif before and has_found[1]:
            weighing.doubts.append(
                "The reference has keypoints and the candidate none. Pass --boxes-only if that is meant."
            )
        elif after and has_found[0]:
            weighing.notes.append("The reference has no keypoints, so the candidate's were not compared.")
