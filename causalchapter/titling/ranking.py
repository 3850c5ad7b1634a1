"""Ranks a chapter's candidates by CSSE, or by one of the methods that the paper compares it with (tables 4, 10)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from causalchapter.records.chapter import Link
from causalchapter.settings import TitlingConfig
from causalchapter.titling import csse
from causalchapter.titling.tasks import ChapterTask, LlmClient

if TYPE_CHECKING:
    from causalchapter.nn.text_embedder import TextEmbedder

#: As an omitted index, this keeps every candidate.
NO_CANDIDATE = -1


@dataclass(eq=False)
class CandidateSet:
    """C_k of equation 4."""

    task: ChapterTask
    #: By chapter index, in time order: each candidate's similarity to the task's chapter.
    similarities: dict[int, float]
    #: The output of pass 2 with all candidates.
    reference: list[int]


#: Scores one candidate of each of several sets. The second argument has the candidates' chapter indices.
Scorer = Callable[[list[CandidateSet], list[int]], Sequence[Any]]


class Ranker:
    def __init__(self, client: LlmClient, settings: TitlingConfig) -> None:
        self.client = client
        self.settings = settings
        self._reference_length = min(csse.REFERENCE_TOKENS, settings.title_tokens)

    def __call__(self, tasks: list[ChapterTask]) -> list[list[Link]]:
        """For each chapter, all its candidates in descending order of support. The nearer chapter wins a tie."""
        sets = [CandidateSet(task, self._retrieve_candidates(task), []) for task in tasks]
        scores: dict[CandidateSet, dict[int, Any]] = {candidates: {} for candidates in sets}
        if nonempty_sets := [candidates for candidates in sets if candidates.similarities]:
            scorer = self._create_scorer(nonempty_sets)
            for active_sets, indices in _iterate_rounds(nonempty_sets):
                for candidates, index, score in zip(active_sets, indices, scorer(active_sets, indices), strict=True):
                    scores[candidates][index] = score
        return [_build_ranking(scores[candidates]) for candidates in sets]

    def _retrieve_candidates(self, task: ChapterTask) -> dict[int, float]:
        chapters = task.lecture.chapters
        earlier_indices = [index for index in range(task.index) if chapters[index].context_title]
        indices = [*earlier_indices, task.index]
        starts = [chapters[index].start_s for index in indices]
        drafts = [chapters[index].context_title for index in indices]
        similarities = csse.compute_similarities(task.lecture.features[indices], starts, drafts)
        selected_rows = csse.select_candidates(similarities, self.settings.candidates, self.settings.context)
        return {earlier_indices[row]: similarities[row] for row in selected_rows}

    def _create_scorer(self, sets: list[CandidateSet]) -> Scorer:
        match self.settings.context:
            case "previous":
                return _score_by_recency
            case "similarity":
                return _score_by_similarity
            case "llm":
                return self._score_by_rating
        references = self._generate_outputs(sets, [NO_CANDIDATE] * len(sets))
        for candidates, reference in zip(sets, references, strict=True):
            candidates.reference = reference
        match self.settings.support:
            case "kl":
                return self._create_divergence_scorer(sets)
            case "embedding":
                return self._score_by_embedding_distance
        return self._score_by_overlap_distance

    def _build_suffixes(self, sets: list[CandidateSet], omitted_indices: list[int]) -> list[list[int]]:
        """For each set, pass 2 with every candidate except the omitted one."""
        suffixes = []
        for candidates, omitted_index in zip(sets, omitted_indices, strict=True):
            context_indices = [index for index in candidates.similarities if index != omitted_index]
            suffixes.append(self.client.build_second_pass(candidates.task, context_indices))
        return suffixes

    def _generate_outputs(self, sets: list[CandidateSet], omitted_indices: list[int]) -> list[list[int]]:
        tasks = [candidates.task for candidates in sets]
        return self.client.generate(tasks, self._build_suffixes(sets, omitted_indices), self._reference_length)

    def _compute_distributions(self, sets: list[CandidateSet], suffixes: list[list[int]]) -> dict[CandidateSet, Tensor]:
        """The [T, V] log-probabilities along each set's reference."""
        tasks = [candidates.task for candidates in sets]
        references = [candidates.reference for candidates in sets]
        return dict(zip(sets, self.client.compute_distributions(tasks, suffixes, references), strict=True))

    def _create_divergence_scorer(self, all_sets: list[CandidateSet]) -> Scorer:
        """Equations 5 to 7. Only three rounds of distributions are in memory at once."""
        full_suffixes = self._build_suffixes(all_sets, [NO_CANDIDATE] * len(all_sets))
        full_distributions = self._compute_distributions(all_sets, full_suffixes)
        # Any line in a prompt changes the output slightly. A decoy title as the last candidate measures that baseline.
        build_decoy_pass = self.client.prompts.build_decoy_pass
        decoy_suffixes = [
            build_decoy_pass(candidates.task.lecture, candidates.task.index, list(candidates.similarities))
            for candidates in all_sets
        ]
        decoy_distributions = self._compute_distributions(all_sets, decoy_suffixes)

        def score_by_divergence(sets: list[CandidateSet], omitted_indices: list[int]) -> list[Tensor]:
            ablated_distributions = self._compute_distributions(sets, self._build_suffixes(sets, omitted_indices))
            if decoy_distributions:  # Only in the first round, which omits the last candidate of every set.
                baselines = [
                    csse.compute_output_difference(decoy_distributions.pop(candidates), ablated)
                    for candidates, ablated in ablated_distributions.items()
                ]
                for candidates, baseline in zip(sets, torch.stack(baselines).tolist(), strict=True):
                    candidates.task.update_chapter(chance_support=baseline)
            return [
                csse.compute_output_difference(full_distributions[candidates], ablated)
                for candidates, ablated in ablated_distributions.items()
            ]

        return score_by_divergence

    def _score_by_overlap_distance(self, sets: list[CandidateSet], omitted_indices: list[int]) -> list[float]:
        outputs = self._generate_outputs(sets, omitted_indices)
        return [
            csse.compute_overlap_distance(candidates.reference, output)
            for candidates, output in zip(sets, outputs, strict=True)
        ]

    def _score_by_embedding_distance(self, sets: list[CandidateSet], omitted_indices: list[int]) -> list[float]:
        outputs = [candidates.reference for candidates in sets] + self._generate_outputs(sets, omitted_indices)
        titles = list(map(self.client.prompts.chat.decode_answer, outputs))
        distinct_titles = sorted(set(titles))  # Each is embedded once, so that an unchanged title scores exactly 0.
        vectors = self._embedder(distinct_titles)[list(map(distinct_titles.index, titles))]
        differences = vectors[: len(sets)] - vectors[len(sets) :]
        return ((differences**2).sum(1) / 2).tolist()

    @cached_property
    def _embedder(self) -> "TextEmbedder":
        from causalchapter.nn.text_embedder import TextEmbedder

        return TextEmbedder.load()

    def _score_by_rating(self, sets: list[CandidateSet], indices: list[int]) -> list[float]:
        prompts = self.client.prompts
        tasks = [candidates.task for candidates in sets]
        suffixes = [
            prompts.build_relevance_request(task.lecture, task.index, index)
            for task, index in zip(tasks, indices, strict=True)
        ]
        distributions = self.client.compute_distributions(tasks, suffixes, [[0]] * len(tasks))
        return [prompts.chat.compute_rating(rows[0]) for rows in distributions]


def _score_by_recency(sets: list[CandidateSet], indices: list[int]) -> list[float]:
    return [1 / (candidates.task.index - index) for candidates, index in zip(sets, indices, strict=True)]


def _score_by_similarity(sets: list[CandidateSet], indices: list[int]) -> list[float]:
    return [candidates.similarities[index] for candidates, index in zip(sets, indices, strict=True)]


def _build_ranking(scores: dict[int, Any]) -> list[Link]:
    links = [Link(index, float(score)) for index, score in scores.items()]
    return sorted(links, key=lambda link: (-link.support, -link.chapter))


def _iterate_rounds(sets: list[CandidateSet]) -> Iterator[tuple[list[CandidateSet], list[int]]]:
    """Yields one candidate of every set at a time, last first, so that consecutive prompts share the most tokens."""
    for round_number in range(1, max(len(candidates.similarities) for candidates in sets) + 1):
        active_sets = [candidates for candidates in sets if len(candidates.similarities) >= round_number]
        yield active_sets, [list(candidates.similarities)[-round_number] for candidates in active_sets]
