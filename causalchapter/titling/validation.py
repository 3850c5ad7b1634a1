"""Accepts a title only if it is whole, new, in the right language, and in the house style."""

from collections import Counter
from itertools import pairwise

from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN, score_languages
from causalchapter.text.words import split_words
from causalchapter.titling.casing import MINOR_WORDS
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.shortening import iterate_whole_forms

#: Anything longer is a sentence, and not a title.
MAX_TITLE_WORDS = 16
MAX_WORD_REPETITIONS = 2


def accept_title(lecture: TitlingInput, index: int, title: str | None, source: str, is_quoted: bool = False) -> bool:
    """Sets the chapter's title to the first acceptable form of `title`, if it has one."""
    form = find_acceptable_form(lecture, index, title, is_quoted)
    if form:
        lecture.update_chapter(index, title=form, title_source=source)
    return form is not None


def find_acceptable_form(lecture: TitlingInput, index: int, title: str | None, is_quoted: bool = False) -> str | None:
    """`title` or a shorter form of it, in the house style. One that `is_quoted` from the lecture has any language."""
    if not title:
        return None
    forms = map(lecture.apply_case, iterate_whole_forms(title, lecture.language.code))
    form = next((form for form in forms if lecture.style.allows_length(form) and not is_rambling(form)), None)
    if not form or not any(map(str.isalpha, form)) or not is_unused(lecture, form):
        return None
    source_text = " ".join(lecture.sentences[index] or [heading.text for heading in lecture.headings[index]])
    return form if is_quoted or is_in_language(form, lecture.language.code, source_text) else None


def is_unused(lecture: TitlingInput, title: str) -> bool:
    used_titles = [*lecture.rejected_titles, *(chapter.title for chapter in lecture.chapters if chapter.title)]
    return list_major_words(title) not in map(list_major_words, used_titles)


def list_major_words(title: str) -> list[str]:
    """In lower case. A minor word that ends `title`, such as the "A" of "Vitamin A", counts."""
    words = split_words(title.casefold())
    return [word for word in words[:-1] if word not in MINOR_WORDS] + words[-1:]


def is_rambling(title: str) -> bool:
    """A small model that has lost its way repeats a word, or copies a sentence."""
    if UNSPACED_SCRIPT_PATTERN.search(title):
        return False
    words = title.casefold().split()
    word_counts = Counter(word for word in split_words(title.casefold()) if len(word) > 3)
    is_stuttering = any(word == next_word and len(word) > 2 for word, next_word in pairwise(words))
    return is_stuttering or len(words) > MAX_TITLE_WORDS or max(word_counts.values(), default=0) > MAX_WORD_REPETITIONS


def is_in_language(title: str, language: str, transcript: str) -> bool:
    """Detection is unreliable on a few words, so a `title` whose words mostly occur in `transcript` always passes."""
    title_words = [word for word in split_words(title.casefold()) if len(word.encode()) > 3]
    transcript = transcript.casefold()
    shared_count = sum(word in transcript for word in title_words)
    if len(language) != 2 or shared_count > 2 / 3 * len(title_words):
        return True
    scores = score_languages(title)
    if language not in scores:
        return True
    return scores[language] >= scores["en"] and max(scores.values()) - scores[language] < 2 * len(title)
