"""Prepares text and queries for SQLite's full-text search. A query is never interpreted as search syntax."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Self

from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN
from causalchapter.text.words import split_words

#: Combining marks (M*) are part of a token. Otherwise a Hindi word would be split into letters.
TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
#: In scripts without spaces each character is a token. This zero-width space separates them, and can be removed again.
TOKEN_SEPARATOR = "\u200b"
CONTROL_CHARACTER_PATTERN = re.compile(f"[\0-\x1f{TOKEN_SEPARATOR}]")
#: SQLite's `highlight` puts these around a match.
MATCH_START = "\x02"
MATCH_END = "\x03"
QUOTED_PHRASE_PATTERN = re.compile('["“„«]([^"“”„«»]+)["”“»]')
#: A hyphen, a possessive or contraction as in "Darwin's", or an elision as in "l'eau".
WORD_JOINER_PATTERN = re.compile(r"['’](?:[sdmt]|ll|re|ve)\b|\b(?:[cdjlmnst]|qu)['’](?=\w\w)|['’‘-]")
MAX_QUERY_LENGTH = 500
#: In a small archive, or in a language that few of its lectures have, frequency does not tell these from other words.
#: Those that are nouns or verbs in another of the languages, such as "die" and "son", are left out.
STOP_WORDS_TEXT = """
    a about after all also am an and any are as at be because been before being between both but by can could did didn
    do does doesn don each for from had has have he her his how i if in into is isn it its just me more my no not of on
    or our she should so some than that the their them then there these they this those through to too us very was we
    were what when where which while who whom whose why will with would you your
    aber als auch auf aus bei das dass dem den der des ein eine einem einen einer eines er es für ich im ist mit nach
    nicht oder sich sie sind über um und vom von warum welche wer wie wir wird wo zu zum zur
    au aux avec ce dans de du en est et il la le les ou pas pourquoi que qui sur un une
    al como cómo con del el las los para por qué se una y
"""
STOP_WORDS = frozenset(STOP_WORDS_TEXT.split())


def insert_token_separators(text: str) -> str:
    line = " ".join((text if text.isprintable() else CONTROL_CHARACTER_PATTERN.sub(" ", text)).split())
    return line if line.isascii() else UNSPACED_SCRIPT_PATTERN.sub(rf"{TOKEN_SEPARATOR}\g<0>{TOKEN_SEPARATOR}", line)


def remove_token_separators(text: str) -> str:
    return text.replace(TOKEN_SEPARATOR, "")


def split_search_words(text: str) -> list[str]:
    """In lower case, each one once."""
    words = dict.fromkeys(split_words(WORD_JOINER_PATTERN.sub(" ", text.lower())))
    return [word for word in words if has_word(word)]


def has_word(text: str) -> bool:
    return any(map(str.isalnum, text))


def quote_term(term: str) -> str:
    """As an FTS5 string, which matches the tokens of `term` in sequence."""
    return '"' + insert_token_separators(term).replace('"', '""') + '"'


@dataclass(frozen=True)
class Query:
    text: str
    #: The words outside quotation marks, which match in any inflection. Stop words are kept only if there is no other.
    words: list[str]
    #: The quoted phrases, which must occur verbatim.
    phrases: list[str]
    phrase_patterns: list[re.Pattern[str]]
    is_truncated: bool

    @classmethod
    def from_text(cls, text: str) -> Self:
        text = " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())
        is_truncated = len(text) > MAX_QUERY_LENGTH
        if is_truncated:
            text = re.sub(r" \S{0,40}$", "", text[: MAX_QUERY_LENGTH + 1])[:MAX_QUERY_LENGTH]
        phrases = [phrase.strip() for phrase in QUOTED_PHRASE_PATTERN.findall(text) if has_word(phrase)]
        all_words = split_search_words(QUOTED_PHRASE_PATTERN.sub(" ", text))
        words = [word for word in all_words if word not in STOP_WORDS]
        patterns = [_compile_phrase(phrase) for phrase in phrases]
        return cls(text, words if words or phrases else all_words, phrases, patterns, is_truncated)

    def has_all_phrases(self, text: str) -> bool:
        return all(pattern.search(text) for pattern in self.phrase_patterns)


def _compile_phrase(phrase: str) -> re.Pattern[str]:
    """Matches whole words, and ignores case."""
    pattern = r"\s+".join(re.sub("['’]", "['’]", re.escape(word)) for word in phrase.split())
    if not UNSPACED_SCRIPT_PATTERN.search(phrase):
        pattern = rf"(?<!\w){pattern}(?!\w)"
    return re.compile(pattern, re.IGNORECASE)
