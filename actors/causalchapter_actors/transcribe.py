"""Recognizes speech: all of a lecture without subtitles, and samples of one that has them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

from causalchapter.records.media import AudioClip
from causalchapter.records.stages import Row, TranscribedLecture, UntranscribedLecture
from causalchapter.records.transcript import Speech
from causalchapter_actors.read import InputStage, get_transcript_columns

if TYPE_CHECKING:
    from causalchapter.ingest.speech.transcriber import Transcriber


class TranscribeStage(InputStage[TranscribedLecture | UntranscribedLecture, TranscribedLecture]):
    name = "transcribe"

    @cached_property
    def transcriber(self) -> "Transcriber":
        """Loaded on first use, because the cache may have all of the speech."""
        from causalchapter.ingest.speech.transcriber import Transcriber

        assert self.config.speech_model is not None
        return Transcriber.load(self.config.speech_model)

    def halve_batch_size(self) -> None:
        whisper = self.transcriber.whisper
        whisper.batch_size = max(1, whisper.batch_size // 2)

    def process_row(self, row: Row[TranscribedLecture | UntranscribedLecture]) -> Row[TranscribedLecture]:
        if isinstance(row.data, TranscribedLecture):
            return cast("Row[TranscribedLecture]", row)
        lecture = self.create_reader(row.task).transcribe_lecture(row.data, self._recognize_speech)
        return row.with_data(lecture, **get_transcript_columns(lecture))

    def _recognize_speech(
        self, clips: Iterable[AudioClip], language: str | None, confident_only: bool, vocabulary: Sequence[str]
    ) -> Speech:
        return self.transcriber(clips, language, confident_only, vocabulary)
