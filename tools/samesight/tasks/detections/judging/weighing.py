"""The verdict on detections."""

from functools import partial

import numpy as np

from samesight.core.findings import Weighing
from samesight.core.task import Comparison
from samesight.core.tolerances import MOST_EXCUSED
from samesight.core.words import count_of
from samesight.tasks.detections.judging.biases import Biases
from samesight.tasks.detections.judging.blocks import Blocks
from samesight.tasks.detections.judging.census import Census, census_of, joined
from samesight.tasks.detections.judging.evidence import Evidence
from samesight.tasks.detections.judging.findings import DetectionFindings
from samesight.tasks.detections.judging.keypoint_changes import KeypointChanges
from samesight.tasks.detections.judging.large_errors import lie_on_a_grid, noise_faults
from samesight.tasks.detections.judging.loss import expected_precision
from samesight.tasks.detections.judging.outcomes import Outcomes, Thresholds, decide, outcomes_of
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.judging.samples import Samples
from samesight.tasks.detections.judging.scatter import Scatter
from samesight.tasks.detections.judging.suppression import Suppression
from samesight.tasks.detections.judging.survey import Images, Survey


def weigh_detections(images: Images, comparison: Comparison) -> Weighing:
    """The sample gives the tolerances, the biases and the loss. Every block is held to those tolerances."""
    survey, labels = Survey(images, comparison), comparison.labels
    blocks = Blocks(images, survey, comparison.min_score)
    sample, scenes = blocks.sample, survey.scenes[blocks.sample.places]
    scatter = Scatter(sample, (scenes == sample.places)[sample.image], comparison.noise, survey.pixel)
    rules = Rules(scatter.tolerances, comparison.min_score, survey.pixel)
    suppression = Suppression(sample, rules)
    thresholds = Thresholds(survey, sample, rules, suppression)
    keypoints = KeypointChanges(survey, rules, comparison.noise, scatter.noise)
    measured = partial(blocks.measured, tolerances=rules.tolerances, keypoints=keypoints)

    def judged(blocks: Blocks, pairs: Pairs) -> tuple[Outcomes, Census]:
        blocks.measured(pairs, rules.tolerances, keypoints)
        clipped = scatter.clipped(pairs)
        outcomes = outcomes_of(pairs, decide(pairs, rules, thresholds, clipped))
        return outcomes, census_of(pairs, outcomes, survey, rules, clipped)

    outcomes, census = judged(blocks, sample)
    samples = Samples(census, survey, labels, scatter.is_noisy)
    biases = Biases(sample, rules, scatter, samples, samples.patches(outcomes))
    noisy, biased = list(noise_faults(sample, rules, scatter, samples)), list(biases.faults())
    if blocks.others:
        census = joined([census, *blocks.of_others(lambda *block: judged(*block)[1])])
        samples = Samples(census, survey, labels, scatter.is_noisy)
    evidence = Evidence(census, survey, rules, scatter, samples)
    faults = [*evidence.outliers(), *noisy, *evidence.ties(), *evidence.raised_threshold(), *biased]
    # Only a detection that counts and is alone can show another NMS.
    unpaired = [
        census.places[own & lacks.any()]
        for own, lacks in zip(census.has_unpaired, census.lacks[::-1], strict=True)
    ]
    faults += suppression.faults(blocks, survey, unpaired, scatter.is_noisy)
    weighing = Weighing("detection", DetectionFindings(survey.keys, census, blocks, measured, labels))
    weighing.measures = {"noise": scatter.size, **evidence.measures(), **_medians(sample, biases)}
    _conclude(weighing, faults, evidence, survey, census, comparison.min_score)
    keypoints.conclude(weighing)
    if scatter.needs_a_quantiser and not any(lie_on_a_grid(side.scores) for side in sample.sides):
        weighing.doubts.append(
            "The boxes differ as much as only int8 or a fault makes them, and no side shows int8's steps. "
            "Give --precision."
        )
    if len(scatter.tops):
        top = np.median(np.minimum(*sample.scores)[scatter.clipped(sample)])
        weighing.notes.append(
            f"{census.clipped_pairs.sum():,} scores stop at about {top:.2f}, as when a calibrated range is too narrow."
            " If the port is quantised, calibrate it on images with confident detections."
        )
    if comparison.wants_loss and evidence.total:
        weighing.credit, notes = expected_precision(sample, scenes, rules, labels)
        weighing.notes += notes
    shown = census.places[census.tallies.any(axis=0)]
    if (distinct := len(np.unique(survey.scenes[shown]))) < len(shown):
        weighing.notes.append(
            f"Near-copies count as one, which leaves {distinct:,} of {len(shown):,} images."
        )
    if blocks.others:
        weighing.notes.append(
            f"Every detection was compared. The noise, the biases and the loss are from {len(scenes):,} "
            "of the images, taken at random."
        )
    return weighing


def _medians(pairs: Pairs, biases: Biases) -> dict[str, float]:
    if not pairs.comparable.any():
        return {}
    return {
        "median_box_error": float(np.median(pairs.box_move[pairs.comparable])),
        "median_score_error": float(np.median(np.abs(np.subtract(*pairs.scores))[pairs.comparable])),
        "detectable_shift": biases.detectable_shift(),
    }


def _conclude(
    weighing: Weighing,
    faults: list[str],
    evidence: Evidence,
    survey: Survey,
    census: Census,
    min_score: float,
) -> None:
    broken, has_masks, has_found = survey.broken.tolist(), survey.has_masks, survey.counts.sum(axis=1) > 0
    if all(broken):
        weighing.doubts.append(
            "Both sides have boxes or scores that are not finite. Fix the reference first."
        )
        return
    if any(broken):
        side = "reference" if broken[0] else "candidate"
        weighing.faults.append(
            f"The {side} has {count_of(sum(broken), 'detection')} with NaN or infinite values."
        )
    if evidence.differs.any() and not has_found.all():
        weighing.faults.append(f"The {'candidate' if has_found[0] else 'reference'} found nothing at all.")
    weighing.faults += faults
    excused = int(evidence.differs.sum())
    if not evidence.total:
        weighing.doubts.append(
            f"Neither side has a detection that scores {min_score:g}. Use other images, or lower --min-score."
        )
    elif (
        not (census.among("", "threshold") & ~census.lacks.any(axis=0)).any()
        or excused > max(MOST_EXCUSED, evidence.outlier_rate) * evidence.total
    ):
        weighing.doubts.append(
            "Too few detections agree to tell rounding from a fault. Use twice as many images."
        )
    elif excused and not weighing.faults:
        weighing.excuses.append(f"Excused {count_of(excused, 'outlier')}, which this much noise explains.")
    if has_masks[0] and has_found[1] and not has_masks[1]:
        weighing.doubts.append(
            "The reference has masks and the candidate none. Pass --boxes-only if that is meant."
        )
    elif has_masks[1] and has_found[0] and not has_masks[0]:
        weighing.notes.append("The reference has no masks, so the candidate's were not compared.")
