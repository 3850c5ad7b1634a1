"""OUTPUT: the Parquet datasets, in each of which a lecture has one file, and its edits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
from pydantic import TypeAdapter

from causalchapter.errors import DamagedFileError, InputError
from causalchapter.records.chapter import Chapter
from causalchapter.records.edit import Edit
from causalchapter.records.report import FAILED, SKIPPED, Report
from causalchapter.records.slide import Slide
from causalchapter.records.stages import SegmentedLecture
from causalchapter.records.transcript import Transcript, Unit
from causalchapter.store import schemas
from causalchapter.store.arrow_codec import TableCodec, from_parquet, to_parquet
from causalchapter.store.edits import EditStore
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.format_version import FORMAT_VERSION
from causalchapter.store.hashing import hash_values
from causalchapter.store.header import OUTPUT_HEADER, OutputHeader, read_header
from causalchapter.store.identity import get_content_keys
from causalchapter.store.lease import LEASE_DIRECTORY
from causalchapter.store.parallel import map_in_threads
from causalchapter.store.state_files import STATE_DIRECTORY

DATASETS = ("chapters", "transcripts", "slides", "videos")
REPORT_ADAPTER = TypeAdapter(Report)
REPORT_CODEC = TableCodec[Report](Report, schemas.VIDEOS_SCHEMA)
CHAPTER_CODEC = TableCodec[Chapter](Chapter, schemas.CHAPTERS_SCHEMA)
UNIT_CODEC = TableCodec[Unit](Unit, schemas.TRANSCRIPTS_SCHEMA)
SLIDE_CODEC = TableCodec[Slide](Slide, schemas.SLIDES_SCHEMA)


@dataclass(frozen=True)
class Result:
    """A lecture's committed chapters. `report` describes them, even if a later run failed."""

    report: Report
    predicted_chapters: list[Chapter]
    edit: Edit

    @property
    def edited_chapters(self) -> list[Chapter]:
        return self.edit.apply_to_chapters(self.predicted_chapters)


class OutputStore:
    def __init__(self, filesystem: FileSystem) -> None:
        self.filesystem = filesystem
        self.edits = EditStore(filesystem)
        self.header = read_header(filesystem, lambda: _has_parquet_files(filesystem, "videos"))

    @classmethod
    def open_existing(cls, filesystem: FileSystem) -> Self:
        """Also opens the OUTPUT of a job that has yet to commit its first lecture."""
        store = cls(filesystem)
        if not (store.header or any(filesystem.list(LEASE_DIRECTORY)) or _has_parquet_files(filesystem, "videos")):
            raise InputError(
                f"{filesystem.uri} is not the output of `causalchapter chapter`: it has no {OUTPUT_HEADER}"
            )
        return store

    @classmethod
    def open_for_job(cls, filesystem: FileSystem, job: str) -> Self:
        """One job's results would replace the other's."""
        store = cls(filesystem)
        if store.job not in (None, job):
            raise InputError(
                f"{filesystem.uri} holds the results of `{store.job}`, not of `{job}`; name another directory"
            )
        return store

    @property
    def job(self) -> str | None:
        """None if nothing has been committed. Without a header, a result's settings tell."""
        if self.header:
            return self.header.job
        results = self.read_results(list(self.list_versions("chapters"))[:8])
        if not results:
            return None
        return "caption" if "captioner" in results[0].report.parsed_settings else "chapter"

    def write_header(self, header: OutputHeader) -> None:
        if header != self.header:
            self.filesystem.write(OUTPUT_HEADER, header.to_bytes())
            self.header = header

    def commit(self, report: Report, lecture: SegmentedLecture | None) -> None:
        """Stores the outcome of one lecture's run. A failure leaves the chapters of an earlier run as they are."""
        if report.status == SKIPPED:
            self.filesystem.write(get_skip_marker_name(report), b"")
        elif report.status == FAILED:
            self.write_report(report)
        elif lecture is None:  # Only the slides were added. This replaces the row of any earlier failure.
            self.write_report(self.read_result(report.video_id).report)
        else:
            self._bind_edit(report, lecture.transcript)
            if lecture.edited_chapters:
                self.edits.add_titles(report, lecture.edited_chapters)
            self.write_slides(report.video_id, lecture.slides)
            self.write_result(report, lecture.chapters, lecture.transcript.units)

    def write_result(self, report: Report, chapters: list[Chapter], units: list[Unit] | None) -> None:
        """The chapters file is the commit point. Its footer has the report, from which the row can be restored."""
        if units is not None:
            table = _add_index_columns(UNIT_CODEC.to_table(units), report.video_id, "sentence")
            footer = {schemas.FINGERPRINT_FOOTER_KEY: report.fingerprint}
            self._write_table("transcripts", report.video_id, table.replace_schema_metadata(footer))
        table = _add_index_columns(CHAPTER_CODEC.to_table(chapters), report.video_id, "chapter")
        report_footer = {
            schemas.REPORT_FOOTER_KEY: REPORT_ADAPTER.dump_json(report, include=set(schemas.VIDEOS_SCHEMA.names)),
            schemas.FORMAT_FOOTER_KEY: str(FORMAT_VERSION),
        }
        self._write_table("chapters", report.video_id, table.replace_schema_metadata(report_footer))
        self.write_report(report)

    def write_slides(self, video_id: str, slides: list[Slide] | None) -> None:
        """None deletes the file. An empty file records that the recording was read and shows no slides."""
        if slides is None:
            self.filesystem.delete(f"slides/{hash_values(video_id)}.parquet")
            return
        table = SLIDE_CODEC.to_table(slides)
        self._write_table("slides", video_id, table.add_column(0, "video_id", pa.array([video_id] * len(table), "str")))

    def write_report(self, report: Report) -> None:
        self._write_table("videos", report.video_id, REPORT_CODEC.to_table([report]))

    def delete_result(self, key: str) -> None:
        """The row goes last, so that the next run finds an interrupted deletion."""
        for dataset in DATASETS:
            self.filesystem.delete(f"{dataset}/{key}.parquet")

    def read_result(self, video_id: str) -> Result:
        """Raises FileNotFoundError or DamagedFileError."""
        report, chapters = self.read_table("chapters", hash_values(video_id), parse_chapters_table)
        return Result(report, chapters, self.edits.load(report))

    def read_transcript(self, video_id: str) -> list[Unit]:
        """Raises FileNotFoundError or DamagedFileError."""
        return self.read_table("transcripts", hash_values(video_id), UNIT_CODEC.from_table)

    def read_slides(self, video_id: str) -> list[Slide]:
        """Empty if the lecture has no slides, or if they were not read."""
        return self.try_read_table("slides", hash_values(video_id), SLIDE_CODEC.from_table) or []

    def read_results(self, keys: Iterable[str] | None = None) -> list[Result]:
        """Those with the given `keys`, or all, by video id. Omits damaged ones, which the catalog names."""
        keys = self.list_versions("chapters") if keys is None else keys
        parsed = map_in_threads(lambda key: self.try_read_table("chapters", key, parse_chapters_table), keys)
        intact = sorted(filter(None, parsed), key=lambda pair: pair[0].video_id)
        edits = self.edits.load_all([report for report, _ in intact])
        return [Result(report, chapters, edit) for (report, chapters), edit in zip(intact, edits, strict=True)]

    def read_predicted_chapters(self) -> dict[str, list[Chapter]]:
        """By video id, without edits."""
        return {result.report.video_id: result.predicted_chapters for result in self.read_results()}

    def list_versions(self, dataset: str) -> dict[str, str]:
        """The version of each file in `dataset`, by key. A lecture's key is the hash of its video id."""
        return {
            entry.name.removeprefix(f"{dataset}/").removesuffix(".parquet"): entry.version
            for entry in self.filesystem.list(dataset, recursive=False)
            if entry.name.endswith(".parquet")
        }

    def read_table[T](self, dataset: str, key: str, parse: Callable[[pa.Table], T]) -> T:
        name = f"{dataset}/{key}.parquet"
        data = self.filesystem.read(name)
        try:
            return parse(from_parquet(data))
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
            raise DamagedFileError(f"{name} is damaged; run the job again to repair it") from error

    def try_read_table[T](self, dataset: str, key: str, parse: Callable[[pa.Table], T]) -> T | None:
        try:
            return self.read_table(dataset, key, parse)
        except (FileNotFoundError, DamagedFileError):
            return None

    def _write_table(self, dataset: str, video_id: str, table: pa.Table) -> None:
        self.filesystem.write(f"{dataset}/{hash_values(video_id)}.parquet", to_parquet(table))

    def _bind_edit(self, report: Report, transcript: Transcript) -> None:
        """Ensures that any edit under the report's id is for its content. It runs before the old result is replaced."""
        edited_content = self.edits.get_bound_content_key(report.video_id)
        if edited_content in get_content_keys(report):
            return
        if edited_content and (old := self._read_replaced_version(report.video_id, edited_content)):
            self.edits.transfer(old, report, transcript)
            return
        if edited_content:
            self.edits.detach(report.video_id)
        self.edits.reattach(report)

    def _read_replaced_version(self, video_id: str, content_key: str) -> tuple[Report, Transcript] | None:
        try:
            report = self.read_result(video_id).report
            transcript = Transcript(self.read_transcript(video_id), report.duration_s or 0)
        except (FileNotFoundError, DamagedFileError):
            return None
        return (report, transcript) if content_key in get_content_keys(report) else None


def is_output(filesystem: FileSystem) -> bool:
    return _has_parquet_files(filesystem, "chapters") and OutputStore(filesystem).job is not None


def parse_chapters_table(table: pa.Table) -> tuple[Report, list[Chapter]]:
    report = REPORT_ADAPTER.validate_json(table.schema.metadata[schemas.REPORT_FOOTER_KEY])
    return report, CHAPTER_CODEC.from_table(table)


def get_skip_marker_name(report: Report) -> str:
    """An empty file of this name records that a data file holds no subtitles, so that no rerun parses it again."""
    return f"{STATE_DIRECTORY}/{SKIPPED}.{hash_values(report.video_id, report.content_id)}"


def _has_parquet_files(filesystem: FileSystem, dataset: str) -> bool:
    return any(entry.name.endswith(".parquet") for entry in filesystem.list(dataset, recursive=False))


def _add_index_columns(table: pa.Table, video_id: str, index_column: str) -> pa.Table:
    table = table.add_column(0, index_column, pa.array(range(len(table)), pa.int64()))
    return table.add_column(0, "video_id", pa.array([video_id] * len(table), pa.string()))
