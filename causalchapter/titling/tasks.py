"""A chapter's state during the passes, and the client that sends its prompts to the engine."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from causalchapter.llm.engine import Engine, Prefix, Prompt
from causalchapter.records.chapter import Chapter
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.prompts import PromptBuilder


@dataclass
class ChapterTask:
    lecture: TitlingInput
    index: int
    prefix: Prefix
    #: The maximum length of a suffix plus its completion.
    reserved_tokens: int
    #: The completions so far, by suffix.
    answers: dict[tuple[int, ...], list[int]] = field(default_factory=dict)

    @property
    def chapter(self) -> Chapter:
        return self.lecture.chapters[self.index]

    def update_chapter(self, **fields: Any) -> None:
        self.lecture.update_chapter(self.index, **fields)


@dataclass(frozen=True)
class LlmClient:
    """Each call takes one suffix for each of several tasks, and counts the requested tokens."""

    engine: Engine
    prompts: PromptBuilder

    def build_second_pass(self, task: ChapterTask, context_indices: list[int]) -> list[int]:
        return self.prompts.build_second_pass(task.lecture, task.index, context_indices)

    def generate_titles(self, tasks: list[ChapterTask], suffixes: list[list[int]]) -> list[str]:
        answers = self.generate(tasks, suffixes, self.prompts.title_tokens)
        return list(map(self.prompts.decode_title, answers))

    def generate_alternatives(self, tasks: list[ChapterTask], suffixes: list[list[int]], count: int) -> list[list[str]]:
        """For each task, the greedy titles that begin with each of its `count` likeliest first tokens."""
        distributions = self.compute_distributions(tasks, suffixes, [[0]] * len(tasks))
        titles_by_rank = []
        for first_ids in zip(*(rows[0].topk(count).indices.tolist() for rows in distributions), strict=True):
            branches = [[*suffix, first_id] for suffix, first_id in zip(suffixes, first_ids, strict=True)]
            answers = self.generate(tasks, branches, self.prompts.title_tokens - 1)
            titles_by_rank.append(
                [self.prompts.decode_title([first_id, *ids]) for first_id, ids in zip(first_ids, answers, strict=True)]
            )
        return [list(titles) for titles in zip(*titles_by_rank, strict=True)]

    def generate(self, tasks: list[ChapterTask], suffixes: list[list[int]], max_tokens: int) -> list[list[int]]:
        """Decoding is greedy, so answers are cached: pass 2 with every candidate reuses CSSE's reference."""
        requests = [(task, tuple(suffix)) for task, suffix in zip(tasks, suffixes, strict=True)]
        stop_ids = self.prompts.chat.stop_ids
        uncached_requests = []
        for task, suffix in requests:
            task.prefix.requested_tokens += len(task.prefix.ids) + len(suffix)
            cached_answer = task.answers.get(suffix)
            is_complete = cached_answer and (cached_answer[-1] in stop_ids or len(cached_answer) >= max_tokens)
            if not is_complete:
                uncached_requests.append((task, suffix))
        if uncached_requests:
            prompts = [Prompt(task.prefix, list(suffix)) for task, suffix in uncached_requests]
            answers = self.engine.generate(prompts, max_tokens, stop_ids)
            for (task, suffix), answer in zip(uncached_requests, answers, strict=True):
                task.answers[suffix] = answer
        return [task.answers[suffix][:max_tokens] for task, suffix in requests]

    def compute_distributions(
        self, tasks: list[ChapterTask], suffixes: list[list[int]], references: list[list[int]]
    ) -> list[Tensor]:
        prompts = [Prompt(task.prefix, suffix) for task, suffix in zip(tasks, suffixes, strict=True)]
        for prompt, reference in zip(prompts, references, strict=True):
            prompt.prefix.requested_tokens += len(prompt.prefix.ids) + len(prompt.suffix) + len(reference)
        return self.engine.compute_distributions(prompts, references)

    def compute_log_likelihoods(
        self, tasks: list[ChapterTask], suffixes: list[list[int]], titles: list[str]
    ) -> list[float]:
        """The log-probability of each title as the answer."""
        answers = [self.prompts.chat.encode_target(title)[: self.prompts.title_tokens] for title in titles]
        distributions = self.compute_distributions(tasks, suffixes, answers)
        return [
            float(rows[range(len(answer)), answer].sum()) for rows, answer in zip(distributions, answers, strict=True)
        ]
