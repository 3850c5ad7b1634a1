"""Requests the outlines of several lectures at once, and falls back to the segmenter where one is unusable."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from causalchapter.llm.completion import ChatModel, ChatRequest, Completion
from causalchapter.outline.assembly import (
    InvalidOutlineError,
    add_resumptions,
    create_chapters,
    fit_count,
    merge_short_entries,
    parse_window,
)
from causalchapter.outline.chapter_count import ExpectedCount
from causalchapter.outline.guard import find_rejection_reason
from causalchapter.outline.prompts import HEADING_RULE, OUTLINE_INSTRUCTIONS, TitleStyle, build_outline_request
from causalchapter.outline.windows import Line, Window, build_lines, split_into_windows
from causalchapter.records.chapter import Chapter
from causalchapter.records.slide import Slide
from causalchapter.records.transcript import Transcript
from causalchapter.settings import SegmentationConfig
from causalchapter.store.cache import LectureCache

#: Of a prompt's text, besides the instructions and the lines.
TASK_TOKENS = 200
MIN_WINDOW_TOKENS = 128


@dataclass(frozen=True)
class OutlineInput:
    #: Its units have the segmenter's scores.
    transcript: Transcript
    predicted_chapters: list[Chapter]
    granularity: SegmentationConfig
    style: TitleStyle
    cache: LectureCache | None = None
    slides: Sequence[Slide] = ()

    @cached_property
    def lines(self) -> list[Line]:
        return build_lines(self.transcript.units, self.slides)

    @property
    def expected_count(self) -> ExpectedCount:
        return ExpectedCount.estimate(len(self.predicted_chapters), self.transcript.duration_s, self.granularity)


@dataclass(frozen=True)
class Outline:
    #: With draft titles. They are the segmenter's, without any, if there is a `warning`.
    chapters: list[Chapter]
    warning: str | None = None
    completions: list[Completion] = field(default_factory=list)


def outline_lectures(model: ChatModel, lectures: Sequence[OutlineInput]) -> list[Outline]:
    outlines: dict[int, Outline] = {}
    completions: list[list[Completion]] = [[] for _ in lectures]
    while pending := [index for index in range(len(lectures)) if index not in outlines]:
        prompt_limit = model.prompt_limit
        windows = {index: _split_lecture(model, lectures[index]) for index in pending}
        requests = [_build_request(lectures[index], window) for index in pending for window in windows[index]]
        responses = iter(model.complete(requests))
        for index in pending:
            latest = [next(responses) for _ in windows[index]]
            completions[index] += latest
            can_retry = model.prompt_limit < prompt_limit and any(completion.is_too_long for completion in latest)
            if not can_retry:
                outlines[index] = _assemble_outline(lectures[index], windows[index], latest)
    return [replace(outlines[index], completions=completions[index]) for index in range(len(lectures))]


def _split_lecture(model: ChatModel, lecture: OutlineInput) -> list[Window]:
    overhead = model.count_tokens(OUTLINE_INSTRUCTIONS + lecture.style.describe()) + TASK_TOKENS
    token_limit = max(MIN_WINDOW_TOKENS, model.prompt_limit - overhead)
    return split_into_windows(lecture.lines, lecture.transcript.duration_s, token_limit, model.count_tokens)


def _build_request(lecture: OutlineInput, window: Window) -> ChatRequest:
    window_s = window.end_s - window.start_s
    is_whole = window.owned_start_s == 0 and window.owned_end_s > lecture.transcript.duration_s
    count = (
        lecture.expected_count if is_whole else lecture.expected_count.scale(window_s / lecture.transcript.duration_s)
    )
    subject = "This recording" if is_whole else "This part of a longer recording"
    task = (
        f"{subject} lasts {max(1, round(window_s / 60))} minutes. {count.describe()} "
        f"No chapter is shorter than {lecture.granularity.min_length:g} seconds."
    )
    if any(line.heading for line in window.lines):
        task += f" {HEADING_RULE}"
    request = build_outline_request(
        window.format_lines(), task, lecture.style, max_chapter_count=2 * count.tutorial + 2
    )
    return replace(request, cache=lecture.cache)


def _assemble_outline(lecture: OutlineInput, windows: list[Window], completions: list[Completion]) -> Outline:
    transcript = lecture.transcript
    min_length_s = lecture.granularity.min_length
    expected_count = lecture.expected_count
    try:
        entries = []
        for window, completion in zip(windows, completions, strict=True):
            if completion.answer is None:
                raise InvalidOutlineError(completion.error)
            entries += parse_window(completion.answer, window)
        entries = merge_short_entries(entries, transcript.duration_s, min_length_s)
        boundaries = [entry.start_s for entry in entries[1:]]
        predicted_count = len(lecture.predicted_chapters)
        reason = find_rejection_reason(
            boundaries, lecture.lines, transcript.duration_s, expected_count, predicted_count
        )
        if reason:
            raise InvalidOutlineError(reason)
    except InvalidOutlineError as error:
        return Outline(lecture.predicted_chapters, f"the LLM's outline was not used, because {error}")
    if expected_count.is_exact:
        entries = fit_count(entries, expected_count.lecture, lecture.predicted_chapters, transcript, min_length_s)
    else:
        entries = add_resumptions(entries, transcript, min_length_s)
    return Outline(create_chapters(entries, transcript))
