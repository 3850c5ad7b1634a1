"""People's corrections. Each save creates the next numbered file, so only one of two concurrent saves succeeds.

A lecture's revisions are in `edits/KEY/`. When its content leaves that id, they are *detached*: moved to a
directory named after the content, from which they return whenever the content does. Older revisions move to
`_revisions/CONTENT/`, so that listing `edits/` does not get slower with every save.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

from pydantic import TypeAdapter, ValidationError

from causalchapter.errors import InputError
from causalchapter.records.chapter import Chapter, ChapterMarker
from causalchapter.records.edit import Edit
from causalchapter.records.lecture_files import FileEntry
from causalchapter.records.report import Report
from causalchapter.records.transcript import Transcript
from causalchapter.store.edit_alignment import align_markers
from causalchapter.store.filesystem import FileSystem, read_created_file
from causalchapter.store.format_version import FORMAT_VERSION, check_format_version
from causalchapter.store.hashing import hash_values
from causalchapter.store.identity import get_content_keys, get_size_key
from causalchapter.store.parallel import map_in_threads
from causalchapter.store.schemas import EDIT_KEYS

EDIT_ADAPTER = TypeAdapter(Edit)
NAME_PATTERN = re.compile(r"(edits/\w+)/(\d+)\.json")
#: The number of earlier revisions that stay beside the latest one.
RECENT_REVISION_COUNT = 5
MIN_CHAPTER_S = 1.0
TIME_TOLERANCE_S = 1e-6
MAX_TITLE_LENGTH = 500
MAX_CHAPTER_COUNT = 5000

#: One directory's files, by revision, ascending.
RevisionFiles = dict[int, FileEntry]


class ConflictError(InputError):
    pass


class EditStore:
    def __init__(self, filesystem: FileSystem) -> None:
        self.filesystem = filesystem

    def load(self, report: Report) -> Edit:
        return self._load_latest(report, self._list_revisions(_get_directory(report.video_id)))

    def load_all(self, reports: list[Report]) -> list[Edit]:
        """Needs one listing, where `load` needs one for each report."""
        directories = self._list_directories("edits")
        return map_in_threads(
            lambda report: self._load_latest(report, directories[_get_directory(report.video_id)]), reports
        )

    def list_versions(self) -> dict[str, str]:
        """For each video key, a string that changes whenever its edit does."""
        return {
            directory.removeprefix("edits/"): f"{max(files)}-{files[max(files)].version}"
            for directory, files in self._list_directories("edits").items()
        }

    def list_history(self, report: Report) -> list[Edit]:
        """Every readable revision that was made for the report's content, the latest first."""
        content_keys = get_content_keys(report)
        entries = [entry for key in content_keys for entry in self.filesystem.list(_get_revisions_directory(key))]
        entries += self._list_revisions(_get_directory(report.video_id)).values()
        edits = [edit for edit in map_in_threads(self._read, entries) if edit]
        edits = [edit for edit in edits if _get_content_key(edit) in content_keys]
        return sorted(edits, key=lambda edit: (edit.saved, edit.revision), reverse=True)

    def save(
        self,
        report: Report,
        markers: list[ChapterMarker],
        approved: bool,
        base_revision: int,
        author: str | None = None,
    ) -> Edit:
        """`base_revision` is the revision that the person saw."""
        markers = round_markers(markers)
        validate_markers(markers, report.duration_s or 0)
        edit = _create_edit(report, markers)
        edit = replace(edit, approved=approved and bool(markers), revision=base_revision + 1, author=author)
        directory = _get_directory(report.video_id)
        files = self._list_revisions(directory)
        if max(files, default=0) == base_revision:
            self._archive_revisions(list(files.values())[:-RECENT_REVISION_COUNT])
            if self._create(directory, edit) and not self._may_be_reused(directory, edit.revision):
                return edit
        raise ConflictError("these chapters were changed elsewhere, as in another tab")

    def add_titles(self, report: Report, titled_chapters: list[Chapter]) -> None:
        """Gives a title to each marker that has none and starts one of `titled_chapters`."""
        edit = self.load(report)
        titles = {chapter.start_s: chapter.title for chapter in titled_chapters}
        markers = [replace(marker, title=marker.title or titles.get(marker.start_s)) for marker in edit.chapters]
        if markers != edit.chapters:  # If a person has saved meanwhile, this creates nothing.
            self._create(_get_directory(report.video_id), replace(edit, chapters=markers, revision=edit.revision + 1))

    def copy(self, old_id: str, new_id: str) -> None:
        revisions = self._read_revisions(_get_directory(old_id)).values()
        self._append(_get_directory(new_id), [replace(edit, video_id=new_id) for edit in revisions])

    def delete(self, video_id: str) -> None:
        self.filesystem.delete_directory(_get_directory(video_id))

    def detach(self, video_id: str) -> None:
        if revisions := list(self._read_revisions(_get_directory(video_id)).values()):
            self._append(_get_detached_directory(_get_content_key(revisions[-1])), revisions)
        self.delete(video_id)

    def reattach(self, report: Report) -> bool:
        """Makes the detached edit of this content the lecture's latest revision. Returns False if there is none."""
        for directory in map(_get_detached_directory, get_content_keys(report)):
            revisions = self._read_revisions(directory)
            # Several copies of the content may each have left an edit. This lecture's own is preferred.
            video_ids = [edit.video_id for edit in revisions.values()]
            if video_ids:
                owner_id = report.video_id if report.video_id in video_ids else video_ids[-1]
                selected = {number: edit for number, edit in revisions.items() if edit.video_id == owner_id}
                edits = [replace(edit, video_id=report.video_id) for edit in selected.values()]
                self._append(_get_directory(report.video_id), edits)
                for number in selected:
                    self.filesystem.delete(_get_name(directory, number))
                return True
        return False

    def get_bound_content_key(self, video_id: str) -> str | None:
        """The content that the edit under `video_id` was made for, or None if there is no edit."""
        revisions = self._read_revisions(_get_directory(video_id))
        return _get_content_key(revisions[max(revisions)]) if revisions else None

    def transfer(self, old: tuple[Report, Transcript], report: Report, transcript: Transcript) -> None:
        """Handles new content under an edited id. If it is a version of the `old` lecture, the edit follows."""
        old_report, old_transcript = old
        edit = self.load(old_report)
        markers = _normalize_markers(align_markers(edit.chapters, old_transcript, transcript), transcript.duration_s)
        is_reverted = edit.needs_review and self._has_detached_edit(report)
        if not markers or is_reverted:
            self.detach(report.video_id)
            self.reattach(report)
            return
        self._append(_get_detached_directory(_get_content_key(edit)), [edit])
        self._append(_get_directory(report.video_id), [replace(_create_edit(report, markers), needs_review=True)])

    def _may_be_reused(self, directory: str, revision: int) -> bool:
        """Archiving frees a number. A save that stalled while others passed it can then create that number again."""
        return max(self._list_revisions(directory), default=0) >= revision + RECENT_REVISION_COUNT

    def _has_detached_edit(self, report: Report) -> bool:
        return any(self._list_revisions(_get_detached_directory(key)) for key in get_content_keys(report))

    def _archive_revisions(self, entries: list[FileEntry]) -> None:
        for entry in entries:
            if edit := self._read(entry):
                data = _serialize_edit(edit)
                # Copies of the content number their revisions independently, so the number alone is not unique.
                name = f"{edit.revision:08}_{hash_values(data.decode())}.json"
                self.filesystem.write(f"{_get_revisions_directory(_get_content_key(edit))}/{name}", data)
            self.filesystem.delete(entry.name)

    def _append(self, directory: str, edits: Iterable[Edit]) -> None:
        revision = max(self._list_revisions(directory), default=0)
        for edit in edits:
            revision = max(revision + 1, edit.revision)
            while not self._create(directory, replace(edit, revision=revision)):
                revision += 1

    def _create(self, directory: str, edit: Edit) -> bool:
        return self.filesystem.create(_get_name(directory, edit.revision), _serialize_edit(edit))

    def _list_directories(self, parent: str) -> defaultdict[str, RevisionFiles]:
        directories = defaultdict[str, RevisionFiles](dict)
        for entry in sorted(self.filesystem.list(parent), key=lambda entry: entry.name):
            if match := NAME_PATTERN.fullmatch(entry.name):
                directories[match[1]][int(match[2])] = entry
        return directories

    def _list_revisions(self, directory: str) -> RevisionFiles:
        return self._list_directories(directory)[directory]

    def _read_revisions(self, directory: str) -> dict[int, Edit]:
        """Only the readable ones."""
        edits = {number: self._read(entry) for number, entry in self._list_revisions(directory).items()}
        return {number: edit for number, edit in edits.items() if edit}

    def _load_latest(self, report: Report, files: RevisionFiles) -> Edit:
        """The last readable revision, under the last revision number. An interrupted save leaves an empty file."""
        edit = None
        damage = None
        for entry in reversed(files.values()):
            if edit := self._read(entry):
                break
            if entry.size:
                damage = f"{self.filesystem.uri}/{entry.name} is damaged; save the lecture again in `review`"
        edit = edit or _create_edit(report, [])
        needs_review = edit.needs_review or _get_content_key(edit) not in get_content_keys(report)
        return replace(edit, revision=max(files, default=0), needs_review=needs_review, damage=damage)

    def _read(self, entry: FileEntry) -> Edit | None:
        try:
            edit = EDIT_ADAPTER.validate_json(read_created_file(self.filesystem, entry.name) or b"")
        except ValidationError:
            return None
        check_format_version(edit.format_version, f"{self.filesystem.uri}/{entry.name}")
        return edit


def round_markers(markers: Iterable[ChapterMarker | Chapter]) -> list[ChapterMarker]:
    """Rounds the starts to milliseconds, and strips the titles."""
    return [ChapterMarker(round(marker.start_s, 3), (marker.title or "").strip() or None) for marker in markers]


def _serialize_edit(edit: Edit) -> bytes:
    return EDIT_ADAPTER.dump_json(edit, indent=2, include=set(EDIT_KEYS))


def _create_edit(report: Report, markers: list[ChapterMarker]) -> Edit:
    return Edit(
        report.video_id,
        markers,
        duration_s=report.duration_s,
        input_bytes=report.input_bytes,
        content_id=report.content_id,
        saved=datetime.now(UTC).isoformat(timespec="seconds"),
        format_version=FORMAT_VERSION,
    )


def _get_content_key(edit: Edit) -> str:
    return edit.content_id or get_size_key(edit.duration_s, edit.input_bytes)


def _get_directory(video_id: str) -> str:
    return f"edits/{hash_values(video_id)}"


def _get_detached_directory(content_key: str) -> str:
    return f"edits/detached_{content_key}"


def _get_revisions_directory(content_key: str) -> str:
    return f"_revisions/{content_key}"


def _get_name(directory: str, revision: int) -> str:
    return f"{directory}/{revision:08}.json"


def _normalize_markers(markers: list[ChapterMarker], duration_s: float) -> list[ChapterMarker]:
    """Starts the first at 0. Drops those past the end, and those that the next one follows too closely."""
    markers = [marker for marker in markers if marker.start_s < duration_s]
    kept = [marker for marker, later in pairwise(markers) if later.start_s - marker.start_s >= MIN_CHAPTER_S]
    kept += markers[-1:]
    return [replace(kept[0], start_s=0.0), *kept[1:]] if kept else []


def validate_markers(markers: list[ChapterMarker], duration_s: float) -> None:
    starts = [marker.start_s for marker in markers]
    if starts and (starts[0] != 0 or not starts[-1] < duration_s):
        raise InputError("the first chapter must start at 0:00, and the last before the end")
    if not all(later - earlier >= MIN_CHAPTER_S - TIME_TOLERANCE_S for earlier, later in pairwise(starts)):
        raise InputError(f"chapters must start in order, at least {MIN_CHAPTER_S:.0f} s apart")
    if len(markers) > MAX_CHAPTER_COUNT or any(len(marker.title or "") > MAX_TITLE_LENGTH for marker in markers):
        raise InputError(f"the limits are {MAX_CHAPTER_COUNT:,} chapters, and {MAX_TITLE_LENGTH} characters in a title")
