"""Finds lectures by their ids."""

import re
import unicodedata

from causalchapter.search.database import IndexDatabase
from causalchapter.search.hits import MATCH_PATTERN, Hit
from causalchapter.search.query import MATCH_END, MATCH_START, Query, has_word, insert_token_separators, quote_term
from causalchapter.text.sorting import get_natural_sort_key

#: A higher score than any chapter's.
LEADING_SCORE = 3.0
#: Of the lectures whose basenames only contain the query, this many precede the chapters. The others follow them.
MAX_LEADING_COUNT = 3
#: So that "lec02" matches "Lec 2".
NUMBER_PATTERN = re.compile(r"0*(\d+)")
FILE_SUFFIX_PATTERN = re.compile(r"(?<=\w)\.[a-z]\w{2,3}$", re.IGNORECASE)
#: A word with the numbers that follow it. They must be adjacent, or "lecture 1" would match "course 1/lecture 2".
NAME_TERM_PATTERN = re.compile(r"\S+(?: \d+\b)*")


def tokenize_name(video_id: str) -> tuple[str, str]:
    """The directory and the basename, as the table `names` has them."""
    directory, _, basename = video_id.rpartition("/")
    return insert_token_separators(_separate_words(directory)), insert_token_separators(_separate_words(basename))


def find_named_lectures(database: IndexDatabase, query: Query, course_prefix: str) -> tuple[list[Hit], list[Hit]]:
    """The lectures whose ids have every word of `query`: those that precede the chapters, and those that follow."""
    terms = NAME_TERM_PATTERN.findall(_separate_words(FILE_SUFFIX_PATTERN.sub("", query.text)))
    rows = database.fetch_json(
        """
        with matches as materialized (select rowid, highlight(names, 1, ?1, ?2) as marked from names(?3))
        select json_group_array(json_array(video_id, marked)) from matches join lectures on id = matches.rowid
        where ?4 = '' or instr(course || '/', ?4) = 1
        """,
        MATCH_START,
        MATCH_END,
        " AND ".join(quote_term(term) for term in terms if has_word(term)) or '""',
        course_prefix,
    )
    whole, partial, in_directory = [], [], []
    for video_id, marked_basename in sorted(rows, key=lambda row: get_natural_sort_key(row[0])):
        if not (query.has_all_phrases(video_id) or query.has_all_phrases(_separate_words(video_id))):
            continue
        if MATCH_START not in marked_basename:
            in_directory.append(video_id)
        elif has_word(MATCH_PATTERN.sub("", marked_basename)):
            partial.append(video_id)
        else:
            whole.append(video_id)
    leading_count = len(whole) + min(len(partial), MAX_LEADING_COUNT)
    hits = [
        Hit(video_id, 0, None, 0.0, 0.0, "", [], LEADING_SCORE if index < leading_count else 0.0, "name")
        for index, video_id in enumerate(whole + partial + in_directory)
    ]
    return hits[:leading_count], hits[leading_count:]


def _separate_words(name: str) -> str:
    spaced_name = NUMBER_PATTERN.sub(r" \1 ", unicodedata.normalize("NFC", name))
    return " ".join(re.sub(r"[!-/:-@\[-`{-~]", " ", spaced_name).split())
