"""Builds tracks of sentences from cues, one track for each language in them."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby

from causalchapter.errors import InputError
from causalchapter.ingest.subtitles.cleaning import extract_phrases
from causalchapter.ingest.subtitles.cues import Cue
from causalchapter.ingest.subtitles.sentences import split_sentences
from causalchapter.ingest.subtitles.speakers import is_label_line
from causalchapter.records.transcript import Track, Unit
from causalchapter.text.language import detect_language
from causalchapter.text.words import split_words

#: Language detection is unreliable with fewer cues.
MIN_CUE_COUNT = 4
MAX_SAMPLED_CUE_COUNT = 400
#: Of a larger group of cues with identical times, only the first is kept.
MAX_MERGED_CUE_COUNT = 4
#: These bound the memory of the later stages. 48 hours of speech have about 30,000 sentences and 2.5 MiB.
MAX_SENTENCE_COUNT = 100_000
MAX_TRANSCRIPT_BYTES = 8 << 20


def build_tracks(name: str, cues: list[Cue]) -> list[Track]:
    """Returns an empty list if the cues contain no speech."""
    tracks = []
    for track_cues in _split_languages_by_style(cues) or _split_languages_by_line(cues) or [cues]:
        if phrases := extract_phrases(track_cues):
            language = detect_language([phrase.text for phrase in phrases])
            end_s = max(cue.end_s for cue in track_cues)
            _check_text_size(phrases)
            sentences = split_sentences(phrases, language)
            check_transcript_size(sentences)
            tracks.append(Track(name, sentences, language, end_s))
    return tracks


def check_transcript_size(sentences: list[Unit]) -> None:
    if len(sentences) > MAX_SENTENCE_COUNT:
        raise InputError(f"{len(sentences):,} sentences exceed the limit of {MAX_SENTENCE_COUNT:,} for a transcript")
    _check_text_size(sentences)


def _check_text_size(units: list[Unit]) -> None:
    if sum(len(unit.text.encode()) for unit in units) > MAX_TRANSCRIPT_BYTES:
        raise InputError(f"more text than the limit of {MAX_TRANSCRIPT_BYTES >> 20} MiB for a transcript")


def _split_languages_by_style(cues: list[Cue]) -> list[list[Cue]]:
    """Splits a bilingual file that has one style per language. Returns [] for any other file."""
    cues_by_style = defaultdict(list)
    for cue in cues:
        cues_by_style[cue.track].append(cue)
    # Rare styles are used for signs and credits.
    groups = [group for group in cues_by_style.values() if len(group) >= len(cues) / 8]
    return groups if len(groups) > 1 and _are_translations(groups[0], groups[1]) else []


def _split_languages_by_line(cues: list[Cue]) -> list[list[Cue]]:
    """Splits a bilingual file that shows one language above the other. Returns [] for any other file."""
    merged_cues = _merge_simultaneous_cues(cues)
    multiline_cues = [cue for cue in merged_cues if len(cue.lines) > 1 and not is_label_line(cue.lines[0])]
    if len(multiline_cues) < 0.8 * len(merged_cues):
        return []
    upper_cues = [replace(cue, lines=cue.lines[: len(cue.lines) // 2]) for cue in multiline_cues]
    lower_cues = [replace(cue, lines=cue.lines[len(cue.lines) // 2 :]) for cue in multiline_cues]
    return [upper_cues, lower_cues] if _are_translations(upper_cues, lower_cues) else []


def _merge_simultaneous_cues(cues: list[Cue]) -> list[Cue]:
    merged_cues = []
    for _, group in groupby(cues, key=lambda cue: (cue.start_s, cue.end_s)):
        simultaneous = list(group)
        merged = simultaneous[0]
        if 1 < len(simultaneous) <= MAX_MERGED_CUE_COUNT:
            merged = replace(merged, lines=tuple(line for cue in simultaneous for line in cue.lines))
        merged_cues.append(merged)
    return merged_cues


def _are_translations(first: list[Cue], second: list[Cue]) -> bool:
    """Whether the two overlap in time and are in different languages."""
    if min(len(first), len(second)) < MIN_CUE_COUNT:
        return False
    union_s = max(first[-1].end_s, second[-1].end_s) - min(first[0].start_s, second[0].start_s)
    overlap_s = min(first[-1].end_s, second[-1].end_s) - max(first[0].start_s, second[0].start_s)
    if overlap_s < union_s / 2:
        return False

    first_texts = _sample_texts(first)
    second_texts = _sample_texts(second)
    first_words = split_words(" ".join(first_texts))
    second_vocabulary = set(split_words(" ".join(second_texts)))
    common_word_count = sum(word in second_vocabulary for word in first_words)
    # The detector confuses closely related languages, so the two must also have few words in common.
    return common_word_count < 0.3 * len(first_words) and detect_language(first_texts) != detect_language(second_texts)


def _sample_texts(cues: list[Cue]) -> list[str]:
    return [" ".join(cue.lines).casefold() for cue in cues[:MAX_SAMPLED_CUE_COUNT]]
