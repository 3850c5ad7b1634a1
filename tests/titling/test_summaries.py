from dataclasses import replace

import pytest

from causalchapter.records.chapter import EXISTING
from causalchapter.settings import EngineConfig, TitlingConfig
from causalchapter.titling.loading import load_titler
from causalchapter.titling.summaries import LEADING_SENTENCES_PATTERN
from support.inputs import SMALL_LLM, TIDES_SUBTITLES, make_titling_input


@pytest.mark.lengthy
def test_summaries_describe_their_chapters_and_reuse_the_cached_transcripts():
    settings = TitlingConfig(llm=SMALL_LLM, transcript_tokens=256, context="none")
    titler = load_titler(settings, EngineConfig())
    baseline = make_titling_input(TIDES_SUBTITLES, 2)
    titler([baseline])
    assert baseline.chapters[0].summary is None

    titler.settings = replace(settings, summaries=True)
    summarized = make_titling_input(TIDES_SUBTITLES, 2)
    titler([summarized])
    assert [chapter.title for chapter in summarized.chapters] == [chapter.title for chapter in baseline.chapters]
    for chapter in summarized.chapters:
        assert len(chapter.summary.split()) > 6
        assert "tid" in chapter.summary
    assert summarized.tokens_computed - baseline.tokens_computed < 128

    pretitled = make_titling_input(TIDES_SUBTITLES, 2)
    pretitled.sentences[1] = []
    pretitled.update_chapter(0, title="Ours", title_source=EXISTING)
    titler([pretitled])
    assert [(chapter.title, bool(chapter.summary)) for chapter in pretitled.chapters] == [("Ours", True), (None, False)]


def test_a_summary_ends_with_its_second_sentence():
    match = LEADING_SENTENCES_PATTERN.match("Dr. Who sails. It is 3.5 m high. And so")
    assert match[0] == "Dr. Who sails. It is 3.5 m high."
