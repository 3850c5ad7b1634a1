"""Selects the sentences of a long chapter that go into the prompt."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from causalchapter.text.words import split_words

#: Lecturers announce a topic at its start, so this fraction of the token limit goes to the first sentences.
OPENING_FRACTION = 0.25
#: The factor by which a word's weight decays each time that a sentence with it is selected.
REPEAT_DECAY = 0.6
#: Added to each sentence's token count, so that fragments do not outrank complete sentences.
LENGTH_SMOOTHING_TOKENS = 8


def select_sentences(
    sentences: Sequence[str],
    lengths: Sequence[int],
    token_limit: int,
    lecture_counts: Mapping[str, int],
    lecture_sentence_count: int,
    opening_fraction: float = OPENING_FRACTION,
) -> list[int]:
    """The sorted indices of the first sentences, and of those that best cover the chapter's distinctive words.

    `lengths` are in tokens. `lecture_counts` is the `count_sentence_frequencies` of the whole lecture.
    """
    sentence_words = [sorted(set(split_words(sentence.casefold()))) for sentence in sentences]
    chapter_counts = Counter(word for words in sentence_words for word in words)
    weights = {
        word: _compute_word_weight(word, count, lecture_counts[word], lecture_sentence_count)
        for word, count in chapter_counts.items()
    }

    def build_heap_entry(index: int) -> tuple[float, float, int]:
        score = sum(weights[word] for word in sentence_words[index]) / (lengths[index] + LENGTH_SMOOTHING_TOKENS)
        tie_breaker = index * 0.618034 % 1  # The golden ratio spreads tied selections over the chapter.
        return -score, tie_breaker, index

    selected: list[int] = []
    token_count = 0
    for index, length in enumerate(lengths):
        if token_count >= opening_fraction * token_limit:
            break
        selected.append(index)
        token_count += length

    heap = sorted(map(build_heap_entry, range(len(selected), len(lengths))))
    while heap:  # Scores only decrease, so a sentence that still leads after it is rescored is the best.
        *_, index = heapq.heappop(heap)
        if token_count + lengths[index] > token_limit:
            continue
        entry = build_heap_entry(index)
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
            continue
        selected.append(index)
        token_count += lengths[index]
        for word in sentence_words[index]:
            weights[word] *= REPEAT_DECAY
    return sorted(selected)


def _compute_word_weight(word: str, chapter_count: int, lecture_count: int, lecture_sentence_count: int) -> float:
    """The counts are of the sentences that contain `word`."""
    tf_idf = math.log(chapter_count) * math.log(lecture_sentence_count / lecture_count)
    concentration = (chapter_count / lecture_count) ** 0.5
    length_weight = min(1, len(word.encode()) / 7) ** 2  # Short words are function words in most languages.
    return tf_idf * concentration * length_weight
