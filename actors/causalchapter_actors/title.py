"""Titles the chapters of several lectures at once. With `outline`, the LLM first chooses the chapters too."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from causalchapter.llm.completion import ChatModel, Completion
from causalchapter.records.chapter import Chapter
from causalchapter.records.edit import copy_missing_titles, find_best_matches
from causalchapter.records.report import NO_SPEECH
from causalchapter.records.stages import Row, SegmentedLecture
from causalchapter.segmenter.review_flags import add_review_flags
from causalchapter.settings import EngineConfig, IngestConfig, TitlingConfig
from causalchapter.store.cache import LectureCache
from causalchapter.store.locations import open_filesystem
from causalchapter.text.language import get_primary_subtag
from causalchapter_actors.stage import Stage

if TYPE_CHECKING:
    from causalchapter.titling.inputs import TitlingInput

type LectureRow = Row[SegmentedLecture]


class TitleStage(Stage[SegmentedLecture, SegmentedLecture]):
    """The steps that a local LLM and a server share."""

    name = "title"
    config: TitlingConfig
    model: ChatModel

    def title_chapters(self, rows: list[LectureRow], inputs: list["TitlingInput"]) -> list[LectureRow]:
        """Fills in the titles of `inputs`. Returns `rows` with the cost added to their reports."""
        raise NotImplementedError

    def open_cache(self, row: LectureRow) -> LectureCache | None:
        return None

    def __call__(self, rows: list[Row[Any]]) -> list[Row[Any]]:
        """A row has no `data` if the read stage has only added slides to its finished lecture."""
        return [
            self._title_by_slides(row) if row.report.status == NO_SPEECH and row.data else row
            for row in super().__call__(rows)
        ]

    def process_batch(self, rows: list[LectureRow]) -> list[LectureRow]:
        if self.config.outline:
            rows = self._outline_lectures(rows)
        inputs = [self._create_input(row, row.data.chapters) for row in rows]
        rows = self.title_chapters(rows, inputs)
        rows = [
            row.with_data(replace(row.data, chapters=add_review_flags(titled.chapters)))
            for row, titled in zip(rows, inputs, strict=True)
        ]
        return [self._title_edit(row) if row.task.edited_chapters else row for row in rows]

    def _outline_lectures(self, rows: list[LectureRow]) -> list[LectureRow]:
        """A lecture whose boundaries were kept is not outlined."""
        from causalchapter.outline.outliner import OutlineInput, outline_lectures
        from causalchapter.outline.server_titler import create_title_style
        from causalchapter.titling.inputs import Language

        inputs = {}
        for index, row in enumerate(rows):
            if not row.data.has_fixed_boundaries:
                style = create_title_style(self.config, Language.from_tag(self._get_language(row)).name)
                inputs[index] = OutlineInput(
                    row.data.transcript,
                    row.data.chapters,
                    row.task.granularity,
                    style,
                    self.open_cache(row),
                    row.data.slides or (),
                )
        rows = list(rows)
        for index, outline in zip(inputs, outline_lectures(self.model, list(inputs.values())), strict=True):
            row = add_token_counts(rows[index], outline.completions)
            rows[index] = row.with_data(replace(row.data, chapters=outline.chapters)).with_warning(outline.warning)
        return rows

    def _title_by_slides(self, row: LectureRow) -> LectureRow:
        from causalchapter.titling.extraction import title_silent_chapters

        titling_input = self._create_input(row, row.data.chapters)
        title_silent_chapters(titling_input)
        return row.with_data(replace(row.data, chapters=titling_input.chapters))

    def _title_edit(self, row: LectureRow) -> LectureRow:
        """An edited chapter takes the title of the predicted one that it matches, or else gets its own."""
        titling_input = self._create_input(row, copy_missing_titles(row.task.edited_chapters, row.data.chapters))
        (row,) = self.title_chapters([row], [titling_input])
        return row.with_data(replace(row.data, edited_chapters=titling_input.chapters))

    def _create_input(self, row: LectureRow, chapters: list[Chapter]) -> "TitlingInput":
        """Each of `chapters` gets the features of the segmenter's chapter that it overlaps most."""
        import numpy as np

        from causalchapter.titling.inputs import Language, TitlingInput
        from causalchapter.titling.style import HouseStyle

        lecture = row.data
        language = self._get_language(row)
        if predicted := lecture.segmentation:
            indices = find_best_matches(chapters, predicted.chapters)
            segmentation = replace(
                predicted, chapters=chapters, features=predicted.features[indices], states=predicted.states[indices]
            )
            titling_input = TitlingInput.from_segmentation(
                lecture.transcript.units, segmentation, language, lecture.frames
            )
        else:
            titling_input = TitlingInput(
                list(chapters), [[] for _ in chapters], np.zeros(0), Language.from_tag(language)
            )
        return replace(
            titling_input,
            slides=lecture.slides or (),
            style=HouseStyle.from_config(self.config, row.task.glossary),
            transcript_language=get_primary_subtag(lecture.transcript.language),
        )

    def _get_language(self, row: LectureRow) -> str | None:
        return self.config.language or row.data.transcript.language


class LocalTitleStage(TitleStage):
    """Runs both passes and CSSE, on vLLM or transformers."""

    def __init__(self, config: TitlingConfig, engine_config: EngineConfig, generator_uri: str | None) -> None:
        from causalchapter.llm.local_model import LocalModel
        from causalchapter.titling.loading import load_titler

        self.config = config
        self.titler = load_titler(config, engine_config, generator_uri)
        self.model = LocalModel(self.titler.engine, self.titler.prompts.chat.tokenizer)

    def halve_batch_size(self) -> None:
        self.titler.engine.token_capacity //= 2  # Fewer chapters share a batch. No transcript gets shorter.

    def title_chapters(self, rows: list[LectureRow], inputs: list["TitlingInput"]) -> list[LectureRow]:
        self.titler(inputs)
        return [
            row.with_data(
                row.data,
                transcript_tokens=row.report.transcript_tokens + titled.transcript_tokens,
                llm_tokens_requested=row.report.llm_tokens_requested + titled.tokens_requested,
                llm_tokens_computed=row.report.llm_tokens_computed + titled.tokens_computed,
                llm_batch_videos=max(row.report.llm_batch_videos, titled.batch_videos),
            )
            for row, titled in zip(rows, inputs, strict=True)
        ]


class ServerTitleStage(TitleStage):
    """Sends the transcripts to an OpenAI-compatible server. It needs no GPU."""

    def __init__(self, config: TitlingConfig, concurrency: int, output_uri: str) -> None:
        from causalchapter.llm.server_model import ServerModel
        from causalchapter.outline.server_titler import ServerTitler

        assert config.llm_url and config.llm
        self.config = config
        self.output = open_filesystem(output_uri)
        self.model = ServerModel(config.llm_url, config.llm, concurrency)
        self.titler = ServerTitler(self.model, config)

    def open_cache(self, row: LectureRow) -> LectureCache:
        return LectureCache(self.output, row.task, IngestConfig())

    def title_chapters(self, rows: list[LectureRow], inputs: list["TitlingInput"]) -> list[LectureRow]:
        from causalchapter.outline.server_titler import ServerTitlingInput

        items = [ServerTitlingInput(lecture, self.open_cache(row)) for row, lecture in zip(rows, inputs, strict=True)]
        self.titler(items)
        return [
            add_token_counts(row, item.completions).with_warning(item.warning)
            for row, item in zip(rows, items, strict=True)
        ]


def add_token_counts(row: LectureRow, completions: list[Completion]) -> LectureRow:
    return row.with_data(
        row.data,
        llm_tokens_sent=row.report.llm_tokens_sent + sum(completion.sent_tokens for completion in completions),
        llm_tokens_received=row.report.llm_tokens_received
        + sum(completion.received_tokens for completion in completions),
    )
