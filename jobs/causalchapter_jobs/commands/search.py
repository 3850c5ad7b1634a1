"""The `search` command: finds chapters in an OUTPUT."""

import math
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any

from causalchapter.errors import InputError
from causalchapter.search.database import retry_after_reset
from causalchapter.search.hits import HitList
from causalchapter.search.index import IndexProgressCallback, SearchIndex
from causalchapter.search.query import Query
from causalchapter.search.searcher import Searcher
from causalchapter.settings import SearchSettings
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import validate_settings

#: Without `wait`, a search indexes words for this long, and embeds this many chapters at most.
INDEXING_TIMEOUT_S = 8.0
MAX_EMBEDDED_CHAPTER_COUNT = 500


def search(
    output: Location,
    query: str,
    *,
    progress: IndexProgressCallback | None = None,
    on_damage: Callable[[str, str], None] | None = None,
    **given: Any,
) -> HitList:
    """Return the best chapters first. The keywords are SearchSettings.

    `progress` is called while new lectures are indexed, and then while their chapters are embedded. `on_damage` is
    called with the video id and the message for each lecture that has a damaged file; by default, a warning is issued.
    An answer from an incomplete index comes with a warning too.
    """
    settings = validate_settings(SearchSettings, given)
    if not query.strip():
        raise InputError("the query is empty")
    with Runtime(), closing(SearchIndex(OutputStore.open_existing(open_filesystem(output)))) as index:
        searcher = Searcher(index)
        hits, damaged = retry_after_reset(
            lambda: (_update_and_search(searcher, query, settings, progress), index.list_damage())
        )
    for video_id, damage in damaged.items():
        if on_damage:
            on_damage(video_id, damage)
        else:
            warnings.warn(f"{video_id}: {damage}", stacklevel=2)
    if not hits.is_complete:
        warnings.warn(hits.notices[-1], stacklevel=2)
    return hits


def _update_and_search(
    searcher: Searcher, text: str, settings: SearchSettings, progress: IndexProgressCallback | None
) -> HitList:
    unindexed_count = searcher.index.update_words(progress, math.inf if settings.wait else INDEXING_TIMEOUT_S)
    query = Query.from_text(text)
    needs_embeddings = settings.meaning and bool(query.words) and not query.phrases
    vector_index = searcher.vector_index
    limit = math.inf if settings.wait else MAX_EMBEDDED_CHAPTER_COUNT
    # The model is worth loading only if most chapters have a vector, or all will have one soon.
    is_ready = not unindexed_count and vector_index.count_missing() <= max(limit, vector_index.count_embedded())
    use_embeddings = needs_embeddings and is_ready
    if use_embeddings:
        vector_index.embed_missing(progress, limit)

    hits = searcher.find_hits(text, settings.limit, settings.course, use_embeddings, settings.offset)
    hits.is_complete = not unindexed_count
    if unindexed_count:
        hits.notices.append(
            f"The answer is incomplete: the index still lacks {unindexed_count:,} of the lectures. "
            "Each search indexes more of them, and --wait indexes all."
        )
    elif needs_embeddings and (missing_count := vector_index.count_missing()):
        hits.notices.append(
            f"{missing_count:,} chapters were searched by their words only. "
            "To search by meaning too, embed them once with --wait, or leave `review` running."
        )
    return hits
