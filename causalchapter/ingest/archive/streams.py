"""Finds recordings that are streams of one lecture although their stems differ, as in BigBlueButton and Echo360."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from causalchapter.ingest.archive import filenames
from causalchapter.ingest.archive.archive import Archive, list_files
from causalchapter.ingest.archive.grouping import LectureGrouper
from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.store.filesystem import ReadableFileSystem

#: Echo360's "X-s1-full", "s2q1" and "hd2". Without a quality, as in "X-s1" or "X_stream2", it may number sessions.
NUMBERED_STREAM_PATTERN = re.compile(
    r"(?P<stem>.*?)(?:^|/|[ ._-]+)(?:(?P<definition>[hs]d)|s|(?:stream|source|feed)[ _-]?)(?P<number>[0-3])"
    r"(?P<quality>q\d|[_-](?:full|high|low|hd|sd))?",
    re.IGNORECASE,
)
#: Echo360's first source is usually the display.
ROLES_BY_NUMBER = {"0": "sound", "1": "slides", "2": "presenter", "3": "extra"}
#: As the name of a file or of its directory, these say nothing about the lecture or the role.
GENERIC_NAMES = ("video", "videos", "media")


class _Stream(NamedTuple):
    role: str
    entry: FileEntry
    #: The name alone does not show that the file is a stream.
    is_ambiguous: bool


@dataclass(frozen=True)
class _StreamGroup:
    lecture: LectureFiles
    #: The directory of the lecture's captions.
    directory: str
    streams: list[_Stream]


def group_entries(
    filesystem: ReadableFileSystem,
    entries: list[FileEntry],
    packaged: list[LectureFiles],
    has_speech: Callable[[FileEntry], bool],
) -> Archive:
    """Groups `entries` by stem, and then joins the lectures that are parts of one."""
    separate = LectureGrouper(entries, deepcopy(packaged), has_speech)
    packaged_ids = {lecture.video_id for lecture in packaged}
    groups = list(_find_stream_groups(separate.lectures, packaged_ids))
    if not groups:
        return Archive(filesystem, separate.lectures, separate.skip_reasons)

    # This pass attaches captions and labels to the lectures of `groups`.
    stream_stems = {posixpath.splitext(stream.entry.name)[0] for group in groups for stream in group.streams}
    LectureGrouper(
        [entry for entry in entries if not _is_stream_file(entry, stream_stems)],
        [*deepcopy(packaged), *(group.lecture for group in groups)],
        has_speech,
        sidecar_directories={group.lecture.video_id: group.directory for group in groups},
    )

    lectures = {lecture.video_id: lecture for lecture in separate.lectures}
    owners = {entry: lecture for lecture in separate.lectures for entry in list_files(lecture)}
    skip_reasons = separate.skip_reasons
    names_by_reason: dict[str | None, list[str]] = defaultdict(list)
    for name, reason in skip_reasons.items():
        names_by_reason[reason].append(name)
    parts_by_id = {}
    for group in groups:
        lecture = group.lecture
        members = [*(stream.entry for stream in group.streams), *list_files(lecture)]
        parts = {owners[entry].video_id: owners[entry] for entry in members if entry in owners}
        is_id_available = lecture.video_id in parts or lecture.video_id not in lectures
        if is_id_available and parts.keys() <= lectures.keys() and _is_one_lecture(group, list(parts.values())):
            _absorb_parts(lecture, list(parts.values()))
            unused_names = [entry.name for part in parts.values() for entry in part.recordings]
            # A stream in two containers, such as WebM and MP4, was skipped with its part's error.
            unused_names += [name for part in parts.values() for name in names_by_reason.get(part.error, [])]
            skip_reasons |= dict.fromkeys(unused_names, f"another view of {lecture.video_id}")
            for entry in lecture.recordings:
                skip_reasons.pop(entry.name, None)
            parts_by_id[lecture.video_id] = [lectures.pop(video_id) for video_id in parts]
            lectures[lecture.video_id] = lecture
    return Archive(filesystem, [lectures[video_id] for video_id in sorted(lectures)], skip_reasons, parts=parts_by_id)


def _is_stream_file(entry: FileEntry, stream_stems: set[str]) -> bool:
    stem, suffix = posixpath.splitext(entry.name)
    return stem in stream_stems and suffix.lower() in filenames.MEDIA_SUFFIXES


def _find_stream_groups(lectures: list[LectureFiles], packaged_ids: set[str]) -> Iterator[_StreamGroup]:
    streams_by_location: dict[tuple[str, str], list[_Stream]] = defaultdict(list)
    for lecture in lectures:
        is_candidate = lecture.video_id not in packaged_ids and not lecture.slides
        if is_candidate and lecture.media and (parsed := _parse_stream(lecture.media)):
            directory, stem, stream = parsed
            streams_by_location[directory, stem].append(stream)

    used_ids = packaged_ids | {lecture.video_id for lecture in lectures if lecture.media}
    for (directory, stem), streams in streams_by_location.items():
        # Of several qualities of one stream, the largest file is used.
        entries = {stream.role: stream.entry for stream in sorted(streams, key=lambda stream: stream.entry.size)}
        # Without an audio file, what looks like a format id may be part of the name, as in "room.f101".
        media = entries.get("presenter") or entries.get("slides") or (entries.get("sound") and entries.get("video"))
        if media and stem not in used_ids:
            used_ids.add(stem)
            slides = entries.get("slides") if "presenter" in entries else None
            video_id = stem or posixpath.splitext(media.name)[0]
            lecture = LectureFiles(video_id, media, slides, is_paired_by_name=bool(slides), sound=entries.get("sound"))
            yield _StreamGroup(lecture, directory, streams)


def _parse_stream(entry: FileEntry) -> tuple[str, str, _Stream] | None:
    """Returns the lecture's directory and stem, if the name of `entry` or of its directory gives it a role."""
    stem = posixpath.splitext(entry.name)[0]
    directory, basename = posixpath.split(stem)
    if match := filenames.FORMAT_ID_PATTERN.search(stem):
        role = "video" if filenames.is_video_name(entry.name) else "sound"
        return directory, stem[: match.start()], _Stream(role, entry, is_ambiguous=False)
    if match := NUMBERED_STREAM_PATTERN.fullmatch(stem):
        is_ambiguous = not (match["definition"] or match["quality"])
        return directory, match["stem"], _Stream(ROLES_BY_NUMBER[match["number"]], entry, is_ambiguous)

    parent, directory_name = posixpath.split(directory)
    directory_role = _get_role(directory_name)
    role = _get_role(basename) or directory_role
    if not role or not (directory_role or directory_name.lower() in GENERIC_NAMES):
        return None
    if _get_role(basename) or basename.lower() in GENERIC_NAMES:
        return parent, parent, _Stream(role, entry, is_ambiguous=False)
    return parent, posixpath.join(parent, basename), _Stream(role, entry, is_ambiguous=True)


def _get_role(name: str) -> str:
    """Returns "" unless the whole of `name` denotes a role."""
    stem, role = filenames.parse_stream_role(name)
    return "" if stem else role


def _is_one_lecture(group: _StreamGroup, parts: list[LectureFiles]) -> bool:
    """Streams with ambiguous names are one lecture only if there are several, beside captions that they share."""
    if any(stream.is_ambiguous for stream in group.streams):
        has_own_subtitles = any(part.media and part.has_subtitles for part in parts)
        return bool(group.lecture.slides and group.lecture.subtitles) and not has_own_subtitles
    return sum(bool(part.media or part.subtitles) for part in parts) > 1


def _absorb_parts(lecture: LectureFiles, parts: list[LectureFiles]) -> None:
    """Adds the audio file, the captions and the labels of `parts` that `lecture` lacks."""
    for part in parts:
        lecture.sound = lecture.sound or part.sound
        lecture.subtitles += [file for file in part.subtitles if file.entry not in lecture.subtitle_entries]
        lecture.labels += [entry for entry in part.labels if entry not in lecture.labels]
