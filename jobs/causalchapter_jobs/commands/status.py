"""Reports what an OUTPUT holds, how its last run ended, and the progress of the job that is writing to it."""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from causalchapter.records.chapter import Chapter
from causalchapter.records.report import FAILED, Report
from causalchapter.records.run import COMPLETE_OUTCOMES, RunRecord
from causalchapter.store.catalog import Catalog
from causalchapter.store.catalog_index import LectureSummary
from causalchapter.store.lease import RunState, read_last_run
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter.store.run_history import RECORD_ADAPTER, RunHistory
from causalchapter_jobs.cluster.runtime import Location, Runtime

FILENAME_PREFIX_PATTERN = re.compile(r"^.*\.\w{2,5}(?::| would) ")
NUMBER_PATTERN = re.compile(r"\d+(?:[:.]\d+)*")


@dataclass(frozen=True)
class Status:
    uri: str
    #: By video id, with their edits. Empty unless requested.
    chapters: dict[str, list[Chapter]]
    #: The progress of the current run, or else of the last one that held the lease.
    run: RunState | None
    is_running: bool
    #: The run that ended last.
    last_run: RunRecord | None
    #: When a run last reached its end, with or without failed lectures.
    last_completed_at: datetime | None
    #: By video id, a message that names the damaged file.
    damaged: dict[str, str]
    _catalog: Catalog = field(repr=False, compare=False)

    @cached_property
    def reports(self) -> list[Report]:
        """Each lecture's latest outcome, by video id."""
        return self._catalog.list_reports()

    @cached_property
    def summaries(self) -> list[LectureSummary]:
        """The main columns of `reports`, which load much faster."""
        summaries = [summary for summary in self._catalog.summaries.values() if summary.status]
        return sorted(summaries, key=lambda summary: summary.video_id)

    @property
    def counts(self) -> Counter[str | None]:
        return Counter(summary.status for summary in self.summaries)

    @property
    def left_count(self) -> int:
        return self.run.to_do - self.run.finished if self.run else 0

    @property
    def failures(self) -> dict[str, str]:
        return {summary.video_id: summary.error or "" for summary in self.summaries if summary.status == FAILED}

    @property
    def causes(self) -> dict[str, int]:
        """The number of failures with each message, ignoring the filenames and numbers in it."""
        messages = (NUMBER_PATTERN.sub("N", FILENAME_PREFIX_PATTERN.sub("", error)) for error in self.failures.values())
        return dict(Counter(messages).most_common())

    def as_dict(self) -> dict[str, Any]:
        run = self.run or RunState()
        values: dict[str, Any] = {
            "videos": len(self.summaries),
            "counts": self.counts,
            "causes": self.causes,
            "failures": self.failures,
            "damaged": self.damaged,
            "running": self.is_running,
            "planning": self.is_running and run.is_planning,
            "left": self.left_count,
            "per_hour": run.per_hour,
            "slowest_stage": run.slowest_stage,
            "last_run": self.last_run and RECORD_ADAPTER.dump_python(self.last_run, mode="json"),
        }
        if self.chapters:
            values["chapters"] = {video_id: list(map(asdict, chapters)) for video_id, chapters in self.chapters.items()}
        return values


def get_status(output: Location, *, chapters: bool = False) -> Status:
    with Runtime():
        store = OutputStore.open_existing(open_filesystem(output))
        catalog = Catalog(store)
        catalog.save_if_outdated()
        results = store.read_results() if chapters else []
        damaged_edits = {result.report.video_id: result.edit.damage for result in results if result.edit.damage}

        _, state = read_last_run(store.filesystem)
        history = RunHistory(store.filesystem)
        last_run = last_complete_run = history.find_last_run()
        if last_run and last_run.outcome not in COMPLETE_OUTCOMES:
            last_run.add_missing_reports(catalog.list_run_reports(last_run.run_id))
            last_complete_run = history.find_last_complete_run()
        return Status(
            uri=store.filesystem.uri,
            chapters={result.report.video_id: result.edited_chapters for result in results},
            run=state and _count_commits(state, catalog),
            is_running=bool(state and state.is_running),
            last_run=last_run,
            last_completed_at=last_complete_run.finished_at if last_complete_run else None,
            damaged=damaged_edits | catalog.list_damage(),
            _catalog=catalog,
        )


def _count_commits(state: RunState, catalog: Catalog) -> RunState:
    """The lease lags behind the workers' commits, and stays behind if the run is interrupted."""
    commit_count = sum(summary.run_id == state.run_id for summary in catalog.summaries.values()) if state.run_id else 0
    return replace(state, finished=max(state.finished, min(commit_count, state.to_do)))
