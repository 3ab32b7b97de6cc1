from samesight.core.findings import Finding, Outcome
from samesight.reports.plots import histograms, scores
from samesight.testing.sample_verdicts import detections_verdict


def plot_of(name, errors):
    findings = {1: [Finding(Outcome.AGREES, errors={name: error}) for error in errors]}
    [plot] = histograms(detections_verdict(findings=findings))
    return plot


def test_an_outlier_joins_the_last_bar_and_nan_none():
    plot = plot_of("box", [0.0] * 90 + [1.0] * 9 + [500.0, float("nan")])
    assert (plot["low"], plot["high"], plot["median"]) == (0, 1, 0)
    assert plot["counts"] == [90, *[0] * 29, 10]


def test_equal_scores_fall_in_the_middle():
    assert plot_of("score", [0.0, 0.0])["counts"] == [*[0] * 15, 2, *[0] * 15]


def test_scores_are_paired_and_a_side_that_lacks_one_has_none():
    findings = {
        2: [Finding(Outcome.BORDERLINE, reference=0, candidate=0)],
        3: [Finding(Outcome.DIFFERS, candidate=1)],
    }
    assert scores(detections_verdict(findings=findings)) == [[0.51, 0.49, 1], [None, 0.8, 2]]
