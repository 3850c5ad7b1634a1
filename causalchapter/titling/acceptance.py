"""Gives each chapter the first acceptable one of a local LLM's titles, and asks again if there is none."""

from causalchapter.text.words import split_words
from causalchapter.titling.extraction import extract_title, list_key_phrases
from causalchapter.titling.shortening import TRUNCATION_MARK
from causalchapter.titling.tasks import ChapterTask, LlmClient
from causalchapter.titling.validation import accept_title, is_unused

#: A title, and its value for the `title_source` column.
TitleOption = tuple[str | None, str]
#: A word occurs in a lecture if this many of its first letters do, which allows for another ending.
STEM_LETTERS = 5


def accept_titles(client: LlmClient, tasks: list[ChapterTask], options: list[list[TitleOption]]) -> None:
    """Tries each task's `options` in order, then an extended draft, then a retry, and then extracts a title."""
    rejected = [
        task
        for task, task_options in zip(tasks, options, strict=True)
        if not any(_accept_grounded_title(client, task, *option) for option in task_options)
    ]
    # A model that did not finish its draft would not finish another title either.
    retried = [task for task in rejected if not task.chapter.context_title.endswith(TRUNCATION_MARK)]
    _extend_repeated_drafts(client, retried)
    _retry_with_key_phrases(client, [task for task in retried if not task.chapter.title])
    for task in rejected:
        if not task.chapter.title:
            extract_title(task.lecture, task.index)


def has_invented_name(client: LlmClient, task: ChapterTask, title: str) -> bool:
    """Whether an English `title` has a word that is neither in the lecture nor common.

    A common word, such as "overview", is one that the LLM's vocabulary holds whole and in lower case.
    """
    lecture = task.lecture
    if lecture.language.code != "en" or lecture.spoken_language != "en":
        return False
    words = [part for word in split_words(title.casefold()) for part in word.removesuffix("'s").split("-")]
    unseen_words = [word for word in words if word.isalpha() and word[:STEM_LETTERS] not in lecture.source_text]
    encode = client.prompts.chat.encode
    return any(min(len(encode(f" {form}")) for form in (word, word.removesuffix("s"))) > 1 for word in unseen_words)


def _accept_grounded_title(client: LlmClient, task: ChapterTask, title: str | None, source: str) -> bool:
    if not title or has_invented_name(client, task, title):
        return False
    return accept_title(task.lecture, task.index, title, source)


def _extend_repeated_drafts(client: LlmClient, tasks: list[ChapterTask]) -> None:
    """The model continues a draft that repeats a title, after a colon."""
    tasks = [task for task in tasks if task.chapter.context_title]
    tasks = [task for task in tasks if not is_unused(task.lecture, task.chapter.context_title)]
    requests = [
        client.prompts.build_extension_request(task.lecture.language, task.chapter.context_title) for task in tasks
    ]
    for task, subtitle in zip(tasks, client.generate_titles(tasks, requests), strict=True):
        draft = task.chapter.context_title
        if set(split_words(subtitle.casefold())) - set(split_words(draft.casefold())):
            _accept_grounded_title(client, task, f"{draft}: {subtitle}", "retry")


def _retry_with_key_phrases(client: LlmClient, tasks: list[ChapterTask]) -> None:
    phrases = [(task, phrase) for task in tasks for phrase in list_key_phrases(task.lecture, task.index)[:1]]
    tasks = [task for task, _ in phrases]
    requests = [client.prompts.build_retry_request(task.lecture.language, phrase) for task, phrase in phrases]
    for task, title in zip(tasks, client.generate_titles(tasks, requests), strict=True):
        _accept_grounded_title(client, task, title, "retry")
