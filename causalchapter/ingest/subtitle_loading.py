"""Loads a lecture's subtitle files as tracks, reading as few of them as possible."""

from collections import defaultdict

from causalchapter.errors import InputError, prefix_errors
from causalchapter.ingest.subtitle_validation import remove_timecode_offset
from causalchapter.ingest.subtitles.cues import Cue, NonSpeechTrackError, NotSubtitlesError
from causalchapter.ingest.subtitles.formats import read_cues
from causalchapter.ingest.subtitles.tracks import build_tracks
from causalchapter.records.lecture_files import LectureFiles, SubtitleFile
from causalchapter.records.transcript import Track
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.locations import MAX_TEXT_BYTES, read_text_file
from causalchapter.text.language import get_primary_subtag

#: Platforms offer machine translations by the hundred. Languages beyond this count are not read.
MAX_LANGUAGE_COUNT = 24
#: Without a recording, speech that starts at most this long after a whole hour indicates broadcast timecode.
MAX_TIMECODE_LEAD_S = 15 * 60


def group_subtitle_files(lecture: LectureFiles, preferred_language: str | None) -> list[list[SubtitleFile]]:
    """The files of each language that may be the spoken one, in order of preference."""
    files_by_tag = defaultdict(list)
    for file in lecture.subtitles:
        files_by_tag[file.language_tag].append(file)
    tags = list(files_by_tag)
    if lecture.language in files_by_tag:
        tags = [tag for tag in tags if tag in ("", lecture.language)]
    tags.sort(key=lambda tag: (tag != "", tag != get_primary_subtag(preferred_language), tag != "en"))
    groups = [files_by_tag[tag] for tag in tags if not (lecture.has_subtitles and files_by_tag[tag][0].is_ambiguous)]
    return groups[:MAX_LANGUAGE_COUNT]


def load_tracks(
    source: ReadableFileSystem, lecture: LectureFiles, preferred_language: str | None
) -> tuple[list[Track], list[InputError]]:
    """The tracks of each language's first usable file, and the errors of the files that were unusable."""
    tracks: list[Track] = []
    errors: list[InputError] = []
    for group in group_subtitle_files(lecture, preferred_language):
        for file in group:
            try:
                tracks += _load_file(source, file)
                break
            except InputError as error:
                if not isinstance(error.__cause__, get_unrelated_file_error(file)):
                    errors.append(error)
    if not lecture.media:  # The caller checks the tracks of a recording against its duration.
        tracks = list(map(_remove_assumed_timecode_offset, tracks))
    return tracks, errors


def _remove_assumed_timecode_offset(track: Track) -> Track:
    hour_count, lead_s = divmod(track.units[0].start_s, 3600)
    return remove_timecode_offset(track, track.end_s - 3600 * hour_count) if lead_s <= MAX_TIMECODE_LEAD_S else track


def get_unrelated_file_error(file: SubtitleFile) -> type[InputError]:
    """The error that shows `file` to be something other than subtitles, and not damaged subtitles."""
    return NotSubtitlesError if file.is_ambiguous else NonSpeechTrackError


def load_cues(source: ReadableFileSystem, file: SubtitleFile) -> list[Cue]:
    if file.is_ambiguous and file.entry.size > MAX_TEXT_BYTES:
        raise NotSubtitlesError("a data set, by its size")
    try:
        data = read_text_file(source, file.entry)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from error
    cues = read_cues(data)
    if file.is_ambiguous and not cues:
        raise NotSubtitlesError("empty")
    if "chapter" in file.entry.name.rpartition("/")[2].lower() and _is_too_sparse_for_speech(cues):
        raise NonSpeechTrackError("a track of chapters, not of speech; name it ID.chapters.vtt to use it as labels")
    return cues


def _load_file(source: ReadableFileSystem, file: SubtitleFile) -> list[Track]:
    with prefix_errors(file.entry.name):
        tracks = build_tracks(file.entry.name, load_cues(source, file))
        if not tracks:
            raise InputError("holds no timed speech")
    return tracks


def _is_too_sparse_for_speech(cues: list[Cue]) -> bool:
    character_count = sum(len(line) for cue in cues for line in cue.lines)
    total_s = sum(cue.end_s - cue.start_s for cue in cues)
    return total_s > max(character_count, 10 * len(cues))
