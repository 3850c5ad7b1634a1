import pytest

from causalchapter.ingest.speech.vocabulary import Vocabulary

VOCABULARY = Vocabulary(["Krebs cycle", "mitochondria", "PyTorch", "Dijkstra", "Schrödinger", "线粒体", " ", "pytorch"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The crabs cycle runs in the might a condria.", ["Krebs cycle", "mitochondria"]),
        ("We use pie torch.", ["PyTorch"]),
        ("This is Shrodinger's equation.", ["Schrödinger"]),
        ("这是线立体的结构", ["线粒体"]),
        ("The mitochondria and the krebs cycle.", []),
        ("Good morning, everyone.", []),
        ("", []),
    ],
)
def test_candidates_are_the_terms_that_resemble_a_misspelled_phrase(text, expected):
    assert sorted(VOCABULARY.find_candidates(text)) == expected


@pytest.mark.parametrize(
    ("text", "prompted_text", "expected"),
    [
        ("So, the crabs cycle. We go on.", "so the Krebs cycle we went on", "So, the Krebs cycle. We go on."),
        ("Use pie torch, not dike stra.", "Use PyTorch not Dijkstra", "Use PyTorch, not Dijkstra."),
        ("A method of dike stra shows it.", "A method also Dijkstra chose it", "A method of Dijkstra shows it."),
        ("这是线立体。", "那是线粒体", "这是线粒体。"),
        ("Thank you.", "Dijkstra, PyTorch. Thank you.", "Thank you."),
        ("Please open your books now.", "mitochondria.", "Please open your books now."),
        ("We use pie torch.", "", "We use pie torch."),
    ],
)
def test_only_replacements_by_a_similar_term_are_applied(text, prompted_text, expected):
    assert VOCABULARY.apply_corrections(text, prompted_text) == expected
