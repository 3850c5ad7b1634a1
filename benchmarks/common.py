"""A timer, and synthetic text with a tokenizer for it, so that no benchmark downloads anything."""

import random
import time
from collections.abc import Callable
from itertools import batched

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

SENTENCE_WORDS = 20


def measure_seconds(function: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start_time = clock()
    function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return clock() - start_time


def build_word_tokenizer(vocabulary_size: int) -> PreTrainedTokenizerFast:
    """Each word is one token."""
    words = ["<pad>", "<s>", "</s>", *map(_format_word, range(3, vocabulary_size))]
    token_ids = {word: index for index, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordLevel(token_ids, unk_token=_format_word(3)))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{% for message in messages %}<s> {{ message.role }} {{ message.content }} </s>{% endfor %}<s> assistant"
    special_tokens = {"pad_token": "<pad>", "cls_token": "<s>", "sep_token": "</s>"}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=template, **special_tokens)


def generate_sentences(token_count: int, vocabulary_size: int, rng: random.Random) -> list[str]:
    """Words follow Zipf's law, as in speech."""
    words = [_format_word(int(3 * (vocabulary_size / 3) ** rng.random())) for _ in range(token_count)]
    return [" ".join(sentence_words) for sentence_words in batched(words, SENTENCE_WORDS)]


def _format_word(index: int) -> str:
    return f"w{index}"
