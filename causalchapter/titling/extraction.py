"""Titles that need no LLM: a slide's heading, a phrase of the transcript, or the name of a wait."""

from causalchapter.records.chapter import KEY_PHRASE, MIN_BREAK_S, SILENCE, SLIDE
from causalchapter.text.timestamps import format_hms
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.validation import accept_title

#: The word that joins two phrases. Other languages use a comma.
CONJUNCTIONS = {
    **{"ar": " و", "cs": " a ", "da": " og ", "de": " und ", "en": " and ", "es": " y ", "fi": " ja ", "fr": " et "},
    **{"hi": " और ", "it": " e ", "ja": "と", "ko": " 및 ", "nl": " en ", "no": " og ", "pl": " i ", "pt": " e "},
    **{"ru": " и ", "sv": " och ", "tr": " ve ", "uk": " і ", "zh": "与"},
}
#: The title of the time before the first word.
WAIT_TITLES = {
    "ar": "في انتظار البدء",
    "de": "Warten auf den Beginn",
    "en": "Waiting for the start",
    "es": "Espera antes del comienzo",
    "fr": "En attendant le début",
    "hi": "शुरू होने की प्रतीक्षा",
    "it": "In attesa dell'inizio",
    "ja": "開始待ち",
    "ko": "시작 대기",
    "nl": "Wachten op het begin",
    "pl": "Oczekiwanie na rozpoczęcie",
    "pt": "À espera do início",
    "ru": "Ожидание начала",
    "tr": "Başlangıç bekleniyor",
    "zh": "等待开始",
}


def title_silent_chapters(lecture: TitlingInput) -> None:
    """A chapter without speech keeps no title unless it is the wait for the first word, or shows a heading."""
    for index, chapter in enumerate(lecture.chapters):
        if chapter.title or lecture.sentences[index]:
            continue
        if index == 0 and any(lecture.sentences) and chapter.end_s >= MIN_BREAK_S:
            title = lecture.apply_case(WAIT_TITLES.get(lecture.language.code, WAIT_TITLES["en"]))
            shortest_title = title if lecture.style.allows_length(title) else title.split()[0]
            lecture.update_chapter(index, title=shortest_title, title_source=SILENCE)
        else:
            accept_heading(lecture, index)


def extract_title(lecture: TitlingInput, index: int) -> None:
    """Titles a chapter with its best heading, or else with its two best phrases."""
    if accept_heading(lecture, index):
        return
    phrases = list_key_phrases(lecture, index)
    conjunction = CONJUNCTIONS.get(lecture.language.code, ", ")
    titles = filter(lecture.style.allows_length, [conjunction.join(phrases[:2]), *phrases])
    if not any(accept_title(lecture, index, title, KEY_PHRASE, is_quoted=True) for title in titles):
        time_text = format_hms(lecture.chapters[index].start_s)
        title = f"{lecture.apply_case(phrases[0])} ({time_text})" if phrases else time_text
        fitting_title = title if lecture.style.allows_length(title) else time_text
        lecture.update_chapter(index, title=fitting_title, title_source=KEY_PHRASE)


def accept_heading(lecture: TitlingInput, index: int) -> bool:
    return any(accept_title(lecture, index, heading.text, SLIDE) for heading in lecture.headings[index])


def list_key_phrases(lecture: TitlingInput, index: int) -> list[str]:
    """Best first. Those that occur in a rejected title come last."""
    rejected_text = " ".join(lecture.rejected_titles).casefold()
    phrases = lecture.phrase_index.list_key_phrases(index)
    return sorted(phrases, key=lambda phrase: phrase.casefold() in rejected_text)
