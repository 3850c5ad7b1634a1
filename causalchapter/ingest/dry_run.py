"""Reports how a run would use each file, and what the run would cost, without loading a model."""

import heapq
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from causalchapter.errors import InputError
from causalchapter.ingest.archive.archive import Archive, list_skipped_files
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.recordings import MAX_RECORDING_BYTES
from causalchapter.ingest.subtitle_loading import get_unrelated_file_error, group_subtitle_files, load_cues
from causalchapter.ingest.subtitles.cues import Cue
from causalchapter.ingest.subtitles.tracks import MAX_SENTENCE_COUNT, build_tracks
from causalchapter.records.lecture_files import FileEntry, LectureFiles, SubtitleFile
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.locations import MAX_TEXT_BYTES, resolve_location
from causalchapter.store.parallel import map_in_threads

#: The headers of at most this many recordings are read. The duration of the rest is extrapolated from their sizes.
MAX_PROBED_RECORDINGS = 300
#: The sizes of all files are checked against the limits, and the content of this many recordings and caption files.
MAX_CHECKED_FILES = 300


@dataclass(frozen=True)
class DryRunReport:
    #: The planned lectures, except those that turned out to be unrelated data files.
    lectures: list[LectureFiles]
    #: For each filename, its role or the reason that it is unused.
    file_usage: dict[str, str]
    bytes_to_fetch: int
    speech_hours: float
    #: Whether `speech_hours` is extrapolated from a sample.
    is_estimate: bool


@dataclass(frozen=True)
class _FileRole:
    entry: FileEntry
    #: The report appends the lecture's id to it.
    description: str
    is_fetched: bool


class _RecordingProber:
    """Reads the header of each recording at most once."""

    def __init__(self, filesystem: ReadableFileSystem) -> None:
        self._filesystem = filesystem
        #: The duration to transcribe: 0 if the recording is unreadable, has no audio, or embeds subtitles.
        self.speech_seconds: dict[FileEntry, float] = {}
        self.errors: dict[FileEntry, str] = {}

    def probe_recordings(self, entries: Iterable[FileEntry]) -> None:
        map_in_threads(self._probe_recording, [entry for entry in entries if entry not in self.speech_seconds])

    def _probe_recording(self, entry: FileEntry) -> None:
        self.speech_seconds[entry] = 0
        filesystem, name = resolve_location(self._filesystem, entry.name)
        try:
            with filesystem.open(name) as file, open_recording(file) as recording:
                if recording.audio and not recording.subtitles:
                    self.speech_seconds[entry] = recording.declared_duration_s
        except (InputError, OSError) as error:
            self.errors[entry] = str(error)


def build_dry_run_report(
    archive: Archive,
    planned_lectures: list[LectureFiles],
    language: str | None,
    skipped_files: dict[str, str] | None = None,
) -> DryRunReport:
    """`skipped_files` has the reason for each file that an earlier run found to hold no speech."""
    # The entries of planned lectures are overwritten below.
    file_usage = _describe_as_skipped(archive, language, skipped_files or {})
    usable_lectures = [lecture for lecture in planned_lectures if not lecture.error]
    checked_subtitles = _select_largest(entry for lecture in usable_lectures for entry in lecture.subtitle_entries)
    prober = _RecordingProber(archive.filesystem)
    prober.probe_recordings(_select_largest(entry for lecture in usable_lectures for entry in lecture.recordings))

    def check_lecture(lecture: LectureFiles) -> LectureFiles:
        lecture = _filter_subtitles(archive.filesystem, lecture, checked_subtitles, file_usage)
        return replace(lecture, error=lecture.error or _find_recording_error(lecture, prober.errors))

    lectures = [lecture for lecture in map_in_threads(check_lecture, planned_lectures) if lecture.is_lecture]

    bytes_to_fetch = 0
    for lecture in lectures:
        roles = list(_iterate_file_roles(lecture, language))
        if lecture.error:
            file_usage |= {role.entry.name: f"fails: {lecture.error}" for role in roles}
            if not (lecture.media or lecture.subtitles):
                file_usage[lecture.video_id] = f"fails: {lecture.error}"
        else:
            file_usage |= {role.entry.name: f"{role.description} {lecture.video_id}" for role in roles}
            bytes_to_fetch += sum(role.entry.size for role in roles if role.is_fetched)

    recordings = [lecture.media for lecture in lectures if lecture.media and not (lecture.subtitles or lecture.error)]
    return DryRunReport(
        lectures=lectures,
        file_usage=dict(sorted(file_usage.items())),
        bytes_to_fetch=bytes_to_fetch,
        speech_hours=_estimate_speech_hours(prober, recordings),
        is_estimate=len(recordings) > MAX_PROBED_RECORDINGS,
    )


def _describe_as_skipped(archive: Archive, language: str | None, skipped_files: dict[str, str]) -> dict[str, str]:
    """Returns each file's usage in a run that processes no lecture."""
    names = (role.entry.name for lecture in archive.lectures for role in _iterate_file_roles(lecture, language))
    reasons = (
        dict.fromkeys(names, "its lecture is up to date or postponed") | skipped_files | list_skipped_files(archive)
    )
    return {name: f"skipped: {reason}" for name, reason in reasons.items()}


def _select_largest(entries: Iterable[FileEntry]) -> set[FileEntry]:
    """The largest files are the most likely to exceed a limit."""
    return set(heapq.nlargest(MAX_CHECKED_FILES, entries, key=lambda entry: entry.size))


def _find_recording_error(lecture: LectureFiles, header_errors: dict[FileEntry, str]) -> str | None:
    """`lecture.sound` is opened only if the recording is mute, so it cannot be said to fail the lecture."""
    for entry in filter(None, (lecture.media, lecture.slides)):
        if entry.size > MAX_RECORDING_BYTES:
            return f"{entry.name}: larger than the limit of {MAX_RECORDING_BYTES >> 40} TiB for a recording"
        if entry in header_errors:
            return f"{entry.name}: {header_errors[entry]}"
    return None


def _check_cues(name: str, cues: list[Cue]) -> None:
    if not cues:
        raise InputError("holds no timed speech")
    # Splitting sentences is slow, and a shorter text cannot exceed the limits of a transcript.
    if sum(len(line) for cue in cues for line in cue.lines) > 3 * MAX_SENTENCE_COUNT:
        build_tracks(name, cues)


def _filter_subtitles(
    filesystem: ReadableFileSystem, lecture: LectureFiles, checked_entries: set[FileEntry], file_usage: dict[str, str]
) -> LectureFiles:
    """Drops the files that hold no usable subtitles, and records the reasons in `file_usage`.

    An ambiguous file is opened only if the lecture has no unambiguous one.
    """
    subtitles = []
    errors = []
    for file in lecture.subtitles:
        name = file.entry.name
        if file.is_ambiguous and lecture.has_subtitles:
            continue
        is_checked = file.entry in checked_entries or not 0 < file.entry.size <= MAX_TEXT_BYTES
        try:
            if is_checked or file.is_ambiguous or "chapters" in name.lower():
                _check_cues(name, load_cues(filesystem, file))
        except InputError as error:
            file_usage[name] = f"skipped: {error}"
            if not isinstance(error, get_unrelated_file_error(file)):
                errors.append((file, f"{name}: {error}"))
        else:
            subtitles.append(SubtitleFile(file.entry, file.language_tag))
    if errors and not (subtitles or lecture.media):  # A recording can be transcribed instead.
        file, message = errors[0]
        return replace(lecture, subtitles=[file], error=lecture.error or message)
    return replace(lecture, subtitles=subtitles)


def _iterate_file_roles(lecture: LectureFiles, language: str | None) -> Iterator[_FileRole]:
    if lecture.media:
        description = "recording of" if lecture.subtitles else "recording, to be transcribed, of"
        yield _FileRole(lecture.media, description, is_fetched=True)
    if lecture.slides:
        yield _FileRole(lecture.slides, "slides of", is_fetched=True)
    if lecture.sound:
        yield _FileRole(lecture.sound, "sound, if the recording is mute, of", is_fetched=False)
    preferred_files = [group[0] for group in group_subtitle_files(lecture, language)]
    description = "captions of" if len(preferred_files) == 1 else "captions, if in the spoken language, of"
    for file in lecture.subtitles:
        if file in preferred_files:
            yield _FileRole(file.entry, description, is_fetched=True)
        else:
            yield _FileRole(file.entry, "skipped: a translation or a spare copy of", is_fetched=False)
    for entry in lecture.labels:
        if entry.size > MAX_TEXT_BYTES:
            description = f"skipped: larger than the limit of {MAX_TEXT_BYTES >> 20} MiB for the labels of"
        else:
            description = "existing chapters of"
        yield _FileRole(entry, description, is_fetched=False)


def _estimate_speech_hours(prober: _RecordingProber, recordings: list[FileEntry]) -> float:
    sample = random.Random(0).sample(recordings, min(len(recordings), MAX_PROBED_RECORDINGS))
    prober.probe_recordings(sample)
    sample_seconds = sum(prober.speech_seconds[entry] for entry in sample)
    sample_bytes = sum(entry.size for entry in sample)
    total_bytes = sum(entry.size for entry in recordings)
    sampled_fraction = max(1, sample_bytes) / max(1, total_bytes)
    return sample_seconds / sampled_fraction / 3600
