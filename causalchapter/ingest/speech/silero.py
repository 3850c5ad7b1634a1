"""Scores frames of audio with Silero's voice activity detector, after raising the level of quiet speech."""

from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from causalchapter.ingest.telemetry import disable_onnx_telemetry

#: Silero's frame, which lasts 32 ms.
FRAME_SAMPLES = 512
#: The samples before a frame that are also input to the model.
CONTEXT_SAMPLES = 64
SPEECH_THRESHOLD = 0.5

#: A frame's level is that of the loudest of this many frames around it, and its noise floor that of the quietest.
LEVEL_WINDOW_FRAMES = 21
FLOOR_WINDOW_FRAMES = 63
GAIN_SMOOTHING_FRAMES = 5
#: Quiet speech is raised to this level, or to HEADROOM_DB below the loud speech around it if that is higher.
MIN_TARGET_DBFS = -24.0
HEADROOM_DB = 6.0
MAX_GAIN_DB = 36.0
#: The gain rises from none to all as the level rises above the noise floor by these amounts.
GATE_RANGE_DB = (6.0, 12.0)
#: A dropout has speech in this many frames around it, and is at most this much quieter than the median speech.
DROPOUT_WINDOW_FRAMES = 95
DROPOUT_RANGE_DB = 10.0


@cache
def load_silero() -> Any:
    disable_onnx_telemetry()
    import onnxruntime

    # The package's own loader imports PyTorch, which would triple a reader's memory.
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


class SpeechScorer:
    """Holds the model's state between consecutive blocks of one signal."""

    def __init__(self) -> None:
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._context = np.zeros(CONTEXT_SAMPLES, np.float32)

    def score_block(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The amplified [frames, FRAME_SAMPLES] samples, and each frame's speech probability."""
        frames = amplify_quiet_speech(np.pad(samples, (0, -len(samples) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES))
        inputs = np.hstack([np.vstack([self._context, frames[:-1, -CONTEXT_SAMPLES:]]), frames])
        outputs = load_silero().run(None, {"input": inputs, "h": self._hidden, "c": self._cell})
        probabilities, self._hidden, self._cell = outputs
        self._context = frames[-1, -CONTEXT_SAMPLES:]
        return frames, _bridge_dropouts(frames, probabilities.ravel())


def count_speech_frames(samples: np.ndarray) -> int:
    _, probabilities = SpeechScorer().score_block(samples)
    return int((probabilities > SPEECH_THRESHOLD).sum())


def amplify_quiet_speech(frames: np.ndarray) -> np.ndarray:
    """Both Silero and Whisper miss speech that is much quieter than the speech before it. Steady noise gets no gain."""
    power_db = _compute_power_db(frames)
    level_db = _build_windows(power_db, LEVEL_WINDOW_FRAMES).max(1)
    floor_db = _build_windows(power_db, FLOOR_WINDOW_FRAMES).min(1)
    target_db = max(MIN_TARGET_DBFS, np.quantile(level_db, 0.9) - HEADROOM_DB)
    gain_db = (target_db - level_db).clip(0, MAX_GAIN_DB) * np.interp(level_db - floor_db, GATE_RANGE_DB, (0, 1))
    gains = (10 ** (_build_windows(gain_db, GAIN_SMOOTHING_FRAMES).mean(1) / 20)).astype(np.float32)
    ramp = np.linspace(0, 1, FRAME_SAMPLES, endpoint=False, dtype=np.float32)
    return frames * (gains[:, None] + np.diff(gains, append=gains[-1])[:, None] * ramp)


def _bridge_dropouts(frames: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Silero misses whole words of some voices. A frame that is near speech and about as loud is not a pause."""
    is_speech = probabilities > SPEECH_THRESHOLD
    if not is_speech.any():
        return probabilities
    power_db = _compute_power_db(frames)
    floor_db = _build_windows(power_db, FLOOR_WINDOW_FRAMES).min(1)
    is_loud = power_db > np.maximum(np.median(power_db[is_speech]) - DROPOUT_RANGE_DB, floor_db + GATE_RANGE_DB[1])
    is_dropout = is_loud & _build_windows(is_speech, DROPOUT_WINDOW_FRAMES).any(1)
    return np.where(is_dropout, probabilities.clip(min=SPEECH_THRESHOLD), probabilities)


def _compute_power_db(frames: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.einsum("ij,ij->i", frames, frames) / FRAME_SAMPLES + 1e-12)


def _build_windows(values: np.ndarray, size: int) -> np.ndarray:
    """[len(values), size]: the window that is centered on each value."""
    return sliding_window_view(np.pad(values, size // 2, mode="edge"), size)
