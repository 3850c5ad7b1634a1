"""Parses user-supplied JSON, XML and tables within limits. No input can make a parser open another resource."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from causalchapter.errors import InputError

MAX_XML_DEPTH = 64
#: The number of leading lines that are searched for a table's header.
MAX_HEADER_LINES = 20
#: A spreadsheet evaluates a cell that starts with one of these operators, unless an apostrophe precedes it.
FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")


def parse_json(lines: list[str]) -> Any:
    try:
        return json.loads("\n".join(lines), strict=False)
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"damaged JSON: {error}") from error


def parse_xml(lines: list[str]) -> Element:
    """Returns the root element. Tags and attribute names are lowercased, without their namespaces."""
    try:
        root = ElementTree.fromstring("\n".join(lines).strip())
    except DefusedXmlException:
        raise InputError("XML that declares entities is refused: they can name other files") from None
    except ParseError as error:
        raise InputError(f"damaged XML: {error}") from error
    level = [root]
    for _ in range(MAX_XML_DEPTH):
        for element in level:
            element.tag = _get_local_name(element.tag)
            element.attrib = {_get_local_name(name): value for name, value in element.attrib.items()}
        level = [child for element in level for child in element]
    if level:
        raise InputError(f"the XML is nested more than {MAX_XML_DEPTH} deep")
    return root


def _get_local_name(name: str) -> str:
    return name.rpartition("}")[2].lower()


def normalize_column_name(text: str) -> str:
    return re.sub(r"\W+", "_", text.casefold()).strip("_")


def parse_table(
    lines: list[str], is_header: Callable[[list[str]], bool]
) -> Iterator[tuple[int, dict[str, str]]] | None:
    """Returns (line_number, row) for the rows below the first line that satisfies `is_header`, or None if none does.

    The delimiter is detected from the header.
    """
    for index, line in enumerate(lines[:MAX_HEADER_LINES]):
        delimiter = max(",\t;|", key=line.count)
        header = [normalize_column_name(cell) for cell in line[:4096].split(delimiter)]
        if is_header(header):
            return _parse_rows(lines[index + 1 :], index + 1, header, delimiter)
    return None


def _parse_rows(
    lines: list[str], header_line_number: int, header: list[str], delimiter: str
) -> Iterator[tuple[int, dict[str, str]]]:
    # Programs that write TSV, such as Whisper, do not escape quotation marks. Spreadsheets do.
    is_unquoted = delimiter == "\t" and not all(map(_has_valid_quoting, lines))
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
        strict=True,
    )
    try:
        rows = [(header_line_number + reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise InputError(f"damaged table: {error}") from error
    for line_number, row in rows:
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise InputError(f"line {line_number}: more cells than the header has; quote those that hold {delimiter!r}")
        is_repeated_header = list(map(normalize_column_name, row)) == header
        if any(cells) and not is_repeated_header:
            yield line_number, dict(zip(header, cells, strict=False))


def _has_valid_quoting(line: str) -> bool:
    """Whether each tab-separated cell either has no quotation mark or is quoted as a spreadsheet would."""
    return all(re.fullmatch(r'[^"]*|"(?:[^"]|"")*"', cell.strip()) for cell in line.split("\t"))


def to_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Formats for a spreadsheet: with the byte order mark that Excel needs, and with formulas escaped."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, columns)
    writer.writeheader()
    writer.writerows({column: _escape_formula(cell) for column, cell in row.items()} for row in rows)
    return "\ufeff" + buffer.getvalue()


def _escape_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PATTERN.match(cell) else cell
