"""The page, its script and its stylesheet. The script and the stylesheet include those of `causalchapter/web/`."""

import html
import re
from importlib.resources import files
from string import Template

from pydantic_core import to_json

#: Relative to the package, and each after the modules that it imports.
SCRIPT_NAMES = (
    *(f"web/{name}.js" for name in ("dom", "time", "transcript")),
    *(
        f"export/site/page/{name}.js"
        for name in ("data", "widgets", "terms", "search", "results", "contents", "player", "lecture", "app")
    ),
)
STYLESHEET_NAMES = ("web/base.css", "web/transcript.css", "export/site/page/site.css")
MODULE_SYNTAX_PATTERN = re.compile(r"^import .*\n|^export ", re.MULTILINE)
THEME_NAME = "theme.css"
THEME_TEMPLATE = b"""/* Your own styles. No export changes this file. For example:

:root {
  --header-background: #500778;
  --accent: light-dark(#500778, #d3a8f0);
}
*/
"""


def build_assets() -> dict[str, bytes]:
    """By filename."""
    script = build_script(SCRIPT_NAMES)
    return {
        "assets/site.js": f'"use strict";\n(() => {{\n{script}}})();\n'.encode(),
        "assets/site.css": _join_sources(STYLESHEET_NAMES).encode(),
        "assets/icon.svg": _read_source("web/icon.svg").encode(),
    }


def build_script(module_names: tuple[str, ...]) -> str:
    """Browsers refuse modules from `file://`, so they are joined into one classic script."""
    return MODULE_SYNTAX_PATTERN.sub("", _join_sources(module_names))


def render_page(title: str, version: str, catalog: dict[str, object]) -> bytes:
    catalog_json = to_json(catalog, ensure_ascii=True).decode().replace("<", "\\u003c")
    template = Template(_read_source("export/site/page/index.html"))
    page = template.substitute(title=html.escape(title), version=version, catalog=catalog_json)
    return page.encode("ascii", "xmlcharrefreplace")


def _join_sources(names: tuple[str, ...]) -> str:
    return "\n".join(map(_read_source, names))


def _read_source(name: str) -> str:
    return files("causalchapter").joinpath(name).read_text("utf-8")
