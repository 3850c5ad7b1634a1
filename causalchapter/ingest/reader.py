"""Reads a lecture in two steps, which the pipeline may run on different machines: decoding, then recognition."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from causalchapter.errors import InputError
from causalchapter.ingest.labels.reader import read_labels
from causalchapter.ingest.media.container import Recording
from causalchapter.ingest.media.frames import sample_every_second, sample_uniformly
from causalchapter.ingest.media.slides import convert_frames, extract_changed_frames
from causalchapter.ingest.recordings import FrameSampler, RecordingReader
from causalchapter.ingest.slides.reader import SlideReader
from causalchapter.ingest.slides.terms import select_terms
from causalchapter.ingest.subtitle_loading import load_tracks
from causalchapter.ingest.subtitle_validation import remove_timecode_offset
from causalchapter.ingest.transcript_selection import TranscriptionRequest, resolve_transcript, select_subtitles
from causalchapter.records.chapter import EXISTING, Chapter, ChapterMarker, pad_to_start
from causalchapter.records.frame_features import MAX_SHOT_FRAMES
from causalchapter.records.media import AudioClip, Frame, MediaProbe
from causalchapter.records.slide import Slide
from causalchapter.records.stages import LectureTask, TranscribedLecture, UntranscribedLecture, Visuals
from causalchapter.records.transcript import Speech, Transcript
from causalchapter.settings import IngestConfig
from causalchapter.store.cache import AUDIO_CODEC, LectureCache
from causalchapter.store.filesystem import FileSystem, ReadableFileSystem

#: Takes the clips, their language if it is known, whether to omit the clips recognized with low confidence, and the
#: terms to spell correctly.
SpeechRecognizer = Callable[[Iterable[AudioClip], str | None, bool, Sequence[str]], Speech]


class LectureReader:
    """Reads one lecture from `source`, and caches in `output` what is expensive to extract."""

    def __init__(self, task: LectureTask, source: ReadableFileSystem, output: FileSystem, config: IngestConfig) -> None:
        self._task = task
        self._source = source
        self._config = config
        self._cache = LectureCache(output, task, config)

    def read_lecture(self) -> TranscribedLecture | UntranscribedLecture | None:
        """Does all that needs no model. Returns None if the only file turns out not to be subtitles."""
        files = self._task.files
        tracks, errors = load_tracks(self._source, files, self._task.subtitle_language)
        warnings = [str(error) for error in errors]
        if not files.media:
            if errors and not tracks:
                raise errors[0]
            if not tracks:
                return None
            transcript = _add_warnings(select_subtitles(self._task, tracks), warnings)
            return TranscribedLecture(transcript, Visuals(), self._read_fixed_chapters([], transcript.duration_s))

        with RecordingReader(self._source, files) as recordings:
            visuals, slides = self._read_video(recordings)
            probe = self._read_probe(recordings)
            languages = {track.language for track in tracks}
            tracks += [track for track in probe.tracks if track.language not in languages]
            tracks = [remove_timecode_offset(track, probe.duration_s) for track in tracks]
            if self._config.check_captions and (scanned := recordings.scan_for_speech(probe, tracks)) != probe:
                probe = scanned
                self._cache.save_probe(probe)
            lecture = UntranscribedLecture(
                probe=replace(probe, tracks=[]),
                tracks=tracks,
                visuals=visuals,
                fixed_chapters=self._read_fixed_chapters(probe.chapters, probe.duration_s),
                warnings=warnings,
                slides=slides,
            )
            while isinstance(outcome := self._resolve(lecture), TranscriptionRequest):
                clips = recordings.extract_audio_clips(probe, outcome.sample_times)
                if chunk_names := self._cache.write_audio_chunks(clips):
                    return replace(lecture, audio_chunk_names=chunk_names, sample_times=outcome.sample_times)
                self._cache.save_speech(outcome.sample_times, Speech([], None))
        return outcome

    def transcribe_lecture(self, lecture: UntranscribedLecture, recognize: SpeechRecognizer) -> TranscribedLecture:
        """Recognizes the cached audio. If that shows the subtitles to be wrong, the recording is decoded again."""
        with RecordingReader(self._source, self._task.files) as recordings:
            while isinstance(outcome := self._resolve(lecture), TranscriptionRequest):
                if outcome.sample_times == lecture.sample_times:
                    clips = self._cache.read_chunks(AUDIO_CODEC, lecture.audio_chunk_names)
                else:
                    clips = recordings.extract_audio_clips(lecture.probe, outcome.sample_times)
                is_sample = outcome.sample_times is not None
                vocabulary = [] if is_sample else [*self._task.glossary, *select_terms(lecture.slides or [])]
                speech = recognize(clips, self._task.files.language, is_sample, vocabulary)
                self._cache.save_speech(outcome.sample_times, speech)
        self._cache.delete_chunks(lecture.audio_chunk_names)
        return outcome

    def read_slides(self) -> list[Slide]:
        """Reads only the slides, whatever the settings."""
        with RecordingReader(self._source, self._task.files) as recordings:
            return self._read_slides(recordings, SlideReader())

    def read_clip(self) -> TranscribedLecture:
        """A clip is one chapter, of which only the frames are used."""
        with RecordingReader(self._source, self._task.files) as recordings:
            duration_s = self._read_probe(recordings).duration_s
            visuals = self._read_visuals(
                recordings, lambda recording: convert_frames(sample_uniformly(recording, duration_s, MAX_SHOT_FRAMES))
            )
        if not (visuals.features or visuals.chunk_names):
            raise InputError(f"{self._task.report.media}: holds no pictures")
        return TranscribedLecture(Transcript([], duration_s), visuals, [Chapter(0, duration_s)])

    def _resolve(self, lecture: UntranscribedLecture) -> TranscribedLecture | TranscriptionRequest:
        outcome = resolve_transcript(
            self._task, lecture.tracks, lecture.probe, self._config.check_captions, self._cache.load_speech
        )
        if isinstance(outcome, TranscriptionRequest):
            return outcome
        transcript = _add_warnings(outcome, lecture.warnings)
        return TranscribedLecture(transcript, lecture.visuals, lecture.fixed_chapters, lecture.slides)

    def _read_video(self, recordings: RecordingReader) -> tuple[Visuals, list[Slide] | None]:
        if self._config.frames == "none":
            return Visuals(), None
        sampler = _sample_at_1_fps if self._config.frames == "1fps" else extract_changed_frames
        slides = self._cache.load_slides() if self._config.slide_text else None
        if slides is not None or not self._config.slide_text:
            return self._read_visuals(recordings, sampler), slides
        slide_reader = SlideReader()
        visuals = self._read_visuals(
            recordings, slide_reader.extract_frames if self._config.frames == "key" else sampler
        )
        has_video = visuals.features or visuals.chunk_names
        return visuals, self._read_slides(recordings, slide_reader) if has_video else []

    def _read_slides(self, recordings: RecordingReader, slide_reader: SlideReader) -> list[Slide]:
        """Decodes the video unless `slide_reader` has done so already, or the cache has the slides."""
        if (cached := self._cache.load_slides()) is not None:
            return cached
        if slide_reader.slides is None:
            for _ in recordings.extract_frames(slide_reader.extract_frames):
                pass
        files = self._task.files
        offset_s = files.slides_offset_s if files.slides else 0
        slides = _shift_slides(slide_reader.slides or [], offset_s, self._read_probe(recordings).duration_s)
        self._cache.save_slides(slides)
        return slides

    def _read_visuals(self, recordings: RecordingReader, sampler: FrameSampler) -> Visuals:
        if cached := self._cache.load_frames():
            return cached
        chunk_names = self._cache.write_frame_chunks(recordings.extract_frames(sampler))
        if not chunk_names:
            self._cache.save_frames(None)
        return Visuals(chunk_names=chunk_names)

    def _read_probe(self, recordings: RecordingReader) -> MediaProbe:
        probe = self._cache.load_probe()
        if probe is None:
            probe = recordings.probe_media()
            self._cache.save_probe(probe)
        return probe

    def _read_fixed_chapters(self, embedded_markers: list[ChapterMarker], duration_s: float) -> list[Chapter]:
        if self._task.stored_chapters or not self._task.keep:
            return self._task.stored_chapters
        labels = read_labels(self._source, self._task.files, embedded_markers)
        chapters = pad_to_start(labels.to_chapters(duration_s)) if labels else []
        if self._task.keep == "times":
            return [replace(chapter, title=None) for chapter in chapters]
        return [replace(chapter, title_source=EXISTING) if chapter.title else chapter for chapter in chapters]


def _sample_at_1_fps(recording: Recording) -> Iterator[Frame]:
    return convert_frames(sample_every_second(recording))


def _shift_slides(slides: list[Slide], offset_s: float, duration_s: float) -> list[Slide]:
    """Moves `slides` to the player's timeline, and omits those outside it."""

    def shift_time(time_s: float) -> float:
        return round(min(max(0.0, time_s + offset_s), duration_s), 3)

    shifted = (replace(slide, start_s=shift_time(slide.start_s), end_s=shift_time(slide.end_s)) for slide in slides)
    return [slide for slide in shifted if slide.start_s < slide.end_s]


def _add_warnings(transcript: Transcript, warnings: list[str]) -> Transcript:
    return replace(transcript, warnings=warnings + transcript.warnings)
