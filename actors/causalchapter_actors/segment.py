"""Finds the chapter boundaries (LCDS)."""

from dataclasses import replace

from causalchapter.records.report import NO_SPEECH
from causalchapter.records.stages import EncodedLecture, Row, SegmentedLecture
from causalchapter.segmenter.prerequisites import add_prerequisites
from causalchapter.segmenter.review_flags import add_review_flags
from causalchapter.settings import IngestConfig, SegmentationConfig
from causalchapter.store.cache import LectureCache
from causalchapter.store.locations import open_filesystem
from causalchapter_actors.stage import Stage


class SegmentStage(Stage[EncodedLecture, SegmentedLecture]):
    name = "segment"

    def __init__(self, output_uri: str, config: IngestConfig, segmenter_uri: str) -> None:
        from causalchapter.segmenter.segmenter import Segmenter

        self.segmenter = Segmenter.load(segmenter_uri, SegmentationConfig())
        self.output = open_filesystem(output_uri)
        self.config = config

    def process_row(self, row: Row[EncodedLecture]) -> Row[SegmentedLecture]:
        lecture = row.data
        transcript = lecture.transcript
        self.segmenter.settings = row.task.granularity
        if not transcript.units:
            chapters = lecture.fixed_chapters or self.segmenter.segment_by_slides(lecture.frames, transcript.duration_s)
            return row.with_data(SegmentedLecture(transcript, chapters, slides=lecture.slides), status=NO_SPEECH)

        segmentation = lecture.cached_segmentation
        if segmentation is None:
            assert lecture.unit_vectors is not None
            segmentation = self.segmenter(
                transcript.units, lecture.unit_vectors, lecture.frames, transcript.duration_s, lecture.fixed_chapters
            )
            cache = LectureCache(self.output, row.task, self.config)
            cache.save_segmentation(transcript, lecture.fixed_chapters, segmentation)
        scores = zip(transcript.units, segmentation.scores, strict=True)
        transcript = replace(transcript, units=[replace(unit, boundary_score=score) for unit, score in scores])
        chapters = add_review_flags(add_prerequisites(segmentation.chapters, transcript.units))
        has_fixed_boundaries = bool(lecture.fixed_chapters)
        return row.with_data(
            SegmentedLecture(
                transcript,
                chapters,
                lecture.frames,
                segmentation,
                has_fixed_boundaries,
                slides=lecture.slides,
            )
        )
