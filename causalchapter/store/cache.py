"""Intermediate results that are expensive to compute, kept in OUTPUT under the lecture's content id."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pydantic import TypeAdapter

from causalchapter.records.batching import batch_by_size
from causalchapter.records.chapter import Chapter, build_chapters
from causalchapter.records.frame_features import FrameFeatures
from causalchapter.records.media import AudioClip, Frame, MediaProbe
from causalchapter.records.report import Report
from causalchapter.records.segmentation import Segmentation
from causalchapter.records.slide import Slide
from causalchapter.records.stages import LectureTask, Visuals
from causalchapter.records.transcript import Speech, Transcript
from causalchapter.settings import IngestConfig
from causalchapter.store.arrow_codec import TableCodec, from_parquet, to_parquet
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.hashing import hash_values

CACHE_DIRECTORY = "_cache"
CHUNK_BYTES = 16 << 20
SPEECH_ADAPTER = TypeAdapter(Speech)
PROBE_ADAPTER = TypeAdapter(MediaProbe)
SLIDES_ADAPTER = TypeAdapter(list[Slide])
AUDIO_CODEC = TableCodec[AudioClip](
    AudioClip, pa.schema({"spans": pa.list_(pa.list_(pa.float64())), "pcm": pa.large_binary()})
)
FRAME_CODEC = TableCodec[Frame](
    Frame, pa.schema({"time_s": pa.float64(), "is_slide": pa.bool_(), "jpeg": pa.large_binary()})
)


def get_cache_key(report: Report) -> str:
    """The first release named a lecture's cache directory by its video id."""
    return report.content_id or hash_values(report.video_id)


def get_cache_directory(report: Report) -> str:
    return f"{CACHE_DIRECTORY}/{get_cache_key(report)}"


def load_latest_frames(filesystem: FileSystem, report: Report) -> FrameFeatures | None:
    """The frame embeddings of the lecture's last run, whatever its settings were."""
    names = _list_frame_entries(filesystem, get_cache_directory(report))
    return _read_entry(filesystem, names[0], FrameFeatures.from_bytes) if names else None


def delete_chunks(filesystem: FileSystem, report: Report) -> None:
    filesystem.delete_directory(_get_chunk_directory(report))


class LectureCache:
    """One lecture's entries. Each name holds a hash of the settings that the entry depends on."""

    def __init__(self, filesystem: FileSystem, task: LectureTask, config: IngestConfig) -> None:
        self.filesystem = filesystem
        self.task = task
        self.config = config

    def get_probe_name(self) -> str:
        return self._get_name("probe")

    def load_probe(self) -> MediaProbe | None:
        probe = _read_entry(self.filesystem, self.get_probe_name(), PROBE_ADAPTER.validate_json)
        media_name = self.task.report.media or ""  # The recording may have been renamed.
        return probe and replace(probe, tracks=[replace(track, name=media_name) for track in probe.tracks])

    def save_probe(self, probe: MediaProbe) -> None:
        self.filesystem.write(self.get_probe_name(), PROBE_ADAPTER.dump_json(probe))

    def get_frames_name(self) -> str:
        return self._get_name("frames", self.config.frames)

    def load_frames(self) -> Visuals | None:
        """An empty entry records that the lecture has no video stream."""
        return _read_entry(
            self.filesystem, self.get_frames_name(), lambda data: Visuals(FrameFeatures.from_bytes(data))
        )

    def save_frames(self, features: FrameFeatures | None) -> None:
        name = self.get_frames_name()
        self.filesystem.write(name, features.to_bytes() if features else b"")
        for other_name in _list_frame_entries(self.filesystem, get_cache_directory(self.task.report)):
            if other_name != name:
                self.filesystem.delete(other_name)

    def load_slides(self) -> list[Slide] | None:
        return _read_entry(self.filesystem, self._get_name("slides"), SLIDES_ADAPTER.validate_json)

    def save_slides(self, slides: list[Slide]) -> None:
        self.filesystem.write(self._get_name("slides"), SLIDES_ADAPTER.dump_json(slides))

    def get_speech_name(self, sample_times: list[float] | None) -> str:
        """Without a glossary, the name is that of earlier releases. Samples are recognized without one."""
        glossary = self.task.glossary if sample_times is None else ()
        return self._get_name("speech", self.config.speech_model, self.task.files.language, sample_times, *glossary)

    def load_speech(self, sample_times: list[float] | None) -> Speech | None:
        """The speech at `sample_times`, or in the whole recording if that is None."""
        return _read_entry(self.filesystem, self.get_speech_name(sample_times), SPEECH_ADAPTER.validate_json)

    def save_speech(self, sample_times: list[float] | None, speech: Speech) -> None:
        self.filesystem.write(self.get_speech_name(sample_times), SPEECH_ADAPTER.dump_json(speech))

    def load_segmentation(self, transcript: Transcript, fixed_chapters: list[Chapter]) -> Segmentation | None:
        def parse(data: bytes) -> Segmentation:
            arrays = safetensors.numpy.load(data)
            predicted = zip(
                build_chapters(arrays["starts"].tolist(), transcript.duration_s), arrays["confidences"], strict=True
            )
            chapters = fixed_chapters or [replace(chapter, confidence=float(value)) for chapter, value in predicted]
            return Segmentation(chapters, arrays["features"], arrays["states"], arrays["scores"].tolist())

        return _read_entry(self.filesystem, self._get_segmentation_name(transcript, fixed_chapters), parse)

    def save_segmentation(
        self, transcript: Transcript, fixed_chapters: list[Chapter], segmentation: Segmentation
    ) -> None:
        arrays = {
            "starts": [chapter.start_s for chapter in segmentation.chapters],
            "confidences": [chapter.confidence for chapter in segmentation.chapters],
            "scores": segmentation.scores,
            "features": segmentation.features,
            "states": segmentation.states,
        }
        data = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        self.filesystem.write(self._get_segmentation_name(transcript, fixed_chapters), data)

    def load_llm_response(self, request_hash: str) -> dict[str, Any] | None:
        return _read_entry(self.filesystem, self._get_name("llm", request_hash), json.loads)

    def save_llm_response(self, request_hash: str, response: dict[str, Any]) -> None:
        self.filesystem.write(self._get_name("llm", request_hash), json.dumps(response).encode())

    def write_audio_chunks(self, clips: Iterable[AudioClip]) -> list[str]:
        return self._write_chunks("audio", AUDIO_CODEC, batch_by_size(clips, lambda clip: len(clip.pcm), CHUNK_BYTES))

    def write_frame_chunks(self, frames: Iterable[Frame]) -> list[str]:
        chunks = batch_by_size(frames, lambda frame: len(frame.jpeg), CHUNK_BYTES)
        return self._write_chunks("frames", FRAME_CODEC, chunks)

    def read_chunks[T](self, codec: TableCodec[T], names: list[str]) -> Iterator[T]:
        for name in names:
            yield from codec.from_table(from_parquet(self.filesystem.read(name)))

    def delete_chunks(self, names: list[str]) -> None:
        for name in names:
            self.filesystem.delete(name)

    def _write_chunks[T](self, kind: str, codec: TableCodec[T], chunks: Iterable[list[T]]) -> list[str]:
        """Leaves data for a later stage, which may run on another machine."""
        names: list[str] = []
        for chunk in chunks:
            names.append(f"{_get_chunk_directory(self.task.report)}/{kind}.{len(names)}")
            self.filesystem.write(names[-1], to_parquet(codec.to_table(chunk)))
        return names

    def _get_segmentation_name(self, transcript: Transcript, fixed_chapters: list[Chapter]) -> str:
        sentences = [(unit.start_s, unit.text) for unit in transcript.units]
        starts = [chapter.start_s for chapter in fixed_chapters]
        return self._get_name("segments", self.task.segmentation_key, sentences, starts)

    def _get_name(self, kind: str, *dependencies: object) -> str:
        dependency_hash = hash_values(float(self.task.files.slides_offset_s), dependencies)
        return f"{get_cache_directory(self.task.report)}/{kind}-{dependency_hash}"


def _get_chunk_directory(report: Report) -> str:
    """Two copies of a lecture share their entries, but each consumes its own chunks."""
    return f"{get_cache_directory(report)}/chunks-{hash_values(report.video_id)}"


def _list_frame_entries(filesystem: FileSystem, directory: str) -> list[str]:
    return [entry.name for entry in filesystem.list(directory, recursive=False) if "/frames-" in entry.name]


def _read_entry[T](filesystem: FileSystem, name: str, parse: Callable[[bytes], T]) -> T | None:
    """A damaged entry is a miss, so it is computed again."""
    try:
        return parse(filesystem.read(name))
    except (FileNotFoundError, ValueError, safetensors.SafetensorError):
        return None
