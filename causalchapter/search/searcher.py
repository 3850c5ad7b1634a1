"""Answers a query with a page of hits: lectures by their names, and chapters by their words and meaning."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from causalchapter.search.documents import ChapterRow
from causalchapter.search.hits import Hit, HitList, extract_matches, remove_markers, select_passage
from causalchapter.search.index import SearchIndex
from causalchapter.search.names import find_named_lectures
from causalchapter.search.query import MATCH_END, MATCH_START, MAX_QUERY_LENGTH, Query, remove_token_separators
from causalchapter.search.ranking import Ranker, Similarities, Term
from causalchapter.search.vector_index import VectorIndex
from causalchapter.store.hashing import hash_values
from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

#: This many candidates are reranked. Each gains up to 1 for the fraction of the query in one passage.
RERANK_COUNT = 20
MAX_LISTED_WORD_COUNT = 5


class Searcher:
    def __init__(self, index: SearchIndex) -> None:
        self.index = index
        self.vector_index = VectorIndex(index.database)
        self._database = index.database

    def find_hits(
        self, text: str, limit: int, course: str | None = None, use_embeddings: bool = True, offset: int = 0
    ) -> HitList:
        """The order of the hits depends on neither `limit` nor `offset`."""
        query = Query.from_text(text)
        notices = [f"Only the first {MAX_QUERY_LENGTH} characters were searched."] if query.is_truncated else []
        if not (query.words or query.phrases):
            return HitList(notices=[*notices, "The query has no word to search for."])
        course_prefix = course.rstrip("/") + "/" if course else ""
        ranker = Ranker(self._database, query)
        scores = ranker.rank_chapters(course_prefix, self._compute_similarities(query) if use_embeddings else None)
        leading_hits, trailing_hits = find_named_lectures(self._database, query, course_prefix)
        if not (leading_hits or trailing_hits):
            notices += _describe_absent_words(ranker.terms)

        end = offset + limit
        chapter_hits = self._create_hits(iter(scores), end + 1 - len(leading_hits), query, ranker.highlight_expression)
        hits = leading_hits + chapter_hits + trailing_hits
        return HitList(map(self._add_missing_title, hits[offset:end]), len(hits) > end, notices)

    def _compute_similarities(self, query: Query) -> Similarities | None:
        vector_ids, similarities = self.vector_index.compute_similarities(query.text)
        return (vector_ids, similarities) if len(vector_ids) else None

    def _create_hits(self, scores: Iterator[tuple[int, float]], count: int, query: Query, expression: str) -> list[Hit]:
        """At least `count`, if there are as many. It skips chapters that lack a phrase or have left the index."""
        hits: list[Hit] = []
        while batch := dict(islice(scores, max(count, RERANK_COUNT) - len(hits))):
            rows = self._read_marked_chapters(list(batch), expression)
            for chapter_id in filter(rows.__contains__, batch):
                video_id, chapter_index, row = rows[chapter_id]
                if not query.has_all_phrases(remove_markers(f"{row.title}\n{row.said}\n{row.shown}")):
                    continue
                passage = select_passage(row, query)
                score = batch[chapter_id]
                if len(hits) < RERANK_COUNT:
                    score += min(1, passage.quality.character_count / sum(map(len, query.words + query.phrases)))
                chapter = (video_id, chapter_index, remove_markers(row.title) or None, row.start_s)
                text, matches = extract_matches(passage.marked_text)
                hits.append(Hit(*chapter, passage.time_s, text, matches, round(score, 4), passage.source))
        return sorted(hits, key=lambda hit: -hit.score)

    def _read_marked_chapters(self, chapter_ids: list[int], expression: str) -> dict[int, tuple[str, int, ChapterRow]]:
        """By chapter id: the video id, the chapter's index, and its text with markers around the matches."""
        query = """
            with marked as materialized (
                select rowid as id, highlight(words, 0, ?1, ?2) as title, highlight(words, 1, ?1, ?2) as said,
                    highlight(words, 2, ?1, ?2) as shown
                from words(?3) where rowid in (select value from json_each(?4))
            ), texts as (
                select * from marked union all
                select rowid, title, said, shown from words
                where rowid in (select value from json_each(?4) except select id from marked)
            )
            select json_group_array(json_array(texts.id, video_id, chapter, start_s, starts, title, said, shown))
            from texts cross join chapters on chapters.id = texts.id cross join lectures using (key)
        """
        rows = self._database.fetch_json(query, MATCH_START, MATCH_END, expression, json.dumps(chapter_ids))
        return {
            chapter_id: (video_id, chapter_index, ChapterRow(start_s, *map(remove_token_separators, texts)))
            for chapter_id, video_id, chapter_index, start_s, *texts in rows
        }

    def _add_missing_title(self, hit: Hit) -> Hit:
        """A hit on a lecture's name shows its first chapter."""
        if hit.source != "name":
            return hit
        query = "select max(title) from chapters join words on words.rowid = id where key = ? and chapter = 0"
        title = self._database.fetch_value(query, hash_values(hit.video_id))
        return replace(hit, title=remove_token_separators(title) if title else None)


def _describe_absent_words(terms: list[Term]) -> list[str]:
    """In a script without spaces, a term is a bigram and may be no word."""
    words = [term.word for term in terms if not len(term.chapter_ids) and not UNSPACED_SCRIPT_PATTERN.search(term.word)]
    listed_words = ", ".join(f"“{word}”" for word in words[:MAX_LISTED_WORD_COUNT])
    if len(words) > MAX_LISTED_WORD_COUNT:
        listed_words += f" or {len(words) - MAX_LISTED_WORD_COUNT} more of the words"
    return [f"No chapter has {listed_words}."] if words else []
