"""Measures a run's throughput, and finds its slowest stage."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import asdict
from statistics import fmean

from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask


class ThroughputMeter:
    def __init__(self, max_actor_counts: Mapping[str, int], serialized_stages: Collection[str]) -> None:
        """`max_actor_counts` is by stage name. The `serialized_stages` never run concurrently."""
        self._max_actor_counts = max_actor_counts
        self._serialized_stages = serialized_stages
        self._busy_seconds = Counter[str]()
        self._report_count = 0
        self._start_time: float | None = None

    def add_report(self, report: Report) -> None:
        now = time.monotonic()
        stage_seconds = asdict(report.seconds)
        self._busy_seconds.update(stage_seconds)
        self._report_count += 1
        # The measurement starts with the first video's work, which excludes starting nodes and loading models.
        if self._start_time is None:
            self._start_time = now - sum(stage_seconds.values())
        # A report has only its fraction of a batch's time, so the rest of the first batch makes the start earlier.
        serialized_s = sum(map(self._get_seconds_per_actor, self._serialized_stages))
        min_elapsed_s = max(serialized_s, *map(self._get_seconds_per_actor, self._max_actor_counts))
        self._start_time = min(self._start_time, now - min_elapsed_s)

    def _get_seconds_per_actor(self, stage_name: str) -> float:
        return self._busy_seconds[stage_name] / self._max_actor_counts[stage_name]

    @property
    def videos_per_hour(self) -> float | None:
        if self._start_time is None:
            return None
        return 3600 * self._report_count / max(1e-3, time.monotonic() - self._start_time)

    @property
    def slowest_stage(self) -> str | None:
        return max(self._max_actor_counts, key=self._get_seconds_per_actor, default=None)

    def estimate_remaining_seconds(self, completed: list[LectureTask], remaining: list[LectureTask]) -> float | None:
        """Extrapolates by task count, averaged with recording size if both lists have recordings."""
        if not self.videos_per_hour:
            return None
        ratios = [len(remaining) / len(completed)]
        completed_bytes = _count_recording_bytes(completed)
        remaining_bytes = _count_recording_bytes(remaining)
        if completed_bytes and remaining_bytes:
            ratios.append(remaining_bytes / completed_bytes)
        return 3600 * len(completed) / self.videos_per_hour * fmean(ratios)


def _count_recording_bytes(tasks: list[LectureTask]) -> int:
    return sum(entry.size for task in tasks for entry in task.files.recordings)
