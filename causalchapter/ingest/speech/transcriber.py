"""Transcribes a recording's clips into timed sentences."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched, repeat, takewhile
from typing import Self

import torch
from torch import Tensor
from transformers import AutoTokenizer, PreTrainedTokenizerFast, WhisperForConditionalGeneration

from causalchapter.ingest.speech.languages import EncodedClip, LanguageTracker
from causalchapter.ingest.speech.timing import align_sentences
from causalchapter.ingest.speech.vocabulary import Vocabulary
from causalchapter.ingest.speech.whisper import MAX_PREVIOUS_TOKENS, Hypothesis, Whisper
from causalchapter.nn.device import select_device, select_dtype
from causalchapter.records.media import AudioClip
from causalchapter.records.transcript import Speech, Unit
from causalchapter.store.hub import require_model

#: Greedy decoding can repeat a phrase until it runs out of tokens.
REPETITION_PATTERN = re.compile(r"(\D.{1,120}?)\1{4,}")
#: The mean log-probability of a token above which most words are correct.
CONFIDENT_LOG_PROB = -0.6
#: Whisper continues the style of the text before a clip. A prompt in another language would make it translate.
PUNCTUATION_PROMPTS = {"en": " Hello, everyone. Let us begin."}
#: A text of this many words is expected to hold a punctuation mark.
MIN_UNPUNCTUATED_WORDS = 25


class Transcriber:
    def __init__(self, whisper: Whisper, tokenizer: PreTrainedTokenizerFast) -> None:
        self.whisper = whisper
        self.tokenizer = tokenizer

    @classmethod
    def load(cls, name: str) -> Self:
        require_model(name)
        device = select_device()
        model = WhisperForConditionalGeneration.from_pretrained(name, dtype=select_dtype(device))
        return cls(Whisper(model.to(device)), AutoTokenizer.from_pretrained(name))

    def __call__(
        self,
        clips: Iterable[AudioClip],
        language: str | None = None,
        confident_only: bool = False,
        vocabulary: Sequence[str] = (),
    ) -> Speech:
        """Transcribes one recording. If `language` is None or unsupported, it is detected, and may change.

        `vocabulary` has the terms that may be spoken, in their correct spelling.
        """
        units: list[Unit] = []
        durations_s: dict[str, float] = defaultdict(float)
        terms = Vocabulary(vocabulary)
        language = (language if language in self.whisper.languages else None) if self.whisper.languages else "en"
        tracker = None
        for batch in batched(clips, self.whisper.batch_size):
            encoder_states = self.whisper.encode_clips(batch)
            if language is None:
                language = list(self.whisper.languages)[self.whisper.score_languages(encoder_states).sum(0).argmax()]
                tracker = None if confident_only else LanguageTracker(self.whisper, language)
            if tracker:
                parts = tracker.split_clips(batch, encoder_states)
            else:
                parts = list(map(EncodedClip, batch, encoder_states, repeat(language)))
            for part_batch in batched(parts, self.whisper.batch_size):
                encoder_states = torch.stack([part.encoder_states for part in part_batch])
                languages = [part.language for part in part_batch]
                hypotheses = self.whisper.decode(encoder_states, languages)
                if tracker:
                    hypotheses, languages = tracker.confirm_languages(encoder_states, hypotheses, languages)
                texts = [self._decode_text(item) if _is_speech(item, confident_only) else "" for item in hypotheses]
                texts = self._revise_texts(texts, encoder_states, languages, terms)
                for part, text, part_language in zip(part_batch, texts, languages, strict=True):
                    sentences = align_sentences(text, part.clip.spans, part_language)
                    durations_s[part_language] += sum(unit.end_s - unit.start_s for unit in sentences)
                    units += sentences
        return Speech(units, max(durations_s, key=durations_s.__getitem__) if units else None)

    def _revise_texts(
        self, texts: list[str], encoder_states: Tensor, languages: list[str], vocabulary: Vocabulary
    ) -> list[str]:
        """Only a clip that has text without a prompt is decoded with one, so a prompt cannot turn noise into text."""
        texts = list(texts)
        prompts = [
            PUNCTUATION_PROMPTS.get(language, "") if _is_unpunctuated(text) else ""
            for text, language in zip(texts, languages, strict=True)
        ]
        for index, text in self._decode_with_prompts(encoder_states, languages, prompts).items():
            # Punctuation adds characters, so a shorter result has lost words.
            if len(text) >= len(texts[index]) and not _is_unpunctuated(text):
                texts[index] = text

        prompts = [self._build_term_prompt(vocabulary.find_candidates(text)) for text in texts]
        for index, text in self._decode_with_prompts(encoder_states, languages, prompts).items():
            texts[index] = vocabulary.apply_corrections(texts[index], text)
        return texts

    def _decode_with_prompts(self, encoder_states: Tensor, languages: list[str], prompts: list[str]) -> dict[int, str]:
        """The text of each clip whose prompt is not empty, by the clip's index."""
        indices = [index for index, prompt in enumerate(prompts) if prompt]
        if not indices:
            return {}
        previous_ids = [self._encode_text(prompts[index]) for index in indices]
        hypotheses = self.whisper.decode(encoder_states[indices], [languages[index] for index in indices], previous_ids)
        return dict(zip(indices, map(self._decode_text, hypotheses), strict=True))

    def _build_term_prompt(self, terms: list[str]) -> str:
        """Lists as many of the first `terms` as fit in the prompt."""
        prompts = (f" {', '.join(terms[:count])}." for count in range(1, len(terms) + 1))
        fitting_prompts = takewhile(lambda prompt: len(self._encode_text(prompt)) <= MAX_PREVIOUS_TOKENS, prompts)
        return max(fitting_prompts, key=len, default="")

    def _encode_text(self, text: str) -> list[int]:
        """A control token's name in `text` is encoded as text."""
        return self.tokenizer.encode(text.replace("<|", "< |"), add_special_tokens=False)

    def _decode_text(self, hypothesis: Hypothesis) -> str:
        text = self.tokenizer.decode(hypothesis.tokens, clean_up_tokenization_spaces=False)
        return REPETITION_PATTERN.sub(r"\1", text.replace("\ufffd", ""))


def _is_speech(hypothesis: Hypothesis, confident_only: bool) -> bool:
    if confident_only:
        return hypothesis.mean_log_prob > CONFIDENT_LOG_PROB
    # These are Whisper's own thresholds for text that is hallucinated from noise.
    return hypothesis.no_speech_probability < 0.6 or hypothesis.mean_log_prob > -1


def _is_unpunctuated(text: str) -> bool:
    words = text.split()
    return len(words) >= MIN_UNPUNCTUATED_WORDS and not any(word[-1] in ".,?!" for word in words)
