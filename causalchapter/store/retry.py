"""Retries while the store is unavailable."""

import logging
from collections.abc import Callable
from typing import Any

import tenacity

from causalchapter.errors import StoreUnavailableError

RETRY_TIMEOUT_S = 600.0


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(StoreUnavailableError),
    wait=tenacity.wait_exponential_jitter(max=30),
    stop=tenacity.stop_after_delay(RETRY_TIMEOUT_S),
    before_sleep=tenacity.before_sleep_log(logging.getLogger(__name__), logging.WARNING),
    reraise=True,
)
def call_with_retry[T](function: Callable[..., T], *args: Any) -> T:
    """`function` must be idempotent."""
    return function(*args)
