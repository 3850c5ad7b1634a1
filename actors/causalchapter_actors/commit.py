"""Writes each lecture's outcome to OUTPUT."""

from datetime import UTC, datetime
from typing import Any

from causalchapter.records.report import DONE, PENDING
from causalchapter.records.stages import Row, SegmentedLecture
from causalchapter.store.cache import delete_chunks
from causalchapter.store.header import OUTPUT_HEADER, OutputHeader
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter.store.retry import call_with_retry


class CommitStage:
    """It takes failed rows too. If the store fails, no row can record that, so the job stops."""

    name = "commit"

    def __init__(self, output_uri: str, header: OutputHeader) -> None:
        self.store = call_with_retry(OutputStore, open_filesystem(output_uri))
        self.header = header

    def __call__(self, rows: list[Row[Any]]) -> list[Row[None]]:
        return [call_with_retry(self._commit_row, row) for row in rows]

    def _commit_row(self, row: Row[SegmentedLecture | None]) -> Row[None]:
        row = row.with_data(row.data, finished_at=datetime.now(UTC).replace(microsecond=0))  # As the column stores it.
        if row.data:
            status = DONE if row.report.status == PENDING else row.report.status
            row = row.with_data(row.data, status=status, chapter_count=len(row.data.chapters))
            self.store.write_header(self.header)  # The settings are remembered once they have produced a result.
        elif self.store.header is None:
            self.store.filesystem.create(OUTPUT_HEADER, OutputHeader(self.header.job, settings=None).to_bytes())
        self.store.commit(row.report, row.data)
        if row.report.media:
            delete_chunks(self.store.filesystem, row.report)
        return row.with_data(None)
