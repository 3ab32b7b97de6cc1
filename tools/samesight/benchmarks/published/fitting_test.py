"""The small twin of `loss_fit`: from truths that known constants give, it finds those constants again."""

import numpy as np
import pytest

from samesight.benchmarks import faults
from samesight.benchmarks.published import fitting
from samesight.tasks.detections.judging.loss import FITTED, fits, real_and_misfit
from samesight.testing.scenes import detect


def case(port):
    unmeasured = fitting.Case(fitting.objects_of(detect(), port), 0, 20)
    return unmeasured._replace(loss=fitting.estimate(unmeasured, FITTED))


def test_the_fit_finds_the_constants_that_made_the_truth():
    confidence, size = np.random.default_rng(0).uniform([[0], [-2]], [[1.3], [2]], (2, 300))
    real, misfit = real_and_misfit(confidence, size, FITTED.chances)
    found = np.array([confidence, size, *real * fits(misfit, 0)])
    moved = faults.boxes(lambda x: x + 2)
    ports = [change(detect(noise=noise)) for noise in (0, 5, 15, 40) for change in (moved, lambda x: x)]
    fit = fitting.fitted([fitting.Detector(found, dict(enumerate(map(case, ports))))])
    assert fit.chances == pytest.approx(FITTED.chances, abs=0.02)
    assert fit.costs == pytest.approx(FITTED.costs, abs=0.1)


def test_each_detection_keeps_its_own_label():
    reference = detect()
    scores = np.concatenate([found.scores for found in reference.by_image.values()])
    confidence, _, hit, *_ = fitting.labelled_detections(reference, np.tile(scores > 0.7, (10, 1)))
    assert confidence[hit == 0].max() < confidence[hit == 1].min()
