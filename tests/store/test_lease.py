import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from causalchapter.errors import InputError
from causalchapter.store import lease
from causalchapter.store.lease import RUN_STATE_ADAPTER, Lease, RunState, read_last_run
from causalchapter.store.locations import open_filesystem
from support.processes import wait_until


@pytest.fixture(params=["local", "s3"])
def filesystem(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_S", 0.1)
    monkeypatch.setattr(lease, "EXPIRY_S", 2)
    return open_filesystem(tmp_path if request.param == "local" else request.getfixturevalue("bucket"))


def test_one_concurrent_job_acquires_the_lease_and_excludes_others_until_release(filesystem):
    def try_acquire_lease(_):
        with suppress(InputError):
            return Lease(filesystem).__enter__()

    with ThreadPoolExecutor(6) as pool:
        (acquired_lease,) = filter(None, pool.map(try_acquire_lease, range(6)))
    with pytest.raises(InputError, match=r"another job \(process \d+"), Lease(filesystem):
        pass
    acquired_lease.__exit__()
    with Lease(filesystem):
        assert read_last_run(filesystem)[1].is_running
    assert not read_last_run(filesystem)[1].is_running


@pytest.mark.parametrize("state_overrides", [{}, {"host": "other-host"}])
def test_the_lease_of_an_exited_process_can_be_acquired(filesystem, state_overrides):
    process = subprocess.Popen([sys.executable, "-c", ""])
    process.wait()
    stale_state = RunState(pid=process.pid, **state_overrides)
    filesystem.write("_runs/00000001.json", RUN_STATE_ADAPTER.dump_json(stale_state))
    with Lease(filesystem):
        run_number, _ = read_last_run(filesystem)
        assert run_number == 2


def test_a_lease_is_lost_when_a_later_run_appears(filesystem):
    with Lease(filesystem) as first_lease:
        assert not first_lease.is_lost
        filesystem.write("_runs/00000002.json", RUN_STATE_ADAPTER.dump_json(RunState()))
        wait_until(lambda: first_lease.is_lost, 10)
