"""Prints lines and tables. Users' text is never interpreted as markup or as control codes."""

import re

from rich.console import Console
from rich.table import Table

CONTROL_CHARACTER_PATTERN = re.compile("[\0-\x1f\x7f-\x9f]")
#: The width of a table when standard output is not a terminal.
PIPED_TABLE_WIDTH = 160

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def replace_control_characters(text: str) -> str:
    return CONTROL_CHARACTER_PATTERN.sub(" ", text)


def format_count(count: int, noun: str) -> str:
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def print_line(text: str = "", style: str | None = None) -> None:
    console.print(replace_control_characters(text), style=style)


def print_table(column_names: list[str], rows: list[list[str]]) -> None:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for index, name in enumerate(column_names):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(replace_control_characters, row))
    width = None if console.is_terminal else PIPED_TABLE_WIDTH
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)
