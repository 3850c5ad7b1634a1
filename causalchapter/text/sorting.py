"""The order in which people expect names."""

import re

#: A number, with the separators around it.
NUMBER_PATTERN = re.compile(r"[ _.-]*(\d{1,100})[ _.-]*")


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Ignores case, and sorts "Lecture_2" before "lecture 10"."""
    parts = NUMBER_PATTERN.split(name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
