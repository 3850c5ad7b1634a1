"""A status in Prometheus's text format. The label `output` lets several outputs share a collector."""

from collections.abc import Mapping
from dataclasses import asdict

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from causalchapter.records.report import DONE, FAILED, NO_SPEECH
from causalchapter.records.run import Outcome
from causalchapter_jobs.commands.status import Status

LECTURE_STATUSES = (DONE, NO_SPEECH, FAILED)


def format_metrics(status: Status) -> str:
    """A value that is not known has no series."""
    registry = CollectorRegistry()

    def add_gauge(name: str, description: str, value: float | None) -> None:
        if value is not None:
            Gauge(f"causalchapter_{name}", description, ["output"], registry=registry).labels(status.uri).set(value)

    def add_gauges(name: str, description: str, label: str, values: Mapping[str, float]) -> None:
        gauge = Gauge(f"causalchapter_{name}", description, ["output", label], registry=registry)
        for label_value, value in values.items():
            gauge.labels(status.uri, label_value).set(value)

    counts = status.counts
    add_gauges("lectures", "Lectures by status.", "status", {name: counts[name] for name in LECTURE_STATUSES})
    add_gauge("damaged_lectures", "Lectures with a missing or damaged file.", len(status.damaged))
    add_gauge("running", "1 while a job is writing to the output.", status.is_running)
    add_gauge("lectures_left", "Lectures that the current or last run has not finished.", status.left_count)
    add_gauge("lectures_per_hour", "The rate of the current or last run.", status.run.per_hour if status.run else None)
    completed_at = status.last_completed_at
    add_gauge(
        "last_completion_timestamp_seconds",
        "When a run last reached its end, with or without failed lectures; 0 if none has.",
        completed_at.timestamp() if completed_at else 0,
    )
    if run := status.last_run:
        outcomes = {outcome.value: outcome == run.outcome for outcome in Outcome if outcome != Outcome.RUNNING}
        add_gauges("last_run_outcome", "1 for the last run's outcome.", "outcome", outcomes)
        add_gauge("last_run_start_timestamp_seconds", "When the last run started.", run.started_at.timestamp())
        add_gauge("last_run_duration_seconds", "How long the last run took.", run.duration_s)
        run_counts = {name: getattr(run.counts, name) for name in LECTURE_STATUSES}
        add_gauges("last_run_lectures", "Lectures that the last run processed, by status.", "status", run_counts)
        add_gauge("last_run_warnings", "Lectures that got a warning in the last run.", run.counts.warnings)
        add_gauges("last_run_llm_tokens", "The last run's LLM tokens.", "kind", asdict(run.tokens))
    return generate_latest(registry).decode()
