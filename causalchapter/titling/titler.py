"""The titling protocol: draft, rank the candidates, rewrite, check. It runs on any engine."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig
from causalchapter.llm.engine import Engine
from causalchapter.llm.soft_tokens import SoftTokens
from causalchapter.records.batching import batch_by_size
from causalchapter.records.chapter import EXISTING, Link
from causalchapter.settings import TitlingConfig
from causalchapter.titling.acceptance import TitleOption, accept_titles, has_invented_name
from causalchapter.titling.alternatives import rank_alternatives
from causalchapter.titling.extraction import extract_title, list_key_phrases, title_silent_chapters
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.prompts import PromptBuilder
from causalchapter.titling.ranking import Ranker
from causalchapter.titling.suggestions import select_suggestions
from causalchapter.titling.summaries import MAX_SUMMARY_TOKENS, summarize_chapters
from causalchapter.titling.tasks import ChapterTask, LlmClient

#: Tokens of instructions, time, soft tokens and chat markup that a prompt may need, besides titles and transcript.
FIXED_TOKENS = 256
#: The maximum number of a lecture's existing titles that pass 1 gets as examples.
MAX_EXISTING_TITLES = 3
MIN_TRANSCRIPT_TOKENS = 32
#: The titles that are generated beyond the number to suggest, because some are unusable, and the most in all.
SPARE_SUGGESTIONS = 2
MAX_SUGGESTIONS = 14
#: These models write nonsense in any language but English.
ENGLISH_LLM_PATTERN = re.compile(r"SmolLM2?-\d", re.IGNORECASE)


@dataclass(frozen=True)
class AdapterState:
    """The config and the soft tokens that belong to the engine's adapter."""

    config: GeneratorConfig
    soft_tokens: SoftTokens


def compute_prompt_overhead(settings: TitlingConfig) -> int:
    """The maximum number of tokens in a prompt and its answer, excluding the transcript."""
    example_count = len(settings.example_titles or []) + MAX_EXISTING_TITLES
    return FIXED_TOKENS + _compute_title_budget(settings, max(settings.candidates, example_count))


def _compute_title_budget(settings: TitlingConfig, title_count: int) -> int:
    """The tokens for `title_count` titles, the draft and the answer, each with its punctuation and time offset."""
    title_budget = (title_count + 2) * (settings.title_tokens + 16)
    return max(title_budget, MAX_SUMMARY_TOKENS) if settings.summaries else title_budget


class Titler:
    def __init__(
        self, engine: Engine, prompts: PromptBuilder, settings: TitlingConfig, adapter_state: AdapterState | None = None
    ) -> None:
        self.engine = engine
        self.prompts = prompts
        self.settings = settings
        self.adapter_state = adapter_state
        self.client = LlmClient(engine, prompts)
        self.ranker = Ranker(self.client, settings)
        self.max_batch_chapters = engine.max_prefixes
        available_tokens = min(engine.context_length, engine.token_capacity) - compute_prompt_overhead(settings)
        self.transcript_limit = min(settings.transcript_tokens or available_tokens, available_tokens)
        if self.transcript_limit < MIN_TRANSCRIPT_TOKENS:
            raise InputError(
                f"the LLM's context or memory leaves fewer than {MIN_TRANSCRIPT_TOKENS} tokens for a transcript; "
                "lower --candidates"
            )

    def __call__(self, lectures: Sequence[TitlingInput]) -> None:
        for lecture in lectures:
            title_silent_chapters(lecture)
            if not self._can_write(lecture):
                for index, chapter in enumerate(lecture.chapters):
                    if lecture.sentences[index] and not chapter.title:
                        extract_title(lecture, index)
        for batch in self.iterate_batches(lectures):
            self.draft_titles(batch)
            rankings = None if self.settings.context == "none" else self.ranker(batch)
            self.rewrite_titles(batch, rankings, self.settings.top_k)
            if self.settings.summaries and not self._uses_adapter(batch[0].lecture):
                summarize_chapters(self.client, batch)  # The base model has these transcripts in its cache.
        if self.settings.summaries:
            tasks = (task for lecture in lectures for task in self._create_tasks(lecture, "summary", None))
            for batch in self._reserve_batches(tasks, use_adapter=False):
                summarize_chapters(self.client, batch)

    def suggest_titles(self, lecture: TitlingInput, index: int, count: int) -> list[str]:
        """At most `count` different titles for the chapter at `index`, which must be untitled and have speech."""
        candidates = [heading.text for heading in lecture.headings[index]]
        if self._can_write(lecture):
            use_adapter = self._uses_adapter(lecture)
            tasks = self._create_tasks(lecture, "title", self.adapter_state if use_adapter else None)
            for (task,) in self._reserve_batches([task for task in tasks if task.index == index], use_adapter):
                suffix = self._build_first_pass(task)
                branch_count = count + len(lecture.rejected_titles) + SPARE_SUGGESTIONS
                (titles,) = self.client.generate_alternatives([task], [suffix], min(branch_count, MAX_SUGGESTIONS))
                candidates = [title for title in titles if not has_invented_name(self.client, task, title)] + candidates
        return select_suggestions(lecture, index, [*candidates, *list_key_phrases(lecture, index)], count)

    def iterate_batches(self, lectures: Sequence[TitlingInput]) -> Iterator[list[ChapterTask]]:
        """Yields the untitled chapters in time order, because a chapter depends only on earlier ones."""
        for use_adapter in (True, False):
            adapter_state = self.adapter_state if use_adapter else None
            tasks = (
                task
                for lecture in lectures
                if self._uses_adapter(lecture) == use_adapter
                for task in self._create_tasks(lecture, "title", adapter_state)
            )
            for batch in self._reserve_batches(tasks, use_adapter):
                yield batch
                for task in batch:
                    task.lecture.transcript_tokens += task.prefix.transcript_tokens

    def _reserve_batches(self, tasks: Iterable[ChapterTask], use_adapter: bool) -> Iterator[list[ChapterTask]]:
        """Yields the largest batches that fit the engine, each with its prefixes reserved."""
        min_task_tokens = self.engine.token_capacity // self.max_batch_chapters

        def count_tokens(task: ChapterTask) -> int:
            return max(min_task_tokens, len(task.prefix.ids) + task.reserved_tokens)

        for batch in batch_by_size(tasks, count_tokens, self.engine.token_capacity):
            self.engine.reserve_prefixes({task.prefix: task.reserved_tokens for task in batch}, use_adapter)
            yield batch
            lecture_count = len({task.lecture for task in batch})
            for task in batch:
                task.lecture.batch_videos = max(task.lecture.batch_videos, lecture_count)
                task.lecture.tokens_requested += task.prefix.requested_tokens
                task.lecture.tokens_computed += task.prefix.computed_tokens
        self.engine.reserve_prefixes({})

    def _can_write(self, lecture: TitlingInput) -> bool:
        """False if the LLM does not know the lecture's language. Only the LLM can translate, so then it must try."""
        if lecture.language.code == "en" or lecture.language.code != lecture.spoken_language:
            return True
        return self._uses_adapter(lecture) or not ENGLISH_LLM_PATTERN.search(self.settings.llm or "")

    def _uses_adapter(self, lecture: TitlingInput) -> bool:
        """An adapter biases titles towards its training languages, so other languages use the base model."""
        return self.adapter_state is not None and lecture.language.code in self.adapter_state.config.languages

    @torch.no_grad()
    def _create_tasks(
        self, lecture: TitlingInput, field_name: Literal["title", "summary"], adapter_state: AdapterState | None
    ) -> list[ChapterTask]:
        """One for each chapter whose `field_name` is empty, unless it has no speech: the model would invent a value."""
        temporal = self.settings.temporal and (adapter_state is None or adapter_state.config.temporal)
        tasks = []
        for index, chapter in enumerate(lecture.chapters):
            if not lecture.sentences[index] or getattr(chapter, field_name):
                continue
            segmenter_state = lecture.get_state(index) if temporal else None
            soft_tokens = adapter_state.soft_tokens(lecture.get_shot(index), segmenter_state) if adapter_state else None
            prefix = self.prompts.build_prefix(lecture, index, self.transcript_limit, temporal, soft_tokens)
            candidate_count = min(index, self.settings.candidates)
            title_count = max(candidate_count, len(self._list_example_titles(lecture, index)))
            reserved_tokens = FIXED_TOKENS // 2 + _compute_title_budget(self.settings, title_count)
            tasks.append(ChapterTask(lecture, index, prefix, reserved_tokens))
        return tasks

    def _list_example_titles(self, lecture: TitlingInput, index: int) -> list[str]:
        existing_indices = [j for j, chapter in enumerate(lecture.chapters) if chapter.title_source == EXISTING]
        nearest_indices = sorted(existing_indices, key=lambda j: abs(j - index))[:MAX_EXISTING_TITLES]
        existing_titles = [lecture.chapters[j].context_title for j in sorted(nearest_indices)]
        return [*(self.settings.example_titles or []), *existing_titles]

    def _build_first_pass(self, task: ChapterTask) -> list[int]:
        return self.prompts.build_first_pass(task.lecture.language, self._list_example_titles(task.lecture, task.index))

    def draft_titles(self, tasks: list[ChapterTask]) -> None:
        """Pass 1, for the chapters that have no draft from an outline."""
        tasks = [task for task in tasks if not task.chapter.draft_title]
        suffixes = list(map(self._build_first_pass, tasks))
        for task, draft in zip(tasks, self.client.generate_titles(tasks, suffixes), strict=True):
            task.update_chapter(draft_title=draft)

    def rewrite_titles(self, tasks: list[ChapterTask], rankings: list[list[Link]] | None, top_k: int) -> None:
        """Runs pass 2, unless `rankings` is None, and then gives each chapter a valid title."""
        title_options = [[(task.chapter.draft_title, "draft")] for task in tasks]
        if rankings is not None:
            for task, links in zip(tasks, rankings, strict=True):
                task.update_chapter(builds_on=links[:top_k])
            context_indices = [sorted(link.chapter for link in task.chapter.builds_on) for task in tasks]
            suffixes = list(map(self.client.build_second_pass, tasks, context_indices))
            titles = self.client.generate_titles(tasks, suffixes)
            weak_indices = self._find_weak_rewrites(tasks, suffixes, titles)
            for index, (options, title) in enumerate(zip(title_options, titles, strict=True)):
                options.insert(1 if index in weak_indices else 0, (title, "second_pass"))
        if not self.settings.outline:  # An outline was written with the headings in view.
            alternatives = rank_alternatives(self.client, tasks, self._build_first_pass)
            title_options = [
                [*first, *self._drop_subtitles(task, rest), *rest]
                for task, first, rest in zip(tasks, alternatives, title_options, strict=True)
            ]
        accept_titles(self.client, tasks, title_options)

    def _drop_subtitles(self, task: ChapterTask, options: list[TitleOption]) -> list[TitleOption]:
        """A chat model without an adapter pads its titles with a subtitle, even if it is asked not to."""
        examples = self._list_example_titles(task.lecture, task.index)
        if self._uses_adapter(task.lecture) or any(": " in example for example in examples):
            return []
        return [(title and title.partition(": ")[0], source) for title, source in options]

    def _find_weak_rewrites(self, tasks: list[ChapterTask], suffixes: list[list[int]], titles: list[str]) -> set[int]:
        """The indices of the `titles` whose log-likelihood exceeds the draft's by less than `rewrite_margin`.

        Training teaches pass 2 to rewrite freely, so most of an adapter's changes are noise.
        """
        margin = self.settings.rewrite_margin
        changed_indices = [index for index, task in enumerate(tasks) if titles[index] != task.chapter.context_title]
        if not (margin and changed_indices and self._uses_adapter(tasks[0].lecture)):
            return set()
        changed_tasks = [tasks[index] for index in changed_indices]
        changed_suffixes = [suffixes[index] for index in changed_indices]
        rewrites = [titles[index] for index in changed_indices]
        drafts = [task.chapter.context_title for task in changed_tasks]
        rewrite_scores = self.client.compute_log_likelihoods(changed_tasks, changed_suffixes, rewrites)
        draft_scores = self.client.compute_log_likelihoods(changed_tasks, changed_suffixes, drafts)
        scores = zip(changed_indices, rewrite_scores, draft_scores, strict=True)
        return {index for index, rewrite_score, draft_score in scores if rewrite_score - draft_score < margin}
