"""Makes timestamps continuous where a file's clock restarts, as it does in concatenated transport streams."""

from collections import deque

#: Decoding timestamps never decrease, so a larger step back is a restart.
MAX_BACKWARD_STEP_S = 1.0
#: A shorter jump ahead is a gap in the signal, for which players also count the time.
MAX_GAP_S = 600.0
#: The streams of a file are interleaved so that their timestamps differ by less than this.
MAX_SKEW_S = 5.0


class Timeline:
    """All streams get the same offset after a restart, so they stay synchronized."""

    def __init__(self) -> None:
        self.has_restarted = False
        #: The previous offset is kept, because the clock returns to it after a corrupt timestamp.
        self._recent_offsets_s = deque([0.0], maxlen=2)
        #: Each stream's offset, and the corrected time of its last packet.
        self._streams: dict[int, tuple[float, float]] = {}
        self._end_s = float("-inf")

    def compute_offset(self, stream_index: int, time_s: float, duration_s: float) -> float:
        """The seconds to add to the next packet of a stream, whose decoding timestamp is `time_s`."""
        offset_s, last_s = self._streams.get(stream_index) or (self._recent_offsets_s[-1], time_s)
        if not -MAX_BACKWARD_STEP_S <= time_s + offset_s - last_s <= MAX_SKEW_S:
            offset_s = self._select_offset(time_s, offset_s, last_s - MAX_BACKWARD_STEP_S)
        self._streams[stream_index] = offset_s, time_s + offset_s
        self._end_s = max(self._end_s, time_s + offset_s + duration_s)
        return offset_s

    def _select_offset(self, time_s: float, current_offset_s: float, min_time_s: float) -> float:
        for offset_s in reversed(self._recent_offsets_s):
            if time_s + offset_s >= min_time_s and abs(time_s + offset_s - self._end_s) <= MAX_SKEW_S:
                return offset_s
        if min_time_s <= time_s + current_offset_s <= self._end_s + MAX_GAP_S:
            return current_offset_s
        self.has_restarted = True
        self._recent_offsets_s.append(self._end_s - time_s)
        return self._end_s - time_s
