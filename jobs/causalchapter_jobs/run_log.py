"""A run's readable log in OUTPUT. It has a line for each event that an operator may have to act on."""

import re
import threading
from datetime import UTC, datetime

from causalchapter.store.filesystem import FileSystem
from causalchapter.store.run_history import get_log_name
from causalchapter_jobs.redaction import redact_secrets

CONTROL_CHARACTER_PATTERN = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")


class RunLog:
    """S3 cannot append, so `flush` replaces the whole file."""

    def __init__(self, filesystem: FileSystem, run_id: str) -> None:
        self._filesystem = filesystem
        self._name = get_log_name(run_id)
        self._lines: list[str] = []
        self._flushed_count = 0
        self._flush_lock = threading.Lock()

    def add_line(self, event: str, message: str) -> None:
        text = CONTROL_CHARACTER_PATTERN.sub(" ", redact_secrets(message))
        self._lines.append(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}  {event:<9} {text}\n")

    def flush(self) -> None:
        with self._flush_lock:
            lines = list(self._lines)
            if len(lines) > self._flushed_count:
                self._filesystem.write(self._name, "".join(lines).encode(errors="backslashreplace"))
                self._flushed_count = len(lines)
