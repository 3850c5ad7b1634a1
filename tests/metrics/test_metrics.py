"""`vectors.json` holds synthetic cases, with the scores from each protocol's reference implementation."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from causalchapter.metrics import coco, titles
from causalchapter.metrics.boundaries import BOUNDARY_METRICS, count_matches
from causalchapter.metrics.evaluation import compute_pooled_score, score_boundaries
from causalchapter.metrics.pairs import EvaluationPair, compute_iou_matrix
from causalchapter.metrics.timeline_svg import render_timelines
from causalchapter.records.chapter import Chapter


def parse_chapters(records):
    return [Chapter(record["start"], record["end"], title=record["title"]) for record in records]


VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())
CASES = VECTORS["cases"]
PAIRS = [
    EvaluationPair(case["id"], parse_chapters(case["predicted"]), parse_chapters(case["reference"])) for case in CASES
]
BOUNDARY_LISTS = st.lists(st.integers(1, 300), unique=True, max_size=8).map(sorted)


def extract_common_scores(expected):
    """Return the scores that have the same layout for one case and for the corpus, by our metric keys."""
    overlap = expected["chapter_llama_overlap"]
    mmvts = expected["mmvts"]
    return {
        "chapter_llama_f1": overlap["f1"],
        "chapter_llama_tiou": overlap["tiou"],
        "count_error": overlap["count_mae"],
        "mmvts_bs_at_30": 100 * mmvts["bs@30"],
        "mmvts_miou": 100 * mmvts["miou"],
    }


@pytest.mark.parametrize(("case", "pair"), list(zip(CASES, PAIRS, strict=True)), ids=[case["id"] for case in CASES])
def test_per_case_boundary_scores_match_the_vectors(case, pair):
    mmvts = case["expected"]["mmvts"]
    expected = extract_common_scores(case["expected"]) | {"mmvts_unit_f1": 100 * mmvts["unit_f1"]}
    assert {key: compute_pooled_score(key, [pair]) for key in expected} == pytest.approx(expected, abs=1e-4)

    _, compute_f1 = BOUNDARY_METRICS["mmvts_f1_at_30"]
    numerator, denominator = compute_f1(pair)
    assert numerator == 200 * mmvts["hits@30"]
    assert denominator == mmvts["reference_boundaries"] + mmvts["predicted_boundaries"]


def test_corpus_boundary_scores_match_the_vectors():
    mmvts = VECTORS["corpus"]["mmvts"]
    expected = extract_common_scores(VECTORS["corpus"])
    expected |= {"mmvts_unit_f1": mmvts["unit_f1_percent"], "mmvts_f1_at_30": mmvts["f1@30_percent"]}
    assert {key: compute_pooled_score(key, PAIRS) for key in expected} == pytest.approx(expected, abs=0.006)


@settings(derandomize=True)
@given(BOUNDARY_LISTS, BOUNDARY_LISTS)
def test_count_matches_is_a_maximum_matching_with_an_inclusive_tolerance(predicted, reference):
    is_within_tolerance = np.abs(np.subtract.outer(predicted, reference)) <= 30
    assignment = linear_sum_assignment(is_within_tolerance, maximize=True)
    assert count_matches(predicted, reference, 30) == is_within_tolerance[assignment].sum()


@pytest.mark.lengthy
def test_corpus_title_scores_match_the_vectors():
    scores = titles.score_titles(PAIRS, seed=0)
    expected_captions = VECTORS["corpus"]["chapter_llama_captions"]
    expected_soda = VECTORS["corpus"]["chapter_llama_soda"]
    assert scores["chapter_llama_cider"].value == pytest.approx(expected_captions["CIDEr"], abs=0.006)
    assert scores["chapter_llama_meteor"].value == pytest.approx(expected_captions["METEOR"], abs=0.006)
    assert scores["chapter_llama_soda_c"].value == pytest.approx(expected_soda["F1"], abs=0.006)


def test_ptb_tokens_match_the_vectors():
    expected = {"a\rb\u2028c": "a b c", "链": ""}
    for case in CASES:
        expected |= {record["title"]: record["tokens"] for record in case["reference"] + case["predicted"]}
    assert coco.tokenize_titles(expected.keys()) == expected


@pytest.mark.lengthy
def test_caption_scorers_match_the_vectors_and_the_library():
    clips = VECTORS["captioning"]
    items = [(clips["hypotheses"][key], tuple(references)) for key, references in clips["references"].items()]
    expected = clips["expected"]
    assert np.mean(coco.compute_cider(items)) == pytest.approx(expected["cider"])
    assert np.mean(coco.compute_rouge_l(items)) == pytest.approx(expected["rouge_l"])
    assert coco.compute_bleu_4(coco.compute_bleu_counts(items)) == pytest.approx(expected["bleu_1_to_4"][3])
    assert coco.compute_bleu_4(coco.compute_bleu_counts([])) == 0

    with closing(coco.MeteorScorer()) as meteor:
        assert meteor(items) == pytest.approx(expected["meteor"])
        assert meteor([]) == 0
        with_edge_cases = [*items, ("The Moon", ("the moon",)), ("", ("the sun",)), ("b a", ("a b",))]
        library_score, _ = meteor._meteor.compute_score(*coco._index_items(with_edge_cases))
        assert meteor(with_edge_cases) == pytest.approx(library_score)


def test_swapped_titles_are_matched_by_word_overlap_but_not_by_iou():
    reference = [Chapter(0, 1, title="Sets"), Chapter(1, 2, title="Maps")]
    pair = EvaluationPair("a", [Chapter(0, 1, title="On maps"), Chapter(1, 2, title="On sets")], reference)
    assert titles.match_titles(pair, titles.compute_word_overlap) == [("On sets", ("Sets",)), ("On maps", ("Maps",))]
    assert titles.match_titles(pair, compute_iou_matrix) == [("On maps", ("Sets",)), ("On sets", ("Maps",))]


def test_a_video_without_a_prediction_scores_zero():
    pairs = [PAIRS[0], replace(PAIRS[0], video_id="unpredicted", predicted=[])]
    result = score_boundaries(pairs).as_dict()
    assert result["missing"] == ["unpredicted"]
    assert result["f1_at_30"] == pytest.approx(200 / 3)
    assert result["mmvts_bs_at_30"] == pytest.approx(50)
    assert result["intervals"]["f1_at_30"] == (0, 100)


def test_the_seed_determines_the_intervals():
    evaluation = score_boundaries(PAIRS, seed=1)
    assert score_boundaries(PAIRS, seed=1) == evaluation
    assert score_boundaries(PAIRS, seed=2) != evaluation


def test_titles_are_escaped_in_the_svg():
    chapters = [Chapter(0, 9, title="<script>&\x01")]
    svg = ElementTree.fromstring(render_timelines([EvaluationPair("</text>", chapters, chapters)]))
    assert [element.text for element in svg.iterfind(".//{*}title")] == ["0:00:00 <script>& "] * 2
