"""The review page in Chromium while ten editors work, and `search` and `export`, over synthetic 50-minute lectures."""

import json
import random
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.cookiejar import CookieJar
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from playwright.sync_api import Page, sync_playwright

from benchmarks.common import generate_sentences, measure_seconds
from benchmarks.job import time_command
from benchmarks.result import BenchmarkResult, BenchmarkResults
from benchmarks.searching import FULL_SENTENCE_COUNT, VOCABULARY_SIZE, create_output, insert_random_vectors
from causalchapter.search.index import SearchIndex
from causalchapter.store.catalog import Catalog
from causalchapter_jobs import review, reviewers

LECTURE_COUNT = 5000
EDITOR_COUNT = 10
QUERY_COUNT = 40
LIST_OPEN_COUNT = 9
#: The mean pause between an editor's actions. People are slower.
THINK_TIME_S = 3.0
#: Measures the seconds from a change of the URL to the rows on the page.
TIME_SEARCH_SCRIPT = """query => new Promise(resolve => {
    const startMs = performance.now();
    const observer = new MutationObserver(() => {
        observer.disconnect();
        resolve((performance.now() - startMs) / 1000);
    });
    observer.observe(document.querySelector("main"), {childList: true});
    location.hash = new URLSearchParams({q: query});
})"""


class SimulatedEditor:
    """Takes the next lecture, renames four chapters, approves it, searches, and opens the list."""

    def __init__(self, link: str, queries: list[str], seed: int) -> None:
        self.save_seconds: list[float] = []
        self._link = link
        self._queries = queries
        self._rng = random.Random(seed)
        self._opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
        self._opener.open(link).close()

    def run_until(self, stop_event: threading.Event) -> None:
        for _ in self._perform_actions():
            if stop_event.wait(self._rng.uniform(0, 2 * THINK_TIME_S)):
                return

    def request_json(self, method: str, path: str, body: object = None, **query: object) -> dict[str, Any]:
        url = urljoin(self._link, f"api/{path}?{urlencode(query)}")
        data = None if body is None else json.dumps(body).encode()
        with self._opener.open(Request(url, data, {"Content-Type": "application/json"}, method=method)) as response:
            return json.load(response)

    def _perform_actions(self) -> Iterator[object]:
        while True:
            video_id = self.request_json("POST", "next", {"skipped_ids": []})["id"]
            lecture = self.request_json("GET", "lecture", id=video_id)
            yield lecture
            for index in range(4):
                lecture["chapters"][index]["title"] = self._rng.choice(self._queries)
                start_time = time.perf_counter()
                body = {name: lecture[name] for name in ("chapters", "revision", "content_key")}
                lecture |= self.request_json("PUT", "lecture", body | {"approved": index == 3}, id=video_id)
                self.save_seconds.append(time.perf_counter() - start_time)
                yield lecture
            yield self.request_json("GET", "search", q=self._rng.choice(self._queries), limit=20)
            yield self.request_json("GET", "lectures")


def run_benchmark(device: object, tiny: bool) -> BenchmarkResults:
    with TemporaryDirectory() as directory:
        output = Path(directory, "output")
        create_indexed_output(output)
        yield from measure_page(output)
        search_seconds = time_command("search", output, "w900")
        yield BenchmarkResult("`search`", search_seconds, {"by words": time_command("search", output, '"w900"')})
        yield BenchmarkResult("`export` of them all", time_command("export", output, Path(directory, "exported")))


def create_indexed_output(output: Path) -> None:
    store = create_output(output, LECTURE_COUNT, FULL_SENTENCE_COUNT)
    Catalog(store).save()  # Every job ends with this.
    with closing(SearchIndex(store)) as index:
        index.update_words()
        insert_random_vectors(index)


def measure_page(output: Path) -> BenchmarkResults:
    rng = random.Random(0)
    sentences = generate_sentences(20 * QUERY_COUNT, VOCABULARY_SIZE, rng)
    queries = [" ".join(sentence.split()[: rng.randint(1, 6)]) for sentence in sentences]
    with review(output, host="127.0.0.1", port=0) as link, sync_playwright() as playwright:
        links = [reviewers(output, add=f"Editor {index}").new_link or "" for index in range(EDITOR_COUNT)]
        editors = [SimulatedEditor(editor_link, queries, seed) for seed, editor_link in enumerate(links)]
        while editors[0].request_json("GET", "search", q="w9")["indexing"]:
            time.sleep(1)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with _run_editors(editors):
            list_seconds = [measure_seconds(partial(_open_list, page, link)) for _ in range(LIST_OPEN_COUNT)]
            search_seconds = [_time_search(page, query) for query in queries]
    condition = f"with {EDITOR_COUNT} editors"
    yield _summarize_seconds(f"The list of {LECTURE_COUNT:,} opens, {condition}", list_seconds)
    yield _summarize_seconds(f"A search in the page, {condition}", search_seconds)
    yield _summarize_seconds("An editor's save", [seconds for editor in editors for seconds in editor.save_seconds])


@contextmanager
def _run_editors(editors: list[SimulatedEditor]) -> Iterator[None]:
    stop_event = threading.Event()
    with ThreadPoolExecutor(len(editors)) as pool:
        futures = [pool.submit(editor.run_until, stop_event) for editor in editors]
        time.sleep(2 * THINK_TIME_S)
        try:
            yield
        finally:
            stop_event.set()
        for future in futures:
            future.result()


def _open_list(page: Page, link: str) -> None:
    page.goto(link)
    page.wait_for_selector(".row")


def _time_search(page: Page, query: str) -> float:
    time.sleep(0.5)  # Spreads the searches over the editors' actions.
    return page.evaluate(TIME_SEARCH_SCRIPT, query)


def _summarize_seconds(workload: str, seconds: list[float]) -> BenchmarkResult:
    return BenchmarkResult(workload, median(seconds), note=f"the slowest of {len(seconds)}: {max(seconds):.2g}")
