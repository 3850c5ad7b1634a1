"""Reads rendered lectures with the real decoder and the real OCR models."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.slides import line_reader, reader
from causalchapter.ingest.slides.reader import SlideReader
from causalchapter.ingest.slides.terms import select_terms
from causalchapter.records.slide import Slide
from support.slides import HEIGHT, WIDTH, add_inset, draw_text, render_footage, render_slide, write_images

BODY = ["The Moon pulls the oceans", "The Sun helps a little", "Coasts shape the range"]


@pytest.fixture
def read_slides(tmp_path):
    def read(images):
        slide_reader = SlideReader()
        with open_recording(write_images(tmp_path / "lecture.mp4", images)) as recording:
            list(slide_reader.extract_frames(recording))
        return slide_reader.slides

    return read


@pytest.fixture
def recognized_texts(monkeypatch):
    """The result of each call to the recognizer."""
    recognize_line = line_reader.recognize_line
    texts = []

    def record_call(*arguments):
        text, confidence = recognize_line(*arguments)
        texts.append(text)
        return text, confidence

    monkeypatch.setattr(line_reader, "recognize_line", record_call)
    return texts


def list_headings(slides):
    return [slide.heading for slide in slides]


def test_a_lecture_with_build_ups_an_inset_and_footage(read_slides, recognized_texts):
    divider = draw_text(render_slide(), (WIDTH / 2, HEIGHT / 2), "Part Two: Currents", 44, anchor="mm")
    pages = [
        *(render_slide("Why tides happen", BODY[:count]) for count in (1, 2, 3)),
        render_slide("Spring tides and neap tides\nin a shallow sea", ["Twice in every month"]),
        None,
        divider,
        render_slide("", ["A slide may have no heading", "and only body text"]),
    ]
    images = [page for page in pages for _ in range(3)]
    slides = read_slides(
        add_inset(image, index) if image else render_footage(index) for index, image in enumerate(images)
    )
    assert slides == [
        Slide(0, 45, "Why tides happen", "\n".join(["Why tides happen", *BODY])),
        Slide(
            45,
            60,
            "Spring tides and neap tides in a shallow sea",
            "Spring tides and neap tides\nin a shallow sea\nTwice in every month",
        ),
        Slide(75, 90, "Part Two: Currents", "Part Two: Currents"),
        Slide(90, 105, None, "A slide may have no heading\nand only body text"),
    ]
    assert recognized_texts.count("Why tides happen") == recognized_texts.count(BODY[0]) == 1


def test_a_logo_and_a_footer_are_no_headings(read_slides):
    pages = [render_slide(heading, [BODY[index % 3]]) for index, heading in enumerate(["Step 1", "Step 2", "", "End"])]
    for number, page in enumerate(pages, 1):
        draw_text(page, (600, 10), "OXBRIDGE", 42, "navy")
        draw_text(page, (300, 450), f"Oceanography, slide {number}", 14)
    slides = read_slides(pages)
    assert list_headings(slides) == ["Step 1", "Step 2", None, "End"]
    assert slides[1].text == f"Step 2\n{BODY[1]}"


def test_a_slide_that_the_recording_cuts_back_to_keeps_its_heading(read_slides):
    images = [render_slide("Why tides happen", BODY[:1]), render_footage(0)] * 3
    assert list_headings(read_slides(images)) == ["Why tides happen"] * 3


def test_a_timecode_is_no_slide(read_slides):
    assert read_slides([render_slide("01:00:08:00")] * 2) == []


def test_a_conferencing_window_has_no_heading_of_its_own(read_slides):
    window = Image.new("RGB", (WIDTH, HEIGHT), (30, 30, 30))
    draw_text(window, (20, 6), "Zoom Meeting", 16, "white")
    for index, label in enumerate(["Unmute", "Stop Video", "Participants", "Share Screen"]):
        draw_text(window, (40 + 190 * index, 455), label, 13, "white")
    speaker_view = draw_text(window.copy(), (WIDTH / 2, HEIGHT / 2), "Maria Lopez", 44, "white", anchor="mm")
    window.paste(render_slide("Why tides happen", BODY[:1]).resize((640, 360)), (40, 60))
    draw_text(window, (720, 100), "Maria Lopez", 18, "white")
    assert read_slides([speaker_view] * 2 + [window] * 2) == [
        Slide(10, 20, "Why tides happen", f"Why tides happen\n{BODY[0]}")
    ]


@pytest.mark.parametrize("noise_level", [0, 4])
def test_a_blackboard_is_not_read(read_slides, recognized_texts, noise_level):
    def render_board(index):
        board = render_slide("Why tides happen", BODY, (40, 70, 50), "white")
        left = 100 + 130 * index % 600
        ImageDraw.Draw(board).ellipse((left, 170, left + 120, 520), (170, 130, 110))
        noise = np.random.default_rng(index).normal(0, noise_level, (HEIGHT, WIDTH, 1))
        return Image.fromarray((np.asarray(board) + noise).clip(0, 255).astype(np.uint8))

    assert read_slides(map(render_board, range(12))) == []
    assert recognized_texts == []


def test_footage_between_black_bars_is_not_read(read_slides, recognized_texts):
    images = [Image.new("RGB", (WIDTH, HEIGHT)) for _ in range(4)]
    for index, image in enumerate(images):
        image.paste(
            draw_text(render_footage(index), (20, 30), "FIRE EXIT", 44, "white").crop((0, 0, 270, HEIGHT)), (290, 0)
        )
    assert read_slides(images) == recognized_texts == []


def test_slides_on_a_photograph_and_on_black(read_slides):
    photograph = draw_text(render_footage(0).point(lambda level: level // 3 + 20), (50, 30), "Tidal power", 34, "white")
    dark_slide = render_slide("Tidal bores", BODY[:1], "black", "white")
    images = [photograph] * 3 + [dark_slide] * 3
    assert list_headings(read_slides(map(add_inset, images, range(6)))) == ["Tidal power", "Tidal bores"]


@pytest.mark.parametrize(
    "headings",
    [["СТРУКТУРА КУРСА", "Метод Гаусса", "Теорема Ферма", "Основные понятия"], ["Phương pháp học tiếng Việt"]],
)
def test_a_script_that_would_be_misread_yields_no_slides(read_slides, headings):
    images = [render_slide() for _ in headings]
    for image, heading in zip(images, headings, strict=True):
        ImageDraw.Draw(image).text((50, 30), heading, "black", ImageFont.truetype("DejaVuSans.ttf", 34))
    assert read_slides(images) == []


def test_beyond_the_budget_only_the_prominent_lines_are_read(read_slides, monkeypatch):
    monkeypatch.setattr(reader, "INITIAL_STEP_BUDGET", -1000)
    (slide,) = read_slides([render_slide("Why tides happen", BODY)] * 2)
    assert slide.heading == "Why tides happen"
    assert BODY[-1] not in slide.text


def test_terms_are_repeated_names_acronyms_and_long_words():
    slides = [
        Slide(0, 1, "Metastability", "Metastability\nshown by Leslie Lamport for any FSM\nwww.example.org/FSM"),
        Slide(1, 2, "Clocks And Time", "Clocks And Time\nwhat Lamport says of an FSM\nsee the Clocks, misspeIled once"),
    ]
    assert select_terms(slides) == ["Clocks", "Metastability", "Lamport", "FSM"]
