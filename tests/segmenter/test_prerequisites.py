from dataclasses import replace

from causalchapter.records.chapter import build_chapters
from causalchapter.records.transcript import Unit
from causalchapter.segmenter.prerequisites import add_prerequisites

TEXTS = [
    "Welcome, welcome. The exam is on Friday, and the exam is short.",
    "An eigenvector keeps its direction. Each eigenvector has an eigenvalue, and that eigenvalue scales it.",
    "Now a story about Gauss. Gauss was a surveyor, and a surveyor needs patience.",
    "To diagonalize, put each eigenvector beside its eigenvalue. One eigenvector is missing if an eigenvalue repeats.",
    "",
]
UNITS = [Unit(60 * index, 60 * index + 50, text) for index, text in enumerate(TEXTS) if text]
CHAPTERS = build_chapters([60 * index for index in range(len(TEXTS))], 60 * len(TEXTS))


def test_a_chapter_needs_the_one_that_explains_its_terms_and_not_its_neighbor():
    assert [chapter.prerequisites for chapter in add_prerequisites(CHAPTERS, UNITS)] == [[], [], [], [1], []]


def test_stored_prerequisites_are_kept():
    chapters = [replace(chapter, prerequisites=[]) for chapter in CHAPTERS]
    assert add_prerequisites(chapters, UNITS) == chapters
