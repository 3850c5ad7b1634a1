import json

import pytest

from support.formats import JSON_BUILDERS, build_srt, split_word_cues
from support.inputs import read_subtitles

SENTENCES = ["Today we study rivers.", "Slow water drops its sand.", "That builds a delta.", "Next we study ice."]


def parse_text(text):
    return " ".join(unit.text for unit in read_subtitles(text.encode()).units)


def build_cues(texts):
    return [(4 * index, 4 * index + 4, text) for index, text in enumerate(texts)]


def clean_texts(texts):
    return parse_text(build_srt(build_cues(texts)))


@pytest.mark.parametrize(
    "text",
    [
        "The rate depends on [OH-] and [HCl] here.",
        "[NaOH] falls while [Br] and [ATP] and [glucose] rise.",
        "Assume x >> n and signal >> noise here.",
        r"We write {\alpha} and {\beta} and {\frac 1 2} here.",
        "We hear thirds (musical intervals of four semitones) here.",
        "It is a rule (music theory) about the [speed of sound] too.",
        "We stop here. (That was a joke.) Then p&notq holds.",
        "For centuries [he says] nothing moved.",
    ],
)
def test_spoken_brackets_and_symbols_are_kept(text):
    cues = build_cues([text])
    assert clean_texts([text]) == text
    assert parse_text(build_srt(split_word_cues(cues))) == text
    assert parse_text(json.dumps(JSON_BUILDERS["openai"](cues))) == text


@pytest.mark.parametrize(
    "tag", ["(crying)", "[Growling]", "(upbeat music)", "[BLANK_AUDIO]", "[door creaks]", "[音楽]"]
)
def test_sound_tag_in_its_own_cue_is_removed(tag):
    assert clean_texts([tag, "Today we", tag, "study rivers.", tag]) == "Today we study rivers."


@pytest.mark.parametrize("tag", ["(audience laughs)", "[points to\nthe slide]", "[correction: 9]", "(speaker ?)"])
def test_annotation_within_a_sentence_is_removed(tag):
    assert clean_texts([f"Today we {tag} study rivers."]) == "Today we study rivers."


@pytest.mark.parametrize(
    "name",
    [
        "Ann Example | Geology",
        "Bob van der Sample (B)",
        "Example, Ann",
        "ann@example.org",
        "Dr. Ann Lee (she/her)",
        "Bob",
        "bob's iPad",
        "王小明",
    ],
)
@pytest.mark.parametrize("template", ["{}: {}", "({})\n{}"], ids=["zoom", "meet"])
def test_display_name_with_a_single_cue_is_removed(name, template):
    names = ["Carol Host", "Carol Host", name, "Carol Host"]
    assert clean_texts(map(template.format, names, SENTENCES)) == " ".join(SENTENCES)


def test_meet_label_on_a_later_line_is_removed():
    texts = ["(Ann Example)\nA river", "(Ann Example)\nflows. Questions?\n-\n \n(Bob Sample)\nWhere to?"]
    assert clean_texts(texts) == "A river flows. Questions? Where to?"


@pytest.mark.parametrize(
    ("opening", "names"),
    [
        ([], ["Ann", "Bob"]),
        ([], ["Lee, Ann", "Roe, Bob"]),
        (["Welcome."], ["Ann", "Bob", "Ann"]),
        (["Welcome."], ["Dr. Lee"]),
    ],
)
def test_names_with_few_turns_are_removed(opening, names):
    texts = [text for name in names for text in (f"{name}: Hello.", *SENTENCES)]
    assert clean_texts(opening + texts) == " ".join(opening + ["Hello.", *SENTENCES] * len(names))


@pytest.mark.parametrize(
    "texts",
    [
        ["Step 1: Mix.", "Step 2: Heat.", "Step 1: Mix again."],
        ["We list them.", "Mercury: The smallest.", "Venus: The hottest.", "Mars: The reddest."],
        ["Theorem: It holds.", "Proof: By induction.", "Theorem: It is tight.", "Proof: By example."],
    ],
)
def test_spoken_phrases_before_a_colon_are_kept(texts):
    assert clean_texts(texts) == " ".join(texts)


def test_spoken_colon_after_a_display_name_is_kept():
    assert clean_texts(["Ann: Remember: ice floats.", "Ann: Ratio: one."]) == "Remember: ice floats. Ratio: one."


def test_contiguous_line_that_was_spoken_twice_is_kept():
    texts = [*SENTENCES, SENTENCES[-1]]
    assert clean_texts(texts) == " ".join(texts)


def test_isolated_fast_repetition_in_a_long_file_is_kept():
    cues = [*build_cues(SENTENCES * 20), (320, 321, "They repel each other."), (321, 322, "They repel each other.")]
    assert parse_text(build_srt(cues)).count("They repel each other.") == 2


def test_highlighted_line_that_was_spoken_twice_is_kept():
    assert clean_texts(["<u>Say</u> it.", "Say <u>it.</u>"] * 2) == "Say it. Say it."
