"""The title generator's input, in training and in inference."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from causalchapter.records.chapter import EDITED, EXISTING, Chapter
from causalchapter.records.frame_features import FrameFeatures, Shot
from causalchapter.records.segmentation import Segmentation
from causalchapter.records.slide import Slide
from causalchapter.records.transcript import Unit, get_chapter_slices
from causalchapter.titling.casing import Speller, TitleCase, detect_case
from causalchapter.titling.headings import Heading, list_chapter_headings
from causalchapter.titling.key_phrases import PhraseIndex, count_sentence_frequencies
from causalchapter.titling.style import HouseStyle


@dataclass(frozen=True)
class Language:
    code: str
    name: str

    @classmethod
    def from_tag(cls, tag: str | None) -> Self:
        import langcodes  # Imported lazily, so that the model code needs only PyTorch and transformers.

        language = langcodes.get(tag or "en")
        return cls(language.language or "en", language.display_name())


@dataclass(eq=False)
class TitlingInput:
    """The titler fills in the chapters that have no title, and the token counters."""

    chapters: list[Chapter]
    #: Each chapter's transcript.
    sentences: list[list[str]]
    #: [chapters, D], of unit length. CSSE's retrieval compares them.
    features: np.ndarray
    #: The language to write titles in.
    language: Language
    #: For the soft tokens: the frames, and the segmenter's mean state in each chapter, [chapters, STATE_SIZE].
    frames: FrameFeatures | None = None
    states: Tensor | None = None
    #: Titles that a reviewer has rejected.
    rejected_titles: Sequence[str] = ()
    slides: Sequence[Slide] = ()
    style: HouseStyle = field(default_factory=HouseStyle)
    #: The code of the transcript's language, if it may differ from `language`.
    transcript_language: str | None = None
    transcript_tokens: int = 0
    tokens_requested: int = 0
    tokens_computed: int = 0
    batch_videos: int = 0

    @classmethod
    def from_segmentation(
        cls, units: list[Unit], segmentation: Segmentation, language_tag: str | None, frames: FrameFeatures | None
    ) -> Self:
        chapters = list(segmentation.chapters)
        sentences = group_sentences_by_chapter(units, chapters)
        states = torch.tensor(segmentation.states)
        return cls(chapters, sentences, segmentation.features, Language.from_tag(language_tag), frames, states)

    def update_chapter(self, index: int, **fields: Any) -> None:
        self.chapters[index] = replace(self.chapters[index], **fields)

    def get_shot(self, index: int) -> Shot | None:
        chapter = self.chapters[index]
        return Shot(self.frames, chapter.start_s, chapter.end_s) if self.frames else None

    def get_state(self, index: int) -> Tensor | None:
        return None if self.states is None else self.states[index]

    def apply_case(self, title: str) -> str:
        return self._speller.apply_case(title, self._title_case)

    @property
    def spoken_language(self) -> str:
        return self.transcript_language or self.language.code

    @cached_property
    def vocabulary(self) -> Counter[str]:
        return count_sentence_frequencies(self._all_sentences)

    @cached_property
    def source_text(self) -> str:
        """All that a title may name, in lower case."""
        return " ".join([*self._all_sentences, *(slide.text for slide in self.slides), *self.style.glossary]).casefold()

    @cached_property
    def headings(self) -> list[list[Heading]]:
        return list_chapter_headings(self.slides, self.chapters)

    @cached_property
    def phrase_index(self) -> PhraseIndex:
        return PhraseIndex(self.sentences, self.spoken_language)

    @cached_property
    def _all_sentences(self) -> list[str]:
        return [sentence for sentences in self.sentences for sentence in sentences]

    @cached_property
    def _speller(self) -> Speller:
        slide_lines = [line for slide in self.slides for line in slide.text.splitlines()]
        prose_lines = [line for line in slide_lines if detect_case([line]) == "sentence"]
        return Speller([*self._all_sentences, *prose_lines], self.style.glossary, self.language.code)

    @cached_property
    def _title_case(self) -> TitleCase:
        if self.style.case or self.language.code != "en":
            return self.style.case or "sentence"
        kept_titles = [chapter.title or "" for chapter in self.chapters if chapter.title_source in (EXISTING, EDITED)]
        return detect_case(self.style.example_titles) or detect_case(kept_titles) or "title"


def group_sentences_by_chapter(units: list[Unit], chapters: list[Chapter]) -> list[list[str]]:
    spans = get_chapter_slices(units, [chapter.start_s for chapter in chapters])
    return [[unit.text for unit in units[span]] for span in spans]
