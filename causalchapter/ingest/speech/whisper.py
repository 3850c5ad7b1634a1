"""Batched inference with Whisper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
import torch
from torch import Tensor
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from causalchapter.ingest.speech.whisper_decoder import WhisperDecoder
from causalchapter.nn.attention import UNMASKED_ATTENTION
from causalchapter.nn.sliced_linear import enable_sliced_linear
from causalchapter.records.media import SAMPLE_RATE, AudioClip

#: Half of Whisper's context, as in its own decoder. A clip of 30 s needs fewer tokens.
MAX_TOKENS = 224
#: A clip's previous text is cut to this many tokens. Each takes one step of the decoder.
MAX_PREVIOUS_TOKENS = 43
#: The previous text's marker, the start token, the language, the task, and the token that disables timestamps.
CONTROL_TOKEN_COUNT = 5
#: The encoder saturates a GPU with this many clips, and more would only take memory.
ENCODER_BATCH_SIZE = 16
#: A smaller GPU has no memory for larger batches in addition to the LLM.
LARGE_GPU_BYTES = 64 << 30


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    mean_log_prob: float
    no_speech_probability: float


def select_batch_size(device: torch.device) -> int:
    is_large_gpu = device.type == "cuda" and torch.cuda.get_device_properties(device).total_memory >= LARGE_GPU_BYTES
    return 64 if is_large_gpu else 16


class Whisper:
    """Greedy decoding without timestamps. A clip leaves the batch soon after it ends."""

    def __init__(self, model: WhisperForConditionalGeneration, batch_size: int | None = None) -> None:
        model.set_attn_implementation(UNMASKED_ATTENTION)
        enable_sliced_linear(model)
        self.model = model.eval()
        self.generation_config = model.generation_config
        self.batch_size = batch_size or select_batch_size(model.device)
        extractor = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
        self._mel_filters = torch.tensor(extractor.mel_filters, dtype=torch.float32, device=model.device).T
        # Text tokens come before the end token; after it come only languages, tasks and times.
        token_ids = torch.arange(model.config.vocab_size, device=model.device)
        self._suppressed_mask = token_ids > self.generation_config.eos_token_id
        self._suppressed_mask[self.generation_config.suppress_tokens or []] = True
        language_ids = getattr(self.generation_config, "lang_to_id", None) or {}
        #: Token ids by language code. Empty for the English-only models.
        self.languages: dict[str, int] = {token.strip("<|>"): token_id for token, token_id in language_ids.items()}

    @torch.inference_mode()
    def encode_clips(self, clips: Sequence[AudioClip]) -> Tensor:
        """The encoder's states, [B, 1500, D]. The spectrogram is Whisper's, computed on the model's device."""
        return torch.cat([self._encode_batch(batch) for batch in batched(clips, ENCODER_BATCH_SIZE)])

    def _encode_batch(self, clips: Sequence[AudioClip]) -> Tensor:
        pcm = np.zeros((len(clips), 30 * SAMPLE_RATE), np.int16)
        for row, clip in zip(pcm, clips, strict=True):
            row[: len(clip.pcm) // 2] = np.frombuffer(clip.pcm, np.int16)
        samples = torch.from_numpy(pcm).to(self.model.device, non_blocking=True) / 32768
        window = torch.hann_window(400, device=samples.device)
        power = torch.stft(samples, 400, 160, window=window, return_complex=True)[..., :-1].abs() ** 2
        mel = (self._mel_filters @ power).clamp(min=1e-10).log10()
        mel = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        return self.model.model.encoder(mel.to(self.model.dtype)).last_hidden_state

    @cached_property
    def _decoder(self) -> WhisperDecoder:
        """Allocated on first use, so that `batch_size` can be lowered until then."""
        return WhisperDecoder(self.model, self.batch_size, MAX_PREVIOUS_TOKENS + CONTROL_TOKEN_COUNT + MAX_TOKENS)

    @torch.inference_mode()
    def score_languages(self, encoder_states: Tensor) -> np.ndarray:
        """The [B, len(languages)] probabilities for [B, T, D] `encoder_states`, which may be parts of clips."""
        device = self.model.device
        ids = torch.full((len(encoder_states), 1), self.generation_config.decoder_start_token_id, device=device)
        output = self.model.model.decoder(ids, encoder_hidden_states=encoder_states, use_cache=False)
        logits = output.last_hidden_state[:, 0] @ self.model.proj_out.weight[list(self.languages.values())].T
        return logits.float().softmax(-1).cpu().numpy()

    @torch.inference_mode()
    def decode(
        self,
        encoder_states: Tensor,
        languages: Sequence[str],
        previous_ids: Sequence[Sequence[int]] | None = None,
        max_tokens: int = MAX_TOKENS,
    ) -> list[Hypothesis]:
        """Decodes at most `batch_size` clips, each in its language.

        `previous_ids` has a text for each clip. Whisper continues its style and spelling.
        """
        prompts = list(map(self._build_prompt, languages, previous_ids or [()] * len(languages)))
        self._decoder.load_audio(encoder_states)
        tokens, log_probs, no_speech_probabilities = self._generate_tokens(prompts, max_tokens)
        end_id = self.generation_config.eos_token_id
        text_ids = [[token for token in row if token != end_id] for row in tokens.tolist()]
        scores = zip(text_ids, log_probs.tolist(), no_speech_probabilities.tolist(), strict=True)
        return [Hypothesis(ids, log_prob / (len(ids) + 1), no_speech) for ids, log_prob, no_speech in scores]

    def _build_prompt(self, language: str, previous_ids: Sequence[int]) -> list[int]:
        config = self.generation_config
        context_ids = [config.prev_sot_token_id, *previous_ids[:MAX_PREVIOUS_TOKENS]] if previous_ids else []
        task_ids = [self.languages[language], config.task_to_id["transcribe"]] if self.languages else []
        return [*context_ids, config.decoder_start_token_id, *task_ids, config.no_timestamps_token_id]

    def _generate_tokens(self, prompts: list[list[int]], max_tokens: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each clip's tokens, padded with the end token; their summed log-probability; its no-speech probability.

        All rows share one position, so a row with a short prompt generates while the others still read theirs.
        """
        config, device = self.generation_config, self.model.device
        end_id = config.eos_token_id
        prompt_length = max(map(len, prompts))
        step_count = prompt_length - 1 + max_tokens
        forced_ids = torch.tensor([prompt + [-1] * (prompt_length - len(prompt)) for prompt in prompts], device=device)
        tokens = torch.full((len(prompts), step_count), end_id, device=device)
        log_probs, no_speech_probabilities = torch.zeros(2, len(prompts), device=device)
        rows = torch.arange(len(prompts), device=device)
        is_active = torch.ones_like(rows, dtype=torch.bool)
        # Counting the active clips waits for the GPU, which then idles until the next step is launched.
        check_interval = 8 if rows.is_cuda else 1
        ids = forced_ids[:, 0]
        for step in range(step_count):
            logits = self._decoder.append_tokens(ids)
            is_in_prompt = step + 1 < prompt_length
            if is_in_prompt:
                is_start = ids == config.decoder_start_token_id
                no_speech_probabilities[rows] += logits.softmax(-1)[:, config.no_timestamps_token_id - 1] * is_start
            log_prob, ids = logits.masked_fill_(self._suppressed_mask, -torch.inf).log_softmax(-1).max(-1)
            is_generated = is_active
            if is_in_prompt:
                next_ids = forced_ids[rows, step + 1]
                is_generated = is_active & (next_ids < 0)
                ids = ids.where(next_ids < 0, next_ids)
            tokens[rows, step] = ids.where(is_generated, end_id)
            log_probs[rows] += log_prob * is_generated
            is_active &= ids != end_id
            active_count = int(is_active.sum()) if step % check_interval == 0 else len(rows)
            if not active_count:
                break
            if active_count <= 0.6 * len(rows):  # Selecting rows copies the cache, so it is rare.
                active_rows = is_active.nonzero()[:, 0]
                self._decoder.select_rows(active_rows)
                rows, is_active, ids = (tensor[active_rows] for tensor in (rows, is_active, ids))
        return tokens, log_probs, no_speech_probabilities
