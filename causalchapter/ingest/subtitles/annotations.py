"""Removes what subtitlers add to speech: sound tags, editorial notes and turn markers.

Lectures use the same characters for speech, as in "[HCl]", "(music theory)" and "x >> n". Bracketed text is therefore
kept unless its vocabulary or its position identifies it as an annotation.
"""

import re
from dataclasses import replace

from causalchapter.ingest.subtitles.cues import Cue

#: Annotations in any position: music notes, 3Play's marks for uncertain words, YouTube's mask for profanity, the
#: special tokens and speaker ids of recognizers, and editorial notes.
UNAMBIGUOUS_PATTERN = re.compile(
    r"[♪♫]+|\[\? | \?\]|\[ __ \]|\[_[A-Z]+_\d*\]"
    r"|(?i:[\[(]speaker[ _]?(?:\d+|\?|turn)[\])]:?|\[(?:correction|addition|clarification|note)[:;][^\[\]]{0,200}\])"
)
BRACKET_PATTERN = re.compile(
    r"(?<![a-zA-Z0-9_\]])\[(?P<square>[^\[\]]{1,80})\]:?|(?<![a-zA-Z0-9_])[(（](?P<round>[^()（）]{1,60})[)）]"
)
#: Digits and operators indicate a formula. So does a charge, as in "OH-".
FORMULA_PATTERN = re.compile(r"[\d=+*^<>|\\()−]|-(?!\w)|[a-z][A-Z]|\b[A-Z]{2,}[a-z]")
WORD_PATTERN = re.compile(r"[^\s_/,.:;!?…-]+")
SENTENCE_END_PATTERN = re.compile(r"(?:[.?!…。？！♪][\"”')\]]?|--|—|>>|(?:^|\n)-)\s*$")
#: A dash or ">>" is an operator if a number or a variable follows it.
TURN_MARKER_PATTERN = re.compile(
    r"^(?:-(?= |$)|>{2,})(?! ?(?:\d|[b-hj-xz]\b))"
    r"|(?:(?<=[.?!…—])|(?<=--)) ?>{2,}|(?<=[\"”]) >{2,}"
    r"| >{2,}(?= ?[A-Z][\w .]{1,30}:)"
)
MAX_TAG_WORDS = 8
#: The limit for a tag that is identified by its position alone.
MAX_UNKNOWN_TAG_WORDS = 4
SOUND_WORD_PATTERN = re.compile(
    r"(?:laugh|cough|sigh|gasp|groan|clap|cheer|sob|scream|sniff|beep|murmur|chatter|slam|bark|grunt|yawn|squeak)"
    r"(?:s|[bmp]?ing|ter)?|(?:chuckl|giggl|sneez|mumbl|rustl|whistl|gestur|chim)(?:es?|ing)|applau\w+"
    r"|music|silence|crosstalk|inaudible|unintelligible|indistinct|crying|singing|ringing|throat"
    r"|musi(?:k|que|ca)|música|muziek|rires|risas|risos|aplausos|lacht|lachen|gelächter|музыка|смех|аплодисменты"
    r"|音楽|音乐|音樂|拍手|掌声|笑声?|음악|박수|웃음"
)
#: These words identify a tag in square brackets. In parentheses they must accompany a sound word.
CONTEXT_WORD_PATTERN = re.compile(
    r"audio|video|playback|noises?|sounds?|unclear|pause|sings|rings|clears|clicking|conversation|voices|foreign|sic"
    r"|points|pointing|draws|drawing|writing|audience|students?|crowd|background|plays|playing"
)
MODIFIER_PATTERN = re.compile(
    r"\w+ly|and|all|both|class|soft|loud|light|gentle|upbeat|dramatic|theme|intro|outro|phone|bell|door|dog|continues"
    r"|fades|stops|ends|question|comment|response|\w+'s"
)
#: A clause with a pronoun or a copula is an aside that was spoken.
CLAUSE_WORD_PATTERN = re.compile(
    r"(?:i|you|we|he|she|it|they|this|that|there|which|who|what)(?:['’]\w+)?|is|are|was|were|so|or|not|says?|[ivx]+"
)


def remove_annotations(cues: list[Cue]) -> list[Cue]:
    cleaned_cues = []
    known_tags: set[str] = set()
    previous_text = ""
    for cue in cues:
        text = clean_text("\n".join(cue.lines), previous_text, known_tags)
        cleaned_cues.append(replace(cue, lines=tuple(filter(None, text.split("\n")))))
        previous_text = text or previous_text
    return cleaned_cues


def clean_text(text: str, previous_text: str, known_tags: set[str]) -> str:
    """Adds the tags that their position identifies to `known_tags`, so that they are recognized when they recur."""

    def replace_tag(match: re.Match[str]) -> str:
        content = match["square"] or match["round"]
        words = WORD_PATTERN.findall(content.casefold())
        if not words or len(words) > MAX_TAG_WORDS or FORMULA_PATTERN.search(content):
            return match[0]
        if _has_sound_vocabulary(words, is_square=bool(match["square"])):
            return " "
        if _is_tag_by_position(match, words, previous_text, content in known_tags):
            known_tags.add(content)
            return " "
        return match[0]

    text = BRACKET_PATTERN.sub(replace_tag, UNAMBIGUOUS_PATTERN.sub(" ", text))
    return "\n".join(TURN_MARKER_PATTERN.sub(" ", " ".join(line.split())).strip() for line in text.split("\n")).strip()


def _has_sound_vocabulary(words: list[str], is_square: bool) -> bool:
    if any(map(CLAUSE_WORD_PATTERN.fullmatch, words[:-1])):
        return False
    other_words = [word for word in words if not SOUND_WORD_PATTERN.fullmatch(word)]
    has_sound_word = len(other_words) < len(words)
    if is_square:
        # "[points to slide]" and "[side conversation]", but not "[speed of sound]" or "[the students]".
        head_words = words if len(words) == 2 and words[0] not in ("the", "a") else words[:1]
        return has_sound_word or any(map(CONTEXT_WORD_PATTERN.fullmatch, head_words))
    return has_sound_word and all(
        CONTEXT_WORD_PATTERN.fullmatch(word) or MODIFIER_PATTERN.fullmatch(word) for word in other_words
    )


def _is_tag_by_position(match: re.Match[str], words: list[str], previous_text: str, is_known: bool) -> bool:
    """Whether `match` is a short phrase outside any sentence: a cue of its own, or between two sentences."""
    is_symbol = all(len(word) < 3 and word.isascii() for word in words) or len("".join(words)) < 2
    has_punctuation = match[0].rstrip(":")[-2] in ".?!,"
    is_clause = len(words) > MAX_UNKNOWN_TAG_WORDS or any(map(CLAUSE_WORD_PATTERN.fullmatch, words))
    is_uppercase_phrase = len(words) > 1 and match[0].isupper()
    if is_symbol or has_punctuation or (is_clause and not is_uppercase_phrase):
        return False
    # The slices bound the cost of each match in a long cue.
    before = match.string[max(0, match.start() - 8) : match.start()].strip()
    after = match.string[match.end() : match.end() + 8].strip()
    is_whole_cue = not before.strip("->") and not after
    context = before or previous_text[-8:]
    follows_sentence = not context or bool(SENTENCE_END_PATTERN.search(context))
    is_between_sentences = follows_sentence and not after[:1].islower() and not after.startswith(tuple("=+<,./"))
    if match["square"]:
        is_acronym = len(words) == 1 and match["square"].isupper() and len(words[0]) <= 4
        is_label = (match[0].endswith(":") or is_known) and (follows_sentence or not before)
        return is_whole_cue or (not is_acronym and (is_between_sentences or is_label))
    describes_sound = any(SOUND_WORD_PATTERN.fullmatch(word) or word.endswith("ing") for word in words)
    if is_whole_cue:
        return follows_sentence or describes_sound
    return is_between_sentences and describes_sound and bool(after)
