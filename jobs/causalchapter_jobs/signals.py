"""The signals that stop a job."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
#: How long the cleanup after a stop signal may take before the process exits regardless.
CLEANUP_TIMEOUT_S = 15.0
ERROR_STATUS = 2
INTERRUPTED_STATUS = 130
INTERRUPTED_MESSAGE = "causalchapter: interrupted; the same command goes on from here"


@dataclass
class _StopState:
    has_handlers: bool = False
    is_stopping: bool = False
    #: Under the Python API, only SIGINT raises KeyboardInterrupt.
    signal_name: str = "SIGINT"
    abort_error: Exception | None = None


_state = _StopState()


def install_stop_handlers() -> None:
    """For the command line. Once `is_command_stopping`, the caller must end the process with `exit_after_stop`."""
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    signal.set_wakeup_fd(write_descriptor, warn_on_full_buffer=False)
    threading.Thread(target=_enforce_cleanup_timeout, args=(read_descriptor,), daemon=True).start()
    _state.has_handlers = True
    for number in _list_enabled_signals():
        signal.signal(number, _handle_stop_signal)


def _handle_stop_signal(number: int, _: object) -> None:
    """Only the first signal raises, so that a second one cannot abort the cleanup."""
    if not _state.is_stopping:
        _state.is_stopping = True
        _state.signal_name = signal.Signals(number).name
        raise KeyboardInterrupt


def is_command_stopping() -> bool:
    return _state.is_stopping


def get_stop_signal_name() -> str:
    return _state.signal_name


def get_abort_error() -> Exception | None:
    return _state.abort_error


def abort_command(error: Exception) -> None:
    """From any thread, stops the command as a signal does, but reports `error`. No effect under the Python API."""
    enabled_signals = _list_enabled_signals()
    if _state.has_handlers and enabled_signals and not _state.is_stopping:
        _state.abort_error = error
        os.kill(os.getpid(), enabled_signals[0])


def _enforce_cleanup_timeout(wakeup_descriptor: int) -> None:
    """The main thread may be blocked in native code, or a library may catch the KeyboardInterrupt."""
    while os.read(wakeup_descriptor, 1)[0] not in STOP_SIGNALS:
        pass
    time.sleep(CLEANUP_TIMEOUT_S)
    exit_after_stop()


def exit_after_stop() -> NoReturn:
    """Skips the interpreter's finalization, which would wait for running threads and shut Ray down under them."""
    error = _state.abort_error
    with suppress(OSError, ValueError):
        print(f"causalchapter: {error}" if error else INTERRUPTED_MESSAGE, file=sys.stderr, flush=True)
    os._exit(ERROR_STATUS if error else INTERRUPTED_STATUS)


def ignore_stop_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def defer_stop_signals() -> Iterator[None]:
    """Delivers a stop signal after the block. A signal mask would not do, because child processes inherit it."""
    if threading.current_thread() is not threading.main_thread():  # Handlers run only in the main thread.
        yield
        return
    received_numbers: list[int] = []
    previous_handlers = {}
    try:
        for number in _list_enabled_signals():
            previous_handlers[number] = signal.signal(number, lambda number, _: received_numbers.append(number))
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if received_numbers:
            signal.raise_signal(received_numbers[0])


def _list_enabled_signals() -> list[signal.Signals]:
    """A signal that the parent process ignores stays ignored, as SIGHUP does under nohup."""
    return [number for number in STOP_SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
