"""The prompts of both passes (section C.7), with the constant text before the variable text.

The paper puts the earlier chapters before the transcript, so that each request reads it again. Here the
instructions, the time and the transcript form a prefix, which is tokenized separately from the suffix.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from torch import Tensor
from transformers import PreTrainedTokenizerFast

from causalchapter.llm.chat import ChatFormat
from causalchapter.llm.engine import Prefix
from causalchapter.records.chapter import Chapter
from causalchapter.text.timestamps import format_hms
from causalchapter.titling.inputs import Language, TitlingInput
from causalchapter.titling.sentence_selection import select_sentences
from causalchapter.titling.shortening import TRUNCATION_MARK

INSTRUCTIONS = (
    "You write chapter titles for recorded lectures. A title names the chapter's main topic in a few words. "
    "Given a draft, keep it if it is accurate, or else correct it. Earlier chapters are only context: "
    "never copy their titles."
)
#: Without this, a chat model that has no adapter writes ten words, with a subtitle. With it, about six.
STYLE_RULE = "Name its one main topic in at most 4 words."
#: For pass 2, which CSSE computes many times.
BRIEF_STYLE_RULE = "Keep it as short."
#: The first words of the answer. Writing them in the title's language keeps a small model in that language.
ANSWER_PREFIXES = {
    "ar": "عنوان الفصل",
    "de": "Kapitelüberschrift",
    "es": "Título del capítulo",
    "fr": "Titre du chapitre",
    "hi": "अध्याय का शीर्षक",
    "it": "Titolo del capitolo",
    "ja": "章のタイトル",
    "ko": "챕터 제목",
    "nl": "Titel van het hoofdstuk",
    "pl": "Tytuł rozdziału",
    "pt": "Título do capítulo",
    "ru": "Название главы",
    "tr": "Bölüm başlığı",
    "zh": "章节标题",
}
#: Titles that are unrelated to almost every lecture.
DECOY_TITLES = (
    "Repotting a Houseplant",
    "The Rules of Table Tennis",
    "Folding Paper Cranes",
    "Cleaning a Bicycle Chain",
)


class PromptBuilder:
    def __init__(
        self, tokenizer: PreTrainedTokenizerFast, title_tokens: int = 32, tuned_languages: Collection[str] = ()
    ) -> None:
        """`tuned_languages` are the codes of the languages in which an adapter has learned the style of titles."""
        self.chat = ChatFormat(tokenizer, INSTRUCTIONS)
        self.title_tokens = title_tokens
        self._tuned_languages = tuned_languages

    def build_prefix(
        self,
        lecture: TitlingInput,
        index: int,
        token_limit: int,
        temporal: bool = True,
        soft_tokens: Tensor | None = None,
    ) -> Prefix:
        """I_k: the soft tokens, the time, and at most `token_limit` tokens of the transcript."""
        time_text = ""
        if temporal:
            determiner = {len(lecture.chapters) - 1: "The last", 0: "The first"}.get(index, "This")
            time_text = f"{determiner} chapter runs from {_format_time_span(lecture.chapters[index])}.\n"
        placeholder_ids = [] if soft_tokens is None else [0] * len(soft_tokens)
        transcript_ids = self.encode_transcript(lecture, index, token_limit)
        ids = self.chat.header_ids + placeholder_ids + self.chat.encode(f"{time_text}Transcript:") + transcript_ids
        return Prefix(ids, soft_tokens, len(self.chat.header_ids), len(transcript_ids))

    def encode_transcript(self, lecture: TitlingInput, index: int, token_limit: int) -> list[int]:
        sentences = lecture.sentences[index]
        sentence_ids = self.chat.encode_batch([f" {sentence}" for sentence in sentences])
        lengths = [len(ids) for ids in sentence_ids]
        if sum(lengths) > token_limit:
            sentence_count = sum(map(len, lecture.sentences))
            selected = select_sentences(sentences, lengths, token_limit, lecture.vocabulary, sentence_count)
            sentence_ids = [sentence_ids[sentence_index] for sentence_index in selected]
        return [token for ids in sentence_ids for token in ids][:token_limit]

    def build_first_pass(self, language: Language, examples: Sequence[str] = ()) -> list[int]:
        examples_text = self._format_list("Examples of titles", [self._quote_title(title) for title in examples])
        request = f"{examples_text}Write a short title in {language.name} for this chapter."
        return self._encode_title_request(request, language)

    def build_second_pass(
        self, lecture: TitlingInput, index: int, context_indices: Sequence[int], draft: str | None = None
    ) -> list[int]:
        context = self._format_context(lecture, index, context_indices, draft)
        return self._encode_title_request(f"{context}Write its final title.", lecture.language, BRIEF_STYLE_RULE)

    def build_decoy_pass(self, lecture: TitlingInput, index: int, context_indices: Sequence[int]) -> list[int]:
        """Pass 2, with an unrelated title replacing the last of `context_indices`."""
        chapters = list(lecture.chapters)
        last_index = context_indices[-1]
        chapters[last_index] = replace(chapters[last_index], draft_title=DECOY_TITLES[index % len(DECOY_TITLES)])
        return self.build_second_pass(replace(lecture, chapters=chapters), index, context_indices)

    def build_summary_request(self, language: Language) -> tuple[list[int], str]:
        """The request, and the summary prefix that ends it. Without that, a small model may answer with a title."""
        summary_prefix = "This chapter" if language.code == "en" else ""
        request = f"Write no title. Summarise what this chapter says, in one or two sentences in {language.name}."
        ids = self.chat.encode_request(f"\n\n{request}", f'Summary in {language.name}: "{summary_prefix}')
        return ids, summary_prefix

    def build_relevance_request(self, lecture: TitlingInput, index: int, candidate: int) -> list[int]:
        question = "From 0 (not at all) to 9 (closely), how much does this chapter build on the earlier one?"
        context = self._format_context(lecture, index, [candidate])
        return self.chat.encode_request(f"\n\n{context}{question}", "Score: ")

    def build_retry_request(self, language: Language, phrase: str) -> list[int]:
        request = f"Write a short title in {language.name} that mentions {self._quote_title(phrase)}."
        return self._encode_title_request(request, language)

    def build_extension_request(self, language: Language, draft: str) -> list[int]:
        draft = self.chat.truncate_text(draft, self.title_tokens)
        return self.build_first_pass(language) + self.chat.encode(f"{draft}:")

    def decode_title(self, ids: list[int]) -> str:
        return self.chat.decode_answer(ids, TRUNCATION_MARK)

    def encode_time_span(self, chapter: Chapter) -> list[int]:
        """The tokens that follow the title in a training target: the positions of equation 10."""
        return self.chat.encode(f" ({_format_time_span(chapter)})")

    def _format_context(
        self, lecture: TitlingInput, index: int, context_indices: Sequence[int], draft: str | None = None
    ) -> str:
        """An earlier chapter is shown as its draft, or its given title, and its distance in time."""
        chapter = lecture.chapters[index]
        lines = []
        for context_index in context_indices:
            other = lecture.chapters[context_index]
            minutes = max(1, round((chapter.start_s - other.start_s) / 60))
            lines.append(f"{self._quote_title(other.context_title)} ({minutes} min earlier)")
        draft = chapter.context_title if draft is None else draft
        earlier_text = self._format_list("Earlier chapters", lines)
        return f"{earlier_text}Draft title of this chapter: {self._quote_title(draft)}\n"

    def _quote_title(self, title: str) -> str:
        return f'"{self.chat.truncate_text(" ".join(title.split()), self.title_tokens)}"'

    def _format_list(self, heading: str, lines: list[str]) -> str:
        if not lines:
            return ""
        return f"{heading}:\n" + "".join(f"- {line}\n" for line in lines)

    def _encode_title_request(self, request: str, language: Language, style_rule: str = STYLE_RULE) -> list[int]:
        is_tuned = language.code in self._tuned_languages
        english_prefix = "Chapter title" if is_tuned else "Main topic"  # A "title" invites a subtitle.
        default_prefix = english_prefix if language.code == "en" else f"Chapter title in {language.name}"
        answer_prefix = ANSWER_PREFIXES.get(language.code, default_prefix)
        rule_text = "" if is_tuned else f" {style_rule}"
        return self.chat.encode_request(f"\n\n{request}{rule_text}", f'{answer_prefix}: "')


def _format_time_span(chapter: Chapter) -> str:
    return f"{format_hms(chapter.start_s)} to {format_hms(chapter.end_s)}"
