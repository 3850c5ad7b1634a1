"""The main job with an LLM server: llama.cpp's, and a fake that knows the right answers or injects faults."""

import json
import re
import shutil
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from benchmarks.chat_server import MODEL_NAME, ChatServer, HttpResponse, build_completion, format_answer, get_user_text
from causalchapter.errors import InputError, ServerError
from causalchapter.llm import server_connection
from causalchapter.llm.completion import estimate_tokens
from causalchapter.llm.server_connection import API_KEY_VARIABLE
from causalchapter_jobs import chapter, review, status
from support.inputs import HASHING_SUBTITLES, SMALL_LLM, TIDES_SUBTITLES
from support.llama_server import convert_to_gguf, serve_model
from support.outlines import HASHING_STARTS, HASHING_TITLES, write_hashing_outline
from support.processes import run_cli

API_KEY = "the-secret-key"


def write_outline(body):
    text = get_user_text(body)
    summary = {"summary": "It is explained."} if "summary" in text else {}
    if '"chapters"' not in text:
        number = re.search(r"This is chapter (\d+)", text)[1]
        return build_completion(format_answer(body, title=f"Hash Table Part {number}", **summary))
    chapters = write_hashing_outline(text, **summary)
    return build_completion(format_answer(body, chapters=chapters), prompt_tokens=estimate_tokens(text))


@pytest.fixture
def lecture(workspace):
    workspace.archive.mkdir()
    shutil.copy(HASHING_SUBTITLES, workspace.archive / "a.srt")
    return workspace


def run_with_server(workspace, respond=write_outline, **settings):
    """Returns the lecture's report, its chapters, and the requests."""
    with ChatServer(respond) as server:
        run = workspace.run(llm_url=server.url, llm=MODEL_NAME, **settings)
    return run.reports[0], workspace.store.read_result("a").predicted_chapters, server.requests


def test_one_request_gives_boundaries_titles_prerequisites_and_summaries(lecture):
    report, chapters, (request,) = run_with_server(lecture, summaries=True, example_titles=["Our Style"])
    assert [chapter.start_s for chapter in chapters] == pytest.approx(HASHING_STARTS, abs=1)
    assert [chapter.title for chapter in chapters] == HASHING_TITLES
    assert [chapter.prerequisites for chapter in chapters] == [[], [0], [1], [2]]
    assert {chapter.summary for chapter in chapters} == {"It is explained."}
    assert '"Our Style"' in get_user_text(request)
    assert report.warning is None
    assert report.llm_tokens_sent > report.llm_tokens_received > 0


def test_a_rerun_pays_for_nothing_twice_and_the_server_may_move(lecture):
    _, first_chapters, _ = run_with_server(lecture)
    assert lecture.run().reports == []
    report, chapters, requests = run_with_server(lecture, recompute=True)
    assert (chapters, requests, report.llm_tokens_sent) == (first_chapters, [], 0)


def test_a_dry_run_estimates_the_tokens_and_sends_nothing(lecture):
    with ChatServer(write_outline) as server:
        estimate = chapter(
            lecture.archive, lecture.output, llm_url=server.url, llm=MODEL_NAME, dry_run=True
        ).estimated_tokens
    assert server.request_headers == []
    _, _, (request,) = run_with_server(lecture)
    assert estimate == pytest.approx(
        estimate_tokens("".join(message["content"] for message in request["messages"])), rel=0.2
    )


def test_the_review_page_asks_the_same_server_for_different_titles(lecture):
    chapters = [{"start_s": 0, "title": "Hash Functions"}, {"start_s": 100, "title": "Poor"}]
    body = json.dumps({"chapters": chapters, "index": 1, "rejected_titles": ["Poor"]})
    titles = ["Hash Functions and Collisions", "Resizing the Table", "Resizing a Table", "Keys", "Handling Collisions"]

    def write_answer(body):
        is_suggestion = '"titles"' in get_user_text(body)
        return build_completion(format_answer(body, titles=titles)) if is_suggestion else write_outline(body)

    with ChatServer(write_answer) as server:
        lecture.run(llm_url=server.url, llm=MODEL_NAME)
        with review(lecture.output, port=0) as url:
            connection = HTTPConnection(urlsplit(url).netloc)
            connection.request("POST", "/api/titles?id=a", body, {"Content-Type": "application/json"})
            assert json.load(connection.getresponse()) == {"titles": ["Resizing the Table", "Handling Collisions"]}
    assert 'differ from "Poor", "Hash Functions"' in get_user_text(server.requests[-1])


def test_kept_chapters_stay_and_only_missing_titles_are_requested(lecture):
    (lecture.archive / "a.chapters.txt").write_text("0:00 Mine\n1:40\n")
    _, chapters, (request,) = run_with_server(lecture, keep_existing=True)
    assert [(chapter.start_s, chapter.title) for chapter in chapters] == [(0, "Mine"), (100, "Hash Table Part 2")]
    assert 'differ from "Mine"' in get_user_text(request)


def test_without_an_outline_a_text_context_gets_a_second_pass(lecture):
    _, chapters, requests = run_with_server(
        lecture, outline=False, context="previous", chapters_per_hour=45, language="en"
    )
    assert [chapter.title_source for chapter in chapters] == ["second_pass"] * 3
    assert [link.chapter for link in chapters[2].builds_on] == [1, 0]
    assert any('Earlier chapters: "Hash Table Part 1", "Hash Table Part 2"' in get_user_text(body) for body in requests)


def test_invalid_json_falls_back_to_the_segmenters_boundaries_with_the_servers_titles(lecture):
    def break_outlines(body):
        return build_completion('{"chapters": [') if '"chapters"' in get_user_text(body) else write_outline(body)

    report, chapters, _ = run_with_server(lecture, break_outlines)
    assert report.warning == "the LLM's outline was not used, because the answer is not valid JSON"
    assert [chapter.title for chapter in chapters] == [f"Hash Table Part {number}" for number in range(1, 5)]


def test_a_server_that_truncates_silently_gets_smaller_windows(lecture):
    def truncate_prompt(body):
        if estimate_tokens(get_user_text(body)) > 700:
            return build_completion('{"check": "", "chapters": [{"line": 1, "title": "Only the End"}]}')
        return write_outline(body)

    report, chapters, requests = run_with_server(lecture, truncate_prompt)
    assert (report.warning, len(chapters)) == (None, 4)
    assert "This part of a longer recording" in get_user_text(requests[-1])


def test_a_content_filter_leaves_key_phrases_and_says_so(lecture):
    report, chapters, _ = run_with_server(
        lecture, lambda body: HttpResponse({"error": {"code": "content_filter"}}, 400)
    )
    assert {chapter.title_source for chapter in chapters} == {"key_phrase"}
    assert "content_filter" in report.warning


def test_the_check_word_is_never_a_title(lecture):
    def repeat_check_word(body):
        return build_completion(format_answer(body, title=json.loads(format_answer(body))["check"]))

    _, chapters, _ = run_with_server(lecture, repeat_check_word, outline=False)
    assert {chapter.title_source for chapter in chapters} == {"key_phrase"}


def test_an_outage_stops_the_job_and_fails_no_lecture(lecture, monkeypatch):
    monkeypatch.setattr(server_connection, "OUTAGE_TIMEOUT_S", 0.1)
    with pytest.raises(ServerError, match="is unavailable"):
        run_with_server(lecture, lambda body: HttpResponse({}, 503))
    assert status(lecture.output).reports == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"llm_url": "http://127.0.0.1:1/v1"}, "needs --llm"),
        ({"llm_url": "http://me:secret@127.0.0.1:1/v1", "llm": "a"}, "with no user, password or query"),
        ({"llm_url": "127.0.0.1:1/v1", "llm": "a"}, "expected an address"),
        ({"llm_url": "http://127.0.0.1:1/v1", "llm": "a", "context": "llm"}, "need a local LLM"),
        ({"llm_url": "http://127.0.0.1:1/v1", "llm": "a"}, "cannot connect"),
    ],
)
def test_a_wrong_server_setting_stops_the_job_before_any_work(lecture, settings, message):
    with pytest.raises(InputError, match=message) as raised:
        lecture.run(**settings)
    assert "secret" not in str(raised.value)
    assert lecture.store.header is None


@pytest.mark.slow
def test_the_job_on_ray_with_llama_cpp(workspace, monkeypatch):
    workspace.archive.mkdir()
    shutil.copy(TIDES_SUBTITLES, workspace.archive / "a.vtt")
    gguf_path = convert_to_gguf(SMALL_LLM, workspace.root / "model.gguf")
    with serve_model(gguf_path, "small", API_KEY, context_length=2048) as url:
        monkeypatch.delenv(API_KEY_VARIABLE, raising=False)
        with pytest.raises(InputError, match="needs a key"):
            workspace.run(llm_url=url, llm="small")
        monkeypatch.setenv(API_KEY_VARIABLE, "wrong")
        with pytest.raises(InputError, match="refused the key"):
            workspace.run(llm_url=url, llm="small")
        monkeypatch.setenv(API_KEY_VARIABLE, API_KEY)
        with pytest.raises(InputError, match="has no model 'large'; it serves small"):
            workspace.run(llm_url=url, llm="large")
        stdout, stderr = run_cli("chapter", workspace.archive, workspace.output, "--llm-url", url, "--llm", "small")

    result = workspace.store.read_result("a")
    assert result.report.llm_tokens_sent > 1000
    assert f"{result.report.llm_tokens_sent:,} tokens" in stdout
    assert len({chapter.title for chapter in result.predicted_chapters} - {None}) == len(result.predicted_chapters)
    assert "draft" in [chapter.title_source for chapter in result.predicted_chapters]
    assert json.loads((workspace.output / "output.json").read_text())["settings"]["llm_url"] == url

    run_log = Path(re.search(r"Log: (.*)", stdout)[1]).read_text()
    log_directory = re.search(r"own logs are in (.*)", run_log)[1]
    paths = [
        path
        for root in (workspace.output, workspace.root / log_directory)
        for path in root.rglob("*")
        if path.is_file()
    ]
    assert [path for path in paths if API_KEY.encode() in path.read_bytes()] == []
    assert API_KEY not in stdout + stderr
