import numpy as np
import pytest

from causalchapter.records.chapter import EXISTING, build_chapters
from causalchapter.records.slide import Slide
from causalchapter.titling.extraction import extract_title, title_silent_chapters
from causalchapter.titling.headings import list_chapter_headings
from causalchapter.titling.inputs import Language, TitlingInput
from causalchapter.titling.style import HouseStyle
from causalchapter.titling.suggestions import select_suggestions
from causalchapter.titling.validation import find_acceptable_form

SENTENCES = [
    "Today we follow Euler to New York, with a new idea of angular velocity.",
    "The DNA of the problem is in polar coordinates, and the pH of the water does not matter.",
]


def make_lecture(sentences=SENTENCES, language="en", chapter_count=2, **style):
    chapters = build_chapters([300 * index for index in range(chapter_count)], 300 * chapter_count)
    chapter_sentences = [list(sentences) for _ in chapters]
    return TitlingInput(
        chapters, chapter_sentences, np.zeros(0), Language.from_tag(language), style=HouseStyle(**style)
    )


@pytest.mark.parametrize(
    ("title", "sentence_case", "title_case"),
    [
        ("Polar Coordinates", "Polar coordinates", "Polar Coordinates"),
        ("angular velocity", "Angular velocity", "Angular Velocity"),
        ("A New Idea In New York", "A new idea in New York", "A New Idea in New York"),
        ("The Legacy of Euler's 2nd Law", "The legacy of Euler's 2nd law", "The Legacy of Euler's 2nd Law"),
        ("THE DNA OF WATER", "The DNA of water", "The DNA of Water"),
        ("pH and Vitamin A", "pH and vitamin A", "pH and Vitamin A"),
        ("Water: An Overview of Numpy", "Water: an overview of NumPy", "Water: An Overview of NumPy"),
        ("Calling read_file", "Calling read_file", "Calling read_file"),
        ("Problems with Gauss", "Problems with Gauss", "Problems with Gauss"),
    ],
)
def test_a_case_keeps_names_acronyms_and_the_glossary(title, sentence_case, title_case):
    for case, expected in (("sentence", sentence_case), ("title", title_case)):
        assert make_lecture(case=case, glossary=["NumPy", "Gauss"]).apply_case(title) == expected


def test_german_nouns_keep_their_capitals():
    lecture = make_lecture(["Wir sprechen über die neue Regel, mit der wir leben."], "de")
    assert lecture.apply_case("Das Leben") == "Das Leben"
    assert lecture.apply_case("die Neue Regel der Ableitung") == "Die neue Regel der Ableitung"


def test_the_case_follows_the_examples_and_then_the_kept_titles():
    assert make_lecture().apply_case("Angular velocity") == "Angular Velocity"
    assert make_lecture(example_titles=["Moment of inertia"]).apply_case("Polar Coordinates") == "Polar coordinates"
    lecture = make_lecture()
    lecture.update_chapter(0, title="Moment of inertia", title_source=EXISTING)
    assert lecture.apply_case("Polar Coordinates") == "Polar coordinates"


@pytest.mark.parametrize(
    ("title", "max_length", "expected"),
    [
        ("Polar Coordinates: A New Idea", 20, "Polar Coordinates"),
        ("The Angular Velocity of Water", 26, "Angular Velocity of Water"),
        ("Angular Velocity in Polar Coordinates", 20, "Angular Velocity"),
        ("Introduction to Polar Coordinates", 20, "Polar Coordinates"),
        ("Angular and Polar Coordinates", 20, None),
        ("Links between Angular Velocity and Water", 31, None),
        ("Moment of…", None, None),
        ("Position, velocity, and…", None, None),
        ("Polar Coordinates and the…", None, "Polar Coordinates"),
        ("Water Water Everywhere", None, None),
    ],
)
def test_a_title_is_shortened_only_by_whole_phrases(title, max_length, expected):
    assert find_acceptable_form(make_lecture(max_length=max_length), 0, title) == expected


def test_an_extracted_title_obeys_the_length_limit():
    lecture = make_lecture(["The photosynthesis of the chloroplast needs light."] * 2, chapter_count=9, max_length=10)
    for index in range(9):
        extract_title(lecture, index)
    titles = {chapter.title for chapter in lecture.chapters}
    assert len(titles) == 9
    assert max(map(len, titles)) <= 10


def test_a_repeated_or_generic_heading_is_no_title():
    headings = [
        "Systems, Lecture 2",
        "Outline",
        "2. Caches",
        "CS 101",
        "Summary",
        "Paging",
        "Paging (cont.)",
        "CS 101",
        "Example 3",
    ]
    headings.insert(0, "CS 101")
    slides = [Slide(20 * index, 20 * index + 20, heading, "") for index, heading in enumerate(headings)]
    chapter_headings = list_chapter_headings(slides, build_chapters([0, 80, 160], 200))
    assert [[heading.text for heading in headings] for headings in chapter_headings] == [["Caches"], ["Paging"], []]


def test_chapters_without_speech_are_titled_by_their_slides():
    lecture = make_lecture([], chapter_count=3)
    lecture.slides = [Slide(0, 300, "VIRTUAL MEMORY", ""), Slide(300, 600, "Questions?", "")]
    title_silent_chapters(lecture)
    titles = [(chapter.title, chapter.title_source) for chapter in lecture.chapters]
    assert titles == [("Virtual Memory", "slide"), (None, None), (None, None)]


@pytest.mark.parametrize(("language", "expected"), [("en", "Waiting for the Start"), ("de", "Warten auf den Beginn")])
def test_the_wait_for_the_first_word_is_titled_as_such(language, expected):
    lecture = make_lecture(language=language)
    lecture.sentences[0] = []
    title_silent_chapters(lecture)
    assert [chapter.title for chapter in lecture.chapters] == [expected, None]


def test_suggestions_are_usable_and_differ():
    lecture = make_lecture()
    lecture.update_chapter(0, title="Polar Coordinates")
    lecture.rejected_titles = ["The Problem of Water"]
    candidates = ["Polar Coordinates Again", "Problem of Water", "Money", "Euler and Euler", "Angular Velocity"]
    candidates += ["The Angular Velocity", "Euler in New York", "A New Idea"]
    assert select_suggestions(lecture, 1, candidates, 2) == ["Angular Velocity", "Euler in New York"]
