"""Restricts a loopback listener to this user's processes."""

import errno
import os
import socket
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"
SOCKET_TABLES = [Path("/proc/net/tcp"), Path("/proc/net/tcp6")]
#: LOOPBACK as the socket tables write it.
LOOPBACK_HEX = "0100007F"
#: A socket table changes while it is read, so one read can miss a row.
TABLE_READ_COUNT = 3
ROOT_UID = 0


class SameUserListener(socket.socket):
    """Closes another account's connection before anything is read from it."""

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        if not _is_same_user(address[1], self.getsockname()[1]):
            connection.close()
            raise ConnectionAbortedError(errno.ECONNABORTED, "the client belongs to another account")
        return connection, address


def _is_same_user(client_port: int, server_port: int) -> bool:
    """Every account can connect to loopback. Linux reports a socket's owner, which for an SSH tunnel is its user."""
    is_wsl = "microsoft" in os.uname().release.lower()  # There, the browser's socket belongs to Windows.
    if is_wsl or not SOCKET_TABLES[0].exists():
        return True
    allowed_uids = (os.getuid(), ROOT_UID)
    return any(_find_client_uid(client_port, server_port) in allowed_uids for _ in range(TABLE_READ_COUNT))


def _find_client_uid(client_port: int, server_port: int) -> int | None:
    client_address = f"{LOOPBACK_HEX}:{client_port:04X}"
    server_address = f"{LOOPBACK_HEX}:{server_port:04X}"
    lines = (line for path in SOCKET_TABLES if path.exists() for line in path.read_text().splitlines())
    for line in lines:
        if client_address not in line:
            continue
        _, local_address, remote_address, _, _, _, _, uid, _, inode, *_ = line.split()
        # A socket that its process has closed has no inode, and is listed as root's.
        if local_address.endswith(client_address) and remote_address.endswith(server_address) and inode != "0":
            return int(uid)
    return None
