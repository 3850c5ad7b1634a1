"""The lock that lets one job at a time write to an OUTPUT. `status` reads the run's progress from it."""

import os
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import psutil
from pydantic import TypeAdapter, ValidationError

from causalchapter.errors import InputError, StoreError
from causalchapter.store.filesystem import FileSystem, read_created_file

LEASE_DIRECTORY = "_runs"
NAME_PATTERN = re.compile(rf"{LEASE_DIRECTORY}/(\d+)\.json")
RENEW_S = 5.0
#: A lease whose file does not change for this long has expired. Watching the file needs no synchronized clocks.
EXPIRY_S = 30.0
POLL_INTERVAL_S = 0.5


@dataclass
class RunState:
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    started: float = field(default_factory=time.time)
    renewed: float = 0.0
    has_ended: bool = False
    to_do: int = 0
    finished: int = 0
    per_hour: float | None = None
    slowest_stage: str | None = None
    #: The name of its record in `run_history.py`.
    run_id: str | None = None
    #: `to_do` is not known yet.
    is_planning: bool = False

    @property
    def is_running(self) -> bool:
        return not self.has_ended and not self.is_known_dead and time.time() - self.renewed < EXPIRY_S

    @property
    def is_known_dead(self) -> bool:
        try:
            return self.host == socket.gethostname() and psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


RUN_STATE_ADAPTER = TypeAdapter(RunState)


def read_last_run(filesystem: FileSystem) -> tuple[int, RunState | None]:
    """The last lease's number, and its state unless the file is missing or damaged."""
    matches = (NAME_PATTERN.fullmatch(entry.name) for entry in filesystem.list(LEASE_DIRECTORY))
    number = max((int(match[1]) for match in matches if match), default=0)
    data = read_created_file(filesystem, _get_name(number))
    try:
        return number, RUN_STATE_ADAPTER.validate_json(data or b"")
    except ValidationError:
        return number, None


class Lease:
    """Each run creates the file after the last one's. The store lets only one of two concurrent runs do so."""

    def __init__(
        self, filesystem: FileSystem, run_id: str | None = None, on_renewal: Callable[[], None] = lambda: None
    ) -> None:
        """`on_renewal` is called from another thread, every RENEW_S."""
        self.filesystem = filesystem
        self.state = RunState(run_id=run_id, is_planning=run_id is not None)
        self._on_renewal = on_renewal
        self._write_lock = threading.Lock()
        #: Another job found this lease expired, as after a long suspend, and has taken over.
        self.is_lost = False
        self._number = 0
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._renew_until_stopped, daemon=True)

    @property
    def name(self) -> str:
        return _get_name(self._number)

    def __enter__(self) -> Self:
        self._number = self._wait_for_last_run() + 1
        is_created = self.filesystem.create(self.name, self._serialize_renewal())
        last_number, last_state = read_last_run(self.filesystem)
        if not is_created or last_number != self._number:
            raise self._create_busy_error(last_state)
        self.filesystem.delete(_get_name(self._number - 2))
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self.state.has_ended = True
        with suppress(InputError, StoreError, OSError):
            self.renew()

    def renew(self) -> None:
        """Publishes `state`."""
        with self._write_lock:
            self.filesystem.write(self.name, self._serialize_renewal())

    def _wait_for_last_run(self) -> int:
        """Returns its number once it has ended or expired. Raises InputError if it is renewed meanwhile."""
        number, state = read_last_run(self.filesystem)
        deadline = time.monotonic() + EXPIRY_S
        while state and not (state.has_ended or state.is_known_dead) and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_S)
            new_number, new_state = read_last_run(self.filesystem)
            is_renewed = new_state and new_state.renewed != state.renewed and not new_state.has_ended
            if new_number != number or is_renewed:
                raise self._create_busy_error(new_state)
            state = new_state
        return number

    def _create_busy_error(self, holder: RunState | None) -> InputError:
        process = f" (process {holder.pid} on {holder.host})" if holder else ""
        return InputError(f"another job{process} is writing to {self.filesystem.uri}; wait for it, or stop it")

    def _serialize_renewal(self) -> bytes:
        self.state.renewed = time.time()
        return RUN_STATE_ADAPTER.dump_json(self.state, indent=2)

    def _renew_until_stopped(self) -> None:
        while not self._stop_event.wait(RENEW_S):
            with suppress(InputError, StoreError, OSError):  # Like the workers, it outlasts an outage of the store.
                self.renew()
                self.is_lost = read_last_run(self.filesystem)[0] != self._number
                self._on_renewal()


def _get_name(number: int) -> str:
    return f"{LEASE_DIRECTORY}/{number:08}.json"
