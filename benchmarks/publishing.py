"""The export of a site with 5,000 lectures of 50 minutes, and that site in Chromium."""

import random
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, sync_playwright

from benchmarks.large_output import measure_process
from benchmarks.result import BenchmarkResult, BenchmarkResults
from benchmarks.searching import FULL_SENTENCE_COUNT, VOCABULARY_SIZE, create_output
from causalchapter.export.links import get_site_key
from causalchapter.store.catalog import Catalog

LECTURE_COUNT = 5000
QUERY_COUNT = 20
MAX_QUERY_WORD_COUNT = 4
#: Measures the seconds from a change of the URL to the results on the page.
TIME_SEARCH_SCRIPT = """query => new Promise(resolve => {
    const startMs = performance.now();
    new MutationObserver(() => resolve((performance.now() - startMs) / 1000))
        .observe(document.querySelector("main"), {childList: true});
    location.hash = new URLSearchParams({q: query});
})"""
WAIT_UNTIL_IDLE_SCRIPT = "new Promise(resolve => requestAnimationFrame(() => requestIdleCallback(() => resolve())))"
DOWNLOAD_BYTES_SCRIPT = "performance.getEntries().reduce((total, entry) => total + (entry.encodedBodySize ?? 0), 0)"


class QuietRequestHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


def run_benchmark(device: object, tiny: bool) -> BenchmarkResults:
    with TemporaryDirectory() as temporary_directory:
        output, site = Path(temporary_directory, "output"), Path(temporary_directory, "site")
        Catalog(create_output(output, LECTURE_COUNT, FULL_SENTENCE_COUNT)).save()
        yield measure_export(output, site)
        yield from measure_site(site)


def measure_export(output: Path, site: Path) -> BenchmarkResult:
    floor_seconds, _ = measure_process("-m", "causalchapter_jobs", "export", output, site.with_name("tracks"))
    seconds, peak_mb = measure_process("-m", "causalchapter_jobs", "export", output, site, "--format", "site")
    size_mb = sum(path.stat().st_size for path in site.rglob("*")) // 10**6
    note = f"CPU time; peak {peak_mb} MB; the site has {size_mb} MB"
    return BenchmarkResult(f"`--format site`, {LECTURE_COUNT:,} lectures", seconds, {"`webvtt`": floor_seconds}, note)


def measure_site(site: Path) -> BenchmarkResults:
    with sync_playwright() as playwright, _serve_directory(site) as url:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
        yield _measure_first_page(browser, url, "The site's first page")
        lecture_url = f"{url}#lecture={get_site_key('Course 7/Lecture 7')}"
        yield _measure_first_page(browser, lecture_url, "A link to a lecture")
        yield _measure_search(browser, url, "A search over HTTP")
        yield _measure_search(browser, (site / "index.html").as_uri(), "A search from `file://`")


@contextmanager
def _serve_directory(directory: Path) -> Iterator[str]:
    """It does not compress."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def _measure_first_page(browser: Browser, url: str, description: str) -> BenchmarkResult:
    with browser.new_page() as page:
        page.goto(url)
        page.wait_for_selector("h1")
        seconds = page.evaluate("performance.now()") / 1000
        return BenchmarkResult(description, seconds, note=f"{page.evaluate(DOWNLOAD_BYTES_SCRIPT) // 1000} KB")


def _measure_search(browser: Browser, url: str, description: str) -> BenchmarkResult:
    """Queries draw their words as the lectures do. Each runs in a reloaded page, so it loads its shards itself."""
    rng = random.Random(0)
    durations_s, cpu_durations_s = [], []
    with browser.new_page() as page:
        session = page.context.new_cdp_session(page)
        session.send("Network.enable")
        session.send("Network.setCacheDisabled", {"cacheDisabled": True})
        for _ in range(QUERY_COUNT):
            ranks = (3 * (VOCABULARY_SIZE / 3) ** rng.random() for _ in range(rng.randint(1, MAX_QUERY_WORD_COUNT)))
            page.goto(url)
            page.wait_for_selector("h1")
            page.evaluate(WAIT_UNTIL_IDLE_SCRIPT)
            start_cpu_s = _read_cpu_seconds(browser)
            durations_s.append(page.evaluate(TIME_SEARCH_SCRIPT, " ".join(f"w{int(rank)}" for rank in ranks)))
            cpu_durations_s.append(_read_cpu_seconds(browser) - start_cpu_s)
    note = (
        f"median of {QUERY_COUNT}, and at most {max(durations_s):.2f} s; "
        f"the browser's CPU time is {median(cpu_durations_s):.2f} s, and at most {max(cpu_durations_s):.2f} s"
    )
    return BenchmarkResult(description, median(durations_s), note=note)


def _read_cpu_seconds(browser: Browser) -> float:
    processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
    return sum(process["cpuTime"] for process in processes)
