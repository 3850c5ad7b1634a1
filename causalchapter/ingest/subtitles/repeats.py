"""Removes the text that a file shows more than once although it was spoken once."""

from dataclasses import replace
from itertools import pairwise
from statistics import median

from causalchapter.ingest.subtitles.cues import Cue
from causalchapter.text.words import split_words

#: Limits on the overlap between two consecutive cues.
MAX_REPEATED_LINES = 4
MIN_REPEATED_WORDS = 3
MAX_REPEATED_WORDS = 60
#: Two cues are contiguous if the gap between them is at most one video frame.
MAX_CONTIGUOUS_GAP_S = 0.05
#: A writer of highlighted cues may leave a gap at a pause between two words.
MAX_HIGHLIGHT_GAP_S = 3.0
#: A cue that lasts less than this fraction of the time that its text needs was not spoken in full.
MIN_SPOKEN_FRACTION = 0.7
DEFAULT_S_PER_CHARACTER = 1 / 15
#: Segment boundaries split many of a file's cues. With a lower fraction of repeated cues, they were spoken twice.
MIN_SPLIT_FRACTION = 0.03


def remove_repeats(cues: list[Cue]) -> list[Cue]:
    return _remove_repeated_words(_merge_continued_cues(_remove_repeated_lines(cues)))


def _merge_continued_cues(cues: list[Cue]) -> list[Cue]:
    """Merges the copies of a cue that highlight one word each, or that a stream's segment boundaries have split."""
    runs = _group_identical_cues(cues)
    min_s_per_character = _estimate_min_s_per_character(runs)
    merged_cues = []
    for run in runs:
        if len(run) > 1 and _is_continued(run, min_s_per_character):
            merged_cues.append(replace(run[0], end_s=max(cue.end_s for cue in run)))
        else:
            merged_cues += run
    return sorted(merged_cues, key=lambda cue: cue.start_s)


def _estimate_min_s_per_character(runs: list[list[Cue]]) -> float:
    """Returns the rate below which a repeated cue is only a part of its utterance."""
    repeated_runs = [run for run in runs if len(run) > 1]
    if len(repeated_runs) < MIN_SPLIT_FRACTION * len(runs):
        return 0
    rates = [_get_s_per_character(run[0]) for run in runs if len(run) == 1]
    threshold = MIN_SPOKEN_FRACTION * median(rates or [DEFAULT_S_PER_CHARACTER])
    continued_count = sum(_is_continued(run, threshold) for run in repeated_runs)
    # In a file that splits cues routinely, the parts of a cue that stays on screen for long are also merged.
    return 2 * threshold if continued_count >= max(5, len(repeated_runs) / 2) else threshold


def _group_identical_cues(cues: list[Cue]) -> list[list[Cue]]:
    """Returns runs of contiguous cues that have the same text and speaker, in order of their start."""
    runs = []
    last_runs: dict[tuple[tuple[str, ...], str], list[Cue]] = {}
    for index, cue in enumerate(cues):
        run = last_runs.get((cue.lines, cue.speaker))
        if run and _extends_run(run, cue, is_adjacent=run[-1] is cues[index - 1]):
            run.append(cue)
        else:
            last_runs[cue.lines, cue.speaker] = [cue]
            runs.append(last_runs[cue.lines, cue.speaker])
    return runs


def _extends_run(run: list[Cue], cue: Cue, is_adjacent: bool) -> bool:
    gap_s = cue.start_s - run[-1].end_s
    if cue.markup_hash == run[-1].markup_hash:
        return gap_s <= MAX_CONTIGUOUS_GAP_S if is_adjacent else abs(gap_s) <= MAX_CONTIGUOUS_GAP_S
    first_highlight = run[0].markup_hash or run[min(1, len(run) - 1)].markup_hash
    if cue.markup_hash and cue.markup_hash == first_highlight:  # The line is spoken again.
        return False
    max_gap_s = MAX_HIGHLIGHT_GAP_S if cue.markup_hash and run[-1].markup_hash else MAX_CONTIGUOUS_GAP_S
    return is_adjacent and gap_s <= max_gap_s


def _is_continued(run: list[Cue], min_s_per_character: float) -> bool:
    """Whether the cues of `run` show one utterance, and not a line that was spoken several times."""
    if len({cue.markup_hash for cue in run}) > 1:
        return True
    if len(split_words(" ".join(run[0].lines))) < 2:  # The duration of one word varies too much.
        return False
    has_overlap = any(cue.start_s < (previous.start_s + previous.end_s) / 2 for previous, cue in pairwise(run))
    has_same_end = run[0].end_s == run[-1].end_s
    return has_overlap or has_same_end or min(map(_get_s_per_character, run)) < min_s_per_character


def _get_s_per_character(cue: Cue) -> float:
    return (cue.end_s - cue.start_s) / max(1, sum(map(len, cue.lines)))


def _remove_repeated_lines(cues: list[Cue]) -> list[Cue]:
    """Roll-up subtitles repeat each line above the next one. Keeps the first occurrence."""
    repeat_counts = [_count_repeated_lines(previous.lines, cue.lines) for previous, cue in pairwise(cues)]
    scroll_count = sum(0 < count < len(cue.lines) for count, cue in zip(repeat_counts, cues[1:], strict=True))
    if scroll_count < len(cues) / 5:  # Not roll-up subtitles: a repeated line was spoken twice.
        return cues
    deduplicated = cues[:1]
    for repeat_count, cue in zip(repeat_counts, cues[1:], strict=True):
        if repeat_count < len(cue.lines):
            deduplicated.append(replace(cue, lines=cue.lines[repeat_count:]))
    return deduplicated


def _count_repeated_lines(previous_lines: tuple[str, ...], lines: tuple[str, ...]) -> int:
    """Returns the length of the longest suffix of `previous_lines` that is a prefix of `lines`."""
    max_count = min(len(previous_lines), len(lines), MAX_REPEATED_LINES)
    for count in range(max_count, 0, -1):
        if previous_lines[-count:] == lines[:count]:
            return count
    return 0


def _remove_repeated_words(cues: list[Cue]) -> list[Cue]:
    """Live subtitles grow or slide by a few words per cue. Keeps the first occurrence of each word."""
    cue_words = [" ".join(cue.lines).split() for cue in cues]
    repeat_counts = [_count_repeated_words(previous, words) for previous, words in pairwise(cue_words)]
    overlap_count = sum(0 < count < len(words) for count, words in zip(repeat_counts, cue_words[1:], strict=True))
    if overlap_count < max(3, 0.4 * len(cues)):
        return cues
    deduplicated = []
    for cue, words, repeat_count in zip(cues, cue_words, [0, *repeat_counts], strict=True):
        if new_words := words[repeat_count:]:
            deduplicated.append(replace(cue, lines=(" ".join(new_words),)))
    return deduplicated


def _count_repeated_words(previous_words: list[str], words: list[str]) -> int:
    """Returns the length of the longest suffix of `previous_words` that is a prefix of `words`."""
    min_count = min(len(previous_words), MIN_REPEATED_WORDS)
    max_count = min(len(previous_words), len(words), MAX_REPEATED_WORDS)
    for count in range(max_count, min_count - 1, -1):
        # Comparing the first word avoids most of the slicing.
        if previous_words[-count] == words[0] and previous_words[-count:] == words[:count]:
            return count
    return 0
