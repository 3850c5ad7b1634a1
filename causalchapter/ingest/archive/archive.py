"""The result of scanning INPUT."""

import posixpath
from dataclasses import dataclass, field, replace

from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.records.report import Report
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.inputs import InputScope
from causalchapter.store.locations import open_filesystem


@dataclass(frozen=True)
class Archive:
    filesystem: ReadableFileSystem
    lectures: list[LectureFiles]
    #: For each file that belongs to no lecture, the reason. The name of an unreadable directory ends with a slash.
    skip_reasons: dict[str, str] = field(default_factory=dict)
    #: INPUT is a directory, and not a manifest or one file.
    is_complete: bool = True
    manifest: str | None = None
    #: The subdirectory of `filesystem` that INPUT is, with a trailing slash.
    prefix: str = ""
    #: For each lecture that `streams.py` has joined, by video_id, the lectures that its files would otherwise be.
    parts: dict[str, list[LectureFiles]] = field(default_factory=dict)

    @property
    def is_single_lecture(self) -> bool:
        return not (self.is_complete or self.manifest)

    @property
    def scope(self) -> InputScope:
        return InputScope(self.filesystem, self.manifest, self.prefix if self.is_complete else None)


def list_files(lecture: LectureFiles) -> list[FileEntry]:
    return lecture.recordings + lecture.subtitle_entries + lecture.labels


def list_skipped_files(archive: Archive) -> dict[str, str]:
    """Returns the reason for each file that a run skips without opening it."""
    reasons = dict(archive.skip_reasons)
    for lecture in archive.lectures:
        if not (lecture.is_lecture or lecture.subtitles):
            reasons |= {entry.name: "labels of no recording or captions" for entry in lecture.labels}
        if lecture.has_subtitles:
            names = [file.entry.name for file in lecture.subtitles if file.is_ambiguous]
            reasons |= dict.fromkeys(names, "its lecture has another caption file")
    return reasons


def restore_stored_parts(archive: Archive, reports: list[Report]) -> Archive:
    """Streams that `reports` has as separate lectures stay separate, and so keep their ids and results."""
    stored_streams = {report.video_id: (report.media, report.slides) for report in reports if report.media}
    lectures = []
    skip_reasons = dict(archive.skip_reasons)
    for lecture in archive.lectures:
        parts = archive.parts.get(lecture.video_id, [])
        stored_parts = [part for part in parts if stored_streams.get(part.video_id) == _get_stream_names(part)]
        if stored_parts and stored_streams.get(lecture.video_id) != _get_stream_names(lecture):
            lectures += parts
            for name in (entry.name for part in parts for entry in part.recordings):
                skip_reasons.pop(name, None)
        else:
            lectures.append(lecture)
    return replace(archive, lectures=lectures, skip_reasons=skip_reasons)


def _get_stream_names(lecture: LectureFiles) -> tuple[str | None, str | None]:
    return (lecture.media.name if lecture.media else None, lecture.slides.name if lecture.slides else None)


def rebase_archive(archive: Archive, reports: list[Report]) -> Archive:
    """If INPUT is part of a directory that `reports` came from, gives its lectures the ids that they have there."""
    uri = f"{archive.filesystem.uri}/"
    ids_by_source = [(report.source, report.video_id) for report in reports if report.source and not report.manifest]
    if archive.manifest or any(f"{source}/" == uri for source, _ in ids_by_source):
        return archive
    for source, video_id in ids_by_source:
        if uri.startswith(f"{source}/") and f"{source}/{video_id}".startswith(uri):
            prefix = uri.removeprefix(f"{source}/")
            return replace(
                archive,
                filesystem=open_filesystem(source),
                lectures=[_add_prefix(lecture, prefix) for lecture in archive.lectures],
                skip_reasons={prefix + name: reason for name, reason in archive.skip_reasons.items()},
                prefix=prefix,
                parts={
                    prefix + joined_id: [_add_prefix(part, prefix) for part in parts]
                    for joined_id, parts in archive.parts.items()
                },
            )
    return archive


def _add_prefix(lecture: LectureFiles, prefix: str) -> LectureFiles:
    def rename(entry: FileEntry) -> FileEntry:
        return replace(entry, name=prefix + entry.name)

    video_id = prefix + lecture.video_id
    is_course_from_path = (lecture.course or "") == posixpath.dirname(lecture.video_id)
    return replace(
        lecture,
        video_id=video_id,
        course=posixpath.dirname(video_id) if is_course_from_path else lecture.course,
        media=lecture.media and rename(lecture.media),
        slides=lecture.slides and rename(lecture.slides),
        sound=lecture.sound and rename(lecture.sound),
        subtitles=[replace(file, entry=rename(file.entry)) for file in lecture.subtitles],
        labels=[rename(entry) for entry in lecture.labels],
    )
