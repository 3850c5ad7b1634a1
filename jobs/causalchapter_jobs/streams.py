"""Output streams that outlast their reader, so that a closed pipe or terminal does not stop a job."""

import errno
import io
from collections.abc import Buffer

#: A pipe's reader has exited, as `head` does, or the terminal has hung up.
DISCONNECTED_ERRNOS = (errno.EPIPE, errno.ECONNRESET, errno.EIO)


class _DiscardingFile(io.FileIO):
    """Discards all data after the first failed write, so that the final flush cannot fail again."""

    def __init__(self, descriptor: int, is_essential: bool) -> None:
        super().__init__(descriptor, "w")
        self._is_essential = is_essential
        self._has_failed = False

    def write(self, data: Buffer, /) -> int:
        if not self._has_failed:
            try:
                return super().write(data)
            except OSError as error:
                self._has_failed = True
                if self._is_essential and error.errno not in DISCONNECTED_ERRNOS:
                    raise OSError(error.errno, f"cannot write to standard output: {error.strerror}") from error
        return memoryview(data).nbytes


def open_result_stream(descriptor: int) -> io.TextIOWrapper:
    """For standard output. A write fails only if a reader would get incomplete results, as on a full disk."""
    file = _DiscardingFile(descriptor, is_essential=True)
    return io.TextIOWrapper(io.BufferedWriter(file), "utf-8", "replace", line_buffering=file.isatty())


def open_log_stream(descriptor: int) -> io.TextIOWrapper:
    """For standard error and log files. A write never fails."""
    file = _DiscardingFile(descriptor, is_essential=False)
    return io.TextIOWrapper(io.BufferedWriter(file), "utf-8", "backslashreplace", line_buffering=True)
