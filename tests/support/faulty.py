"""A stage that injects the fault which each video's id names."""

import os
import signal
import time

from causalchapter.errors import DiskFullError, InputError, StoreUnavailableError
from causalchapter_actors.stage import Stage


class FaultyStage(Stage):
    name = "title"

    def __init__(self, state_directory):
        self.marker_path = state_directory / "has_run"
        self.batch_fraction = 1

    def halve_batch_size(self):
        self.batch_fraction /= 2

    def process_batch(self, rows):
        is_first_call = not self.marker_path.exists()
        self.marker_path.touch()
        for row in rows:
            match row.report.video_id:
                case "bad input":
                    raise InputError("no good")
                case "raises":
                    raise KeyError("engine")
                case "crashes":
                    os.kill(os.getpid(), signal.SIGSEGV)
                case "hangs":
                    time.sleep(600)
                case "needs a quarter" if self.batch_fraction > 0.25:
                    raise RuntimeError("CUDA out of memory")
                case "killed once" if is_first_call:
                    os.kill(os.getpid(), signal.SIGKILL)
                case "store down once" if is_first_call:
                    raise StoreUnavailableError("503")
                case "disk full":
                    raise DiskFullError("/data")
        return [row.with_data(None, transcript_tokens=row.report.transcript_tokens + 1) for row in rows]
