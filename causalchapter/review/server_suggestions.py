"""Asks an LLM server for several titles of one chapter, in one request."""

from typing import Any

from causalchapter.errors import InputError
from causalchapter.llm.completion import ChatModel, ChatRequest, build_object_schema
from causalchapter.outline.assembly import clean_title
from causalchapter.outline.prompts import (
    TITLE_RULES,
    TITLE_TOKENS,
    TRANSCRIPT_RULE,
    TitleStyle,
    escape_text,
    quote_titles,
)
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.sentence_selection import select_sentences
from causalchapter.titling.suggestions import select_suggestions

INSTRUCTIONS = (
    "You suggest titles for one chapter of a recorded lecture, from which an editor chooses one.\n"
    f"{TITLE_RULES}\n{TRANSCRIPT_RULE}"
)
SCHEMA = build_object_schema({"titles": {"type": "array", "items": {"type": "string"}}})
#: More are requested than are shown, because some are rejected.
SPARE_TITLE_COUNT = 3
MAX_LISTED_TITLE_COUNT = 20
MIN_TRANSCRIPT_TOKENS = 64


def request_suggestions(
    model: ChatModel, transcript_tokens: int, lecture: TitlingInput, index: int, count: int
) -> list[str]:
    prompt_limit = model.prompt_limit
    (completion,) = model.complete([_build_request(model, transcript_tokens, lecture, index, count)])
    if completion.is_too_long and model.prompt_limit < prompt_limit:
        return request_suggestions(model, transcript_tokens, lecture, index, count)
    titles: Any = (completion.answer or {}).get("titles")
    if not isinstance(titles, list):
        raise InputError(completion.error or "the LLM server's answer has no list of titles")
    return select_suggestions(lecture, index, filter(None, map(clean_title, titles)), count)


def _build_request(
    model: ChatModel, transcript_tokens: int, lecture: TitlingInput, index: int, count: int
) -> ChatRequest:
    requested_count = count + SPARE_TITLE_COUNT
    task = _describe_task(lecture, index, requested_count)
    free_tokens = model.prompt_limit - model.count_tokens(f"{INSTRUCTIONS} {task}")
    token_limit = max(MIN_TRANSCRIPT_TOKENS, min(transcript_tokens or free_tokens, free_tokens))
    sentences = lecture.sentences[index]
    lengths = [model.count_tokens(sentence) for sentence in sentences]
    if sum(lengths) > token_limit:
        indices = select_sentences(
            sentences, lengths, token_limit, lecture.vocabulary, sum(map(len, lecture.sentences))
        )
        sentences = [sentences[sentence_index] for sentence_index in indices]
    text = f"<transcript>\n{escape_text(' '.join(sentences))}\n</transcript>\n{task}"
    return ChatRequest(INSTRUCTIONS, text, SCHEMA, requested_count * TITLE_TOKENS)


def _describe_task(lecture: TitlingInput, index: int, count: int) -> str:
    by_distance = sorted(range(len(lecture.chapters)), key=lambda other: abs(other - index))
    other_titles = [title for other in by_distance if (title := lecture.chapters[other].title)]
    used_titles = [*reversed(lecture.rejected_titles), *other_titles][:MAX_LISTED_TITLE_COUNT]
    style = lecture.style
    lines = [
        f"This is chapter {index + 1} of {len(lecture.chapters)}.",
        f"Suggest {count} titles, the best first. Each uses other words than the rest, or stresses another aspect.",
        f"They must differ from {quote_titles(used_titles)}." if used_titles else "",
        TitleStyle(
            lecture.language.name, style.example_titles, case=style.case, max_length=style.max_length
        ).describe(),
        'Answer only with JSON of this form: {"titles": ["...", "..."]}',
    ]
    return "\n".join(filter(None, lines))
