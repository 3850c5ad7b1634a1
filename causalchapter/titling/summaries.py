"""Summarizes each chapter in one or two sentences, with the base model."""

import re

from causalchapter.titling.tasks import ChapterTask, LlmClient

MAX_SUMMARY_TOKENS = 72
#: The first sentence or two. A full stop after one or two letters marks an abbreviation.
LEADING_SENTENCES_PATTERN = re.compile(r"(?:.*?(?:[^\s.]{3}[.!?](?= |$)|[。！？।])){1,2}")


def summarize_chapters(client: LlmClient, tasks: list[ChapterTask]) -> None:
    chat = client.prompts.chat
    requests = [client.prompts.build_summary_request(task.lecture.language) for task in tasks]
    answers = client.generate(tasks, [suffix for suffix, _ in requests], MAX_SUMMARY_TOKENS)
    for task, (_, summary_prefix), answer in zip(tasks, requests, answers, strict=True):
        text = chat.decode_paragraph(chat.encode(summary_prefix) + answer)
        sentences_match = LEADING_SENTENCES_PATTERN.match(text)
        if sentences_match:
            task.update_chapter(summary=sentences_match[0])
        else:
            task.update_chapter(summary=None if text == summary_prefix else text)
