"""Parses subtitles, decodes recordings into frames and audio clips, and reads their slides."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from causalchapter.records.report import SKIPPED
from causalchapter.records.stages import LectureTask, Row, TranscribedLecture, UntranscribedLecture
from causalchapter.settings import IngestConfig
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_actors.stage import Stage

if TYPE_CHECKING:
    from causalchapter.ingest.reader import LectureReader

#: The fields of Report that a run sums. A run that only adds slides must not count the stored result's values.
RUN_COST_FIELDS = ("seconds", "llm_tokens_requested", "llm_tokens_computed", "llm_tokens_sent", "llm_tokens_received")


class InputStage[In, Out](Stage[In, Out]):
    """A stage that reads files of INPUT."""

    def __init__(self, source_uri: str, output_uri: str, config: IngestConfig) -> None:
        from causalchapter.ingest.archive.scanning import open_input

        self.source = open_input(source_uri)
        self.output = open_filesystem(output_uri)
        self.config = config

    def create_reader(self, task: LectureTask) -> "LectureReader":
        from causalchapter.ingest.reader import LectureReader

        return LectureReader(task, self.source, self.output, self.config)


class ReadStage(InputStage[None, TranscribedLecture | UntranscribedLecture]):
    name = "read"

    def process_row(self, row: Row[None]) -> Row[TranscribedLecture | UntranscribedLecture]:
        reader = self.create_reader(row.task)
        if stored_report := row.task.stored_report:
            OutputStore(self.output).write_slides(stored_report.video_id, reader.read_slides())
            run_costs = {name: getattr(row.report, name) for name in RUN_COST_FIELDS}
            finished_row: Row[Any] = Row(row.task, replace(stored_report, **run_costs), None)
            return finished_row
        lecture = reader.read_lecture()
        if isinstance(lecture, UntranscribedLecture):
            return row.with_data(lecture, duration_s=lecture.probe.duration_s)
        if isinstance(lecture, TranscribedLecture):
            return row.with_data(lecture, **get_transcript_columns(lecture))
        skipped_row: Row[Any] = row.with_data(None, status=SKIPPED)
        return skipped_row


def get_transcript_columns(lecture: TranscribedLecture) -> dict[str, Any]:
    transcript = lecture.transcript
    return {
        "duration_s": transcript.duration_s,
        "language": transcript.language,
        "transcript_source": transcript.source,
        "captions": transcript.subtitle_filename,
        "warning": "; ".join(transcript.warnings) or None,
    }
