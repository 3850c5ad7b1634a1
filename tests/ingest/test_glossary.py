import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.glossary import read_glossary

TERMS = ("Schrödinger", "1,3-butadiene", "#P-complete", "C#", "Huffman code")
PLAIN_TEXT = "\n".join(TERMS)


@pytest.mark.parametrize(
    ("filename", "data"),
    [
        ("terms.txt", PLAIN_TEXT.encode()),
        ("terms.txt", PLAIN_TEXT.replace("\n", " \r\n\r\n").encode("utf-8-sig")),
        ("terms.txt", PLAIN_TEXT.encode("utf-16")),
        ("terms.txt", f"# Week 1\n{PLAIN_TEXT}\n-----\nC#\nHuffman\u00a0code".encode()),
        ("terms.md", "".join(f"- {term}\n" for term in TERMS).encode()),
        ("terms.txt", "".join(f"{index}.\t{term}\n" for index, term in enumerate(TERMS)).encode()),
        ("terms.txt", "".join(f"{term}\tits definition\n" for term in TERMS).encode()),
        ("terms.txt", "".join(f'"{term}",,\n' for term in TERMS).encode()),
        ("terms.csv", "".join(f'"{term}",its definition\n' for term in TERMS).encode()),
        ("terms.csv", "".join(f"{term};its definition\n" for term in TERMS).encode()),
    ],
)
def test_a_glossary_has_the_same_terms_however_it_was_saved(tmp_path, filename, data):
    (tmp_path / filename).write_bytes(data)
    assert read_glossary(str(tmp_path / filename)) == TERMS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "cannot be read"),
        (b"\n# nothing\n", "has 0 terms"),
        (b"PK\x03\x04" + bytes(range(256)), "not a text file"),
        (rb"{\rtf1\ansi Huffman}", "save it as plain text"),
        (b"Huffman\n" + b"one of many terms, " * 9, "line 2 has 169 characters"),
    ],
)
def test_an_invalid_glossary_is_rejected(tmp_path, data, message):
    if data is not None:
        (tmp_path / "terms.txt").write_bytes(data)
    with pytest.raises(InputError, match=f"terms.txt: .*{message}"):
        read_glossary(str(tmp_path / "terms.txt"))
