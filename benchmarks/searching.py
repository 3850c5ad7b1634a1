"""The first search of a large OUTPUT, with and without the index that a job leaves."""

import json
import resource
import subprocess
import sys
import time
import timeit
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.records.chapter import Chapter
from causalchapter.records.report import DONE, Report
from causalchapter.search.index import SearchIndex, update_output_index
from causalchapter.search.searcher import Searcher
from causalchapter.search.vector_index import insert_vectors
from causalchapter.store import schemas
from causalchapter.store.arrow_codec import to_parquet
from causalchapter.store.hashing import hash_values
from causalchapter.store.header import OutputHeader
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import CHAPTER_CODEC, REPORT_ADAPTER, REPORT_CODEC, OutputStore

VOCABULARY_SIZE = 50_000
SENTENCE_POOL_SIZE = 50_000
SENTENCE_WORD_COUNT = 20
SENTENCE_S = 8
CHAPTER_COUNT = 6
COURSE_SIZE = 25
EMBEDDING_SIZE = 384
SHORT_SENTENCE_COUNT = 12
#: A lecture of 50 minutes.
FULL_SENTENCE_COUNT = 375
#: One word is common, and one is rare.
QUERY = "w90 w9000"


def run_benchmark(device: object, tiny: bool) -> BenchmarkResults:
    yield from measure_first_search(20_000, SHORT_SENTENCE_COUNT)
    for lecture_count in (500, 2000):
        yield from measure_first_search(lecture_count, FULL_SENTENCE_COUNT)


def measure_first_search(lecture_count: int, sentence_count: int) -> BenchmarkResults:
    description = f"{lecture_count:,} lectures of {sentence_count * SENTENCE_WORD_COUNT:,} words"
    with TemporaryDirectory() as directory:
        store = create_output(Path(directory), lecture_count, sentence_count)
        seconds, cpu_seconds, response = time_search(directory)
        note = " ".join([f"{cpu_seconds:.2g} CPU seconds.", *response["notices"]])
        yield BenchmarkResult(f"The first search of {description}, with no index", seconds, note=note)

        store.filesystem.delete_directory("_index")
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        update_output_index(store)
        cpu_ms = 1000 * (time.process_time() - start_cpu_time) / lecture_count
        size_mib = sum(path.stat().st_size for path in Path(directory, "_index").iterdir()) >> 20
        note = f"{cpu_ms:.2g} CPU ms a lecture; {size_mib} MiB"
        yield BenchmarkResult("The job indexes them", time.perf_counter() - start_time, note=note)

        seconds, cpu_seconds, response = time_search(directory)
        assert response["is_complete"] and response["hits"]
        note = f"{cpu_seconds:.2g} CPU seconds, of which the query takes {1000 * time_query(store):.2g} ms"
        yield BenchmarkResult("The first search after the job", seconds, note=note)


def time_search(output: str) -> tuple[float, float, dict[str, Any]]:
    """The command's wall seconds, its CPU seconds and its JSON."""
    start_time, start_cpu_time = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "causalchapter_jobs", "search", output, QUERY, "--json"]
    stdout = subprocess.run(command, capture_output=True, check=True).stdout
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_time
    return time.perf_counter() - start_time, cpu_seconds, json.loads(stdout)


def time_query(store: OutputStore) -> float:
    """The median CPU seconds of QUERY by words, in an open index."""
    with closing(SearchIndex(store)) as index:
        find_hits = partial(Searcher(index).find_hits, QUERY, 10, use_embeddings=False)
        return median(timeit.repeat(find_hits, timer=time.process_time, repeat=5, number=1))


def create_output(directory: Path, lecture_count: int, sentence_count: int) -> OutputStore:
    """Writes the files without the store's fsync. Words are "w3" to "w49999", and follow Zipf's law."""
    store = OutputStore(open_filesystem(directory))
    store.write_header(OutputHeader("chapter"))
    for dataset in ("chapters", "transcripts", "videos"):
        (directory / dataset).mkdir()
    rng = np.random.default_rng(0)
    ranks = (3 * (VOCABULARY_SIZE / 3) ** rng.random((SENTENCE_POOL_SIZE, SENTENCE_WORD_COUNT))).astype(int)
    sentences = pa.array(" ".join(f"w{rank}" for rank in row) for row in ranks.tolist())
    times = np.arange(sentence_count + 1, dtype=float) * SENTENCE_S
    spans = list(pairwise(np.linspace(0, times[-1], CHAPTER_COUNT + 1).tolist()))
    for lecture_index in range(lecture_count):
        course = f"Course {lecture_index // COURSE_SIZE}"
        report = Report(f"{course}/Lecture {lecture_index % COURSE_SIZE}", DONE, duration_s=times[-1], course=course)
        titles = sentences.take(rng.integers(SENTENCE_POOL_SIZE, size=CHAPTER_COUNT)).to_pylist()
        chapters = [Chapter(*span, rng.random(), title[:20]) for span, title in zip(spans, titles, strict=True)]
        footer = {schemas.REPORT_FOOTER_KEY: REPORT_ADAPTER.dump_json(report)}
        texts = sentences.take(rng.integers(SENTENCE_POOL_SIZE, size=sentence_count))
        tables = {
            "chapters": CHAPTER_CODEC.to_table(chapters).replace_schema_metadata(footer),
            "transcripts": pa.table([times[:-1], times[1:], texts, 0 * times[1:]], schemas.TRANSCRIPTS_SCHEMA),
            "videos": REPORT_CODEC.to_table([report]),
        }
        for dataset, table in tables.items():
            (directory / dataset / f"{hash_values(report.video_id)}.parquet").write_bytes(to_parquet(table))
    return store


def insert_random_vectors(index: SearchIndex) -> None:
    """They are as quick to search as real ones."""
    chapter_ids = index.database.fetch_json("select json_group_array(id) from chapters where vector_id is null")
    vectors = np.random.default_rng(0).standard_normal((len(chapter_ids), EMBEDDING_SIZE), np.float32)
    with index.database.open_transaction() as connection:
        insert_vectors(connection, chapter_ids, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
