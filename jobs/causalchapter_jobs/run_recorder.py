"""Holds OUTPUT's lease during a run, and leaves the run's record and log there, however the run ends."""

import os
import socket
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

from causalchapter.errors import InputError, StoreError, describe_error
from causalchapter.records.report import FAILED, NO_SPEECH, SKIPPED, Report
from causalchapter.records.run import COMPLETE_OUTCOMES, Outcome, RunRecord
from causalchapter.store.catalog import Catalog
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.lease import Lease, read_last_run
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter.store.plan import Plan
from causalchapter.store.run_history import RunHistory, create_run_id
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.redaction import redact_secrets
from causalchapter_jobs.run_log import RunLog
from causalchapter_jobs.signals import get_abort_error, get_stop_signal_name, is_command_stopping

EXPECTED_ERRORS = (InputError, StoreError, OSError)
PROGRESS_INTERVAL_S = 300.0


@contextmanager
def record_run(command: str, source: Location, output: Location) -> Iterator["RunRecorder"]:
    """A directory that holds other files, as after swapped arguments, is left alone until `claim_output`."""
    store = OutputStore.open_for_job(open_filesystem(output), command)
    with ExitStack() as stack:
        recorder = RunRecorder(command, source, store.filesystem, stack)
        try:
            if is_output_or_empty(store):
                recorder.claim_output()
            yield recorder
        except BaseException as error:
            with suppress(*EXPECTED_ERRORS):  # The store may be the cause, and `error` is the one to report.
                recorder.record_interruption(error)
            raise
        recorder.record_completion()


@contextmanager
def record_invalid_settings(
    command: str, source: Location, output: Location, given: Mapping[str, object]
) -> Iterator[None]:
    """Records an error of the block as a run that could not start, unless the `given` settings ask for a dry run."""
    try:
        yield
    except EXPECTED_ERRORS as error:
        if not (given.get("dry_run") or given.get("write_manifest")):
            with suppress(*EXPECTED_ERRORS), Runtime(), record_run(command, source, output):
                raise error
        raise


def is_output_or_empty(store: OutputStore) -> bool:
    if store.job or read_last_run(store.filesystem)[0]:
        return True
    try:
        return not any(store.filesystem.list())
    except PermissionError:  # Such as a volume's lost+found.
        return False


class RunRecorder:
    def __init__(self, command: str, source: Location, filesystem: FileSystem, stack: ExitStack) -> None:
        """`stack` releases the lease."""
        started_at = datetime.now(UTC)
        self.record = RunRecord(
            create_run_id(started_at),
            command,
            redact_secrets(os.fsencode(source).decode(errors="replace")),
            socket.gethostname(),
            version("causalchapter"),
            started_at,
        )
        self.log = RunLog(filesystem, self.record.run_id)
        self.lease = Lease(filesystem, self.record.run_id, on_renewal=self.log.flush)
        self._history = RunHistory(filesystem)
        self._stack = stack
        self._is_claimed = False
        self._catalog: Catalog | None = None
        self._last_progress_time = time.monotonic()
        self.log.add_line("started", f"{command} {self.record.input} into {filesystem.uri}, on {self.record.host}")

    def claim_output(self) -> None:
        """Raises InputError if another job holds the lease. Further calls do nothing."""
        if not self._is_claimed:
            self._is_claimed = True
            self._stack.enter_context(self.lease)
            self._save()

    def attach_catalog(self, catalog: Catalog) -> None:
        """Completes the records of interrupted runs from their rows, before this run replaces any."""
        self._catalog = catalog
        for record in self._history.iterate_ended_runs():
            if record.outcome in COMPLETE_OUTCOMES:
                break
            has_new_reports = record.add_missing_reports(catalog.list_run_reports(record.run_id))
            if has_new_reports or record.outcome == Outcome.KILLED:
                self._history.write_record(record)

    def set_to_do_count(self, lecture_count: int) -> None:
        self.record.counts.to_do = self.record.counts.left = self.lease.state.to_do = lecture_count
        self.lease.state.is_planning = False
        self.lease.renew()

    def record_plan(self, plan: Plan) -> None:
        self.set_to_do_count(len(plan.to_do))
        counts = self.record.counts
        counts.up_to_date = plan.up_to_date
        counts.postponed = len(plan.postponed)
        counts.ignored = len(plan.ignored)
        counts.removed = len(plan.removed)
        self.log.add_line("planned", f"{counts.to_do:,} to do, {counts.up_to_date:,} up to date")
        for report in plan.conflicts:
            self._add_report(report)
        for directory, reports in plan.unmounted.items():
            self.log.add_line(
                "warning", f"{directory}: empty or unreadable, and so {len(reports):,} lectures are absent"
            )
        self._save()

    def record_moves(self, plan: Plan) -> None:
        self.record.moved_ids = {new_id: old_id for old_id, new_id in plan.moved}
        if plan.moved:
            self.log.add_line("moved", f"{len(plan.moved):,} results followed their files")
            self._save()

    def record_pruning(self, video_ids: list[str]) -> None:
        self.record.pruned_ids = video_ids
        for video_id in video_ids:
            self.log.add_line("pruned", video_id)

    def record_report(self, report: Report) -> None:
        counts = self.record.counts
        counts.left -= 1
        self.lease.state.finished += 1
        if report.status != SKIPPED:
            self._add_report(report)
        if time.monotonic() - self._last_progress_time >= PROGRESS_INTERVAL_S:
            self._last_progress_time = time.monotonic()
            self.log.add_line("progress", f"{counts.left:,} of {counts.to_do:,} left")

    def record_completion(self) -> None:
        record = self.record
        if record.failures:
            self._finish(Outcome.FAILED, f"{len(record.failures):,} of the lectures failed")
        else:
            has_changes = record.changed_ids or record.moved_ids or record.pruned_ids
            self._finish(Outcome.SUCCEEDED if has_changes else Outcome.IDLE, None)

    def record_interruption(self, error: BaseException) -> None:
        if not self._is_claimed:
            return
        if abort_error := get_abort_error():
            self._finish(Outcome.ERROR, str(abort_error))
        elif is_command_stopping() or isinstance(error, KeyboardInterrupt):
            self._finish(Outcome.STOPPED, f"it received {get_stop_signal_name()}")
        elif isinstance(error, EXPECTED_ERRORS):
            self._finish(Outcome.ERROR, str(error))
        else:
            for line in "".join(traceback.format_exception(error)).splitlines():
                self.log.add_line("traceback", line)
            self._finish(Outcome.ERROR, describe_error(error))

        # This comes last, because a supervisor may kill the process a few seconds after its signal.
        if self._catalog and self.record.counts.to_do:
            self._catalog.refresh()
            for report in self.record.add_missing_reports(self._catalog.list_run_reports(self.record.run_id)):
                self._log_report(report)
            self._save()
            self._catalog.save()

    def _add_report(self, report: Report) -> None:
        self.record.add_report(replace(report, error=report.error and redact_secrets(report.error)))
        self._log_report(report)

    def _log_report(self, report: Report) -> None:
        if report.status == FAILED:
            self.log.add_line("failed", f"{report.video_id}: {report.error}")
        if report.status == NO_SPEECH:
            self.log.add_line("silent", f"{report.video_id}: no speech")
        if report.warning:
            self.log.add_line("warning", f"{report.video_id}: {report.warning}")

    def _finish(self, outcome: Outcome, cause: str | None) -> None:
        # A path that is not UTF-8 has surrogates, which JSON cannot hold.
        cause = cause and redact_secrets(cause).encode(errors="replace").decode()
        self.record.set_outcome(outcome, cause, datetime.now(UTC))
        self.log.add_line("ended", f"{outcome}: {cause}" if cause else outcome)
        self._save()

    def _save(self) -> None:
        self._history.write_record(self.record)
        self.log.flush()
