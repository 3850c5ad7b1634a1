"""Lets one export at a time write to a destination."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import override

from causalchapter.errors import DiskFullError, InputError
from causalchapter.store.export_ledger import EXPORT_STATE_DIRECTORY
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.lease import POLL_INTERVAL_S, Lease, RunState
from causalchapter.store.locations import open_filesystem


class _BusyError(InputError):
    pass


class _ExportLease(Lease):
    @override
    def __exit__(self, *arguments: object) -> None:
        self.state.host = ""  # The ended lease stays in the destination, which may be published.
        super().__exit__(*arguments)

    @override
    def _create_busy_error(self, holder: RunState | None) -> InputError:
        return _BusyError()


@contextmanager
def lock_destination(filesystem: FileSystem) -> Iterator[Lease]:
    """Waits until any other export has ended, or its lease has expired."""
    lease_filesystem = open_filesystem(f"{filesystem.uri}/{EXPORT_STATE_DIRECTORY}")
    with ExitStack() as stack:
        attempt_count = 0
        lease = None
        while lease is None:
            attempt_count += 1
            try:
                lease = stack.enter_context(_ExportLease(lease_filesystem))
            except DiskFullError as error:
                raise DiskFullError(filesystem.uri) from error
            except _BusyError:
                if attempt_count == 1:
                    logging.getLogger(__name__).warning("waiting for another export to %s", filesystem.uri)
                time.sleep(POLL_INTERVAL_S)
        yield lease
