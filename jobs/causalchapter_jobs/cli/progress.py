"""Shows a job's progress on standard error: a bar on a terminal, and periodic lines in a log."""

import math
import time
from contextlib import AbstractContextManager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from causalchapter.text.timestamps import format_hms

LOG_INTERVAL_S = 20
#: A batch's results arrive together. Rich's own estimate would take that burst for the rate.
MIN_MEASUREMENT_S = 1


class ProgressBar(AbstractContextManager["ProgressBar"]):
    def __init__(self, unit_name: str, is_usually_quick: bool = False) -> None:
        """If `is_usually_quick`, a log gets its first line only after LOG_INTERVAL_S."""
        self._unit_name = unit_name
        self._console = Console(stderr=True, highlight=False)
        self._progress = Progress(
            BarColumn(), TextColumn("{task.description}"), console=self._console, transient=True, redirect_stderr=False
        )
        self._task_id = self._progress.add_task("starting", total=None)
        #: The time and the completed count when the first result arrived.
        self._first_sample: tuple[float, int] | None = None
        self._last_log_time = time.monotonic() if is_usually_quick else -math.inf
        if self._console.is_terminal:
            self._progress.start()

    def set_unit_name(self, unit_name: str) -> None:
        """Starts another phase of the job, unless it is the current one. Only a long one gets lines in a log."""
        if unit_name != self._unit_name:
            self._unit_name = unit_name
            self._first_sample = None
            self._last_log_time = time.monotonic()

    def update(self, completed_count: int, total_count: int, losses: dict[str, float] | None = None) -> None:
        now = time.monotonic()
        parts = [f"{completed_count:,} of {total_count:,} {self._unit_name}"]
        if rate := self._measure_rate(now, completed_count):
            parts.append(f"{format_hms((total_count - completed_count) / rate)} left")
        parts += [f"{name} loss {value:.3f}" for name, value in (losses or {}).items()]
        line = ", ".join(parts)
        self._progress.update(self._task_id, description=line, completed=completed_count, total=total_count)
        if not self._console.is_terminal and now - self._last_log_time >= LOG_INTERVAL_S:
            self._console.print(line)
            self._last_log_time = now

    def _measure_rate(self, now: float, completed_count: int) -> float | None:
        """In units per second since the first result, which excludes the time to load the models."""
        if not completed_count:
            return None
        self._first_sample = self._first_sample or (now, completed_count)
        start_time, start_count = self._first_sample
        if completed_count <= start_count or now - start_time <= MIN_MEASUREMENT_S:
            return None
        return (completed_count - start_count) / (now - start_time)

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._progress.stop()
