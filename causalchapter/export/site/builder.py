"""Writes a static site: first each lecture's files, and then an index of all the lectures that the site holds."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Literal

from causalchapter.errors import InputError, raise_if_errors
from causalchapter.export.destination import FileOrigin
from causalchapter.export.item import ExportItem
from causalchapter.export.links import build_lecture_url, get_site_key, is_url_template
from causalchapter.export.result import ExportResult, SiteSummary
from causalchapter.export.site.assets import THEME_NAME, THEME_TEMPLATE, build_assets
from causalchapter.export.site.documents import (
    SiteLecture,
    SiteMedia,
    build_site_lecture,
    parse_lecture_script,
    to_script,
)
from causalchapter.export.site.index import SiteIndex
from causalchapter.export.site.recordings import copy_main_recording, copy_screen_recording
from causalchapter.export.site.thumbnails import list_thumbnail_times, write_thumbnails
from causalchapter.export.writer import ExportFile, ExportWriter
from causalchapter.records.report import Report
from causalchapter.settings import ExportSettings
from causalchapter.store.export_ledger import SITE_RECORDING_SUFFIX
from causalchapter.store.hashing import hash_values
from causalchapter.store.identity import get_content_keys
from causalchapter.store.output import OutputStore, Result
from causalchapter.store.parallel import map_in_threads

PAGE_NAME = "index.html"
LECTURES_DIRECTORY = "lectures"
MEDIA_DIRECTORY = "media"
#: This many lectures or shards are held in memory while the index is built.
INDEX_BATCH_SIZE = 250


class SiteBuilder:
    def __init__(
        self,
        store: OutputStore,
        settings: ExportSettings,
        writer: ExportWriter,
        result: ExportResult,
        verify_recordings: Callable[[Report], str | None],
    ) -> None:
        """`verify_recordings` raises InputError for a changed source, and returns a separate audio file's URI."""
        self._store = store
        self._settings = settings
        self._writer = writer
        self._destination = writer.destination
        self._result = result
        self._verify_recordings = verify_recordings

    def claim_site(self, reports: list[Report]) -> None:
        """Raises InputError, before anything is written, if the destination has a page that is not this site's.

        A site that shares a lecture with `reports` is this site, even if OUTPUT has moved since it was exported.
        """
        self._destination.check_replaceable(PAGE_NAME, FileOrigin.from_lectures(reports))
        self._destination.adopt_files()
        self._destination.delete_partial_files([MEDIA_DIRECTORY])

    def render_lecture(self, lecture: Result) -> ExportFile:
        """Also writes the lecture's recordings and thumbnails."""
        report = lecture.report
        item = ExportItem(report, lecture.edited_chapters, self._store.read_transcript(report.video_id))
        document = build_site_lecture(item, self._store.read_slides(report.video_id), self._publish_media(item))
        name = f"{LECTURES_DIRECTORY}/{document.key}.js"
        return ExportFile(name, to_script(document), FileOrigin.from_lecture(report))

    def publish_index(self, withdrawn_names: set[str]) -> None:
        """The index is built from the published files, so it includes the lectures that this export did not select."""
        lecture_entries = {
            name: entry
            for name, entry in sorted(self._destination.list_owned_files().items())
            if name.startswith(f"{LECTURES_DIRECTORY}/")
        }
        entries = {name: entry for name, entry in lecture_entries.items() if name not in withdrawn_names}
        index = SiteIndex()
        for names in batched(entries, INDEX_BATCH_SIZE):
            for lecture in filter(None, map_in_threads(self._read_lecture, names)):
                index.add_lecture(lecture)
        assets = build_assets()
        self._write_shared_files(assets.items())
        self._write_shared_files(index.render_files())
        self._destination.filesystem.create(THEME_NAME, THEME_TEMPLATE)

        # The page goes last, so that every file that it names exists. Its version invalidates browsers' caches.
        version = hash_values([entry.checksums for entry in entries.values()], [*map(bytes.decode, assets.values())])
        origin = FileOrigin(content_keys=tuple(entry.content_keys[0] for entry in entries.values()))
        self._write_shared_files([(PAGE_NAME, index.render_page(self._settings.site_title, version))], origin)
        self._result.site = SiteSummary(PAGE_NAME, index.lecture_count, len(lecture_entries) - len(entries))

    def _publish_media(self, item: ExportItem) -> SiteMedia:
        report = item.report
        recording = screen = thumbnails = None
        is_unavailable = False
        if self._settings.recordings and report.media:
            recording = self._publish_recording(report, "main")
            is_unavailable = recording is None
        if recording and report.slides:
            screen = self._publish_recording(report, "screen")
        screen_offset_s = report.slides_offset_s if screen else 0
        if pictured_name := screen or recording:
            thumbnails = self._publish_thumbnails(item, pictured_name, screen_offset_s)
        return SiteMedia(
            recording, screen, screen_offset_s, thumbnails, self._build_platform_url(report), is_unavailable
        )

    def _publish_recording(self, report: Report, role: Literal["main", "screen"]) -> str | None:
        def create_copy(path: Path) -> None:
            audio_uri = self._verify_recordings(report)
            if role == "main":
                copy_main_recording(report, audio_uri, path)
            else:
                copy_screen_recording(report, path)

        inputs = [role, report.slides_offset_s]
        try:
            return self._write_media_file(report, SITE_RECORDING_SUFFIX, inputs, create_copy)
        except (InputError, OSError) as error:
            self._add_warning(report, f"it is published without its {role} recording: {error}")
            return None

    def _publish_thumbnails(self, item: ExportItem, recording_name: str, offset_s: float) -> str | None:
        """They are read from the site's copy, so an edit does not need the source."""
        times_s = [time_s - offset_s for time_s in list_thumbnail_times(item.chapters)]
        create_image = partial(write_thumbnails, self._destination.filesystem, recording_name, times_s)
        try:
            return self._write_media_file(item.report, ".jpg", [recording_name, times_s], create_image)
        except InputError:  # The recording has no picture.
            return None

    def _write_media_file(self, report: Report, suffix: str, inputs: object, create: Callable[[Path], None]) -> str:
        input_hash = hash_values(get_content_keys(report), inputs)
        name = f"{MEDIA_DIRECTORY}/{get_site_key(report.video_id)}-{input_hash[:8]}{suffix}"
        self._writer.write_derived_file(name, FileOrigin.from_lecture(report), input_hash, create)
        return name

    def _build_platform_url(self, report: Report) -> str | None:
        link_url = self._settings.link_url
        try:
            return build_lecture_url(link_url, report) if link_url and is_url_template(link_url) else None
        except InputError as error:
            self._add_warning(report, f"it is published without a link: {error}")
            return None

    def _read_lecture(self, name: str) -> SiteLecture | None:
        try:
            return parse_lecture_script(self._destination.filesystem.read(name))
        except (FileNotFoundError, ValueError):
            self._result.kept_files[name] = "it is missing or damaged, so the site omits its lecture"
            return None

    def _write_shared_files(self, files: Iterable[tuple[str, bytes]], origin: FileOrigin | None = None) -> None:
        for batch in batched(files, INDEX_BATCH_SIZE):
            errors = self._writer.write_files([ExportFile(name, data, origin or FileOrigin()) for name, data in batch])
            raise_if_errors(list(errors.values()))

    def _add_warning(self, report: Report, warning: str) -> None:
        self._result.warnings.setdefault(report.video_id, []).append(warning)
