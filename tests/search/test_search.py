import json

import pytest

from causalchapter.errors import InputError
from causalchapter.nn.text_embedder import TextEmbedder
from causalchapter.records.chapter import ChapterMarker
from causalchapter.records.slide import Slide
from causalchapter.records.transcript import Unit
from causalchapter.search.vector_index import VectorIndex
from causalchapter.store.hashing import hash_values
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_jobs import search
from support.outputs import commit_result, open_store
from support.processes import run_cli

LECTURES = {
    "b/cells": {
        "Editing Genes": ["Let us begin.", "The enzyme Cas9 cuts a strand of DNA.", "An organ is then grown."],
        "Leaves": ["Plants turn sunlight into sugar.", "Their organization is simple."],
    },
    "m/banks": {
        "Money": ["Prices rise when too much is printed.", "Das Café zahlt Zinsen."],
        None: ["Growth is NOT near."],
    },
    "x/other": {"历史": ["今天我们讲罗马帝国的历史。", "यह किताब नई है।"]},
}


@pytest.fixture
def output(tmp_path):
    for video_id, chapters in LECTURES.items():
        starts = [100 * index for index in range(len(chapters))]
        units = [
            Unit(start_s + 10 * index, start_s + 10 * index + 9, text)
            for start_s, sentences in zip(starts, chapters.values(), strict=True)
            for index, text in enumerate(sentences)
        ]
        commit_result(tmp_path, video_id, list(chapters), starts, units)
    return tmp_path


def find_matches(output, query, **settings):
    hits = search(output, query, **{"meaning": False, **settings})
    return [(hit.video_id, hit.time_s, [hit.text[start:end] for start, end in hit.matches]) for hit in hits]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("cas9", [("b/cells", 10, ["Cas9"])]),
        ("enzymes cutting", [("b/cells", 10, ["enzyme", "cuts"])]),
        ("gene", [("b/cells", 0, [])]),
        ('"organ"', [("b/cells", 20, ["organ"])]),
        ("“strand of DNA”", [("b/cells", 10, ["strand of DNA"])]),
        ('"DNA strand"', []),
        ("CAFE", [("m/banks", 10, ["Café"])]),
        ("罗马", [("x/other", 0, ["罗马"])]),
        ("किताब", [("x/other", 10, ["किताब"])]),
        ('growth: NOT NEAR(* " ; --', [("m/banks", 100, ["Growth", "near"])]),
        ("not", [("m/banks", 100, ["NOT"])]),
        ("what is the enzyme's DNA-strand?", [("b/cells", 10, ["enzyme", "strand", "DNA"])]),
    ],
)
def test_a_query_finds_the_matching_sentence(output, query, expected):
    assert find_matches(output, query) == expected


def test_terms_in_one_sentence_rank_first_and_the_time_is_where_matches_cluster(output):
    lectures = {
        "apart": {0: "Yeast, yeast and more yeast.", 10: "Dough, dough and more dough."},
        "together": {0: "Yeast and dough come later.", 600: "Yeast lifts the dough.", 610: "Yeast needs warmth."},
    }
    for video_id, sentences in lectures.items():
        units = [Unit(start_s, start_s + 9, text) for start_s, text in sentences.items()]
        commit_result(output, video_id, [None], [0], units)
    assert find_matches(output, "yeast dough", limit=1) == [("together", 600, ["Yeast", "dough"])]


def test_embeddings_match_without_a_shared_word_and_add_no_unrelated_chapter(output, monkeypatch):
    monkeypatch.setattr(VectorIndex, "embedder", TextEmbedder.load("cpu"))  # Every search would load it again.
    for query, title in {"photosynthesis": "Leaves", "currency": "Money", "Cas9": "Editing Genes"}.items():
        assert search(output, query)[0].title == title
    assert find_matches(output, "photosynthesis", meaning=True, course="m") == []
    assert search(output, "photosynthesis")[0].source == "meaning"
    for query in ("kubernetes", "the giraffe and the saxophone", "qwxzy"):
        assert search(output, query) == []
    assert len(search(output, "Cas9")) == 1


def test_the_index_follows_edits_and_deletions_and_can_be_deleted(output):
    assert find_matches(output, "quantum") == []
    store = OutputStore(open_filesystem(output))
    store.edits.save(store.read_result("m/banks").report, [ChapterMarker(0, "Quantum <b>\x1b[31m")], False, 0)
    store.delete_result(hash_values("b/cells"))
    assert find_matches(output, "quantum cas9") == [("m/banks", 0, [])]
    store.filesystem.delete_directory("_index")
    stdout, _ = run_cli("search", output, "growth", "--no-meaning")
    assert stdout == "m/banks  0:01:40  Quantum <b> [31m\n  Growth is NOT near.\n"
    assert json.loads(run_cli("search", output, '"prices"', "--json")[0])["hits"][0]["matches"] == [[0, 6]]


def test_an_empty_query_is_refused(output):
    with pytest.raises(InputError, match="query"):
        search(output, " ")


@pytest.mark.parametrize("query", ["?!", ' "" * ', "- '", "\0", "🙂"])
def test_a_query_without_a_word_gets_a_notice(output, query):
    hits = search(output, query)
    assert (hits, hits.notices) == ([], ["The query has no word to search for."])


def test_a_long_query_is_truncated_with_a_notice(output):
    hits = search(output, "The enzyme Cas9 cuts DNA. " * 100 + "sunlight", meaning=False)
    assert [hit.title for hit in hits] == ["Editing Genes"]
    assert hits.notices == ["Only the first 500 characters were searched."]
    assert search(output, "x" * 100_000, meaning=False) == []


def test_a_chapter_with_a_small_part_of_the_query_is_no_hit(output):
    commit_result(output, "y/z", [None], [0], [Unit(0, 9, "Sugar is sweet, and the price is low.")])
    assert find_matches(output, "plants sunlight sugar") == [("b/cells", 100, ["Plants", "sunlight", "sugar"])]
    assert find_matches(output, "giraffe saxophone sugar kubernetes") == []
    hits = search(output, "sunlight giraffe", meaning=False)
    assert (len(hits), hits.notices) == (1, ["No chapter has “giraffe”."])


@pytest.mark.parametrize(("first_start_s", "expected_text"), [(2, "Good morning."), (300, "")])
def test_a_title_match_quotes_what_is_said_at_its_time(tmp_path, first_start_s, expected_text):
    units = [Unit(first_start_s, first_start_s + 5, "Good morning."), Unit(1200, 1205, "That is entropy.")]
    commit_result(tmp_path, "a", ["Entropy"], [0], units, duration_s=1300)
    (hit,) = search(tmp_path, "entropy", meaning=False)
    assert (hit.source, hit.time_s, hit.text) == ("title", 0, expected_text)


@pytest.mark.parametrize(
    ("language", "said", "query"),
    [
        ("de", "Stundensätzen", "Stundensatz"),
        ("de-AT", "Stundensatz", "stundensätzen"),
        ("de", "Straßen", "Strasse"),
        ("fr", "chevaux", "cheval"),
        ("es", "canciones", "cancion"),
        ("ru", "книгами", "книга"),
    ],
)
def test_a_word_matches_in_any_inflection(output, language, said, query):
    commit_result(output, "z/z", [None], [0], [Unit(0, 9, f"Ah, {said}!")], language=language)
    assert find_matches(output, query) == [("z/z", 0, [said])]
    assert find_matches(output, f'"{query}"') == []


def test_another_language_does_not_stem_english_words(output):
    commit_result(output, "z/de", [None], [0], [Unit(0, 9, "Guten Tag.")], language="de")
    commit_result(output, "z/en", [None], [0], [Unit(0, 9, "Corn grows.")], language="en")
    assert find_matches(output, "corner") == []


def test_lectures_are_found_by_name_in_natural_order(tmp_path):
    video_ids = ["Physics 1/Lecture_02", "Physics 1/Lecture 10", "Physics 1/lecture1 waves", "Zoology/Lecture 3"]
    for video_id in video_ids:
        commit_result(tmp_path, video_id, ["Opening"], [0], course=video_id.partition("/")[0])
    expected_indices = {
        "lecture": [2, 0, 1, 3],
        "Lecture 1": [2],
        "lecture 2": [0],
        "Lecture_02.mp4": [0],
        "Physics 1/Lecture 10": [1],
        "zoology": [3],
        "wave": [2],
        '"wave"': [],
    }
    for query, indices in expected_indices.items():
        hits = search(tmp_path, query, meaning=False)
        assert [hit.video_id for hit in hits] == [video_ids[index] for index in indices], query
    (hit,) = search(tmp_path, "lecture", course="Zoology", meaning=False)
    assert (hit.video_id, hit.source, hit.time_s, hit.title) == (video_ids[3], "name", 0, "Opening")


def test_pages_join_into_the_whole_list_and_tell_whether_there_are_more(tmp_path):
    starts = list(range(0, 4500, 100))
    units = [Unit(start_s, start_s + 9, "Tides " * (1 + start_s % 7) + "rise.") for start_s in starts]
    commit_result(tmp_path, "tides", [None] * len(starts), starts, units)
    all_hits = search(tmp_path, "tides", limit=46, meaning=False)
    assert (len(all_hits), all_hits.has_more, all_hits[0].source) == (46, False, "name")
    pages = [search(tmp_path, "tides", limit=12, offset=offset, meaning=False) for offset in range(0, 60, 12)]
    assert [hit for page in pages for hit in page] == all_hits
    assert [page.has_more for page in pages] == [True, True, True, False, False]


def test_slides_that_are_added_later_are_found_at_their_time(output):
    assert find_matches(output, "chlorophyll") == []
    slides = [Slide(0, 130, None, "Cas9"), Slide(130, 170, "Pigments", "Pigments\nChlorophyll absorbs\nred light\n7")]
    open_store(output).write_slides("b/cells", slides)
    (hit,) = search(output, "chlorophyll pigment", meaning=False)
    assert (hit.source, hit.title, hit.time_s, hit.text) == ("slide", "Leaves", 130, "Pigments · Chlorophyll absorbs")
    assert find_matches(output, '"absorbs red"') == [("b/cells", 130, ["absorbs", "red"])]
    assert search(output, "cas9", meaning=False)[0].source == "speech"
