"""Decodes text files of any encoding."""

import unicodedata

import chardet

from causalchapter.errors import InputError


def decode_lines(data: bytes) -> list[str]:
    encoding = chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise InputError("not a text file")
    text = unicodedata.normalize("NFC", data.decode(encoding, errors="replace"))
    return text.replace("\0", "").splitlines()
