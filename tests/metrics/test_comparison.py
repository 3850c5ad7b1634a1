import numpy as np
import pytest

from causalchapter.metrics import bootstrap
from causalchapter.metrics.comparison import compare_scores


def compare_means(values, baseline_values):
    scores, baseline_scores = (
        {"f1_at_30": bootstrap.bootstrap_ratio("F1", [(value, 1) for value in system], seed=0)}
        for system in (values, baseline_values)
    )
    return compare_scores(scores, baseline_scores, "baseline")


def test_pairing_detects_a_small_gain_among_videos_that_vary_widely():
    baseline_values = np.linspace(10, 90, 8)
    values = baseline_values + np.resize([1, 2], 8)
    assert compare_means(values, baseline_values).verdict == "better"
    assert compare_means(baseline_values, values).verdict == "worse"
    assert compare_means(values, values).verdict == "undecided"


@pytest.mark.parametrize(("video_count", "expected"), [(1, "undecided"), (5, "undecided"), (6, "better")])
def test_a_verdict_needs_six_videos(video_count, expected):
    assert compare_means([90] * video_count, [10] * video_count).verdict == expected


def test_equal_systems_rarely_get_a_verdict(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLE_COUNT", 200)
    rng = np.random.default_rng(0)
    verdicts = [compare_means(*rng.normal(50, 10, (2, 6))).verdict for _ in range(200)]
    assert verdicts.count("undecided") >= 0.92 * len(verdicts)
