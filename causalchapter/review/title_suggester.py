"""Suggests different titles for one chapter, with an LLM that is loaded on first use."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from causalchapter.errors import InputError
from causalchapter.records.chapter import EXISTING, Chapter
from causalchapter.records.report import Report
from causalchapter.records.slide import Slide
from causalchapter.records.transcript import Unit
from causalchapter.settings import EngineConfig, TitlingConfig

if TYPE_CHECKING:
    from causalchapter.titling.inputs import TitlingInput

SUGGESTION_COUNT = 3
#: An editor is waiting, so an outage is reported sooner than in a job.
SERVER_TIMEOUT_S = 60.0

#: Takes a lecture, the index of one of its chapters, and the number of titles.
SuggestFunction = Callable[["TitlingInput", int, int], list[str]]


class TitleModel(NamedTuple):
    llm: str
    transcript_tokens: int
    generator_uri: str | None = None
    #: The server that serves `llm`. None for a local model.
    llm_url: str | None = None


class TitleSuggester:
    def __init__(self, select_model: Callable[[dict[str, Any]], TitleModel], remembered: dict[str, Any]) -> None:
        """`select_model` takes the settings that a result was made with. `remembered` are those of OUTPUT."""
        self._select_model = select_model
        self._remembered = remembered
        self._load_model = lru_cache(1)(_load_model)

    def suggest_titles(
        self,
        report: Report,
        chapters: list[Chapter],
        units: list[Unit],
        slides: list[Slide],
        index: int,
        rejected_titles: list[str],
    ) -> list[str]:
        from causalchapter.titling.inputs import Language, TitlingInput, group_sentences_by_chapter
        from causalchapter.titling.style import HouseStyle

        sentences = group_sentences_by_chapter(units, chapters)
        if not sentences[index]:
            raise InputError("this chapter has no speech, so any title would be invented")
        # The titles of the other chapters serve as examples of the style.
        input_chapters = [
            replace(chapter, draft_title=None, title_source=EXISTING if chapter.title else None) for chapter in chapters
        ]
        input_chapters[index] = Chapter(chapters[index].start_s, chapters[index].end_s)
        settings = report.parsed_settings
        style = HouseStyle(
            case=self._remembered.get("title_case"),
            max_length=self._remembered.get("max_title_length"),
            example_titles=self._remembered.get("example_titles") or (),
            glossary=self._remembered.get("glossary") or (),
        )
        lecture = TitlingInput(
            input_chapters,
            sentences,
            np.zeros(0),
            Language.from_tag(settings.get("language") or report.language),
            rejected_titles=rejected_titles,
            slides=slides,
            style=style,
            transcript_language=Language.from_tag(report.language).code,
        )
        return self._load_model(self._select_model(settings))(lecture, index, SUGGESTION_COUNT)


def _load_model(model: TitleModel) -> SuggestFunction:
    if model.llm_url:
        from causalchapter.llm.server_model import ServerModel
        from causalchapter.review.server_suggestions import request_suggestions

        server_model = ServerModel(model.llm_url, model.llm, outage_timeout_s=SERVER_TIMEOUT_S)
        return partial(request_suggestions, server_model, model.transcript_tokens)

    from causalchapter.titling.loading import load_titler

    config = TitlingConfig(llm=model.llm, transcript_tokens=model.transcript_tokens, context="none")
    return load_titler(config, EngineConfig(), model.generator_uri).suggest_titles
