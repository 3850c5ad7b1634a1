"""Encodes requests with a model's chat template, and decodes its answers."""

import re
from collections.abc import Sequence

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from causalchapter.errors import InputError
from causalchapter.text.reasoning import REASONING_PATTERN

ANSWER_END_PATTERN = re.compile(r'([.?!)。]*)["”\n]')
#: vLLM's limit on the number of stop tokens.
MAX_STOP_TOKENS = 128


class ChatFormat:
    """A prompt is `header_ids`, the user's turn, `footer_ids` and an answer prefix. A closing quote ends the answer."""

    def __init__(self, tokenizer: PreTrainedTokenizerFast, instructions: str) -> None:
        if not tokenizer.chat_template:
            raise InputError(f"{tokenizer.name_or_path} is not a chat model: it has no chat template")
        self.tokenizer = tokenizer
        # This copy has no special tokens, so "<|im_end|>" in a transcript is encoded as plain text.
        backend = tokenizer.backend_tokenizer
        self._plain_tokenizer = Tokenizer(backend.model)
        self._plain_tokenizer.normalizer = backend.normalizer
        self._plain_tokenizer.pre_tokenizer = backend.pre_tokenizer

        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": "\0"}]
        rendered_chat = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        if rendered_chat.rstrip().endswith("<think>"):  # A model that always reasons is given an empty reasoning block.
            rendered_chat += "\n</think>\n\n"
        self.header_ids, self.footer_ids = (
            tokenizer.encode(markup, add_special_tokens=False) for markup in rendered_chat.split("\0")
        )
        token_texts = backend.decode_batch(
            [[token] for token in range(backend.get_vocab_size())], skip_special_tokens=False
        )
        marker_ids = [token for token in self.footer_ids if token in tokenizer.added_tokens_decoder]
        answer_end_ids = [token for token, text in enumerate(token_texts) if ANSWER_END_PATTERN.match(text)]
        self.end_of_turn_ids = frozenset([tokenizer.eos_token_id or 0, *marker_ids])
        #: The tokens that end an answer. The limit drops the high ids, which are rare and only cost a few more steps.
        self.stop_ids = frozenset([tokenizer.eos_token_id or 0, *marker_ids, *answer_end_ids][:MAX_STOP_TOKENS])
        self._digit_ids = [self.encode(str(digit))[-1] for digit in range(10)]

    def encode(self, text: str) -> list[int]:
        return self._plain_tokenizer.encode(text).ids

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._plain_tokenizer.encode_batch_fast(texts)]

    def truncate_text(self, text: str, max_tokens: int) -> str:
        offsets = self._plain_tokenizer.encode(text).offsets
        return text[: offsets[max_tokens][0]] if len(offsets) > max_tokens else text

    def encode_request(self, request: str, answer_prefix: str) -> list[int]:
        """The end of the user's turn, followed by `answer_prefix`, which small models need to keep to the format."""
        return self.encode(request) + self.footer_ids + self.encode(answer_prefix)

    def encode_target(self, text: str) -> list[int]:
        """The training target for `text`. Quotation marks are replaced, because they would end the answer early."""
        return self.encode(re.sub('["“”]', "'", " ".join(text.split())) + '"')

    def decode_answer(self, ids: list[int], truncation_mark: str = "") -> str:
        """An answer that the token limit cut off ends with `truncation_mark`."""
        text = self._decode(ids)
        end_match = ANSWER_END_PATTERN.search(text)
        is_truncated = not end_match and ids[-1] not in self.stop_ids
        if end_match:
            text = text[: end_match.end(1)]
        elif is_truncated and " " in text.strip():  # The last word may be partial.
            text = text.rpartition(" ")[0]
        text = " ".join(text.replace("\ufffd", "").split()).strip(" .,:;*。")
        return text + truncation_mark if text and is_truncated else text

    def decode_paragraph(self, ids: list[int]) -> str:
        """Like `decode_answer`, but keeps the final punctuation and does not drop the last word."""
        text = self._decode(ids)
        end_match = ANSWER_END_PATTERN.search(text)
        return " ".join(text[: end_match.end(1) if end_match else None].replace("\ufffd", "").split())

    def _decode(self, ids: list[int]) -> str:
        return REASONING_PATTERN.sub("", self.tokenizer.decode(ids, skip_special_tokens=True))

    def compute_rating(self, log_probabilities: Tensor) -> float:
        """The expected value of an answer of 0 to 9, scaled to 0..1, from its [V] `log_probabilities`."""
        return float(log_probabilities[self._digit_ids].cpu().softmax(0) @ torch.linspace(0, 1, 10))
