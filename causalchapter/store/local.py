"""A local directory as a FileSystem."""

import codecs
import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from causalchapter.errors import DiskFullError, InputError
from causalchapter.records.lecture_files import MISSING_VERSION, FileEntry

MAX_DIRECTORY_DEPTH = 64
#: A file that is being written. Its name also starts with a dot, so that dataset readers skip it.
PARTIAL_SUFFIX = ".partial"
#: The character of each byte in Windows-1252. As on Windows, its five undefined bytes are those of Latin-1.
LEGACY_CHARACTERS = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
LEGACY_ENCODING_TABLE = codecs.charmap_build(LEGACY_CHARACTERS)

#: Receives the name of a file or a directory that a listing omits, and the reason.
SkipHandler = Callable[[str, str], None]


@contextmanager
def detect_full_disk(directory: object) -> Iterator[None]:
    """Converts the errors of a full disk or quota to a DiskFullError that names `directory`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError(directory) from error
        raise


class LocalFileSystem:
    """Results store names as Unicode, so a filename that is not UTF-8 is presented as if it were Windows-1252."""

    def __init__(self, root: Path) -> None:
        self.root = _resolve_path(Path(), str(root))
        self.uri = "/".join(map(_decode_filename, str(root).split("/")))

    def get_path(self, name: str) -> Path:
        return _resolve_path(self.root, name)

    def list(self, directory: str = "", recursive: bool = True) -> Iterator[FileEntry]:
        return self.walk(None, directory, recursive)

    def walk(
        self, on_skip: SkipHandler | None, directory: str = "", recursive: bool = True, include_hidden: bool = False
    ) -> Iterator[FileEntry]:
        """Follows links. A subdirectory that cannot be listed raises OSError only if `on_skip` is None."""

        def visit_directory(path: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[FileEntry]:
            real_path = path.resolve()
            if real_path in ancestors:
                report_skip(prefix, "a link to a directory that contains it")
                return
            if len(ancestors) > MAX_DIRECTORY_DEPTH:
                raise InputError(f"{path}: directories are nested more than {MAX_DIRECTORY_DEPTH} deep")
            try:
                items = {item.name: item for item in os.scandir(path)}
            except OSError as error:
                if not (on_skip and ancestors):
                    raise
                on_skip(prefix, f"cannot be listed: {error.strerror}")
                return
            for filename, item in items.items():
                name = _decode_filename(filename)
                if name.startswith(".") and not include_hidden:
                    continue
                if name != filename and name in items:
                    escaped_name = os.fsencode(filename).decode(errors="backslashreplace")
                    report_skip(prefix + escaped_name, f"its name is {name} in another encoding; rename it")
                elif not _is_directory(item):
                    yield _create_entry(prefix + name, item)
                elif recursive:
                    yield from visit_directory(Path(item), f"{prefix}{name}/", ancestors | {real_path})

        report_skip = on_skip or (lambda name, reason: None)
        if self.get_path(directory).is_dir():
            yield from visit_directory(self.get_path(directory), f"{directory}/" if directory else "", frozenset())

    def read(self, name: str) -> bytes:
        return self.get_path(name).read_bytes()

    def read_range(self, name: str, offset: int, size: int) -> bytes:
        with self.open(name) as file:
            file.seek(offset)
            return file.read(size)

    def open(self, name: str) -> IO[bytes]:
        return self.get_path(name).open("rb")

    def open_local(self, name: str) -> AbstractContextManager[Path]:
        return nullcontext(self.get_path(name))

    def write(self, name: str, data: bytes) -> None:
        with self.write_atomically(name) as path:
            path.write_bytes(data)

    @contextmanager
    def write_atomically(self, name: str) -> Iterator[Path]:
        with self._create_partial_path(name) as partial_path:
            yield partial_path
            _sync(partial_path)
            partial_path.replace(self.get_path(name))

    def create(self, name: str, data: bytes) -> bool:
        """The data is on disk before the name is claimed, so a full disk leaves no empty file."""
        with self._create_partial_path(name) as partial_path:
            partial_path.write_bytes(data)
            _sync(partial_path)
            try:
                _publish_exclusively(partial_path, self.get_path(name))
            except FileExistsError:
                return False
        return True

    def delete(self, name: str) -> None:
        self.get_path(name).unlink(missing_ok=True)

    def delete_directory(self, directory: str) -> None:
        shutil.rmtree(self.get_path(directory), ignore_errors=True)

    def find_unmounted_directory(self, name: str) -> str | None:
        """The directory above a missing file that is empty, unreadable or a broken link, as after an unmount."""
        parent = next(path for path in self.get_path(name).parents if os.path.lexists(path))
        if not parent.is_relative_to(self.root):
            return None
        directory = "/".join(map(_decode_filename, parent.relative_to(self.root).parts)) or "."
        with suppress(OSError):
            if any(self.walk(lambda name, reason: None, directory)):
                return None
        return directory

    @contextmanager
    def _create_partial_path(self, name: str) -> Iterator[Path]:
        partial_path = self.get_path(name).with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
        with detect_full_disk(self.uri):
            partial_path.parent.mkdir(parents=True, exist_ok=True)
            try:
                yield partial_path
            finally:
                partial_path.unlink(missing_ok=True)


def _publish_exclusively(source: Path, target: Path) -> None:
    """Raises FileExistsError if `target` exists."""
    try:
        target.hardlink_to(source)
    except FileExistsError:
        raise
    except OSError:  # FAT and some SMB shares have no hard links.
        target.touch(exist_ok=False)
        source.replace(target)


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _decode_filename(filename: str) -> str:
    """`filename` is as `os` returns it, with a surrogate for each byte that is not UTF-8."""
    try:
        filename.encode()
    except UnicodeEncodeError:
        return "".join(LEGACY_CHARACTERS[byte] for byte in os.fsencode(filename))
    return filename


def _resolve_path(root: Path, name: str) -> Path:
    """The inverse of `_decode_filename`, for each component of `name` that exists only in the legacy encoding."""
    if name.isascii():
        return root / name
    path = root
    for component in Path(name).parts:
        parent, path = path, path / component
        with suppress(UnicodeEncodeError):
            filename = os.fsdecode(codecs.charmap_encode(component, "strict", LEGACY_ENCODING_TABLE)[0])
            is_legacy = filename != component and _decode_filename(filename) == component
            if is_legacy and not os.path.lexists(path) and os.path.lexists(parent / filename):
                path = parent / filename
    return path


def _is_directory(item: os.DirEntry[str]) -> bool:
    try:
        return item.is_dir()
    except OSError:  # A link to itself, or into an unreadable directory.
        return False


def _create_entry(name: str, item: os.DirEntry[str]) -> FileEntry:
    try:
        stat = item.stat()
    except OSError:  # A broken link is listed, so that the error of reading it names it.
        return FileEntry(name, 0, MISSING_VERSION)
    # Files that swap names may have the same size and mtime. Their inodes and ctimes tell them apart.
    return FileEntry(name, stat.st_size, f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}-{stat.st_ino}")
