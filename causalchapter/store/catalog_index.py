"""The stored form of the catalog: one Parquet file in `_state/`. A missing or damaged one reads as empty."""

from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from causalchapter.store.arrow_codec import to_parquet
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.state_files import STATE_DIRECTORY

#: The suffix keeps it out of a glob for the datasets' files.
INDEX_NAME = f"{STATE_DIRECTORY}/catalog.index"
#: Rows are converted in batches, so that they are never all in memory twice.
BATCH_ROW_COUNT = 1000


class LectureSummary(NamedTuple):
    """What commands need to know about every lecture. It loads several times as fast as a StoredLecture."""

    key: str
    version: str
    #: The video id, or the key if no file of the lecture is readable.
    video_id: str
    damage: str | None
    #: These describe its latest outcome. `status` is None if no file of the lecture is readable.
    status: str | None
    error: str | None
    warning: str | None
    chapter_count: int
    duration_s: float | None
    run_id: str | None
    #: These describe its result, and are None unless `has_result`.
    has_result: bool
    course: str | None
    manifest: str | None
    source: str | None
    media: str | None
    slides: str | None
    captions: str | None
    #: The StoredLecture, as JSON.
    details: bytes


def read_index(filesystem: FileSystem) -> dict[str, LectureSummary]:
    """By key."""
    summaries: list[LectureSummary] = []
    try:
        file = pq.ParquetFile(pa.BufferReader(filesystem.read(INDEX_NAME)), page_checksum_verification=True)
        for batch in file.iter_batches(BATCH_ROW_COUNT, use_threads=False):
            columns = [batch[name].to_pylist() for name in LectureSummary._fields]
            summaries += map(LectureSummary._make, zip(*columns, strict=True))
    except (pa.ArrowException, OSError, ValueError, KeyError):
        return {}
    return {summary.key: summary for summary in summaries}


def write_index(filesystem: FileSystem, summaries: Collection[LectureSummary]) -> None:
    columns = {name: [summary[index] for summary in summaries] for index, name in enumerate(LectureSummary._fields)}
    filesystem.write(INDEX_NAME, to_parquet(pa.table(columns)))
