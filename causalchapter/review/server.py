"""Runs the review application in waitress, on a background thread."""

import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import Flask
from waitress import create_server, wasyncore

from causalchapter.errors import InputError
from causalchapter.review.app import MAX_REQUEST_BYTES
from causalchapter.review.local_account import LOOPBACK, SameUserListener
from causalchapter.settings import REVIEW_PORT

#: A request for titles or for media on S3 occupies a thread while it waits.
THREAD_COUNT = 32
#: A browser keeps up to six connections open.
CONNECTION_LIMIT = 500
#: A request releases the GIL at every system call. While another thread computes, each one costs it this long.
SWITCH_INTERVAL_S = 0.0005
WILDCARD_HOSTS = ("0.0.0.0", "::")


def open_listener(host: str | None, port: int | None) -> socket.socket:
    """Without `host`, it accepts only this account, on loopback. Without `port`, it uses REVIEW_PORT."""
    family = socket.AF_INET6 if host and ":" in host else socket.AF_INET
    address = (host or LOOPBACK, REVIEW_PORT if port is None else port)
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if port is None and not host:  # Colleagues' links contain the port, so with `host` it never changes.
            return open_listener(None, 0)
        raise InputError(f"cannot listen on {address[0]}, port {address[1]}: {error.strerror}") from error
    return listener if host else SameUserListener(fileno=listener.detach())


def get_server_url(host: str | None, listener: socket.socket) -> str:
    hostname = socket.gethostname() if host in WILDCARD_HOSTS else host or LOOPBACK
    return f"http://{f'[{hostname}]' if ':' in hostname else hostname}:{listener.getsockname()[1]}/"


@contextmanager
def serve_app(app: Flask, listener: socket.socket) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    channels: dict[int, Any] = {}
    server = create_server(
        app,
        channels,
        sockets=[listener],
        threads=THREAD_COUNT,
        connection_limit=CONNECTION_LIMIT,
        max_request_body_size=MAX_REQUEST_BYTES,
        clear_untrusted_proxy_headers=False,  # `access_control` reads them, and only to be stricter.
        asyncore_use_poll=True,
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    previous_interval_s = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        sys.setswitchinterval(previous_interval_s)
        server.task_dispatcher.shutdown()
        # The channels belong to the server's thread, whose loop ends when none is left.
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()
