"""The result of one check."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    #: A job would run, but less well than it could.
    WARNING = "warning"
    FAILED = "failed"
    #: It needs a check that has failed.
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Verdict
    #: What was found and, unless the verdict is OK, what to do about it.
    message: str
