"""The Ray Data callable around each stage. If a lecture crashes or hangs the worker, only that lecture fails."""

from contextlib import nullcontext

import pyarrow as pa
import pyarrow.compute as pc

from causalchapter.errors import InputError
from causalchapter_actors.isolation.cpu_lock import acquire_cpu_lock
from causalchapter_actors.isolation.worker_process import CrashError, OutOfMemoryError, WorkerProcess
from causalchapter_actors.stage import StageFactory, decode_rows, encode_rows

#: A lecture is tried this many times before a crash is attributed to it.
MAX_ATTEMPTS = 3
#: The batch size is halved each time that the worker runs out of memory, up to this many times.
MAX_HALVING_COUNT = 4


class Supervisor:
    """Ray retries a task whose actor died without limit, so a file that crashes a decoder must not reach the actor."""

    def __init__(self, create_stage: StageFactory, time_limit_s: float, uses_cpu_lock: bool = False) -> None:
        self._create_stage = create_stage
        self._time_limit_s = time_limit_s
        self._acquire_lock = acquire_cpu_lock if uses_cpu_lock else nullcontext
        self._halving_count = 0
        self._worker = WorkerProcess(create_stage, self._halving_count)

    def __call__(self, table: pa.Table) -> pa.Table:
        return self._process_table(table) if pc.any(table["is_pending"]).as_py() else table

    def _process_table(self, table: pa.Table, attempt: int = 1) -> pa.Table:
        """A StoreError is not caused by a lecture, so it propagates and stops the job."""
        stage_name = self._create_stage.func.name  # type: ignore[attr-defined]
        timeout_s = self._time_limit_s * max(1, pc.max(table["hours_or_gigabytes"]).as_py())
        can_retry = False
        try:
            with self._acquire_lock():
                return self._worker.send_request(table, timeout_s)
        except InputError as error:
            message = str(error)
        except TimeoutError:
            message = f"{stage_name}: no result within {timeout_s:.0f} s; --time-limit allows more"
            self._restart_worker()
        except CrashError as error:
            message = f"{stage_name}: {error}"
            can_retry = attempt < MAX_ATTEMPTS
            if isinstance(error, OutOfMemoryError):
                self._halving_count = min(MAX_HALVING_COUNT, self._halving_count + 1)
            self._restart_worker()

        if len(table) > 1:  # Processed alone, each lecture either succeeds or is the cause.
            return pa.concat_tables(self(table.slice(index, 1)) for index in range(len(table)))
        if can_retry:
            return self._process_table(table, attempt + 1)
        return encode_rows([row.with_error(message) for row in decode_rows(table)])

    def _restart_worker(self) -> None:
        self._worker.terminate()
        self._worker = WorkerProcess(self._create_stage, self._halving_count)
