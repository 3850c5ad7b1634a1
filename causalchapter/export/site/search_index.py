"""An inverted index of chapters, in shards, so that a search downloads only the shards of its words.

`page/terms.js` splits a query as `split_terms` splits a text, and `page/search.js` reads the postings.
"""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np
from scipy.sparse import csr_array

from causalchapter.export.site.documents import SiteLecture

#: A shard of this many postings has about 100 KB.
SHARD_POSTING_COUNT = 20_000
#: A word in a title counts as this many occurrences.
TITLE_WEIGHT = 8
BM25_K1 = 1.2
BM25_B = 0.75
#: A posting is the gap from the previous chapter's number, times this, plus the term's weight in the chapter.
WEIGHT_LEVEL_COUNT = 32
#: Thai, Lao, kana and Han, which have no spaces between words.
UNSPACED_RUN_PATTERN = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")
DIACRITIC_PATTERN = re.compile("[\u0300-\u036f]")


class _SeparatorTable(dict[int, int]):
    """For `str.translate`: everything but letters, marks and numbers becomes a space."""

    def __missing__(self, code_point: int) -> int:
        self[code_point] = code_point if unicodedata.category(chr(code_point))[0] in "LMN" else ord(" ")
        return self[code_point]


SEPARATOR_TABLE = _SeparatorTable()


def split_terms(text: str) -> list[str]:
    """Ignores case and diacritics. In a script without spaces, each character starts a term of two characters."""
    if text.isascii():
        return text.lower().translate(SEPARATOR_TABLE).split()
    text = DIACRITIC_PATTERN.sub("", unicodedata.normalize("NFKD", text).lower())
    text = unicodedata.normalize("NFC", text).replace("ß", "ss").replace("ς", "σ").translate(SEPARATOR_TABLE)
    return UNSPACED_RUN_PATTERN.sub(_format_bigrams, text).split()


class SearchIndexBuilder:
    def __init__(self) -> None:
        self._term_ids: dict[str, int] = defaultdict(count().__next__)
        #: For each chapter, the ids of its terms and their counts.
        self._rows: list[tuple[np.ndarray, np.ndarray]] = []

    def add_lecture(self, lecture: SiteLecture) -> range:
        """Returns the row indices of its chapters. Its name counts as a title of its first chapter."""
        starts = [chapter.start_s for chapter in lecture.chapters[1:]]
        passages = [[chapter.summary] for chapter in lecture.chapters]
        for start_s, _, text in (*lecture.sentences, *lecture.slides):
            passages[bisect_right(starts, start_s)].append(text)

        first_row = len(self._rows)
        for index, chapter in enumerate(lecture.chapters):
            counts = Counter(split_terms(" ".join(passages[index])))
            counts.update(TITLE_WEIGHT * split_terms(chapter.title if index else f"{chapter.title} {lecture.name}"))
            term_ids = np.fromiter(map(self._term_ids.__getitem__, counts), np.int32, len(counts))
            self._rows.append((term_ids, np.fromiter(counts.values(), np.float32, len(counts))))
        return range(first_row, len(self._rows))

    def build_shards(self, row_order: list[int]) -> Iterator[dict[str, list[int]]]:
        """Yields the postings of consecutive ranges of terms. A chapter's number is its index in `row_order`."""
        if not self._term_ids:
            return
        # JavaScript compares strings by their UTF-16 code units.
        terms = sorted(self._term_ids, key=lambda term: term.encode("utf-16-be"))
        matrix = self._build_weight_matrix(row_order, terms).tocsc()
        shard_indices = matrix.indptr[:-1] // SHARD_POSTING_COUNT
        for first, last in pairwise([0, *np.flatnonzero(np.diff(shard_indices)) + 1, len(terms)]):
            rows = slice(matrix.indptr[first], matrix.indptr[last])
            offsets = matrix.indptr[first : last + 1] - rows.start
            numbers = matrix.indices[rows]
            gaps = np.diff(numbers, prepend=0)
            gaps[offsets[:-1]] = numbers[offsets[:-1]]
            postings = (gaps * WEIGHT_LEVEL_COUNT + matrix.data[rows]).tolist()
            spans = zip(terms[first:last], pairwise(offsets.tolist()), strict=True)
            yield {term: postings[start:end] for term, (start, end) in spans}

    def _build_weight_matrix(self, row_order: list[int], terms: list[str]) -> csr_array:
        """Returns [chapters, terms], with BM25's term-frequency factor as a level from 1."""
        columns_by_id = np.argsort([self._term_ids[term] for term in terms]).astype(np.int32)
        rows = [self._rows[index] for index in row_order]
        mean_length = np.mean([counts.sum() for _, counts in rows])

        def quantize_counts(counts: np.ndarray) -> np.ndarray:
            saturation = BM25_K1 * (1 - BM25_B + BM25_B * counts.sum() / mean_length)
            return np.ceil((WEIGHT_LEVEL_COUNT - 1) * (counts / (counts + saturation))).astype(np.uint8)

        weights = np.concatenate([quantize_counts(counts) for _, counts in rows])
        columns = np.concatenate([columns_by_id[term_ids] for term_ids, _ in rows])
        row_offsets = np.cumsum([0, *(len(term_ids) for term_ids, _ in rows)], dtype=np.int32)
        return csr_array((weights, columns, row_offsets), shape=(len(rows), len(terms)))


def _format_bigrams(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[index : index + 2] for index in range(len(run)))} "
