"""A slide's text. Its fields are the columns of the `slides` dataset."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Slide:
    """A slide that builds up line by line is one slide, with its final text."""

    start_s: float
    end_s: float
    #: None if the slide has no heading.
    heading: str | None
    #: All of its lines, including the heading's, separated by line feeds.
    text: str
