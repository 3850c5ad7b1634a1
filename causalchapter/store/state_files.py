"""The files in OUTPUT's `_state/`. They only save time, so a missing or damaged one reads as empty."""

import gzip
import zlib

from pydantic import TypeAdapter

from causalchapter.store.filesystem import FileSystem

STATE_DIRECTORY = "_state"


class StateFile[T]:
    """A mapping from strings to values of one type, as compressed JSON."""

    def __init__(self, filesystem: FileSystem, name: str, adapter: TypeAdapter[dict[str, T]]) -> None:
        self._filesystem = filesystem
        self._name = f"{STATE_DIRECTORY}/{name}.json.gz"
        self._adapter = adapter
        self._stored: dict[str, T] | None = None

    def load(self) -> dict[str, T]:
        if self._stored is None:
            try:
                self._stored = self._adapter.validate_json(gzip.decompress(self._filesystem.read(self._name)))
            except (FileNotFoundError, EOFError, ValueError, gzip.BadGzipFile, zlib.error):
                self._stored = {}
        return self._stored

    def save(self, values: dict[str, T]) -> None:
        if values != self.load():
            self._filesystem.write(self._name, gzip.compress(self._adapter.dump_json(values), compresslevel=1))
            self._stored = dict(values)
