"""OUTPUT's `output.json`: the job that writes there, and the settings that it remembers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from causalchapter.errors import InputError
from causalchapter.store.filesystem import FileSystem, read_if_present
from causalchapter.store.format_version import FORMAT_VERSION, check_format_version

OUTPUT_HEADER = "output.json"


@dataclass(frozen=True)
class OutputHeader:
    #: "chapter" or "caption".
    job: str
    #: Values that were chosen automatically. They apply to new work, and make no result stale.
    defaults: dict[str, Any] = field(default_factory=dict)
    #: Values that the user gave. A result that was made with others is stale. None in the first release.
    settings: dict[str, Any] | None = field(default_factory=dict)
    #: Set while a `--recompute` is unfinished. The results that it has produced record it.
    recompute_id: str | None = None

    def to_bytes(self) -> bytes:
        values = {
            "format_version": FORMAT_VERSION,
            "job": self.job,
            "defaults": self.defaults,
            "settings": self.settings,
            "recompute_id": self.recompute_id,
        }
        return json.dumps(values, indent=2).encode()


def read_header(filesystem: FileSystem, has_results: Callable[[], bool]) -> OutputHeader | None:
    """None if the file is missing or damaged. Without results beside it, an invalid file is another program's."""
    data = read_if_present(filesystem, OUTPUT_HEADER)
    if not data:
        return None
    try:
        values = json.loads(data)
        check_format_version(values["format_version"], filesystem.uri)
        job = values.get("job", "chapter")
        return OutputHeader(job, dict(values["defaults"]), values.get("settings"), values.get("recompute_id"))
    except InputError:
        raise
    except (ValueError, TypeError, KeyError):
        if has_results():
            return None
        raise InputError(f"{filesystem.uri}/{OUTPUT_HEADER} is damaged, or is not CausalChapter's") from None
