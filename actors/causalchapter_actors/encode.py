"""Embeds frames and sentences."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from causalchapter.records.stages import EncodedLecture, Row, TranscribedLecture, Visuals
from causalchapter.settings import IngestConfig
from causalchapter.store.cache import FRAME_CODEC, LectureCache
from causalchapter.store.locations import open_filesystem
from causalchapter_actors.stage import Stage

if TYPE_CHECKING:
    from causalchapter.nn.frame_encoder import FrameEncoder


class FrameEncodingStage[Out](Stage[TranscribedLecture, Out]):
    name = "encode"

    def __init__(self, output_uri: str, config: IngestConfig) -> None:
        self.output = open_filesystem(output_uri)
        self.config = config

    @cached_property
    def frame_encoder(self) -> "FrameEncoder":
        from causalchapter.nn.frame_encoder import FrameEncoder

        return FrameEncoder.load()

    def halve_batch_size(self) -> None:
        self.frame_encoder.batch_size = max(1, self.frame_encoder.batch_size // 2)

    def encode_frames(self, row: Row[TranscribedLecture]) -> Row[TranscribedLecture]:
        chunk_names = row.data.visuals.chunk_names
        if not chunk_names:
            return row
        cache = LectureCache(self.output, row.task, self.config)
        visuals = cache.load_frames()  # Ray may repeat a task that had finished, and deleted its chunks.
        frame_count = 0
        if visuals is None:
            features = self.frame_encoder(cache.read_chunks(FRAME_CODEC, chunk_names))
            cache.save_frames(features)
            visuals = Visuals(features)
            frame_count = len(features.times_s)
        cache.delete_chunks(chunk_names)
        return row.with_data(replace(row.data, visuals=visuals), frames_embedded=frame_count)


class EncodeFramesStage(FrameEncodingStage[TranscribedLecture]):
    """For captioning and training, which need no sentence vectors."""

    def process_row(self, row: Row[TranscribedLecture]) -> Row[TranscribedLecture]:
        return self.encode_frames(row)


class EncodeStage(FrameEncodingStage[EncodedLecture]):
    def __init__(self, output_uri: str, config: IngestConfig, segmenter_uri: str) -> None:
        from causalchapter.segmenter.text_encoder import TextEncoder

        super().__init__(output_uri, config)
        self.text_encoder = TextEncoder.load(segmenter_uri)

    def process_row(self, row: Row[TranscribedLecture]) -> Row[EncodedLecture]:
        row = self.encode_frames(row)
        transcript = row.data.transcript
        lecture = EncodedLecture(transcript, row.data.visuals.features, row.data.fixed_chapters, slides=row.data.slides)
        if not transcript.units:
            return row.with_data(lecture)
        cache = LectureCache(self.output, row.task, self.config)
        if segmentation := cache.load_segmentation(transcript, lecture.fixed_chapters):
            return row.with_data(replace(lecture, cached_segmentation=segmentation))
        unit_vectors = self.text_encoder.encode([unit.text for unit in transcript.units])
        return row.with_data(replace(lecture, unit_vectors=unit_vectors))
