"""Detects changes of language within a recording, and splits the clips that have two."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
from torch import Tensor

from causalchapter.ingest.speech.whisper import Hypothesis, Whisper
from causalchapter.records.media import SAMPLE_RATE, AudioClip

#: Each clip's encoder states are screened in this many windows, which costs one step of the decoder.
WINDOW_COUNT = 6
WINDOW_S = 30 / WINDOW_COUNT
#: A window's states depend on the rest of its clip, so its language is only a reason to examine the clip.
MIN_WINDOW_PROBABILITY = 0.7
#: Another reason is that the main language has a lower probability than this, on average or in one window.
MIN_MAIN_PROBABILITY = 0.25
#: That one window is first encoded alone, until this many such probes have found only the main language.
MAX_FAILED_PROBE_COUNT = 4
#: A clip is examined by encoding it again, in pieces of at least this duration, or between pauses of LONG_PAUSE_S.
MIN_PIECE_S = 2.5
LONG_PAUSE_S = 1.5
MIN_PIECE_PROBABILITY = 0.5
#: The cost of a change of language between two pieces, as a log-probability.
SWITCH_PENALTY = 2.0
#: The main language must give a mean log-probability this much higher to override the detected language.
DETECTION_MARGIN = 0.2
MIN_DISTINCT_TOKEN_FRACTION = 0.3
#: An accent can resemble another language. A language that was rejected this often, and never confirmed, is ignored.
MAX_REJECTION_COUNT = 3


class EncodedClip(NamedTuple):
    clip: AudioClip
    #: [1500, D]
    encoder_states: Tensor
    language: str


class LanguageTracker:
    """Holds the evidence from the earlier clips of one recording."""

    def __init__(self, whisper: Whisper, main_language: str) -> None:
        self._whisper = whisper
        self._codes = list(whisper.languages)
        self._main_language = main_language
        self._confirmed = {main_language}
        self._rejection_counts: Counter[str] = Counter()
        self._failed_probe_count = 0

    def split_clips(self, clips: Sequence[AudioClip], encoder_states: Tensor) -> list[EncodedClip]:
        """Returns the speech of `clips` in order, as clips of one probable language each."""
        windows = encoder_states.unflatten(1, (WINDOW_COUNT, -1)).flatten(0, 1)
        all_probabilities = self._whisper.score_languages(windows).reshape(len(clips), WINDOW_COUNT, -1)
        all_candidates = [self._screen_clip(*item) for item in zip(clips, all_probabilities, strict=True)]
        results = []
        for index, (clip, states, candidates) in enumerate(zip(clips, encoder_states, all_candidates, strict=True)):
            # A change of language between two clips is rarely at their boundary.
            neighbors = all_candidates[max(0, index - 1) : index + 2]
            candidates = candidates.union(*(languages for languages in neighbors if len(languages) == 1))
            if len(candidates) == 1:
                results.append(EncodedClip(clip, states, *candidates))
            else:
                parts = self._split_clip(clip, states, candidates)
                self._rejection_counts.update(candidates - {part.language for part in parts})
                results += parts
        return results

    def confirm_languages(
        self, encoder_states: Tensor, hypotheses: list[Hypothesis], languages: list[str]
    ) -> tuple[list[Hypothesis], list[str]]:
        """Reverts each clip to the main language if Whisper transcribes it with more confidence in that."""
        hypotheses, languages = list(hypotheses), list(languages)
        indices = [index for index, language in enumerate(languages) if language != self._main_language]
        if not indices:
            return hypotheses, languages
        alternatives = self._whisper.decode(encoder_states[indices], [self._main_language] * len(indices))
        for index, alternative in zip(indices, alternatives, strict=True):
            if _score_hypothesis(hypotheses[index]) >= _score_hypothesis(alternative) - DETECTION_MARGIN:
                self._confirmed.add(languages[index])
            else:
                self._rejection_counts[languages[index]] += 1
                hypotheses[index], languages[index] = alternative, self._main_language
        return hypotheses, languages

    def _screen_clip(self, clip: AudioClip, window_probabilities: np.ndarray) -> set[str]:
        """The languages that `clip` may have."""
        probabilities = window_probabilities[: max(1, round(_get_duration(clip) / WINDOW_S))]
        candidates = self._find_candidates(probabilities, MIN_WINDOW_PROBABILITY)
        if len(candidates) == 1 and {self._codes[index] for index in probabilities.argmax(1)} == candidates:
            return candidates
        main_probabilities = probabilities[:, self._codes.index(self._main_language)]
        if main_probabilities.mean() < MIN_MAIN_PROBABILITY:
            means = probabilities.mean(0, keepdims=True)
            candidates |= self._find_candidates(means, means.max())
        elif candidates <= {self._main_language} and main_probabilities.min() < MIN_MAIN_PROBABILITY:
            candidates |= self._probe_window(clip, int(main_probabilities.argmin()))
        return candidates | {self._main_language}

    def _probe_window(self, clip: AudioClip, window_index: int) -> set[str]:
        """The other languages that are detected when one window is encoded alone."""
        if self._failed_probe_count >= MAX_FAILED_PROBE_COUNT:
            return set()
        start_offset = 2 * int(window_index * WINDOW_S * SAMPLE_RATE)
        window = AudioClip([], clip.pcm[start_offset : start_offset + 2 * int(WINDOW_S * SAMPLE_RATE)])
        probabilities = self._whisper.score_languages(self._whisper.encode_clips([window]))
        candidates = self._find_candidates(probabilities, probabilities.max()) - {self._main_language}
        self._failed_probe_count += not candidates
        return candidates

    def _find_candidates(self, probabilities: np.ndarray, min_probability: float) -> set[str]:
        return {
            code
            for code, probability in zip(self._codes, probabilities.max(0), strict=True)
            if probability >= min_probability
            and (code in self._confirmed or self._rejection_counts[code] < MAX_REJECTION_COUNT)
        }

    def _split_clip(self, clip: AudioClip, encoder_states: Tensor, window_candidates: set[str]) -> list[EncodedClip]:
        pieces = split_at_pauses(clip)
        piece_states = self._whisper.encode_clips(pieces) if len(pieces) > 1 else encoder_states[None]
        probabilities = self._whisper.score_languages(piece_states)
        candidates = window_candidates | self._confirmed | self._find_candidates(probabilities, MIN_PIECE_PROBABILITY)
        codes = sorted(candidates)
        log_probs = np.log(probabilities[:, [self._codes.index(code) for code in codes]] + 1e-6)
        runs = groupby(zip(pieces, find_best_path(log_probs), strict=True), key=lambda item: codes[item[1]])
        parts = [(language, _join_clips([piece for piece, _ in run])) for language, run in runs]
        all_states = self._whisper.encode_clips([part for _, part in parts]) if len(parts) > 1 else encoder_states[None]
        return [EncodedClip(part, states, code) for (code, part), states in zip(parts, all_states, strict=True)]


def split_at_pauses(clip: AudioClip) -> list[AudioClip]:
    byte_offsets = [0, *accumulate(2 * round((end_s - start_s) * SAMPLE_RATE) for start_s, end_s in clip.spans)]
    byte_offsets[-1] = len(clip.pcm)
    pieces: list[AudioClip] = []
    for index, span in enumerate(clip.spans):
        piece = AudioClip([span], clip.pcm[byte_offsets[index] : byte_offsets[index + 1]])
        if pieces and _get_duration(pieces[-1]) < MIN_PIECE_S and span[0] - pieces[-1].spans[-1][1] < LONG_PAUSE_S:
            piece = _join_clips([pieces.pop(), piece])
        pieces.append(piece)
    return pieces


def find_best_path(log_probs: np.ndarray) -> list[int]:
    """The Viterbi path through [pieces, languages] `log_probs`."""
    penalties = SWITCH_PENALTY * (1 - np.eye(log_probs.shape[1]))
    scores = log_probs[0]
    predecessors = []
    for row in log_probs[1:]:
        predecessors.append((scores - penalties).argmax(1))
        scores = (scores - penalties).max(1) + row
    path = [int(scores.argmax())]
    for indices in reversed(predecessors):
        path.append(int(indices[path[-1]]))
    return path[::-1]


def _score_hypothesis(hypothesis: Hypothesis) -> float:
    """A decoder that repeats one phrase is confident of each token, so such a result gets the lowest score."""
    is_repetitive = len(set(hypothesis.tokens)) < MIN_DISTINCT_TOKEN_FRACTION * len(hypothesis.tokens)
    return -np.inf if is_repetitive else hypothesis.mean_log_prob


def _join_clips(clips: list[AudioClip]) -> AudioClip:
    return AudioClip([span for clip in clips for span in clip.spans], b"".join(clip.pcm for clip in clips))


def _get_duration(clip: AudioClip) -> float:
    return len(clip.pcm) / 2 / SAMPLE_RATE
