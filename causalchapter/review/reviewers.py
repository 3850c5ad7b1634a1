"""The colleagues who may use `review --host`. OUTPUT stores only a hash of each one's token."""

import secrets
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from causalchapter.errors import InputError
from causalchapter.store.filesystem import FileSystem, read_if_present
from causalchapter.store.hashing import hash_values

LINK_DIRECTORY = "_review/links"
#: Holds the address of the last `review --host`.
SERVER_URL_NAME = "_review/url"
TOKEN_BYTES = 24
MAX_NAME_LENGTH = 80


@dataclass(frozen=True)
class Reviewer:
    name: str
    created_at: datetime


REVIEWER_ADAPTER = TypeAdapter(Reviewer)


class ReviewerStore:
    """Nothing is cached, so a running server sees a revocation at its next request."""

    def __init__(self, filesystem: FileSystem) -> None:
        self.filesystem = filesystem

    def list_reviewers(self) -> list[Reviewer]:
        return sorted(self._read_all().values(), key=lambda reviewer: reviewer.name.casefold())

    def find_reviewer(self, token: str) -> Reviewer | None:
        return self._read(_get_filename(token))

    def create_link(self, name: str, server_url: str | None) -> str:
        """Revokes any earlier link of `name`. `server_url` defaults to the recorded one."""
        name = _normalize_name(name)
        server_url = server_url or (read_if_present(self.filesystem, SERVER_URL_NAME) or b"").decode()
        if not server_url:
            raise InputError("the server's address is not known: start `review --host` first, or pass --url")
        token = generate_token()
        link = build_link(server_url, token)
        self._delete_links(name)
        reviewer = Reviewer(name, datetime.now(UTC).replace(microsecond=0))
        self.filesystem.write(_get_filename(token), REVIEWER_ADAPTER.dump_json(reviewer))
        return link

    def revoke_link(self, name: str) -> None:
        if not self._delete_links(_normalize_name(name)):
            known_names = ", ".join(reviewer.name for reviewer in self.list_reviewers()) or "none"
            raise InputError(f"no reviewer is named {name!r}; the reviewers are: {known_names}")

    def record_server_url(self, server_url: str) -> None:
        self.filesystem.write(SERVER_URL_NAME, server_url.encode())

    def _delete_links(self, name: str) -> int:
        reviewers = self._read_all()
        filenames = [filename for filename in reviewers if reviewers[filename].name.casefold() == name.casefold()]
        for filename in filenames:
            self.filesystem.delete(filename)
        return len(filenames)

    def _read_all(self) -> dict[str, Reviewer]:
        """By filename."""
        entries = self.filesystem.list(LINK_DIRECTORY)
        return {entry.name: reviewer for entry in entries if (reviewer := self._read(entry.name))}

    def _read(self, filename: str) -> Reviewer | None:
        try:
            return REVIEWER_ADAPTER.validate_json(self.filesystem.read(filename))
        except (FileNotFoundError, ValidationError):
            return None


def generate_token() -> str:
    """Hexadecimal, because a mail client may cut a trailing hyphen or underscore from a link."""
    return secrets.token_hex(TOKEN_BYTES)


def build_link(server_url: str, token: str) -> str:
    parts = urlsplit(server_url)
    if parts.scheme not in ("http", "https") or not parts.netloc or parts.query or parts.fragment:
        raise InputError(f"--url must be an address such as https://review.example.edu/, not {server_url!r}")
    return f"{server_url.rstrip('/')}/?token={token}"


def _get_filename(token: str) -> str:
    return f"{LINK_DIRECTORY}/{hash_values(token)}.json"


def _normalize_name(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    has_control_character = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    if has_control_character or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError(f"a reviewer's name must have 1 to {MAX_NAME_LENGTH} printable characters, not {name!r}")
    return name
