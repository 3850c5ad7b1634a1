"""Parses and formats timestamps."""

#: The maximum duration of a recording or transcript.
MAX_HOURS = 48
TIMESTAMP_PATTERN = r"(?:\d{1,3}:)?\d{1,3}:[0-5]?\d(?:[.,]\d{1,9})?"


def parse_timestamp(text: str) -> float:
    """Parses `[H:]M:S[.fraction]`, as matched by TIMESTAMP_PATTERN."""
    parts = text.replace(",", ".").split(":")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))


def format_hms(seconds: float) -> str:
    """Formats as `H:MM:SS`."""
    total_minutes, whole_seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours}:{minutes:02}:{whole_seconds:02}"


def format_timestamp(seconds: float) -> str:
    """Formats as `HH:MM:SS.mmm`."""
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{format_hms(whole_seconds):0>8}.{milliseconds:03}"
