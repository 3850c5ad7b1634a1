"""Finds the phrases that distinguish a chapter from the rest of its lecture, in any script and with no model."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN
from causalchapter.text.words import split_words
from causalchapter.titling.casing import NOUN_CAPITALIZING_LANGUAGES

#: No phrase crosses punctuation, other than a hyphen or an apostrophe within a word.
CLAUSE_END_PATTERN = re.compile(r"[!-&(-*,./:-@\[-`{-~¡¿«»“”„…–—、。，！？：；「」（）،؟।]+| - ")
MAX_PHRASE_WORDS = 4
MAX_PHRASE_CHARACTERS = 6
#: A shorter word is a function word in most languages, so it cannot begin or end a phrase.
MIN_EDGE_LETTERS = 4
#: A phrase replaces a part of itself if it accounts for this fraction of the part's occurrences.
MIN_COVERAGE = 0.5
#: Speakers announce a topic at its start, so a phrase in this first fraction of a chapter scores higher.
OPENING_FRACTION = 0.2
OPENING_BONUS = 1.5
#: The Chinese particles and the hiragana, which cannot begin or end a phrase.
PARTICLES = frozenset("的了是在和与就这那个我你们它也都很把被") | frozenset(map(chr, range(0x3041, 0x3097)))
ENGLISH_STOP_WORDS = frozenset(
    """about actually after again also always another anything basically because been before being call called come
    comes could does doing each even every everything from going gonna have here into just kind know like little look
    make many maybe mean might more most much need next okay only other over pretty really right said same says should
    some something sort still such take than that their them then there these they thing things think this those
    through very want well were what when where which while will with would yeah your""".split()  # noqa: SIM905
)

type Phrase = tuple[str, ...]


def count_sentence_frequencies(sentences: Sequence[str]) -> Counter[str]:
    """For each word, the number of `sentences` that contain it."""
    return Counter(word for sentence in sentences for word in set(split_words(sentence.casefold())))


class PhraseIndex:
    """The phrases of one lecture. `sentences` has each chapter's."""

    def __init__(self, sentences: Sequence[Sequence[str]], language: str) -> None:
        self._stop_words = _load_stop_words(language)
        self._clauses = [list(_split_clauses(chapter_sentences)) for chapter_sentences in sentences]
        all_clauses = [clause for clauses in self._clauses for clause in clauses]
        self._word_counts = Counter(word.casefold() for clause in all_clauses for word in clause)
        inner_words = Counter(word for clause in all_clauses for word in clause[1:] if word[0].isalpha())
        self._capitalized_words = {
            word.casefold() for word, count in inner_words.items() if count > inner_words[word.lower()]
        }
        self._has_noun_capitals = language in NOUN_CAPITALIZING_LANGUAGES and bool(self._capitalized_words)
        self._phrase_counts = Counter(key for clause in all_clauses for key, _ in self._iterate_phrases(clause))

    def list_key_phrases(self, index: int, count: int = 12) -> list[str]:
        """Those of the chapter at `index`, best first. No two share a word."""
        clauses = self._clauses[index]
        counts: Counter[Phrase] = Counter()
        spellings: dict[Phrase, Phrase] = {}
        opening_keys = set()
        for position, clause in enumerate(clauses):
            for key, phrase in self._iterate_phrases(clause):
                counts[key] += 1
                spellings.setdefault(key, phrase)
                if position <= OPENING_FRACTION * len(clauses):
                    opening_keys.add(key)
        has_repeats = max(counts.values(), default=0) > 1
        scores = {
            key: self._score_phrase(key, phrase_count) * (OPENING_BONUS if key in opening_keys else 1)
            for key, phrase_count in counts.items()
            if phrase_count > 1 or (not has_repeats and len(key) == 1 + _is_unspaced(key))
        }
        ranked_keys = sorted(scores, key=scores.__getitem__, reverse=True)
        phrases: list[str] = []
        used_stems: set[str] = set()
        for key in ranked_keys:
            if len(phrases) == count:
                break
            if not used_stems.isdisjoint(_get_stems(key)):
                continue
            extensions = (other for other in scores if counts[other] >= MIN_COVERAGE * counts[key])
            longest = max((other for other in extensions if _contains(other, key)), key=len)
            if used_stems.isdisjoint(_get_stems(longest)):
                used_stems |= _get_stems(longest)
                text = ("" if _is_unspaced(longest) else " ").join(spellings[longest])
                phrases.append(text[0].upper() + text[1:])
        return phrases

    def _iterate_phrases(self, clause: Phrase) -> Iterator[tuple[Phrase, Phrase]]:
        """Yields each phrase of `clause`, in lower case and as it is spelled."""
        key = tuple(word.casefold() for word in clause)
        if _is_unspaced(clause):
            edges = [character not in PARTICLES for character in clause]
            lengths = range(2, MAX_PHRASE_CHARACTERS + 1)
        else:
            edges = list(map(self._can_be_edge, clause))
            lengths = range(1, MAX_PHRASE_WORDS + 1)
        for start in range(len(clause)):
            for stop in (start + length for length in lengths if edges[start]):
                is_whole = stop <= len(clause) and edges[stop - 1] and len(set(key[start:stop])) == stop - start
                if is_whole and "".join(key[start:stop]) not in self._stop_words:
                    yield key[start:stop], clause[start:stop]

    def _can_be_edge(self, word: str) -> bool:
        if self._has_noun_capitals:
            return word.casefold() in self._capitalized_words and len(word) > 1
        if word.casefold() in self._stop_words:
            return False
        is_long = len(word) >= MIN_EDGE_LETTERS or (len(word) > 1 and len(word.encode()) == 3 * len(word))
        return word[0].isalpha() and not re.search("['’][a-z]{1,2}$", word) and (is_long or word[1:].isupper())

    def _score_phrase(self, key: Phrase, count: int) -> float:
        concentration = count / (self._phrase_counts[key] + 1)
        edge_weight = min(self._compute_word_weight(key[0]), self._compute_word_weight(key[-1]))
        return math.log1p(count) ** 2 * concentration**0.5 * len(key) ** 0.5 * edge_weight

    def _compute_word_weight(self, word: str) -> float:
        rarity = math.log((self._word_counts.total() + 1) / self._word_counts[word])
        return rarity if UNSPACED_SCRIPT_PATTERN.match(word) else rarity * min(1, len(word.encode()) / 8)


def _load_stop_words(language: str) -> Collection[str]:
    """The library's English list holds many topics, such as "computer" and "information", so English has its own."""
    if language == "en":
        return ENGLISH_STOP_WORDS
    if language == "und":  # The language is undetermined.
        return ()
    import stopwordsiso  # Imported lazily, so that the model code needs only PyTorch and transformers.

    return stopwordsiso.stopwords(language)


def _split_clauses(sentences: Sequence[str]) -> Iterator[Phrase]:
    """Yields each clause's words or, in a script without spaces, the characters of each run."""
    for sentence in sentences:
        for clause in CLAUSE_END_PATTERN.split(sentence):
            if UNSPACED_SCRIPT_PATTERN.search(clause):
                yield from map(tuple, re.findall(f"{UNSPACED_SCRIPT_PATTERN.pattern}+", clause))
            elif words := tuple(filter(None, (word.strip("'’-") for word in clause.split()))):
                yield words


def _is_unspaced(phrase: Phrase) -> bool:
    return bool(UNSPACED_SCRIPT_PATTERN.match(phrase[0]))


def _contains(phrase: Phrase, part: Phrase) -> bool:
    return any(phrase[start : start + len(part)] == part for start in range(len(phrase)))


def _get_stems(key: Phrase) -> set[str]:
    return {part[:5] for word in key for part in word.split("-") if part}
