"""The record of one run of `chapter` or `caption`, as `_history/` in OUTPUT stores it."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from causalchapter.records.report import FAILED, NO_SPEECH, Report


class Outcome(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    #: There was nothing to do.
    IDLE = "idle"
    #: It ran to its end, and at least one lecture failed.
    FAILED = "failed"
    #: The job as a whole could not start or continue.
    ERROR = "error"
    #: By a signal that it could handle.
    STOPPED = "stopped"
    #: It ended without recording an outcome.
    KILLED = "killed"


EXIT_STATUSES = {Outcome.SUCCEEDED: 0, Outcome.IDLE: 0, Outcome.FAILED: 1, Outcome.ERROR: 2, Outcome.STOPPED: 130}
#: A run with one of these outcomes has received the report of every lecture that it committed.
COMPLETE_OUTCOMES = (Outcome.SUCCEEDED, Outcome.IDLE, Outcome.FAILED)


@dataclass
class RunCounts:
    #: The lectures that the run planned to process, and those of them that it has not finished.
    to_do: int = 0
    left: int = 0
    done: int = 0
    no_speech: int = 0
    failed: int = 0
    warnings: int = 0
    chapters: int = 0
    up_to_date: int = 0
    postponed: int = 0
    ignored: int = 0
    #: The lectures that have left the input, whether or not the run pruned them.
    removed: int = 0


@dataclass
class TokenCounts:
    """The sums of the `llm_tokens_` columns."""

    requested: int = 0
    computed: int = 0
    sent: int = 0
    received: int = 0


@dataclass
class RunRecord:
    run_id: str
    command: str
    input: str
    host: str
    version: str
    started_at: datetime
    #: None while it runs, and if it was killed.
    finished_at: datetime | None = None
    outcome: Outcome = Outcome.RUNNING
    exit_status: int | None = None
    #: Why the outcome is neither SUCCEEDED nor IDLE.
    cause: str | None = None
    counts: RunCounts = field(default_factory=RunCounts)
    tokens: TokenCounts = field(default_factory=TokenCounts)
    #: The lectures that got a new result.
    changed_ids: list[str] = field(default_factory=list)
    #: The old id of each result that was moved or copied, by its new id.
    moved_ids: dict[str, str] = field(default_factory=dict)
    pruned_ids: list[str] = field(default_factory=list)
    #: Messages by video id.
    failures: dict[str, str] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)

    @property
    def duration_s(self) -> float | None:
        return (self.finished_at - self.started_at).total_seconds() if self.finished_at else None

    def add_report(self, report: Report) -> None:
        if report.status == FAILED:
            self.failures[report.video_id] = report.error or ""
            self.counts.failed += 1
        else:
            self.changed_ids.append(report.video_id)
            self.counts.no_speech += report.status == NO_SPEECH
            self.counts.done += report.status != NO_SPEECH
            self.counts.chapters += report.chapter_count
        if report.warning:
            self.warnings[report.video_id] = report.warning
            self.counts.warnings += 1
        self.tokens.requested += report.llm_tokens_requested
        self.tokens.computed += report.llm_tokens_computed
        self.tokens.sent += report.llm_tokens_sent
        self.tokens.received += report.llm_tokens_received

    def add_missing_reports(self, committed_reports: list[Report]) -> list[Report]:
        """Adds and returns those that the driver had not recorded when it ended."""
        known_ids = {*self.changed_ids, *self.failures}
        missing_reports = [report for report in committed_reports if report.video_id not in known_ids]
        for report in missing_reports:
            self.add_report(report)
        self.counts.left = max(0, self.counts.left - len(missing_reports))
        return missing_reports

    def set_outcome(self, outcome: Outcome, cause: str | None, finished_at: datetime | None) -> None:
        self.outcome = outcome
        self.exit_status = EXIT_STATUSES.get(outcome)
        self.cause = cause
        self.finished_at = finished_at
