"""Returns one file's sentences, exactly as the main job reads them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from warnings import warn

from causalchapter.errors import InputError
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.glossary import read_glossary
from causalchapter.ingest.reader import LectureReader
from causalchapter.records.media import AudioClip
from causalchapter.records.stages import UntranscribedLecture
from causalchapter.records.transcript import Speech, Unit
from causalchapter.settings import IngestConfig, TranscriptSettings
from causalchapter.store.inputs import create_default_tasks
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import get_hardware_defaults, get_local_gpu_bytes, validate_settings

if TYPE_CHECKING:
    from causalchapter.ingest.speech.transcriber import Transcriber


def transcript(file: Location, **given: Any) -> list[Unit]:
    """A subtitle file's sentences; for a recording, those of its subtitles, or else of its speech.

    What the main job would put in the row's `warning` is a UserWarning.
    """
    settings = validate_settings(TranscriptSettings, given)
    glossary = read_glossary(settings.glossary) if settings.glossary else ()

    @cache
    def load_transcriber() -> "Transcriber":
        from causalchapter.ingest.speech.transcriber import Transcriber

        return Transcriber.load(settings.speech_model or get_hardware_defaults(get_local_gpu_bytes())["speech_model"])

    def recognize_speech(
        clips: Iterable[AudioClip], language: str | None, confident_only: bool, vocabulary: Sequence[str]
    ) -> Speech:
        return load_transcriber()(clips, language, confident_only, vocabulary)

    with Runtime(), TemporaryDirectory(prefix="causalchapter-") as cache_directory:
        archive = scan_archive(file)
        if len(archive.lectures) > 1:
            raise InputError(f"{file} holds {len(archive.lectures)} lectures; name one file")
        (files,) = archive.lectures
        if files.error:
            raise InputError(files.error)
        if any(str(file).endswith(entry.name) for entry in files.subtitle_entries):
            files = replace(files, media=None)
        (task,) = create_default_tasks(archive.scope, [files])
        task = replace(task, subtitle_language=settings.language, glossary=glossary)
        config = IngestConfig(frames="none", check_captions=settings.check_captions)
        reader = LectureReader(task, archive.filesystem, open_filesystem(cache_directory), config)
        lecture = reader.read_lecture()
        if lecture is None:
            raise InputError(f"{file}: holds chapters or other data, but no speech")
        if isinstance(lecture, UntranscribedLecture):
            if lecture.sample_times is None:  # The slides' terms affect only a full transcription.
                lecture = replace(lecture, slides=reader.read_slides())
            lecture = reader.transcribe_lecture(lecture, recognize_speech)
    if lecture.transcript.warnings:
        warn("; ".join(lecture.transcript.warnings), stacklevel=2)
    return lecture.transcript.units
