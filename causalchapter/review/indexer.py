"""Updates the search index in the background while the page is served."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from causalchapter.errors import DiskFullError, describe_error
from causalchapter.search.database import IndexResetError, retry_after_reset
from causalchapter.search.searcher import Searcher

#: A full sync lists every file of OUTPUT, so it may take only this fraction of the time.
MAX_SYNC_TIME_FRACTION = 0.1
#: A sync that is quicker than this is not limited.
QUICK_SYNC_S = 0.1
#: A sync that reads many new lectures must not postpone the next one for minutes.
MAX_SYNC_INTERVAL_S = 30.0
#: Importing the embedding model holds the GIL for seconds, so until a search needs it, the page loads first.
MODEL_DELAY_S = 15.0


class BackgroundIndexer:
    """One thread updates the list of lectures, and another one their words and vectors."""

    def __init__(self, searcher: Searcher, model_lock: threading.Lock) -> None:
        #: Why indexing has stopped, if it has.
        self.error: str | None = None
        self._index = searcher.index
        self._vector_index = searcher.vector_index
        self._model_lock = model_lock
        self._work_event = threading.Event()
        self._model_event = threading.Event()
        self._is_running = True
        self._sync_duration_s = 0.0
        self._next_sync_time = 0.0
        self._sync_pool = ThreadPoolExecutor(1)
        self._sync_future = self._sync_pool.submit(lambda: None)
        self._thread = threading.Thread(target=self._index_until_stopped, daemon=True)

    @property
    def is_complete(self) -> bool:
        has_all_vectors = self._vector_index.is_loaded and not self._vector_index.count_missing()
        return has_all_vectors and not self._index.has_unindexed_lectures()

    @property
    def is_syncing(self) -> bool:
        return not self._sync_future.done()

    def start(self) -> None:
        self.sync_lectures()
        self._thread.start()

    def stop(self) -> None:
        self._is_running = False
        self._model_event.set()
        self._work_event.set()
        self._sync_pool.shutdown(cancel_futures=True)
        self._thread.join()

    def request_model(self) -> None:
        self._model_event.set()

    def sync_lectures(self) -> None:
        retry_after_reset(self._index.sync_lectures)
        self._work_event.set()

    def sync_lecture(self, video_id: str) -> None:
        with suppress(IndexResetError, DiskFullError):  # The edit is saved, and the next full sync indexes it.
            self._index.sync_lecture(video_id)
        self._work_event.set()

    def request_sync(self, timeout_s: float) -> None:
        """Waits for at most `timeout_s`, and raises the error of a sync that has failed by then."""
        if time.monotonic() < self._next_sync_time:
            return
        if self._sync_future.running() or self._sync_future.done():  # A queued one will see every change.
            self._sync_future = self._sync_pool.submit(self._sync_if_due)
        if self._sync_duration_s < timeout_s:
            for future in wait([self._sync_future], timeout_s).done:
                future.result()

    def _sync_if_due(self) -> None:
        start_time = time.monotonic()
        if start_time < self._next_sync_time:
            return
        self.sync_lectures()
        self._sync_duration_s = time.monotonic() - start_time
        if self._sync_duration_s > QUICK_SYNC_S:
            interval_s = min(MAX_SYNC_INTERVAL_S, self._sync_duration_s / MAX_SYNC_TIME_FRACTION)
            self._next_sync_time = time.monotonic() + interval_s

    def _index_until_stopped(self) -> None:
        while self._work_event.wait() and self._is_running:
            self._work_event.clear()
            try:
                retry_after_reset(self._index_pending_lectures)
                self.error = None
            except Exception as error:
                self.error = describe_error(error)
                logging.warning("search is incomplete: %s", self.error)

    def _index_pending_lectures(self) -> None:
        try:
            while self._is_running and self._index.index_next_batch():
                pass
            if not self._is_running:
                return
            self._index.erase_deleted_text()
            self._model_event.wait(MODEL_DELAY_S)
            self._model_event.set()
            while self._is_running and self._index.index_next_batch():  # A waiting search needs no model for these.
                pass
            if not self._is_running:
                return
            with self._model_lock:
                self._vector_index.embedder([""])
            while self._is_running and (self._index.index_next_batch() or self._vector_index.embed_next_batch()):
                pass
            self._vector_index.compute_similarities("")  # It loads the new vectors before a search needs them.
        except IndexResetError:
            self._index.sync_lectures()
            raise
