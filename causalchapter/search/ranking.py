"""Selects the chapters that match enough of a query, and scores them by their words and their embeddings."""

import json
import math
from dataclasses import dataclass

import numpy as np

from causalchapter.search.database import IndexDatabase
from causalchapter.search.inflection import expand_words
from causalchapter.search.query import Query, quote_term
from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

#: A chapter's coverage is the fraction of the query's words that it has, weighted by their rarity. A hit needs this
#: much, and this fraction of the best chapter's.
MIN_COVERAGE = 0.35
MIN_RELATIVE_COVERAGE = 0.5
#: Without that coverage, a chapter needs `compute_min_similarity`, and at most this much less than the best chapter's.
SIMILARITY_MARGIN = 0.1
MAX_SIMILAR_COUNT = 20
#: A word in a title counts as this many in the transcript or on a slide.
TITLE_WEIGHT = 4.0
#: The score of the chapter with the most similar embedding. The best chapter under BM25 scores 1.
EMBEDDING_WEIGHT = 0.55
MAX_CANDIDATE_COUNT = 1000
#: BM25 gives no weight to a term that occurs in this fraction of the chapters, but is slow to score it.
COMMON_TERM_FRACTION = 0.5
MIN_COMMON_TERM_COUNT = 100

#: Vector ids, ascending, and their cosine similarities to the query.
Similarities = tuple[np.ndarray, np.ndarray]


def compute_min_similarity(vector_count: int) -> float:
    """The cosine similarity that 1% of unrelated queries reach with some chapter, plus a margin.

    It was fitted on 5 to 381 chapters. The upper bound is about what a real query has with its best chapter.
    """
    return min(0.6, 0.35 + 0.065 * math.log10(vector_count))


@dataclass(frozen=True)
class Term:
    word: str
    #: In FTS5's syntax. It matches any inflection of `word`.
    expression: str
    chapter_ids: np.ndarray


class Ranker:
    """Ranks the chapters for one query."""

    def __init__(self, database: IndexDatabase, query: Query) -> None:
        self._database = database
        self._chapter_count = database.fetch_value("select count(*) from chapters")
        self._phrase_expressions = list(map(quote_term, query.phrases))
        self.terms = [self._look_up_term(word, forms) for word, forms in expand_words(database, query.words).items()]
        max_count = max(MIN_COMMON_TERM_COUNT, COMMON_TERM_FRACTION * self._chapter_count)
        terms = sorted((term for term in self.terms if len(term.chapter_ids)), key=lambda term: len(term.chapter_ids))
        self._scored_terms = [term for term in terms if len(term.chapter_ids) < max_count] or terms[:1]

    @property
    def highlight_expression(self) -> str:
        return " OR ".join(self._phrase_expressions or [term.expression for term in self._scored_terms]) or '""'

    def rank_chapters(self, course_prefix: str, similarities: Similarities | None) -> list[tuple[int, float]]:
        """Chapter ids with their scores, best first. An empty `course_prefix` allows every course."""
        allowed_ids = self._list_course_chapter_ids(course_prefix) if course_prefix else None
        if self._phrase_expressions:
            # FTS5 matches phrases by their stems, so any number of rows may fail the verbatim check later.
            scores = self._compute_bm25_scores(allowed_ids, limit=-1)
        else:
            similar_ids = self._select_similar_chapters(similarities, allowed_ids) if similarities else []
            chapter_ids = self._select_covering_chapters(allowed_ids) + similar_ids
            scores = dict.fromkeys(similar_ids, 0.0) | self._compute_bm25_scores(chapter_ids, MAX_CANDIDATE_COUNT)
        if similarities:
            for chapter_id, score in self._compute_embedding_scores(list(scores), similarities).items():
                scores[chapter_id] += score
        return sorted(scores.items(), key=lambda item: (-item[1], item[0]))

    def _look_up_term(self, word: str, forms: list[str]) -> Term:
        expression = " OR ".join(map(quote_term, forms))
        chapter_ids = self._database.fetch_json("select json_group_array(rowid) from words(?)", expression)
        return Term(word, expression, np.array(chapter_ids, int))

    def _list_course_chapter_ids(self, course_prefix: str) -> list[int]:
        query = """
            select json_group_array(chapters.id) from lectures cross join chapters using (key)
            where instr(course || '/', ?) = 1
        """
        return self._database.fetch_json(query, course_prefix)

    def _compute_term_weight(self, term: Term) -> float:
        """The inverse document frequency. A word that occurs nowhere weighs as much as one that occurs once."""
        weight = math.log(1 + self._chapter_count / max(1, len(term.chapter_ids))) - 0.5
        # About half of the bigrams in a script without spaces straddle two words, so their absence says less.
        return weight / 2 if not len(term.chapter_ids) and UNSPACED_SCRIPT_PATTERN.search(term.word) else weight

    def _select_covering_chapters(self, allowed_ids: list[int] | None) -> list[int]:
        if not self._scored_terms:
            return []
        weights = np.array([self._compute_term_weight(term) for term in self.terms])
        chapter_ids, indices = np.unique(np.concatenate([term.chapter_ids for term in self.terms]), return_inverse=True)
        coverages = np.bincount(indices, np.repeat(weights / weights.sum(), [len(t.chapter_ids) for t in self.terms]))
        if allowed_ids is not None:
            coverages[~np.isin(chapter_ids, allowed_ids)] = 0
        return chapter_ids[coverages >= max(MIN_COVERAGE, MIN_RELATIVE_COVERAGE * coverages.max())].tolist()

    def _select_similar_chapters(self, similarities: Similarities, allowed_ids: list[int] | None) -> list[int]:
        vector_ids, values = similarities
        is_similar = values >= compute_min_similarity(len(values))
        values_by_vector = dict(zip(vector_ids[is_similar].tolist(), values[is_similar].tolist(), strict=True))
        query = """
            select json_group_array(json_array(chapters.id, vector_id)) from json_each(?) cross join chapters
            where vector_id = value
        """
        rows = self._database.fetch_json(query, json.dumps(list(values_by_vector)))
        values_by_chapter = {chapter_id: values_by_vector[vector_id] for chapter_id, vector_id in rows}
        chapter_ids = values_by_chapter.keys() if allowed_ids is None else values_by_chapter.keys() & allowed_ids
        best_ids = sorted(chapter_ids, key=lambda chapter_id: -values_by_chapter[chapter_id])[:MAX_SIMILAR_COUNT]
        return [
            chapter_id
            for chapter_id in best_ids
            if values_by_chapter[chapter_id] >= values_by_chapter[best_ids[0]] - SIMILARITY_MARGIN
        ]

    def _compute_bm25_scores(self, chapter_ids: list[int] | None, limit: int) -> dict[int, float]:
        """For those of `chapter_ids`, or of all chapters, that have a word of the query. The best scores 1."""
        expressions = [*(term.expression for term in self._scored_terms), *self._phrase_expressions]
        if not expressions or chapter_ids == []:
            return {}
        query = f"""
            with scores as materialized (
                select rowid, -bm25(words, {TITLE_WEIGHT}, 1, 1) as score from words(?1)
                where ?2 = 'null' or +rowid in (select value from json_each(?2)) order by score desc limit ?3
            )
            select json_group_array(json_array(rowid, score)) from scores
        """
        expression = " AND ".join([*self._phrase_expressions, f"({' OR '.join(expressions)})"])
        scores = dict(self._database.fetch_json(query, expression, json.dumps(chapter_ids), limit))
        best_score = max(scores.values(), default=1)
        return {chapter_id: score / best_score for chapter_id, score in scores.items()}

    def _compute_embedding_scores(self, chapter_ids: list[int], similarities: Similarities) -> dict[int, float]:
        """A chapter that has not been embedded yet gets the mean score of the others."""
        vector_ids, values = similarities
        query = """
            select json_group_array(coalesce((select vector_id from chapters where chapters.id = value), 0))
            from json_each(?)
        """
        chapter_vector_ids = np.array(self._database.fetch_json(query, json.dumps(chapter_ids)), int)
        indices = np.searchsorted(vector_ids, chapter_vector_ids).clip(max=len(vector_ids) - 1)
        is_embedded = vector_ids[indices] == chapter_vector_ids
        if not is_embedded.any():
            return {}
        scores = EMBEDDING_WEIGHT * (values[indices] - values.mean()) / max(1e-6, values.max() - values.mean())
        scores[~is_embedded] = scores[is_embedded].mean()
        return dict(zip(chapter_ids, scores.clip(min=0).tolist(), strict=True))
