from samesight.core.findings import Finding, Outcome
from samesight.reports.plots import plots
from samesight.testing.sample_verdicts import detections_verdict


def plot_of(name, errors):
    findings = {1: [Finding(Outcome.AGREES, errors={name: error}) for error in errors]}
    [plot] = plots(detections_verdict(findings=findings))
    return plot


def test_an_outlier_joins_the_last_bar_and_nan_none():
    plot = plot_of("box", [0.0] * 90 + [1.0] * 9 + [500.0, float("nan")])
    assert (plot["low"], plot["high"], plot["median"]) == (0, 1, 0)
    assert plot["counts"] == [90, *[0] * 29, 10]


def test_equal_scores_fall_in_the_middle():
    assert plot_of("score", [0.0, 0.0])["counts"] == [*[0] * 15, 2, *[0] * 15]
