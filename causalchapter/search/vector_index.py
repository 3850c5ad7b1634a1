"""Embeds each chapter in the index, and computes its similarity to a query."""

import math
import sqlite3
import threading
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from causalchapter.search.database import IndexDatabase, IndexResetError
from causalchapter.search.index import IndexProgressCallback
from causalchapter.search.query import remove_token_separators
from causalchapter.text.words import split_words
from causalchapter.titling.key_phrases import count_sentence_frequencies
from causalchapter.titling.sentence_selection import select_sentences

if TYPE_CHECKING:
    from causalchapter.nn.text_embedder import TextEmbedder

#: The embedding model reads a chapter's title and this many of its words.
EXCERPT_WORD_COUNT = 80
#: In chapters. A batch is extended to whole lectures.
EMBEDDING_BATCH_SIZE = 16
#: Embeddings have unit length. A stored one whose squared length differs by more than this is corrupt.
NORM_TOLERANCE = 0.02


class ChapterText(NamedTuple):
    title: str
    sentences: list[str]


class VectorIndex:
    def __init__(self, database: IndexDatabase) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._clear_cache()

    @cached_property
    def embedder(self) -> "TextEmbedder":
        from causalchapter.nn.text_embedder import TextEmbedder

        return TextEmbedder.load("cpu")  # A job may hold the GPU.

    @property
    def is_loaded(self) -> bool:
        return "embedder" in vars(self)

    def count_missing(self) -> int:
        return self._database.fetch_value("select count(*) from chapters where vector_id is null")

    def count_embedded(self) -> int:
        return self._database.fetch_value("select count(vector_id) from chapters")

    def embed_missing(self, progress: IndexProgressCallback | None = None, limit: float = math.inf) -> None:
        """Stops after the batch that reaches `limit` chapters."""
        total_count = int(min(self.count_missing(), limit))
        embedded_count = 0
        while embedded_count < limit and (batch_size := self.embed_next_batch()):
            embedded_count += batch_size
            if progress:
                progress(embedded_count, max(embedded_count, total_count))

    def embed_next_batch(self) -> int:
        """Returns the number of embedded chapters."""
        query = """
            select id, key, vector_id, title, iif(said = '', shown, said) from chapters join words on words.rowid = id
            where key in (select key from chapters where vector_id is null limit ?) order by key, id
        """
        generation = self._database.generation
        excerpts = {}
        for _, group in groupby(self._database.fetch_rows(query, EMBEDDING_BATCH_SIZE), key=lambda row: row[1]):
            rows = list(group)
            chapters = [
                ChapterText(remove_token_separators(title), remove_token_separators(text).splitlines())
                for *_, title, text in rows
            ]
            for (chapter_id, _, vector_id, *_), excerpt in zip(rows, _build_excerpts(chapters), strict=True):
                if vector_id is None:
                    excerpts[chapter_id] = excerpt
        if excerpts:
            vectors = self.embedder(list(excerpts.values()))
            with self._database.open_transaction() as connection:
                if generation == self._database.generation:
                    insert_vectors(connection, list(excerpts), vectors)
        return len(excerpts)

    def compute_similarities(self, query: str) -> tuple[np.ndarray, np.ndarray]:
        """Vector ids, ascending, and their cosine similarities. Some of the vectors may belong to no chapter."""
        with self._lock:
            self._load_new_vectors()
            ids = self._ids
            vectors = self._vectors
        if not len(ids):
            return ids, np.zeros(0)
        return ids, np.einsum("nd,d->n", vectors, self.embedder([query])[0])

    def _clear_cache(self) -> None:
        self._generation = self._database.generation
        self._ids = np.zeros(0, int)
        #: [vectors, D]
        self._vectors = np.zeros((0, 0), np.float32)

    def _load_new_vectors(self) -> None:
        if self._generation != self._database.generation:
            self._clear_cache()
        last_id = int(self._ids.max(initial=0))
        rows = self._database.fetch_rows("select id, vector from vectors where id > ? order by id", last_id)
        if not rows:
            return
        new_vectors = _decode_vectors([blob for _, blob in rows])
        if new_vectors is None:  # SQLite's integrity check does not cover the bytes of a blob.
            self._database.delete()
            raise IndexResetError(f"{self._database.path} has a corrupt vector")
        self._vectors = np.concatenate([self._vectors.reshape(-1, new_vectors.shape[1]), new_vectors])
        self._ids = np.concatenate([self._ids, [vector_id for vector_id, _ in rows]])


def insert_vectors(connection: sqlite3.Connection, chapter_ids: list[int], vectors: np.ndarray) -> None:
    """`vectors` is [chapters, D]. Chapters that have left the index are skipped."""
    connection.executemany(
        "insert or ignore into vectors select null, text_hash, ? from chapters where id = ?",
        zip((vector.tobytes() for vector in vectors.astype(np.float16)), chapter_ids, strict=True),
    )
    connection.executemany(
        "update chapters set vector_id = (select id from vectors where text_hash = chapters.text_hash) where id = ?",
        zip(chapter_ids, strict=True),
    )


def _decode_vectors(blobs: list[bytes]) -> np.ndarray | None:
    """[blobs, D], or None if any of them is corrupt."""
    try:
        vectors = np.frombuffer(b"".join(blobs), np.float16).reshape(len(blobs), -1).astype(np.float32)
    except (TypeError, ValueError):
        return None
    squared_norms = np.einsum("nd,nd->n", vectors, vectors)
    return vectors if np.all(abs(squared_norms - 1) <= NORM_TOLERANCE) else None


def _build_excerpts(chapters: list[ChapterText]) -> list[str]:
    """Each chapter's title, followed by the sentences that distinguish it from the rest of the lecture."""
    all_sentences = [sentence for chapter in chapters for sentence in chapter.sentences]
    frequencies = count_sentence_frequencies(all_sentences)
    excerpts = []
    for title, sentences in chapters:
        parts = [f"{title}." if title else ""]
        if sentences:
            word_counts = [len(split_words(sentence)) for sentence in sentences]
            indices = select_sentences(
                sentences, word_counts, EXCERPT_WORD_COUNT, frequencies, len(all_sentences), opening_fraction=0
            )
            parts += [sentences[index] for index in indices]
        excerpts.append(" ".join(parts))
    return excerpts
