"""Measures how often a search leads to the right time, with reference titles as the queries.

    python -m benchmarks.finding OUTPUT REFERENCES [UNRELATED]

A hit is correct if its time lies in the reference chapter, or at most TOLERANCE_S before it.
UNRELATED is a file with a query on each line, none of which should get a hit.
"""

import sqlite3
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.labels.reader import read_all_labels
from causalchapter.records.chapter import Chapter
from causalchapter.search.index import SearchIndex
from causalchapter.search.query import quote_term, split_search_words
from causalchapter.search.searcher import Searcher
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore

TOP_K = 5
PAGE_SIZE = 20
TOLERANCE_S = 30
#: Quotation marks would make part of a title a required phrase.
QUOTE_REMOVAL_TABLE = str.maketrans("", "", '"“”')


class Position(NamedTuple):
    video_id: str
    time_s: float


SearchMethod = Callable[[str], list[Position]]


def create_keyword_baseline(store: OutputStore) -> SearchMethod:
    """BM25 over the transcripts' sentences, which needs no chapters."""
    connection = sqlite3.connect(":memory:")
    connection.execute(
        "create virtual table sentences using fts5 (text, video_id unindexed, time unindexed, tokenize = porter)"
    )
    for video_id in store.read_predicted_chapters():
        rows = ((unit.text, video_id, unit.start_s) for unit in store.read_transcript(video_id))
        connection.executemany("insert into sentences values (?, ?, ?)", rows)

    def search_sentences(text: str) -> list[Position]:
        query = "select video_id, time from sentences where sentences match ? order by rank limit ?"
        expression = " OR ".join(map(quote_term, split_search_words(text)))
        return [Position(*row) for row in connection.execute(query, (expression, PAGE_SIZE))]

    return search_sentences


def search_chapters(searcher: Searcher, text: str, use_embeddings: bool) -> list[Position]:
    hits = searcher.find_hits(text, PAGE_SIZE, use_embeddings=use_embeddings)
    return [Position(hit.video_id, hit.time_s) for hit in hits]


def judge_hits(method: SearchMethod, video_id: str, reference: Chapter) -> list[bool]:
    """For each hit of the reference's title, whether it is correct."""
    positions = method((reference.title or "").translate(QUOTE_REMOVAL_TABLE))
    return [
        position.video_id == video_id and reference.start_s - TOLERANCE_S <= position.time_s < reference.end_s
        for position in positions
    ]


def main(output: str, references_uri: str, unrelated_path: str | None = None) -> None:
    store = OutputStore.open_existing(open_filesystem(output))
    archive = scan_archive(references_uri)
    predictions = store.read_predicted_chapters()
    labels = read_all_labels(archive.filesystem, archive.lectures, False)
    references = [
        (video_id, reference)
        for video_id, chapters in predictions.items()
        for reference in labels[video_id].to_chapters(chapters[-1].end_s)
        if reference.title
    ]
    searcher = Searcher(SearchIndex(store))
    searcher.index.update_words()
    searcher.vector_index.embed_missing()
    methods: dict[str, SearchMethod] = {
        "Plain keywords": create_keyword_baseline(store),
        "`--no-meaning`": partial(search_chapters, searcher, use_embeddings=False),
        "`search`": partial(search_chapters, searcher, use_embeddings=True),
    }

    print(f"{len(references)} titles of {len(predictions)} lectures\n")
    unrelated_queries = Path(unrelated_path).read_text().splitlines() if unrelated_path else []
    print(f"| Method | First | In the top {TOP_K} | In the top {PAGE_SIZE} | Hits | Unrelated queries with a hit |")
    print("|---|---|---|---|---|---|")
    for name, method in methods.items():
        judgements = [judge_hits(method, video_id, reference) for video_id, reference in references]
        cells = [f"{mean(any(judgement[:rank]) for judgement in judgements):.1%}" for rank in (1, TOP_K, PAGE_SIZE)]
        cells.append(f"{mean(map(len, judgements)):.1f}")
        cells.append(f"{sum(bool(method(query)) for query in unrelated_queries)} of {len(unrelated_queries)}")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
