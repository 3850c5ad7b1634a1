"""Reads the file of `--glossary`: one name or term on each line."""

import csv
import re
from pathlib import PurePath

from causalchapter.errors import InputError, prefix_errors
from causalchapter.store.locations import open_parent
from causalchapter.text.decoding import decode_lines

MAX_TERM_LENGTH = 100
#: Every task carries the terms, and `output.json` stores them.
MAX_TERM_COUNT = 10_000
#: "#P-complete" is a term.
COMMENT_PATTERN = re.compile(r"#+(\s|$)")
LIST_MARKER_PATTERN = re.compile(r"^([-*•–]|\d+[.)])\s+")
#: A spreadsheet pads a row with delimiters, and quotes a cell that contains one.
EMPTY_CELLS_PATTERN = re.compile(r"^[\s,;]+|[\s,;]+$")
QUOTED_PATTERN = re.compile(r'^["“](.*)["”]$')
INVISIBLE_PATTERN = re.compile("[\ufeff\u200b\u00ad\x1a]")


def read_glossary(uri: str) -> tuple[str, ...]:
    """Returns the distinct terms of the file at `uri`, in order."""
    with prefix_errors(f"--glossary {uri}"):
        filesystem, name = open_parent(uri)
        try:
            lines = decode_lines(filesystem.read(name))
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror or 'no such file'}") from error
        if lines and lines[0].startswith("{\\rtf"):
            raise InputError("is rich text; save it as plain text")
        if PurePath(name).suffix.lower() == ".csv":
            lines = _select_first_column(lines)
        return _parse_terms(lines)


def _select_first_column(lines: list[str]) -> list[str]:
    delimiter = max(",;\t", key=lambda candidate: sum(candidate in line for line in lines))
    return [next(filter(str.strip, cells), "") for cells in csv.reader(lines, delimiter=delimiter)]


def _parse_terms(lines: list[str]) -> tuple[str, ...]:
    terms: dict[str, None] = {}
    for line_number, line in enumerate(lines, 1):
        line = LIST_MARKER_PATTERN.sub("", INVISIBLE_PATTERN.sub("", line).strip())
        cell = EMPTY_CELLS_PATTERN.sub("", line.partition("\t")[0])
        term = " ".join(QUOTED_PATTERN.sub(r"\1", cell).split())
        if COMMENT_PATTERN.match(term) or not any(map(str.isalnum, term)):
            continue
        if len(term) > MAX_TERM_LENGTH:
            raise InputError(
                f"line {line_number} has {len(term)} characters; expected one term of at most {MAX_TERM_LENGTH}"
            )
        terms[term] = None
    if not 0 < len(terms) <= MAX_TERM_COUNT:
        raise InputError(f"has {len(terms):,} terms; expected between 1 and {MAX_TERM_COUNT:,}, one on each line")
    return tuple(terms)
