"""`_history/` in OUTPUT: a record and a log of each run. The lease tells whether an unfinished run is alive."""

import re
import secrets
from collections.abc import Iterator
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from causalchapter.records.run import COMPLETE_OUTCOMES, Outcome, RunRecord
from causalchapter.store.filesystem import FileSystem, read_if_present
from causalchapter.store.lease import read_last_run

HISTORY_DIRECTORY = "_history"
RECORD_NAME_PATTERN = re.compile(rf"{HISTORY_DIRECTORY}/(\d{{8}}T[\d.]+Z-[0-9a-f]+)\.json")
RECORD_ADAPTER = TypeAdapter(RunRecord)
KILLED_CAUSE = "it ended without recording an outcome, as after SIGKILL, a lost machine or a full disk"


def create_run_id(started_at: datetime) -> str:
    """Ids sort by `started_at`, which is in UTC."""
    return f"{started_at:%Y%m%dT%H%M%S}.{started_at.microsecond // 1000:03}Z-{secrets.token_hex(3)}"


def get_log_name(run_id: str) -> str:
    return f"{HISTORY_DIRECTORY}/{run_id}.log"


class RunHistory:
    def __init__(self, filesystem: FileSystem) -> None:
        self._filesystem = filesystem

    def write_record(self, record: RunRecord) -> None:
        self._filesystem.write(_get_record_name(record.run_id), RECORD_ADAPTER.dump_json(record, indent=2))

    def read_record(self, run_id: str) -> RunRecord | None:
        """None if the file is missing or damaged. An unfinished run that holds no live lease reads as killed."""
        record = self._read_stored_record(run_id)
        if record is None or record.outcome != Outcome.RUNNING:
            return record
        _, state = read_last_run(self._filesystem)
        if state and state.run_id == run_id and state.is_running:
            return record
        record = self._read_stored_record(run_id)  # It may have finished and released the lease meanwhile.
        if record and record.outcome == Outcome.RUNNING:
            record.set_outcome(Outcome.KILLED, KILLED_CAUSE, finished_at=None)
        return record

    def iterate_ended_runs(self) -> Iterator[RunRecord]:
        """The latest start comes first. Each file is read only when it is reached."""
        matches = (RECORD_NAME_PATTERN.fullmatch(entry.name) for entry in self._filesystem.list(HISTORY_DIRECTORY))
        for run_id in sorted((match[1] for match in matches if match), reverse=True):
            record = self.read_record(run_id)
            if record and record.outcome != Outcome.RUNNING:
                yield record

    def find_last_run(self) -> RunRecord | None:
        """The run that ended last. A run that was refused the lease starts after its holder, but ends before it."""
        latest_started = next(self.iterate_ended_runs(), None)
        _, state = read_last_run(self._filesystem)
        if not (latest_started and state and state.run_id) or state.run_id == latest_started.run_id:
            return latest_started
        if state.is_running or state.renewed < latest_started.started_at.timestamp():
            return latest_started
        return self.read_record(state.run_id) or latest_started

    def find_last_complete_run(self) -> RunRecord | None:
        return next((record for record in self.iterate_ended_runs() if record.outcome in COMPLETE_OUTCOMES), None)

    def _read_stored_record(self, run_id: str) -> RunRecord | None:
        try:
            return RECORD_ADAPTER.validate_json(read_if_present(self._filesystem, _get_record_name(run_id)) or b"")
        except ValidationError:
            return None


def _get_record_name(run_id: str) -> str:
    return f"{HISTORY_DIRECTORY}/{run_id}.json"
