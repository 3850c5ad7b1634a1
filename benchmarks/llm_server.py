"""The whole job against a mock LLM server that takes a fixed time for each answer."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.chat_server import MODEL_NAME, ChatServer, HttpResponse, build_completion, format_answer
from benchmarks.inputs import write_subtitles
from benchmarks.loop import run_chapter_loop
from benchmarks.result import BenchmarkResult, BenchmarkResults

RESPONSE_DELAY_S = 10
CONCURRENCY = 32
LECTURE_COUNT = 128
SERIAL_LECTURE_COUNT = 3
LECTURE_MINUTES = 2


def run_benchmark(device: object, tiny: bool) -> BenchmarkResults:
    serial_seconds = _time_job(SERIAL_LECTURE_COUNT, concurrency=1) * LECTURE_COUNT / SERIAL_LECTURE_COUNT
    yield BenchmarkResult(
        f"{LECTURE_COUNT} outlines of {RESPONSE_DELAY_S} s each, {CONCURRENCY} at once",
        _time_job(LECTURE_COUNT, CONCURRENCY),
        {f"one at a time (scaled from {SERIAL_LECTURE_COUNT})": serial_seconds},
    )


def _time_job(lecture_count: int, concurrency: int) -> float:
    """A first run fills the segmenter's cache, so that the timed run measures the requests."""
    with TemporaryDirectory() as temporary_directory, ChatServer(_answer_after_delay) as server:
        archive = write_subtitles(Path(temporary_directory, "archive"), lecture_count, LECTURE_MINUTES)
        output = Path(temporary_directory, "output")
        run_chapter_loop(archive, output, titles=False)
        seconds = run_chapter_loop(archive, output, llm_url=server.url, llm=MODEL_NAME, llm_concurrency=concurrency)
        assert len(server.requests) == lecture_count
        return seconds


def _answer_after_delay(body: dict[str, Any]) -> HttpResponse:
    time.sleep(RESPONSE_DELAY_S)
    return build_completion(format_answer(body, chapters=[{"line": 1, "title": "Introduction", "prerequisites": []}]))
