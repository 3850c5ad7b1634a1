"""The titles that the LLM did not write: slide headings, "Introduction" and "Conclusion".

A heading is scored by its log-likelihood as the answer to pass 1, plus a bonus in nats. docs/quality.md has the
scores that these bonuses give.
"""

from collections.abc import Callable
from typing import NamedTuple

from causalchapter.records.chapter import CLOSING, OPENING, SLIDE
from causalchapter.titling.acceptance import STEM_LETTERS, TitleOption
from causalchapter.titling.headings import Heading
from causalchapter.titling.tasks import ChapterTask, LlmClient
from causalchapter.titling.validation import list_major_words

#: Offsets the cost of length, since every further token lowers a likelihood.
TOKEN_BONUS = 1.0
HEADING_BONUS = 9.0
#: Times the fraction of the chapter in which the heading is shown.
SHARE_BONUS = 15.0
#: Times the fraction of the heading's words that the draft has too.
AGREEMENT_BONUS = 5.0
MAX_SCORED_HEADINGS = 5
#: A first chapter is an opening, and a last one a closing, if it is shorter than its limit and than this fraction.
MAX_EDGE_FRACTION = 0.15
MAX_OPENING_S = 270.0
MAX_CLOSING_S = 120.0


class Alternative(NamedTuple):
    title: str
    source: str
    bonus: float


def rank_alternatives(
    client: LlmClient, tasks: list[ChapterTask], build_first_pass: Callable[[ChapterTask], list[int]]
) -> list[list[TitleOption]]:
    """For each task, the headings that score higher than its draft, best first, and then any generic title."""
    candidates = [_list_candidates(task) for task in tasks]
    suffixes = {index: build_first_pass(task) for index, task in enumerate(tasks) if candidates[index]}
    scores: list[list[float]] = [[] for _ in tasks]
    for position in range(max(map(len, candidates), default=0)):
        indices = [index for index in range(len(tasks)) if position < len(candidates[index])]
        titles = [candidates[index][position].title for index in indices]
        log_likelihoods = client.compute_log_likelihoods(
            [tasks[index] for index in indices], [suffixes[index] for index in indices], titles
        )
        for index, title, log_likelihood in zip(indices, titles, log_likelihoods, strict=True):
            token_count = min(len(client.prompts.chat.encode_target(title)), client.prompts.title_tokens)
            scores[index].append(log_likelihood + TOKEN_BONUS * token_count + candidates[index][position].bonus)
    return [
        [
            (candidate.title, candidate.source)
            for score, candidate in sorted(zip(task_scores, task_candidates, strict=True), reverse=True)
            if score > task_scores[0]
        ]
        + _list_generic_titles(task)
        for task, task_scores, task_candidates in zip(tasks, scores, candidates, strict=True)
    ]


def _list_candidates(task: ChapterTask) -> list[Alternative]:
    """The draft and then its headings, or nothing if it has none."""
    lecture = task.lecture
    if lecture.language.code != lecture.spoken_language:
        return []
    draft = task.chapter.context_title
    headings = sorted(lecture.headings[task.index], key=lambda heading: -heading.share)[:MAX_SCORED_HEADINGS]
    alternatives = [
        Alternative(lecture.apply_case(heading.text), SLIDE, _compute_heading_bonus(heading, draft))
        for heading in headings
    ]
    return [Alternative(draft, "draft", 0.0), *alternatives] if alternatives else []


def _list_generic_titles(task: ChapterTask) -> list[TitleOption]:
    """The length of a chapter predicts these titles, and the LLM's likelihood of them does not."""
    chapters = task.lecture.chapters
    duration_s = task.chapter.end_s - task.chapter.start_s
    if task.lecture.language.code != "en" or duration_s >= MAX_EDGE_FRACTION * chapters[-1].end_s:
        return []
    if task.index == 0 and duration_s < MAX_OPENING_S:
        return [("Introduction", OPENING)]
    if task.index == len(chapters) - 1 and duration_s < MAX_CLOSING_S:
        return [("Conclusion", CLOSING)]
    return []


def _compute_heading_bonus(heading: Heading, draft: str) -> float:
    heading_stems, draft_stems = (
        {word[:STEM_LETTERS] for word in list_major_words(title)} for title in (heading.text, draft)
    )
    agreement = len(heading_stems & draft_stems) / max(1, len(heading_stems))
    return HEADING_BONUS + SHARE_BONUS * heading.share + AGREEMENT_BONUS * agreement
