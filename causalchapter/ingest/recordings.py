"""Extracts frames, audio and metadata from a lecture's recordings. Each file is fetched once, when first needed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import av

from causalchapter.errors import InputError, prefix_errors
from causalchapter.ingest import hallucinations
from causalchapter.ingest.media.container import Recording, open_recording
from causalchapter.ingest.speech.track_selection import select_speech_track
from causalchapter.ingest.speech.vad import detect_speech, extract_speech_clips
from causalchapter.ingest.subtitles.tracks import build_tracks
from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.records.media import AudioClip, Frame, MediaProbe
from causalchapter.records.transcript import Track
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.locations import resolve_location
from causalchapter.text.timestamps import format_hms

#: A sample is the first clip of speech within this many blocks of 33 s.
SAMPLE_BLOCK_COUNT = 2
#: Three hours of uncompressed 1080p.
MAX_RECORDING_BYTES = 1 << 40

FrameSampler = Callable[[Recording], Iterator[Frame]]


class RecordingReader(ExitStack):
    def __init__(self, source: ReadableFileSystem, files: LectureFiles) -> None:
        super().__init__()
        self._source = source
        self._files = files
        self._local_files: dict[FileEntry, Path | IO[bytes]] = {}
        self._probes: dict[FileEntry, MediaProbe] = {}
        self._speech_track_index: int | None = None

    def extract_frames(self, sample_frames: FrameSampler) -> Iterator[Frame]:
        """The same pass over the packets also probes the file."""
        entry = self._files.slides or self._files.media
        assert entry
        with self._open(entry) as recording:
            if recording.video:
                for frame in sample_frames(recording):
                    yield replace(frame, time_s=max(0, frame.time_s + self._get_offset_s(entry)))
            self._probes[entry] = _probe_recording(entry, recording)

    def probe_media(self) -> MediaProbe:
        files = self._files
        assert files.media
        media_probe = self._probe_file(files.media)
        if files.slides:
            slides_probe = self._probe_file(files.slides)
            if files.is_paired_by_name and not _are_one_lecture(media_probe, slides_probe):
                raise InputError(
                    f"{files.media.name} lasts {format_hms(media_probe.duration_s)} and {files.slides.name} "
                    f"{format_hms(slides_probe.duration_s)}, so they are hardly one lecture; "
                    "pair or separate them in a manifest"
                )
        for index, entry in enumerate(files.recordings):
            if (probe := self._probe_file(entry)).sound is not None:
                return replace(media_probe, sound=index, has_clock_restart=probe.has_clock_restart)
        return media_probe

    def scan_for_speech(self, probe: MediaProbe, tracks: list[Track]) -> MediaProbe:
        """Returns `probe` with the speechless intervals among those in which `tracks` may be hallucinated."""
        if probe.sound is None:
            return probe
        intervals = hallucinations.select_scan_intervals(tracks, probe.duration_s)
        if intervals == probe.scanned_intervals:
            return probe
        speechless_intervals = []
        if intervals:
            with self._open_audio(probe) as (recording, offset_s), suppress(InputError, av.FFmpegError):
                for start_s, end_s in intervals:
                    _move_to(recording, start_s - offset_s, probe)
                    spans = detect_speech(recording, max(start_s, offset_s), end_s)
                    speechless_intervals += hallucinations.find_speechless_intervals((start_s, end_s), spans)
        return replace(probe, scanned_intervals=intervals, speechless_intervals=speechless_intervals)

    def extract_audio_clips(self, probe: MediaProbe, sample_times: list[float] | None = None) -> Iterator[AudioClip]:
        """All of the speech, or the first clip after each of `sample_times`."""
        if probe.sound is None:
            return
        if sample_times is None:
            with self._open_audio(probe) as (recording, offset_s):
                yield from extract_speech_clips(recording, offset_s)
        for time_s in sample_times or []:
            # A sample that cannot be decoded is no evidence against the subtitles.
            with self._open_audio(probe) as (recording, offset_s), suppress(InputError, av.FFmpegError):
                _move_to(recording, time_s - offset_s, probe)
                yield from islice(extract_speech_clips(recording, time_s, SAMPLE_BLOCK_COUNT), 1)

    @contextmanager
    def _open_audio(self, probe: MediaProbe) -> Iterator[tuple[Recording, float]]:
        """The recording that has audio, with the speech track as its `audio`, and its start on the timeline."""
        assert probe.sound is not None
        entry = self._files.recordings[probe.sound]
        with self._open(entry) as recording:
            if self._speech_track_index is None:
                self._speech_track_index = select_speech_track(recording, probe.duration_s).index
            recording.audio = recording.container.streams[self._speech_track_index]
            yield recording, self._get_offset_s(entry)

    @contextmanager
    def _open(self, entry: FileEntry) -> Iterator[Recording]:
        with prefix_errors(entry.name):
            if entry.size > MAX_RECORDING_BYTES:
                raise InputError("larger than the limit of 1 TiB for a recording")
            if entry not in self._local_files:
                filesystem, name = resolve_location(self._source, entry.name)
                self._local_files[entry] = self.enter_context(filesystem.open_local(name))
            with open_recording(self._local_files[entry]) as recording:
                yield recording

    def _get_offset_s(self, entry: FileEntry) -> float:
        return self._files.slides_offset_s if entry == self._files.slides else 0

    def _probe_file(self, entry: FileEntry) -> MediaProbe:
        if entry not in self._probes:
            with self._open(entry) as recording:
                self._probes[entry] = _probe_recording(entry, recording)
        return self._probes[entry]


def _move_to(recording: Recording, time_s: float, probe: MediaProbe) -> None:
    move = recording.skip_to if probe.has_clock_restart else recording.seek_to
    move(max(0, time_s), recording.audio)


def _are_one_lecture(media: MediaProbe, slides: MediaProbe) -> bool:
    """A silent screen capture may start late. A file with its own audio and another duration is another talk."""
    tolerance_s = 60 + media.duration_s / 2 if slides.sound is None else 10 + media.duration_s / 50
    return abs(slides.duration_s - media.duration_s) <= tolerance_s


def _probe_recording(entry: FileEntry, recording: Recording) -> MediaProbe:
    duration_s = recording.measure_duration()
    tracks = [
        track
        for cues in recording.subtitles.values()
        for track in build_tracks(entry.name, sorted(cues, key=lambda cue: cue.start_s))
    ]
    markers = recording.read_chapter_markers()
    return MediaProbe(duration_s, 0 if recording.audio else None, tracks, markers, recording.has_clock_restart)
