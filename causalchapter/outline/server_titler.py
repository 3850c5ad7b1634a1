"""Titles chapters through a chat server, which returns text and no distributions, so CSSE cannot run on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from causalchapter.llm.completion import ChatModel, ChatRequest, Completion
from causalchapter.outline.assembly import clean_title
from causalchapter.outline.prompts import (
    HEADING_RULE,
    TITLE_INSTRUCTIONS,
    TitleStyle,
    build_title_request,
    quote_titles,
)
from causalchapter.records.chapter import KEY_PHRASE, Link
from causalchapter.settings import TitlingConfig
from causalchapter.store.cache import LectureCache
from causalchapter.text.timestamps import format_hms
from causalchapter.titling import csse
from causalchapter.titling.extraction import extract_title, title_silent_chapters
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.sentence_selection import select_sentences
from causalchapter.titling.validation import accept_title

#: The values of `context` that select earlier chapters without the LLM's distributions.
TEXT_CONTEXTS = ("previous", "similarity")
#: Of a prompt, besides its instructions and its transcript.
NOTE_TOKENS = 300
MAX_LISTED_TITLES = 12


@dataclass(frozen=True)
class ServerTitlingInput:
    lecture: TitlingInput
    cache: LectureCache | None = None
    #: The titler adds each response, for its token counts and its error.
    completions: list[Completion] = field(default_factory=list)

    @property
    def warning(self) -> str | None:
        """Says why the server gave no title, if any chapter had to take a key phrase."""
        has_key_phrase = any(chapter.title_source == KEY_PHRASE for chapter in self.lecture.chapters)
        errors = [completion.error for completion in self.completions if completion.error]
        return f"some titles are key phrases, because {errors[-1]}" if has_key_phrase and errors else None


#: A lecture, and the index of one of its chapters.
Target = tuple[ServerTitlingInput, int]


class ServerTitler:
    """Drafts from an outline stand. Only a chapter that has no acceptable draft needs a request."""

    def __init__(self, model: ChatModel, config: TitlingConfig) -> None:
        self._model = model
        self._config = config

    def __call__(self, inputs: Sequence[ServerTitlingInput]) -> None:
        for item in inputs:
            title_silent_chapters(item.lecture)
        targets = [
            (item, index) for item in inputs for index, sentences in enumerate(item.lecture.sentences) if sentences
        ]
        untitled = [(item, index) for item, index in targets if not item.lecture.chapters[index].title]
        incomplete = [(item, index) for item, index in targets if self._lacks_draft_or_summary(item.lecture, index)]
        for (item, index), title in zip(incomplete, self._request_titles(incomplete, _list_known_titles), strict=True):
            if not item.lecture.chapters[index].context_title:
                item.lecture.update_chapter(index, draft_title=title)

        if self._config.context in TEXT_CONTEXTS:
            for (item, index), title in zip(
                untitled, self._request_titles(untitled, self._select_context), strict=True
            ):
                accept_title(item.lecture, index, title, "second_pass")
        rejected = []
        for item, index in untitled:
            chapter = item.lecture.chapters[index]
            if not (chapter.title or accept_title(item.lecture, index, chapter.draft_title, "draft")):
                rejected.append((item, index))
        for (item, index), title in zip(rejected, self._request_titles(rejected, _list_known_titles), strict=True):
            if not accept_title(item.lecture, index, title, "retry"):
                extract_title(item.lecture, index)

    def _lacks_draft_or_summary(self, lecture: TitlingInput, index: int) -> bool:
        chapter = lecture.chapters[index]
        return not chapter.context_title or (self._config.summaries and not chapter.summary)

    def _request_titles(
        self, targets: list[Target], list_notes: Callable[[TitlingInput, int], list[str]]
    ) -> list[str | None]:
        """Also stores any summary that a chapter lacks."""
        prompt_limit = self._model.prompt_limit
        requests = [self._build_request(item, index, list_notes(item.lecture, index)) for item, index in targets]
        completions = self._model.complete(requests)
        titles = {}
        too_long = []
        for position, ((item, index), completion) in enumerate(zip(targets, completions, strict=True)):
            item.completions.append(completion)
            if completion.is_too_long and self._model.prompt_limit < prompt_limit:
                too_long.append(position)
            answer = completion.answer or {}
            titles[position] = clean_title(answer.get("title"))
            summary = answer.get("summary")
            if self._config.summaries and isinstance(summary, str) and not item.lecture.chapters[index].summary:
                item.lecture.update_chapter(index, summary=" ".join(summary.split()) or None)
        if too_long:
            retried_titles = self._request_titles([targets[position] for position in too_long], list_notes)
            titles.update(zip(too_long, retried_titles, strict=True))
        return list(titles.values())

    def _build_request(self, item: ServerTitlingInput, index: int, notes: list[str]) -> ChatRequest:
        lecture = item.lecture
        chapter = lecture.chapters[index]
        if self._config.temporal:
            span = f"{format_hms(chapter.start_s)} to {format_hms(chapter.end_s)}"
            notes = [f"This is chapter {index + 1} of {len(lecture.chapters)}, from {span}.", *notes]
        if headings := [heading.text for heading in lecture.headings[index][:MAX_LISTED_TITLES]]:
            notes = [*notes, f"Its slides are headed {quote_titles(headings)}. {HEADING_RULE}"]
        free_tokens = self._model.prompt_limit - self._model.count_tokens(TITLE_INSTRUCTIONS) - NOTE_TOKENS
        token_limit = max(64, min(self._config.transcript_tokens or free_tokens, free_tokens))
        sentences = lecture.sentences[index]
        lengths = [self._model.count_tokens(sentence) for sentence in sentences]
        if sum(lengths) > token_limit:
            sentence_count = sum(map(len, lecture.sentences))
            selected = select_sentences(sentences, lengths, token_limit, lecture.vocabulary, sentence_count)
            sentences = [sentences[sentence_index] for sentence_index in selected]
        request = build_title_request(sentences, notes, create_title_style(self._config, lecture.language.name))
        return replace(request, cache=item.cache)

    def _select_context(self, lecture: TitlingInput, index: int) -> list[str]:
        """Pass 2's notes: the draft, and the nearest or most similar earlier chapters, which are stored as links."""
        chapters = lecture.chapters
        indices = [earlier for earlier in range(index) if chapters[earlier].context_title] + [index]
        starts = [chapters[known].start_s for known in indices]
        drafts = [chapters[known].context_title for known in indices]
        similarities = csse.compute_similarities(lecture.features[indices], starts, drafts)
        links = []
        for position in csse.select_candidates(similarities, self._config.top_k, self._config.context):
            is_by_similarity = self._config.context == "similarity"
            support = float(similarities[position]) if is_by_similarity else 1 / (index - indices[position])
            links.append(Link(indices[position], support))
        lecture.update_chapter(index, builds_on=sorted(links, key=lambda link: -link.support))

        notes = [f"Its draft title is {quote_titles(drafts[-1:])}. Keep that if it is accurate, or else correct it."]
        if links:
            notes.append(f"Earlier chapters: {quote_titles([chapters[link.chapter].context_title for link in links])}.")
        return notes


def create_title_style(config: TitlingConfig, language_name: str) -> TitleStyle:
    return TitleStyle(
        language_name, config.example_titles or (), config.summaries, config.title_case, config.max_title_length
    )


def _list_known_titles(lecture: TitlingInput, index: int) -> list[str]:
    by_distance = sorted(range(len(lecture.chapters)), key=lambda other: abs(other - index))
    titles = [title for other in by_distance if other != index and (title := lecture.chapters[other].title)]
    titles = [*lecture.rejected_titles, *titles][:MAX_LISTED_TITLES]
    return [f"Its title must differ from {quote_titles(titles)}."] if titles else []
