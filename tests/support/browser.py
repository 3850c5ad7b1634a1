"""A real Chromium, and axe-core's audit of a page in it."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

WCAG_22_AA_TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]


@contextmanager
def launch_browser():
    """It can resolve only loopback addresses. Only one may be open in a thread, so a fixture has the module scope."""
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "the tests need Chromium on PATH"
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[rules, "--no-proxy-server"])


def list_accessibility_violations(page):
    """Checks WCAG 2.2 AA and axe's best practices. Returns a description of each element that fails."""
    options = {"runOnly": [*WCAG_22_AA_TAGS, "best-practice"], "resultTypes": ["violations"]}
    violations = Axe().run(page, options=options).response["violations"]
    return [
        f"{violation['id']} at {node['target']}: {node['failureSummary']}"
        for violation in violations
        for node in violation["nodes"]
    ]
