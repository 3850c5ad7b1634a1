"""The house style of titles: their case, their length, and the spellings of the glossary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from causalchapter.settings import TitlingConfig
from causalchapter.titling.casing import TitleCase


@dataclass(frozen=True)
class HouseStyle:
    #: None follows the example titles, then the lecture's kept titles, and then the language's usual case.
    case: TitleCase | None = None
    #: In characters.
    max_length: int | None = None
    example_titles: Sequence[str] = ()
    glossary: Sequence[str] = ()

    @classmethod
    def from_config(cls, config: TitlingConfig, glossary: Sequence[str] = ()) -> Self:
        return cls(config.title_case, config.max_title_length, config.example_titles or (), glossary)

    def allows_length(self, title: str) -> bool:
        return self.max_length is None or len(title) <= self.max_length
