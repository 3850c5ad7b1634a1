"""The base class of the stages, and the Arrow table in which their rows travel through Ray Data."""

import pickle
import time
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import pyarrow as pa

from causalchapter.errors import InputError
from causalchapter.records.report import NO_SPEECH, PENDING
from causalchapter.records.stages import Row
from causalchapter_actors.full_disk import convert_full_disk_errors

#: The supervisor reads the first two columns, and so never has to deserialize a row.
TABLE_SCHEMA = pa.schema({"is_pending": pa.bool_(), "hours_or_gigabytes": pa.float64(), "row": pa.large_binary()})


class Stage[In, Out]:
    """Turns `Row[In]` into `Row[Out]`. A row that has failed or finished early passes through unchanged.

    A stage imports its model's libraries only when it loads the model, so that the driver never does.
    """

    #: The field of StageSeconds that its time is added to.
    name: ClassVar[str]

    def process_row(self, row: Row[In]) -> Row[Out]:
        raise NotImplementedError

    def process_batch(self, rows: list[Row[In]]) -> list[Row[Out]]:
        """A stage that batches several lectures overrides this method instead of `process_row`."""
        return [self._process_or_fail(row) for row in rows]

    def halve_batch_size(self) -> None:
        """Called after the worker has run out of memory."""

    def __call__(self, rows: list[Row[Any]]) -> list[Row[Any]]:
        pending_rows = [row for row in rows if row.report.status == PENDING]
        if not pending_rows:
            return rows
        start_time = time.perf_counter()
        results = self.process_batch(pending_rows)
        seconds_per_row = (time.perf_counter() - start_time) / len(pending_rows)
        timed_results = (
            result if result is row else self._add_time(result, seconds_per_row)
            for row, result in zip(pending_rows, results, strict=True)
        )
        return [next(timed_results) if row.report.status == PENDING else row for row in rows]

    def _process_or_fail(self, row: Row[In]) -> Row[Out]:
        try:
            with convert_full_disk_errors():
                return self.process_row(row)
        except (InputError, FileNotFoundError, PermissionError) as error:
            return row.with_error(str(error))

    def _add_time(self, row: Row[Out], seconds: float) -> Row[Out]:
        total_s = getattr(row.report.seconds, self.name) + seconds
        return row.with_data(row.data, seconds=replace(row.report.seconds, **{self.name: total_s}))


#: A stage's class with its constructor's arguments. The stage is created in its worker.
type StageFactory = partial[Any]


def encode_rows(rows: list[Row[Any]]) -> pa.Table:
    columns = [
        [row.report.status in (PENDING, NO_SPEECH) for row in rows],  # Slides can still title a video without speech.
        [max((row.report.duration_s or 0) / 3600, row.report.input_bytes / 1e9) for row in rows],
        [pickle.dumps(row) for row in rows],
    ]
    return pa.table(columns, schema=TABLE_SCHEMA)


def decode_rows(table: pa.Table) -> list[Row[Any]]:
    """Only for tables that this job has encoded. They never leave Ray's object store."""
    return [pickle.loads(data) for data in table["row"].to_pylist()]
