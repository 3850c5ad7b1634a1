"""Brings a destination up to date with the selected lectures of an OUTPUT."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from itertools import batched, count

from pydantic import TypeAdapter

from causalchapter.export.bulk_formats import BULK_FORMATS, BulkFormat
from causalchapter.export.destination import ExportDestination, ExportOwner, FileOrigin
from causalchapter.export.filenames import get_course_stem, shorten_filename
from causalchapter.export.formats import RENDERERS
from causalchapter.export.item import ExportItem, format_course_name
from causalchapter.export.recording_check import verify_recordings
from causalchapter.export.result import ExportResult, record_error
from causalchapter.export.selection import Selection, is_in_course
from causalchapter.export.sources import SourceFiles
from causalchapter.export.writer import FILE_BATCH_SIZE, ExportFile, ExportWriter
from causalchapter.ingest.archive.filenames import get_suffix
from causalchapter.records.report import Report
from causalchapter.settings import ExportSettings
from causalchapter.store.export_ledger import TEXT_FORMAT_SUFFIXES
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.hashing import hash_values
from causalchapter.store.identity import FileHashes, get_content_keys
from causalchapter.store.lease import Lease
from causalchapter.store.local import LocalFileSystem
from causalchapter.store.locations import get_canonical_uri
from causalchapter.store.output import OutputStore, Result
from causalchapter.store.parallel import map_in_threads
from causalchapter.store.state_files import StateFile
from causalchapter.text.sorting import get_natural_sort_key

#: Each copy of a recording that goes to S3 needs temporary disk space.
RECORDING_THREAD_COUNT = 2
OUTDATED_EDIT_NOTE = "the video has changed since it was edited; check it in `review`"

#: Takes the number of finished lectures, and their total.
ProgressCallback = Callable[[int, int], None]


class Exporter:
    def __init__(
        self, store: OutputStore, selection: Selection, settings: ExportSettings, filesystem: FileSystem, lease: Lease
    ) -> None:
        self._store = store
        self._selection = selection
        self._settings = settings
        output_id = hash_values(get_canonical_uri(store.filesystem, ""))
        # A site has one owner, so that any export can withdraw a lecture that another has published.
        course = "" if settings.format == "site" else (settings.course or "").rstrip("/")
        self._destination = ExportDestination(
            filesystem,
            lease,
            ExportOwner(output_id, settings.format, course),
            SourceFiles(selection.catalog.summaries.values(), filesystem).contains_file,
        )
        self._result = ExportResult(failed=dict(selection.damaged), warnings=selection.warnings)
        self._writer = ExportWriter(self._destination, self._result)

    def export_lectures(self, progress: ProgressCallback | None = None) -> ExportResult:
        lectures = self._selection.results
        format_name = self._settings.format
        self._destination.delete_partial_files(posixpath.dirname(lecture.report.video_id) for lecture in lectures)
        if format_name == "site":
            self._export_site(lectures, progress)
        elif format_name == "embed":
            export_recording = _report_progress(self._export_recording, progress, len(lectures))
            map_in_threads(export_recording, lectures, RECORDING_THREAD_COUNT)
        elif format_name in BULK_FORMATS:
            self._export_bulk_files(lectures, BULK_FORMATS[format_name])
        else:
            self._export_lecture_files(lectures, self._render_text_file)
        self._remove_obsolete_files(self._list_obsolete_names())
        for video_id in self._result.failed:  # `warnings` covers only exported lectures.
            self._result.warnings.pop(video_id, None)
        return self._writer.finish_export()

    def _export_lecture_files(self, lectures: list[Result], render_file: Callable[[Result], ExportFile]) -> None:
        def try_render_file(lecture: Result) -> tuple[ExportFile, list[Result]] | None:
            with record_error(self._result.failed, lecture.report.video_id):
                return render_file(lecture), [lecture]
            return None

        for batch in batched(lectures, FILE_BATCH_SIZE):
            if self._settings.format == "site":
                files = map_in_threads(try_render_file, batch, RECORDING_THREAD_COUNT)
            elif self._settings.format == "captions":  # It reads a file for each lecture.
                files = map_in_threads(try_render_file, batch)
            else:
                files = list(map(try_render_file, batch))
            self._write_files(list(filter(None, files)))

    def _render_text_file(self, lecture: Result) -> ExportFile:
        report = lecture.report
        format_name = self._settings.format
        units = self._store.read_transcript(report.video_id) if format_name == "captions" else []
        rendered = RENDERERS[format_name](ExportItem(report, lecture.edited_chapters, units))
        self._record_changes(report, rendered.changes)
        name = self._build_filename(self._selection.get_unique_stem(report), TEXT_FORMAT_SUFFIXES[format_name])
        return ExportFile(name, rendered.text.encode(), FileOrigin.from_lecture(report))

    def _export_bulk_files[Part](self, lectures: list[Result], bulk_format: BulkFormat[Part]) -> None:
        parts_by_course: dict[str, list[tuple[Result, Part]]] = defaultdict(list)
        for lecture in sorted(lectures, key=lambda lecture: get_natural_sort_key(lecture.report.video_id)):
            report = lecture.report
            with record_error(self._result.failed, report.video_id):
                part = bulk_format.render_part(ExportItem(report, lecture.edited_chapters), self._settings.link_url)
                parts_by_course[self._get_bulk_course(report, bulk_format)].append((lecture, part))

        files = []
        for course, pairs in parts_by_course.items():
            name = self._build_bulk_filename(course, bulk_format)
            text = bulk_format.join_parts(format_course_name(course) or "Lectures", [part for _, part in pairs])
            origin = FileOrigin.from_lectures(lecture.report for lecture, _ in pairs)
            files.append((ExportFile(name, text.encode(), origin), [lecture for lecture, _ in pairs]))
        self._write_files(files)
        self._keep_failed_bulk_files(bulk_format)

    def _keep_failed_bulk_files[Part](self, bulk_format: BulkFormat[Part]) -> None:
        """Keeps each file that was not rewritten and may hold a failed lecture. One without a report may be in any."""
        reports = self._list_failed_reports()
        has_unknown_course = len(reports) < len(self._result.failed)
        names = {
            self._build_bulk_filename(self._get_bulk_course(report, bulk_format), bulk_format) for report in reports
        }
        content_keys = {key for report in reports for key in get_content_keys(report)}
        for name in self._list_obsolete_names():
            is_content_failed = not content_keys.isdisjoint(self._destination.ledger[name].content_keys)
            if has_unknown_course or name in names or is_content_failed:
                self._result.kept_files[name] = "it may hold a lecture that failed to export"

    def _get_bulk_course[Part](self, report: Report, bulk_format: BulkFormat[Part]) -> str:
        course = report.course if bulk_format.has_file_per_course else self._settings.course
        return (course or "").rstrip("/")

    def _build_bulk_filename[Part](self, course: str, bulk_format: BulkFormat[Part]) -> str:
        stem = get_course_stem(course, "lectures" if bulk_format.has_file_per_course else "all-courses")
        return self._build_filename(stem, TEXT_FORMAT_SUFFIXES[self._settings.format])

    def _export_recording(self, lecture: Result) -> None:
        from causalchapter.export.remux import REMUX_VERSION, embed_lecture, get_muxer  # Text formats need no PyAV.

        report = lecture.report
        assert report.media
        with record_error(self._result.failed, report.video_id):
            get_muxer(report.media)  # Rejects an unsupported container before any file is read.
            cues = ExportItem(report, lecture.edited_chapters).chapter_cues
            create_copy = partial(embed_lecture, report, self._verify_recordings(report), cues=cues)
            name = self._build_filename(self._selection.get_unique_stem(report), get_suffix(report.media))
            input_hash = hash_values(get_content_keys(report), cues, REMUX_VERSION)
            changes = self._writer.write_derived_file(name, FileOrigin.from_lecture(report), input_hash, create_copy)
            self._record_changes(report, changes or [])
            self._record_file(lecture, name)

    def _export_site(self, lectures: list[Result], progress: ProgressCallback | None) -> None:
        from causalchapter.export.site.builder import SiteBuilder  # Text formats do not need PyAV or SciPy.

        builder = SiteBuilder(self._store, self._settings, self._writer, self._result, self._verify_recordings)
        builder.claim_site([lecture.report for lecture in lectures])
        self._export_lecture_files(lectures, _report_progress(builder.render_lecture, progress, len(lectures)))
        builder.publish_index(set(self._list_obsolete_names()))

    def _write_files(self, files: list[tuple[ExportFile, list[Result]]]) -> None:
        """Each file comes with the lectures that it holds."""
        errors = self._writer.write_files([file for file, _ in files])
        for file, lectures in files:
            for lecture in lectures:
                if file.name in errors:
                    self._result.failed[lecture.report.video_id] = errors[file.name]
                    self._result.changes.pop(lecture.report.video_id, None)
                else:
                    self._record_file(lecture, file.name)

    def _build_filename(self, stem: str, suffix: str) -> str:
        is_local = isinstance(self._destination.filesystem, LocalFileSystem)
        return shorten_filename(stem, suffix) if is_local else stem + suffix

    def _list_obsolete_names(self) -> list[str]:
        """A renamed lecture keeps its old file unless the new one has been written."""
        failed_keys = set(map(hash_values, self._result.failed))
        failed_content_keys = {key for report in self._list_failed_reports() for key in get_content_keys(report)}

        def is_retained(lecture_key: str, content_keys: tuple[str, ...]) -> bool:
            if lecture_key in failed_keys or not failed_content_keys.isdisjoint(content_keys):
                return True
            stored = self._selection.find_lecture(lecture_key)
            if stored and stored.has_chapters and stored.result:
                return self._settings.format == "site" and not is_in_course(stored.result.course, self._settings.course)
            return stored is not None

        return [
            name
            for name, entry in self._destination.list_owned_files().items()
            if name not in self._writer.current_names
            and not (entry.lecture_key and is_retained(entry.lecture_key, entry.content_keys))
        ]

    def _list_failed_reports(self) -> list[Report]:
        """Omits the lectures whose reports are unreadable."""
        lectures = map(self._selection.find_lecture, map(hash_values, self._result.failed))
        return [stored.result for stored in lectures if stored and stored.result]

    def _remove_obsolete_files(self, names: list[str]) -> None:
        for name in names:
            entry = self._destination.ledger[name]
            is_pruned = entry.lecture_key and entry.lecture_key not in self._selection.catalog.summaries
            if len(entry.courses) > 1 and not is_pruned and name not in self._result.kept_files:
                self._destination.release_file(name)
                self._result.kept_files[name] = "an export with another --course includes it"
        self._writer.remove_files([name for name in names if name not in self._result.kept_files])

    def _record_changes(self, report: Report, changes: list[str]) -> None:
        if changes:
            self._result.changes[report.video_id] = changes

    def _record_file(self, lecture: Result, name: str) -> None:
        video_id = lecture.report.video_id
        self._result.files[video_id] = name
        if lecture.edit.state == "outdated":
            self._result.changes.setdefault(video_id, []).insert(0, OUTDATED_EDIT_NOTE)

    def _verify_recordings(self, report: Report) -> str | None:
        return verify_recordings(report, lambda: self._file_hashes)

    @cached_property
    def _file_hashes(self) -> FileHashes:
        return StateFile(self._store.filesystem, "file_hashes", TypeAdapter(FileHashes)).load()


def _report_progress[T](
    export_lecture: Callable[[Result], T], progress: ProgressCallback | None, total_count: int
) -> Callable[[Result], T]:
    finished_counts = count(1)

    def export_and_report(lecture: Result) -> T:
        try:
            return export_lecture(lecture)
        finally:
            if progress:
                progress(next(finished_counts), total_count)

    return export_and_report
