from causalchapter.records.chapter import KEY_PHRASE, REVIEW_FLAG_DESCRIPTIONS, Chapter
from causalchapter.segmenter.review_flags import add_review_flags


def test_only_the_least_confident_third_of_starts_and_each_fallback_title_are_flagged():
    confidences = [1, 0.3, 0.25, 0.9, 0.22, 0.35]
    chapters = [
        Chapter(600 * index, 600 * index + 600, confidence, title_source=KEY_PHRASE if index == 3 else "draft")
        for index, confidence in enumerate(confidences)
    ]
    flags = [chapter.review_flags for chapter in add_review_flags(chapters)]
    assert flags == [[], [], ["uncertain_start"], ["fallback_title"], ["uncertain_start"], []]
    assert {flag for chapter_flags in flags for flag in chapter_flags} == REVIEW_FLAG_DESCRIPTIONS.keys()


def test_confident_starts_are_not_flagged():
    chapters = [Chapter(600 * index, 600 * index + 600, 0.6) for index in range(6)]
    assert not any(chapter.review_flags for chapter in add_review_flags(chapters))
