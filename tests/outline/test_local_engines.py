"""Outlines on the engines that run in this process, and chat templates that reason."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from causalchapter.llm.chat import ChatFormat
from causalchapter.llm.completion import Completion
from causalchapter.llm.loading import load_engine
from causalchapter.llm.local_model import LocalModel
from causalchapter.outline.prompts import TitleStyle, build_title_request
from causalchapter.settings import EngineConfig
from support import cpu_vllm
from support.inputs import HASHING_SUBTITLES, SMALL_LLM
from support.outlines import HASHING_STARTS, HASHING_TITLES, write_hashing_outline


def request_title(llm, **engine_settings):
    engine = load_engine(llm, EngineConfig(dtype="float32", **engine_settings), 1024, uses_schemas=True)
    request = build_title_request(["The Moon pulls on the sea, and that causes the tides."], [], TitleStyle("English"))
    (completion,) = LocalModel(engine, AutoTokenizer.from_pretrained(llm)).complete([request])
    return completion.answer


def run_outlined(workspace, llm):
    workspace.archive.mkdir()
    shutil.copy(HASHING_SUBTITLES, workspace.archive / "a.srt")
    (report,) = workspace.run(outline=True, llm=llm, title_tokens=4, dtype="float32").reports
    return report, workspace.store.read_result("a").predicted_chapters


def test_transformers_answers_in_json():
    assert "tide" in request_title(SMALL_LLM)["title"].lower()


@pytest.mark.slow
def test_vllm_follows_the_schema():
    program = (
        "import json, test_local_engines as test;"
        "answer = test.request_title(test.SMALL_LLM, engine='vllm', engine_args=test.cpu_vllm.ENGINE_ARGS);"
        "print(json.dumps(answer))"
    )
    import_path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | cpu_vllm.ENVIRONMENT | {"PYTHONPATH": import_path}
    process = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-3000:]
    (answer,) = (json.loads(line) for line in process.stdout.splitlines() if line.startswith(("{", "null")))
    assert answer.keys() == {"title"}


def test_csse_and_the_second_pass_run_on_an_outlines_drafts(workspace, tiny_llms, monkeypatch):
    def complete_requests(_model, requests):
        return [Completion({"chapters": write_hashing_outline(request.text)}) for request in requests]

    monkeypatch.setattr(LocalModel, "complete", complete_requests)
    report, chapters = run_outlined(workspace, tiny_llms["llama"])
    assert report.warning is None
    assert [chapter.start_s for chapter in chapters] == pytest.approx(HASHING_STARTS, abs=1)
    assert [chapter.draft_title for chapter in chapters] == HASHING_TITLES
    assert [len(chapter.builds_on) for chapter in chapters] == [0, 1, 2, 3]


def test_a_local_llm_that_cannot_outline_gives_way_to_the_segmenter(workspace, tiny_llms):
    report, chapters = run_outlined(workspace, tiny_llms["llama"])
    assert "the LLM's outline was not used" in report.warning
    assert all(chapter.title for chapter in chapters)


def test_a_template_that_opens_a_reasoning_block_gets_it_closed():
    tokenizer = AutoTokenizer.from_pretrained(SMALL_LLM)
    tokenizer.chat_template += "{{ '<think>\\n' }}"
    chat = ChatFormat(tokenizer, "Write a title.")
    assert tokenizer.decode(chat.footer_ids).rstrip().endswith("</think>")
    assert chat.decode_answer(chat.encode('<think>It is about "the sea".</think>The Tides"')) == "The Tides"
