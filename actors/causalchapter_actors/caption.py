"""The stages of `caption`: two ways to read a video's frames, and the captioner."""

from dataclasses import replace

from causalchapter.errors import InputError
from causalchapter.records.frame_features import Shot
from causalchapter.records.stages import Row, SegmentedLecture, TranscribedLecture, Visuals
from causalchapter.records.transcript import Transcript
from causalchapter.settings import EngineConfig
from causalchapter.store.cache import load_latest_frames
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_actors.read import InputStage
from causalchapter_actors.stage import Stage


class ReadClipStage(InputStage[None, TranscribedLecture]):
    name = "read"

    def process_row(self, row: Row[None]) -> Row[TranscribedLecture]:
        clip = self.create_reader(row.task).read_clip()
        return row.with_data(clip, duration_s=clip.transcript.duration_s)


class ReadChaptersStage(Stage[None, TranscribedLecture]):
    """Reads the OUTPUT of `chapter`, whose cache has the frame embeddings."""

    name = "read"

    def __init__(self, source_uri: str) -> None:
        self.store = OutputStore(open_filesystem(source_uri))

    def process_row(self, row: Row[None]) -> Row[TranscribedLecture]:
        result = self.store.read_result(row.report.video_id)
        frames = load_latest_frames(self.store.filesystem, result.report)
        if not frames:
            raise InputError("the earlier run kept no pictures of it: it had no video, or ran with --frames none")
        transcript = Transcript(self.store.read_transcript(row.report.video_id), result.report.duration_s or 0)
        return row.with_data(TranscribedLecture(transcript, Visuals(frames), result.edited_chapters))


class CaptionStage(Stage[TranscribedLecture, SegmentedLecture]):
    name = "title"

    def __init__(self, model_uri: str, engine_config: EngineConfig) -> None:
        from causalchapter.captioning.captioner import Captioner

        self.captioner = Captioner.load(model_uri, engine_config)

    def halve_batch_size(self) -> None:
        self.captioner.engine.token_capacity //= 2

    def process_batch(self, rows: list[Row[TranscribedLecture]]) -> list[Row[SegmentedLecture]]:
        captions = iter(self.captioner([shot for row in rows for shot in _list_shots(row.data)]))
        results = []
        for row in rows:
            chapters = [replace(chapter, caption=next(captions)) for chapter in row.data.fixed_chapters]
            if all(chapter.caption for chapter in chapters):
                results.append(row.with_data(SegmentedLecture(row.data.transcript, chapters)))
            else:
                results.append(row.with_error("the captioner wrote nothing; it may need more training"))
        return results


def _list_shots(lecture: TranscribedLecture) -> list[Shot]:
    frames = lecture.visuals.features
    assert frames
    return [Shot(frames, chapter.start_s, chapter.end_s) for chapter in lecture.fixed_chapters]
