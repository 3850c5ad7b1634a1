"""A process group that cannot outlive this process."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil

#: `read` returns when this process ends, even by SIGKILL. `kill 0` signals the whole group.
GROUP_LEADER_SCRIPT = "trap '' HUP INT TERM; read line; kill -s KILL 0"
EXIT_TIMEOUT_S = 5.0
POLL_INTERVAL_S = 0.02


class ProcessGroup:
    """Its members get no signals from the terminal. They are killed by `kill`, or when this process ends."""

    def __init__(self) -> None:
        read_descriptor, self._write_descriptor = os.pipe()
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", GROUP_LEADER_SCRIPT],
            stdin=read_descriptor,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        os.close(read_descriptor)
        self.id = self._leader.pid

    def kill(self) -> None:
        """Returns when the members have exited."""
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a group of zombies.
            os.killpg(self.id, signal.SIGKILL)
        os.close(self._write_descriptor)
        deadline = time.monotonic() + EXIT_TIMEOUT_S
        while self._has_running_member() and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_S)
        self._leader.wait()

    def _has_running_member(self) -> bool:
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(pid) == self.id and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    return True
        return False
