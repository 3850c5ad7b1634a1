"""Shortens a title by whole phrases, so that it never ends in the middle of one."""

import re
from collections.abc import Iterator

from causalchapter.titling.casing import MINOR_WORDS

#: Ends a title that the model had not finished at its token limit.
TRUNCATION_MARK = "…"
ARTICLE_PATTERN = re.compile(r"^(?:the|an?) (?=\w)", re.IGNORECASE)
SUBTITLE_PATTERN = re.compile(r"\s*[:;：] |：| [-–—] |—| \(")
#: What follows one of these only qualifies what precedes it.
QUALIFIER_PATTERN = re.compile(r",? (?:in|for|with|using|through|during|under|via|as) ", re.IGNORECASE)
CONJUNCTION_PATTERN = re.compile(r",? (?:and|or) ", re.IGNORECASE)
#: An opening that only frames the topic that follows it.
FRAME_PATTERN = re.compile(r"^(?:(?:the|an?) )?\w+ (?:of|to) (?=\w)", re.IGNORECASE)
#: These need both of the terms that follow them.
RELATION_PATTERN = re.compile(r"\b(?:between|both|compar\w+|from)\b", re.IGNORECASE)


def iterate_whole_forms(title: str, language: str) -> Iterator[str]:
    """Yields `title` unless it is truncated, and then its shorter forms, from the most informative."""
    is_complete = not title.endswith(TRUNCATION_MARK)
    text = title.removesuffix(TRUNCATION_MARK)
    forms = [text] if is_complete else []
    forms += _list_heads(text, language)
    if language != "en":
        yield from forms
        return
    for form in forms:
        yield form
        if len(form.split()) > 2:
            yield ARTICLE_PATTERN.sub("", form)
    yield from (FRAME_PATTERN.sub("", form) for form in forms)


def _list_heads(text: str, language: str) -> list[str]:
    """The beginnings of `text` that stand alone, longest first."""
    heads = [text[: match.start()] for match in SUBTITLE_PATTERN.finditer(text)]
    if language == "en" and not RELATION_PATTERN.search(text):
        cuts = [*QUALIFIER_PATTERN.finditer(text), *CONJUNCTION_PATTERN.finditer(text)]
        heads += [head for match in cuts if _is_noun_phrase(head := text[: match.start()])]
    return sorted((head for head in heads if head and head.count("(") == head.count(")")), key=len, reverse=True)


def _is_noun_phrase(head: str) -> bool:
    """One word before "and" may be an adjective that shares the noun after it: "Sexual and Asexual Reproduction"."""
    words = re.split(r"[\s,]+", SUBTITLE_PATTERN.split(head)[-1].lower())
    major_words = [word for word in words if word not in MINOR_WORDS]
    return len(major_words) > 1 and words[-1] not in MINOR_WORDS and not re.search("(?:al|ic|ive|ous|ed)$", words[-1])
