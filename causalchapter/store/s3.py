"""An S3 prefix as a FileSystem. The endpoint and the credentials come from boto3's configuration."""

import mimetypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedReader, RawIOBase
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir
from typing import IO, Any

import boto3
from boto3.exceptions import RetriesExceededError
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError, IncompleteReadError

from causalchapter.errors import DiskFullError, InputError, StoreUnavailableError
from causalchapter.records.lecture_files import FileEntry
from causalchapter.store.local import detect_full_disk

CLIENT_CONFIG = Config(
    # Few retries, so that a wrong endpoint is reported in seconds. Workers wait longer, in `call_with_retry`.
    retries={"mode": "standard", "max_attempts": 2},
    connect_timeout=5,
    max_pool_connections=32,
    # Google Cloud Storage and some other stores reject the checksums that boto3 adds by default.
    request_checksum_calculation="when_required",
)
READ_BUFFER_BYTES = 256 << 10


class S3FileSystem:
    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.bucket, _, prefix = uri.removeprefix("s3://").partition("/")
        self.prefix = f"{prefix}/" if prefix else ""
        with self._convert_errors(""):
            self.client = boto3.Session().client("s3", config=CLIENT_CONFIG)

    def list(self, directory: str = "", recursive: bool = True) -> Iterator[FileEntry]:
        for entry in self._list_objects(directory, "" if recursive else "/"):
            if all(part and not part.startswith(".") for part in entry.name.split("/")):
                yield entry

    def read(self, name: str) -> bytes:
        return self._call("get_object", name)

    def read_range(self, name: str, offset: int, size: int) -> bytes:
        return self._call("get_object", name, Range=f"bytes={offset}-{offset + size - 1}")

    def open(self, name: str) -> IO[bytes]:
        size = self._call("head_object", name)["ContentLength"]
        return BufferedReader(_RangeReader(partial(self.read_range, name), size), READ_BUFFER_BYTES)

    @contextmanager
    def open_local(self, name: str) -> Iterator[IO[bytes]]:
        """The copy is unlinked, so it disappears with the process, however that ends."""
        with TemporaryFile() as file:
            with self._convert_errors(name), detect_full_disk(gettempdir()):
                self.client.download_fileobj(self.bucket, self.prefix + name, file)
            yield file

    def write(self, name: str, data: bytes) -> None:
        self._call("put_object", name, Body=data, **_get_headers(name))

    @contextmanager
    def write_atomically(self, name: str) -> Iterator[Path]:
        with detect_full_disk(gettempdir()), TemporaryDirectory(prefix="causalchapter-") as directory:
            path = Path(directory, "partial")
            yield path
            with self._convert_errors(name), path.open("rb") as file:
                self.client.upload_fileobj(file, self.bucket, self.prefix + name, _get_headers(name))

    def create(self, name: str, data: bytes) -> bool:
        with suppress(FileExistsError):
            self._call("put_object", name, Body=data, IfNoneMatch="*", **_get_headers(name))
            return True
        return False

    def delete(self, name: str) -> None:
        self._call("delete_object", name)

    def delete_directory(self, directory: str) -> None:
        for entry in self._list_objects(directory):
            self.delete(entry.name)

    def _call(self, method: str, name: str, **arguments: Any) -> Any:
        """Calls a client method on one object. Returns the response's body if it has one."""
        with self._convert_errors(name):
            response = getattr(self.client, method)(Bucket=self.bucket, Key=self.prefix + name, **arguments)
            return response["Body"].read() if "Body" in response else response

    def _list_objects(self, directory: str, delimiter: str = "") -> Iterator[FileEntry]:
        prefix = f"{self.prefix}{directory}/" if directory else self.prefix
        paginator = self.client.get_paginator("list_objects_v2")
        with self._convert_errors(directory):
            for page in paginator.paginate(Bucket=self.bucket, Prefix=prefix, Delimiter=delimiter):
                for item in page.get("Contents", []):
                    yield FileEntry(item["Key"].removeprefix(self.prefix), item["Size"], item["ETag"].strip('"'))

    @contextmanager
    def _convert_errors(self, name: str) -> Iterator[None]:
        location = f"{self.uri}/{name}"
        try:
            yield
        except ClientError as error:
            code = error.response["Error"].get("Code")
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if code in ("NoSuchKey", "404"):
                raise FileNotFoundError(f"{location}: no such file") from error
            if code in ("PreconditionFailed", "ConditionalRequestConflict"):
                raise FileExistsError(location) from error
            if status == 507 or "Quota" in str(code):
                raise DiskFullError(self.uri) from error
            is_transient = status >= 500 or status == 429 or code in ("RequestTimeout", "ExpiredToken")
            raise (StoreUnavailableError if is_transient else InputError)(f"{location}: {error}") from error
        except (ConnectionError, HTTPClientError, IncompleteReadError, RetriesExceededError) as error:
            raise StoreUnavailableError(f"{location}: {error}") from error
        except BotoCoreError as error:
            raise InputError(f"{location}: {error}") from error


def _get_headers(name: str) -> dict[str, str]:
    """A bucket may serve an exported site, and browsers use no page or stylesheet that lacks its content type."""
    content_type, compression = mimetypes.guess_file_type(name)
    return {"ContentType": content_type} if content_type and not compression else {}


class _RangeReader(RawIOBase):
    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range = read_range
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readall(self) -> bytes:
        """Makes one request, where the base class would make one for each buffer."""
        return self.read(max(0, self._size - self._position)) or b""

    def readinto(self, buffer: Any) -> int:
        data = self._read_range(self._position, len(buffer)) if self._position < self._size else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
