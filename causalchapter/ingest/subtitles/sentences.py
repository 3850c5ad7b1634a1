"""Regroups phrases, which end wherever a cue ends, into sentences of bounded length."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

import sentencex

from causalchapter.records.transcript import Unit
from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

#: In UTF-8, which makes scripts comparable: about 55 English words, or 100 Han characters.
MAX_SENTENCE_BYTES = 300
#: A longer sentence is split into chunks of about this size, that of a typical sentence.
CHUNK_BYTES = 130
#: sentencex reads one block at a time, so an unbalanced quotation mark affects one block and not the whole lecture.
BLOCK_CHARACTERS = 8 * MAX_SENTENCE_BYTES
MAX_PAUSE_S = 3.0
#: A phrase that lasts MIN_CUE_OVERRUN_S longer than slow speech would is followed by a break.
MIN_BYTES_PER_SECOND = 8
MIN_CUE_OVERRUN_S = 180.0
#: As in "www.Example.org" or "Math.PI", which sentencex splits into two sentences.
INTRAWORD_PERIOD_PATTERN = re.compile(r"[A-Za-z]\.[A-Za-z]")
SENTENCE_END_PATTERN = re.compile(r"[.?!]\S? |[。？！]")
CLAUSE_END_PATTERN = re.compile(r"[,;:] |[，、；]")
SPACE_PATTERN = re.compile(" ")


def split_sentences(phrases: list[Unit], language: str) -> list[Unit]:
    """Times within a phrase are interpolated by character offset."""
    passages = _group_passages(list(map(_trim_trailing_silence, phrases)))
    return [sentence for passage in passages for sentence in _split_passage(passage, language)]


def _trim_trailing_silence(phrase: Unit) -> Unit:
    """In some formats, a cue ends only when the next starts, even after a break."""
    speech_end_s = phrase.start_s + len(phrase.text.encode()) / MIN_BYTES_PER_SECOND
    return replace(phrase, end_s=round(speech_end_s, 3)) if phrase.end_s - speech_end_s >= MIN_CUE_OVERRUN_S else phrase


def _group_passages(phrases: list[Unit]) -> Iterator[list[Unit]]:
    """Yields runs of phrases that end at a long pause or a cut in the recording. No sentence spans two runs."""
    start_index = 0
    for index, (previous, phrase) in enumerate(pairwise(phrases), start=1):
        if phrase.resumed or phrase.start_s - previous.end_s > MAX_PAUSE_S:
            yield phrases[start_index:index]
            start_index = index
    if phrases:
        yield phrases[start_index:]


def _split_passage(phrases: list[Unit], language: str) -> Iterator[Unit]:
    fragments = [phrase.text + ("" if UNSPACED_SCRIPT_PATTERN.match(phrase.text[-1]) else " ") for phrase in phrases]
    text = "".join(fragments)
    phrase_offsets = [0, *accumulate(map(len, fragments))]

    def interpolate_time(offset: int, phrase_index: int) -> float:
        phrase = phrases[phrase_index]
        fraction = min(1, (offset - phrase_offsets[phrase_index]) / len(phrase.text))
        return round(phrase.start_s + fraction * (phrase.end_s - phrase.start_s), 3)

    start_s = 0.0
    for start, end in pairwise(_find_unit_offsets(text, phrase_offsets, language)):
        if sentence := text[start:end].strip():
            # Simultaneous cues would otherwise give a later sentence an earlier start.
            start_s = max(start_s, interpolate_time(start, bisect_right(phrase_offsets, start) - 1))
            end_s = max(start_s, interpolate_time(end, bisect_left(phrase_offsets, end) - 1))
            yield Unit(start_s, end_s, sentence, resumed=start == 0 and phrases[0].resumed)


def _find_unit_offsets(text: str, phrase_offsets: list[int], language: str) -> Iterator[int]:
    """Yields the offset of each unit, then len(text). Sentences over MAX_SENTENCE_BYTES become several units."""
    yield 0
    for start, end in pairwise(_find_sentence_offsets(text, phrase_offsets, language)):
        byte_count = len(text[start:end].encode())
        if byte_count > MAX_SENTENCE_BYTES:
            chunk_count = round(byte_count / CHUNK_BYTES)
            chunk_length = (end - start) / chunk_count
            for chunk_index in range(1, chunk_count):
                target = round(start + chunk_index * chunk_length)
                yield _find_split_offset(text, phrase_offsets, target, radius=int(chunk_length / 3))
        yield end


def _find_sentence_offsets(text: str, phrase_offsets: list[int], language: str) -> list[int]:
    """Returns the offset of each sentence, then len(text)."""
    offsets = [0]
    while offsets[-1] < len(text):
        block_start = offsets[-1]
        block_end = min(block_start + BLOCK_CHARACTERS, len(text))
        sentences = sentencex.get_sentence_boundaries(language, text[block_start:block_end])
        # The end of the block may have truncated its last sentence.
        ends = [block_start + sentence["end_index"] for sentence in sentences[:-1]]
        ends = [end for end in ends if end > block_start and not INTRAWORD_PERIOD_PATTERN.match(text, end - 2)]
        offsets += ends
        if block_end == len(text):
            offsets.append(block_end)
        elif not ends:
            offsets.append(_find_split_offset(text, phrase_offsets, block_end - 100, radius=100))
    return offsets


def _find_split_offset(text: str, phrase_offsets: list[int], target: int, radius: int) -> int:
    """Returns an offset within `radius` of `target`: after punctuation, else between phrases, else between words."""
    start = target - radius
    end = target + radius

    def find_match_ends(pattern: re.Pattern[str]) -> list[int]:
        return [start + match.end() for match in pattern.finditer(text[start:end])]

    offsets = (
        find_match_ends(SENTENCE_END_PATTERN)
        or find_match_ends(CLAUSE_END_PATTERN)
        or phrase_offsets[bisect_left(phrase_offsets, start) : bisect_left(phrase_offsets, end)]
        or find_match_ends(SPACE_PATTERN)
    )
    return min(offsets, key=lambda offset: abs(offset - target), default=target)
