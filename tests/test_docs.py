"""The Markdown files' relative links resolve, and the error messages that they quote exist in the source."""

import ast
import re
import subprocess
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from support.inputs import ROOT

MARKDOWN_PARSER = MarkdownIt("commonmark").enable("table")
URL_ATTRIBUTES = {"link_open": "href", "image": "src"}


def list_tracked_files(*patterns):
    names = subprocess.check_output(["git", "ls-files", "-z", *patterns], cwd=ROOT, text=True)
    return [ROOT / name for name in names.split("\0") if name]


@cache
def parse_markdown(path):
    return MARKDOWN_PARSER.parse(path.read_text(encoding="utf-8"))


def list_anchors(path):
    """The heading ids that GitHub generates. A repeated id gets the suffix -1, -2 and so on."""
    tokens = parse_markdown(path)
    headings = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ("".join(child.content for child in heading.children) for heading in headings)
    slug_counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts)
    return [f"{slug}-{index}" if index else slug for slug, count in slug_counts.items() for index in range(count)]


def list_relative_urls(path):
    inline_tokens = (child for token in parse_markdown(path) for child in token.children or [])
    urls = (token.attrGet(URL_ATTRIBUTES[token.type]) for token in inline_tokens if token.type in URL_ATTRIBUTES)
    return [url for url in urls if not urlsplit(url).scheme]


def is_resolvable(url, source_path):
    parts = urlsplit(url)
    target_path = (source_path.parent / unquote(parts.path)).resolve() if parts.path else source_path
    return target_path.exists() and (not parts.fragment or unquote(parts.fragment) in list_anchors(target_path))


def find_broken_links(path):
    return [url for url in list_relative_urls(path) if not is_resolvable(url, path)]


@pytest.mark.parametrize("path", list_tracked_files("*.md"), ids=lambda path: str(path.relative_to(ROOT)))
def test_relative_links_and_anchors_resolve(path):
    assert find_broken_links(path) == []


def test_missing_files_and_anchors_are_reported(tmp_path):
    (tmp_path / "target.md").write_text("## 1. Set `up/`\n## Keys\n## Keys\n```sh\n# comment\n```\n")
    source_path = tmp_path / "source.md"
    source_path.write_text(
        "# Title\n"
        "[a](#title) [b](target.md#1-set-up) [c](target.md#keys-1) [d](https://example.edu/x) `[e](code.md)`\n"
        "[f](#absent) [g](target.md#comment) ![h](absent.png)\n\n"
        "| Page |\n|---|\n| [i](absent.md) |\n"
    )
    assert find_broken_links(source_path) == ["#absent", "target.md#comment", "absent.png", "absent.md"]


def test_the_readme_links_to_every_page():
    linked_paths = {ROOT / urlsplit(url).path for url in list_relative_urls(ROOT / "README.md")}
    assert set(list_tracked_files("docs/*.md")) - linked_paths == set()


def test_the_troubleshooting_page_quotes_existing_messages():
    page_text = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    messages = re.findall(r"^\| `([^`]+)` \|", page_text, re.MULTILINE)
    source_texts = (path.read_text(encoding="utf-8") for path in list_tracked_files("causalchapter/*.py", "jobs/*.py"))
    trees = (ast.parse(text) for text in source_texts if "Error" in text)
    literals = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    assert messages
    assert [message for message in messages if message not in literals] == []
