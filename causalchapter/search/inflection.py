"""Inflection in languages other than English, which is the only one that SQLite's tokenizer stems.

The index lists each word of such a lecture under its Snowball stem. A query's word expands to those with its stem.
"""

import json
import re
import sqlite3
import unicodedata
from functools import cache

import Stemmer

from causalchapter.search.database import IndexDatabase
from causalchapter.search.query import split_search_words

ACCENT_PATTERN = re.compile("[\u0300-\u036f]")


def list_word_forms(text: str, language: str | None) -> list[tuple[str, str, str]]:
    """The rows of the table `word_forms` for `text`."""
    if language is None or not _needs_stemming(language):
        return []
    words = split_search_words(" ".join(set(text.split())))
    return [(language, stem, word) for stem, word in zip(_stem_words(words, language), words, strict=True)]


def expand_words(database: IndexDatabase, words: list[str]) -> dict[str, list[str]]:
    """For each of `words`, itself and its inflections in the index."""
    forms = {word: {word} for word in words}
    languages = database.fetch_json("select json_group_array(distinct language) from lectures")
    query = """
        select json_group_array(json_array(key, word)) from json_each(?) cross join word_forms
        where language = ? and stem = value
    """
    for language in filter(_needs_stemming, filter(None, languages)):
        for index, form in database.fetch_json(query, json.dumps(_stem_words(words, language)), language):
            forms[words[index]].add(form)
    return {word: sorted(word_forms) for word, word_forms in forms.items()}


def delete_unused_word_forms(connection: sqlite3.Connection) -> None:
    connection.execute(
        """delete from word_forms where not exists (select 1 from words where words match '"' || word || '"')"""
    )


@cache
def _needs_stemming(language: str) -> bool:
    try:
        Stemmer.Stemmer(language)  # It accepts ISO 639 codes, but does not list them.
    except (KeyError, UnicodeEncodeError):
        return False
    return language != "en"


def _stem_words(words: list[str], language: str) -> list[str]:
    stems = Stemmer.Stemmer(language, 0).stemWords(words)  # An instance is not thread-safe.
    return [stem if stem.isascii() else ACCENT_PATTERN.sub("", unicodedata.normalize("NFD", stem)) for stem in stems]
