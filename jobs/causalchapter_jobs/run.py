"""The sequence that `chapter` and `caption` share: identify, plan, reconcile, process, clean up."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import TypeAdapter

from causalchapter.errors import InputError, StoreUnavailableError
from causalchapter.records.report import FAILED, SKIPPED, Report
from causalchapter.records.run import RunRecord
from causalchapter.records.stages import LectureTask
from causalchapter.search.index import IndexProgressCallback, erase_deleted_lectures, update_output_index
from causalchapter.settings import JobConfig
from causalchapter.store.catalog import Catalog
from causalchapter.store.header import OutputHeader
from causalchapter.store.identity import FileHashes
from causalchapter.store.inputs import InputLecture, InputScope
from causalchapter.store.lease import Lease
from causalchapter.store.model_directory import ModelArtifact
from causalchapter.store.output import OutputStore, get_skip_marker_name
from causalchapter.store.plan import Plan, create_plan
from causalchapter.store.policy import ResultPolicy
from causalchapter.store.reconciliation import Reconciler
from causalchapter.store.run_history import RECORD_ADAPTER
from causalchapter.store.state_files import STATE_DIRECTORY, StateFile
from causalchapter_actors.stage import StageFactory
from causalchapter_jobs.run_recorder import RunRecorder
from causalchapter_jobs.throughput import ThroughputMeter

if TYPE_CHECKING:
    from causalchapter.ingest.dry_run import DryRunReport

FILE_HASHES_ADAPTER = TypeAdapter(FileHashes)
#: `status` has to read the files of each lecture that was committed since the catalog was saved.
CATALOG_SAVE_INTERVAL_S = 120.0

RunProgressCallback = Callable[["Run"], None]


@dataclass
class Run:
    plan: Plan
    #: This run's outcomes so far, in the order in which the lectures finished.
    reports: list[Report] = field(default_factory=list)
    #: The settings that came from OUTPUT and not from this run's flags.
    remembered_settings: dict[str, Any] = field(default_factory=dict)
    #: For each file or unreadable directory of INPUT that is part of no lecture, the reason.
    skipped_files: dict[str, str] = field(default_factory=dict)
    #: The ids whose results this run deleted.
    pruned: list[str] = field(default_factory=list)
    elapsed_seconds: float = 0.0
    #: After a run with `limit`, how long the postponed lectures would take.
    projected_seconds: float | None = None
    dry_run_report: "DryRunReport | None" = None
    #: Of a dry run with an LLM server: the tokens that it would be sent.
    estimated_tokens: int | None = None
    #: Ray's logs, if this run started Ray.
    log_directory: Path | None = None
    #: What OUTPUT stores about this run. A dry run has none.
    record: RunRecord | None = None

    @property
    def failed(self) -> list[Report]:
        return [report for report in self.reports if report.status == FAILED]

    def as_dict(self) -> dict[str, Any]:
        """The run's record or, for a dry run, its plan."""
        if self.record:
            return RECORD_ADAPTER.dump_python(self.record, mode="json")
        report = self.dry_run_report
        assert report
        failures = {lecture.video_id: lecture.error for lecture in report.lectures if lecture.error}
        return {
            "to_do_ids": [lecture.video_id for lecture in report.lectures if not lecture.error],
            "up_to_date": self.plan.up_to_date,
            "postponed": len(self.plan.postponed),
            "moved_ids": {new_id: old_id for old_id, new_id in self.plan.moved},
            "removed_ids": [removed.video_id for removed in self.plan.removed],
            "failures": failures | {conflict.video_id: conflict.error for conflict in self.plan.conflicts},
            "files": report.file_usage,
            "bytes_to_fetch": report.bytes_to_fetch,
            "speech_hours": report.speech_hours,
            "estimated_tokens": self.estimated_tokens,
        }


class Job(ABC):
    """What differs between `chapter` and `caption`."""

    store: OutputStore
    catalog: Catalog
    scope: InputScope
    config: JobConfig
    policy: ResultPolicy
    #: What OUTPUT remembers once the job has committed a result.
    header: OutputHeader
    artifacts: list[ModelArtifact[Any] | None]

    @abstractmethod
    def identify_inputs(self, known_hashes: FileHashes) -> list[InputLecture]: ...

    @abstractmethod
    def check_models(self, tasks: list[LectureTask], get_gpu_bytes: Callable[[], int]) -> None:
        """Raises InputError if a model that `tasks` need is unavailable."""

    @abstractmethod
    def wire_pipeline(self, tasks: list[LectureTask]) -> list[StageFactory]: ...

    def list_skipped_files(self, plan: Plan) -> dict[str, str]:
        """Returns the reason for each skipped file. A run leaves a marker for each file that holds no speech."""
        marker_names = {entry.name for entry in self.store.filesystem.list(STATE_DIRECTORY)}
        return {
            entry.name: "data, or a track that is not speech"
            for match in plan.matches
            if get_skip_marker_name(match.lecture.report) in marker_names
            for entry in match.lecture.files.subtitle_entries
        }

    def open_file_hashes(self) -> StateFile[tuple[str, str]]:
        return StateFile(self.store.filesystem, "file_hashes", FILE_HASHES_ADAPTER)

    def create_plan(self, known_hashes: FileHashes) -> Plan:
        lectures = self.identify_inputs(known_hashes)
        return create_plan(self.store, self.catalog, self.scope, lectures, self.policy, self.config)


class Executor(Protocol):
    """Runs a job's stages: on Ray, or in one process for benchmarks and tests."""

    @property
    def log_directory(self) -> Path | None: ...

    def get_gpu_bytes(self) -> int: ...

    def start_pipeline(
        self, job: Job, tasks: list[LectureTask], lease: Lease
    ) -> tuple[Iterator[Report], ThroughputMeter]:
        """The stages run while the reports are iterated."""


def run_job(
    job: Job,
    executor: Executor,
    recorder: RunRecorder,
    progress: RunProgressCallback | None,
    index_progress: IndexProgressCallback | None,
) -> Run:
    start_time = time.perf_counter()
    progress = progress or (lambda run: None)
    recorder.attach_catalog(job.catalog)
    hashes_file = job.open_file_hashes()
    known_hashes = dict(hashes_file.load())
    plan = job.create_plan(known_hashes)
    hashes_file.save(known_hashes)
    recorder.record_plan(plan)
    if plan.to_do:
        job.check_models(plan.to_do, executor.get_gpu_bytes)

    run = Run(plan, reports=list(plan.conflicts), record=recorder.record)
    reconciler = Reconciler(job.store, job.catalog, plan)
    reconciler.apply_plan(job.scope)
    recorder.record_moves(plan)
    job.catalog.save()
    if plan.to_do:
        _process_lectures(job, executor, recorder, run, progress)
    is_pruning = job.config.prune or job.config.prune_empty
    if is_pruning:
        _prune_results(job, reconciler, run)
        recorder.record_pruning(run.pruned)

    job.catalog.refresh()
    reconciler.delete_unused_cache(is_pruning)
    job.catalog.save()
    _remember_settings(job, run)
    update_output_index(job.store, index_progress)
    run.skipped_files = job.list_skipped_files(plan)
    run.log_directory = executor.log_directory
    run.elapsed_seconds = time.perf_counter() - start_time
    return run


def _process_lectures(
    job: Job, executor: Executor, recorder: RunRecorder, run: Run, progress: RunProgressCallback
) -> None:
    lease = recorder.lease
    tasks = [replace(task, report=replace(task.report, run_id=recorder.record.run_id)) for task in run.plan.to_do]
    reports, meter = executor.start_pipeline(job, tasks, lease)
    if executor.log_directory:
        recorder.log.add_line("note", f"Ray's and the engine's own logs are in {executor.log_directory}")
    save_time = time.monotonic() + CATALOG_SAVE_INTERVAL_S
    progress(run)
    for report in reports:
        if lease.is_lost:
            raise InputError(f"another job has taken over {lease.filesystem.uri}, so this one stops")
        meter.add_report(report)
        recorder.record_report(report)
        lease.state.per_hour = meter.videos_per_hour
        lease.state.slowest_stage = meter.slowest_stage
        if report.status != SKIPPED:
            run.reports.append(report)
        progress(run)
        if time.monotonic() >= save_time:
            with suppress(StoreUnavailableError):  # The workers outlast an outage, and so must the driver.
                job.catalog.refresh()
                job.catalog.save()
            save_time = time.monotonic() + CATALOG_SAVE_INTERVAL_S
    if run.plan.postponed:
        run.projected_seconds = meter.estimate_remaining_seconds(run.plan.to_do, run.plan.postponed)


def _prune_results(job: Job, reconciler: Reconciler, run: Run) -> None:
    reports = list(run.plan.removed)
    if job.config.prune_empty:
        reports += [report for unmounted in run.plan.unmounted.values() for report in unmounted]
    reconciler.prune(reports)
    run.pruned = [report.video_id for report in reports]
    erase_deleted_lectures(job.store)


def _remember_settings(job: Job, run: Run) -> None:
    """A run in which every lecture failed remembers nothing, because its settings may be the cause."""
    has_only_failures = run.reports and len(run.failed) == len(run.reports) and not run.plan.up_to_date
    if job.catalog.lectures and not has_only_failures:
        job.store.header = OutputStore(job.store.filesystem).header  # The commit stage may have written it.
        job.store.write_header(job.header if run.plan.postponed else replace(job.header, recompute_id=None))
