"""Joins the cues of a file that has one cue for each word, or for each of a recognizer's subword tokens."""

import re
from dataclasses import replace

from causalchapter.ingest.subtitles.cues import Cue
from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

#: Bounds a joined cue, for a bracket that is never closed or a script without spaces.
MAX_JOINED_CHARACTERS = 60
MAX_JOINED_GAP_S = 1.0
MAX_UNSPACED_TOKEN_CHARACTERS = 4
CLOSING_PUNCTUATION_PATTERN = re.compile(r"[.,;:?!…。，？！]+")
OPEN_BRACKET_PATTERN = re.compile(r"[\[(][^\])]*$")
#: Alone in a cue, a word that starts with one of these would be classified as a sound tag or a turn marker.
ANNOTATION_PREFIXES = ("[", "(", ">>", "-")


def join_tokens(cues: list[Cue]) -> list[Cue]:
    """Makes whole words of tokens, and one cue of a bracketed phrase. Returns the `cues` of other files unchanged."""
    if sum(map(_is_single_token, cues)) <= 0.8 * len(cues):
        return cues
    # Whisper's tokenizer marks the first token of a word with a leading space.
    min_indent = min(cue.indent for cue in cues)
    has_subwords = sum(cue.indent > min_indent for cue in cues) >= len(cues) / 4
    joined_cues = cues[:1]
    for cue in cues[1:]:
        previous = joined_cues[-1]
        separator = _select_separator(previous, cue, is_subword=has_subwords and cue.indent == min_indent)
        if separator is None:
            joined_cues.append(cue)
        else:
            lines = (*previous.lines[:-1], previous.lines[-1] + separator + cue.lines[0], *cue.lines[1:])
            joined_cues[-1] = replace(previous, end_s=max(previous.end_s, cue.end_s), lines=lines)
    return joined_cues


def _is_single_token(cue: Cue) -> bool:
    text = " ".join(cue.lines)
    return " " not in text and not (len(text) > MAX_UNSPACED_TOKEN_CHARACTERS and UNSPACED_SCRIPT_PATTERN.search(text))


def _select_separator(previous: Cue, cue: Cue, is_subword: bool) -> str | None:
    """Returns the text to put between the two cues, or None if they stay apart."""
    previous_text = previous.lines[-1]
    text = cue.lines[0]
    if len(previous_text) > MAX_JOINED_CHARACTERS or len(previous.lines) > 1 or previous.track != cue.track:
        return None
    if CLOSING_PUNCTUATION_PATTERN.fullmatch(text):
        return ""
    if cue.start_s - previous.end_s > MAX_JOINED_GAP_S:
        return None
    if is_subword:
        return ""
    is_in_sentence = text.startswith(ANNOTATION_PREFIXES) and not previous_text.endswith(tuple(".?!])。？！"))
    return " " if is_in_sentence or OPEN_BRACKET_PATTERN.search(previous_text) else None
