"""What OUTPUT holds for each lecture, and whether it is intact. Only files that have changed are read again."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from pydantic import TypeAdapter

from causalchapter.errors import InputError, StoreError
from causalchapter.records.report import FAILED, Report
from causalchapter.store.catalog_index import LectureSummary, read_index, write_index
from causalchapter.store.hashing import hash_values
from causalchapter.store.output import DATASETS, REPORT_CODEC, OutputStore, parse_chapters_table
from causalchapter.store.parallel import map_in_threads
from causalchapter.store.schemas import CHAPTERS_SCHEMA, FINGERPRINT_FOOTER_KEY, VIDEOS_SCHEMA


@dataclass(frozen=True)
class StoredLecture:
    key: str
    #: A hash of the versions that its files had when they were read.
    version: str
    #: The report of its chapters. They are readable if `has_chapters`; otherwise this is from `videos/`.
    result: Report | None = None
    #: The row of a later run that failed.
    failure: Report | None = None
    has_chapters: bool = False
    has_transcript: bool = False
    #: Its file in `slides/` is readable. A lecture whose slides were not read has none.
    has_slides: bool = False
    #: Its file in `videos/` is readable, has the current columns, and agrees with its chapters.
    has_valid_row: bool = False
    #: An earlier release wrote its chapters, without some of the current columns.
    has_old_columns: bool = False

    @property
    def damage(self) -> str | None:
        """Names a file that only a new run of the lecture can restore."""
        if self.failure and not self.result:
            return None
        for dataset, is_intact in (("chapters", self.has_chapters), ("transcripts", self.has_transcript)):
            if not is_intact:
                return f"{dataset}/{self.key}.parquet is missing or damaged; run the job again to repair it"
        return None


STORED_LECTURE_ADAPTER = TypeAdapter(StoredLecture)
#: Reading this many lectures' files takes over a second.
MAX_UNINDEXED_LECTURES = 500


class Catalog:
    def __init__(self, store: OutputStore) -> None:
        self._store = store
        #: By key.
        self.summaries = read_index(store.filesystem)
        #: The number of lectures that were added, changed or deleted since the index was written.
        self._unindexed_count = 0
        self.refresh()

    @cached_property
    def lectures(self) -> dict[str, StoredLecture]:
        """All of them, by key. On a large OUTPUT, `summaries` and `load_lectures` are much cheaper."""
        return self.load_lectures(self.summaries)

    def load_lectures(self, keys: Iterable[str]) -> dict[str, StoredLecture]:
        return {key: STORED_LECTURE_ADAPTER.validate_json(self.summaries[key].details) for key in keys}

    def refresh(self) -> None:
        listings = [self._store.list_versions(dataset) for dataset in DATASETS]
        columns_hash = hash_values(VIDEOS_SCHEMA.names, CHAPTERS_SCHEMA.names)
        versions = {
            key: hash_values(columns_hash, [listing.get(key) for listing in listings])
            for key in sorted(set().union(*listings))
        }
        changed_keys = [
            key for key in versions if key not in self.summaries or self.summaries[key].version != versions[key]
        ]
        changed_lectures = map_in_threads(lambda key: self._read_lecture(key, versions[key]), changed_keys)
        changed = dict(zip(changed_keys, changed_lectures, strict=True))
        self._unindexed_count += len(changed) + len(self.summaries.keys() - versions.keys())
        self.summaries = {key: _summarize(changed[key]) if key in changed else self.summaries[key] for key in versions}
        if "lectures" in vars(self):
            self.lectures = {key: changed.get(key) or self.lectures[key] for key in versions}

    def save(self) -> None:
        """It needs no lease: each entry is checked against its files' versions whenever it is read."""
        if self._unindexed_count:
            write_index(self._store.filesystem, self.summaries.values())
            self._unindexed_count = 0

    def save_if_outdated(self) -> None:
        """For commands that only read, and so may lack the permission to write."""
        if self._unindexed_count > MAX_UNINDEXED_LECTURES:
            with suppress(InputError, StoreError, OSError):
                self.save()

    def list_reports(self) -> list[Report]:
        """Each lecture's latest outcome, by video id."""
        return _list_latest_reports(self.lectures)

    def list_run_reports(self, run_id: str) -> list[Report]:
        """Those of the latest outcomes that this run committed."""
        keys = [key for key, summary in self.summaries.items() if summary.run_id == run_id]
        return _list_latest_reports(self.load_lectures(keys))

    def list_damage(self) -> dict[str, str]:
        """By video id, or by key if no file of the lecture is readable."""
        return {summary.video_id: summary.damage for summary in self.summaries.values() if summary.damage}

    def _read_lecture(self, key: str, version: str) -> StoredLecture:
        parsed_chapters = self._store.try_read_table("chapters", key, _parse_chapters_file)
        row, has_all_columns = self._store.try_read_table("videos", key, _parse_row_table) or (None, False)
        transcript_footer = self._store.try_read_table("transcripts", key, lambda table: table.schema.metadata or {})

        failure = row if row and row.status == FAILED else None
        result = parsed_chapters[0] if parsed_chapters else None
        if result is None and failure is None:
            result = row
        # An interrupted commit leaves a new transcript beside the old chapters. The first release wrote no footer.
        fingerprint = (transcript_footer or {}).get(FINGERPRINT_FOOTER_KEY)
        is_mismatched = result is not None and fingerprint not in (None, result.fingerprint.encode())
        return StoredLecture(
            key,
            version,
            result,
            failure,
            has_chapters=parsed_chapters is not None,
            has_transcript=transcript_footer is not None and not is_mismatched,
            has_slides=self._store.try_read_table("slides", key, len) is not None,
            has_valid_row=has_all_columns and row in (result, failure),
            has_old_columns=parsed_chapters is not None and not parsed_chapters[1],
        )


def _list_latest_reports(lectures: dict[str, StoredLecture]) -> list[Report]:
    reports = (stored.failure or stored.result for stored in lectures.values())
    return sorted(filter(None, reports), key=lambda report: report.video_id)


def _summarize(stored: StoredLecture) -> LectureSummary:
    latest = stored.failure or stored.result or Report(stored.key)
    result = stored.result or Report(stored.key)
    return LectureSummary(
        key=stored.key,
        version=stored.version,
        video_id=latest.video_id,
        # A first commit writes the transcript first, so a transcript alone is not damage.
        damage=stored.damage if stored.result or not stored.has_transcript else None,
        status=latest.status if stored.failure or stored.result else None,
        error=latest.error,
        warning=latest.warning,
        chapter_count=latest.chapter_count,
        duration_s=latest.duration_s,
        run_id=latest.run_id,
        has_result=stored.result is not None,
        course=result.course,
        manifest=result.manifest,
        source=result.source,
        media=result.media,
        slides=result.slides,
        captions=result.captions,
        details=STORED_LECTURE_ADAPTER.dump_json(stored),
    )


def _parse_chapters_file(table: pa.Table) -> tuple[Report, bool]:
    """Returns the report, and whether the table has all of the current columns."""
    return parse_chapters_table(table)[0], set(table.schema.names) >= set(CHAPTERS_SCHEMA.names)


def _parse_row_table(table: pa.Table) -> tuple[Report, bool]:
    return REPORT_CODEC.from_table(table)[0], set(table.schema.names) >= set(VIDEOS_SCHEMA.names)
