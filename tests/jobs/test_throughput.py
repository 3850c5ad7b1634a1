import pytest

from causalchapter.records.report import Report, StageSeconds
from causalchapter_jobs.throughput import ThroughputMeter


@pytest.mark.parametrize(("serialized_stages", "expected_per_hour"), [((), 1800), (("encode", "title"), 1200)])
def test_throughput_includes_the_whole_time_of_the_first_batch(monkeypatch, serialized_stages, expected_per_hour):
    monkeypatch.setattr("time.monotonic", lambda: 1000.0)
    meter = ThroughputMeter({"read": 2, "encode": 1, "title": 1}, serialized_stages)
    for _ in range(32):
        meter.add_report(Report("", seconds=StageSeconds(read=3, encode=1, title=2)))
    assert (meter.videos_per_hour, meter.slowest_stage) == (expected_per_hour, "title")
