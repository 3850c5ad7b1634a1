"""`causalchapter doctor`. Only the first test starts Ray."""

import json
from unittest.mock import Mock

import pytest

from causalchapter.store.local import LocalFileSystem
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import doctor
from causalchapter_jobs.cli.main import run_command
from causalchapter_jobs.cluster.hardware import Hardware
from causalchapter_jobs.diagnostics import sample_lecture
from causalchapter_jobs.diagnostics.nodes import check_gpu_engine, check_node
from causalchapter_jobs.diagnostics.storage import open_scratch_directory, probe_store
from support.gpus import install_pci_device
from support.inputs import read_subtitles
from support.outputs import commit_result
from support.processes import find_free_port, run_cli


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr("causalchapter_jobs.cluster.runtime.Runtime.hardware", Hardware(2, 0, 1, 2, is_loopback=True))


def list_verdicts(diagnosis):
    return {check.name: check.verdict for check in diagnosis.checks}


@pytest.mark.slow
def test_it_chapters_its_lecture_with_an_outputs_settings_and_leaves_no_trace(tmp_path, tiny_llms):
    commit_result(tmp_path)
    header = json.loads((tmp_path / "output.json").read_bytes())
    settings = {"llm": str(tiny_llms["llama"]), "title_tokens": 4, "speech_model": "openai/whisper-tiny"}
    (tmp_path / "output.json").write_text(json.dumps(header | {"settings": settings}))
    paths = sorted(tmp_path.rglob("*"))
    stdout, _ = run_cli("doctor", tmp_path, "--json")
    checks = {check["name"]: check for check in json.loads(stdout)["checks"]}
    assert list(checks) == ["store", "cluster", "settings", "models", "engine", "lecture"]
    assert settings["llm"] in checks["settings"]["message"]
    assert checks["lecture"]["verdict"] == "ok"
    assert sorted(tmp_path.rglob("*")) == paths


def test_the_sample_lecture_reads_as_its_sentences():
    units = read_subtitles(sample_lecture.build_sample_subtitles()).units
    assert [unit.text for unit in units] == sample_lecture.SENTENCES
    assert units[-1].end_s == 240


def test_a_missing_model_and_an_unreachable_server_are_both_reported(without_ray, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("causalchapter.llm.server_model.PROBE_DEADLINE_S", 0.1)
    url = f"http://127.0.0.1:{find_free_port()}/v1"
    assert run_command(["doctor", "--speech-model", str(tmp_path / "missing"), "--llm-url", url, "--llm", "any"]) == 1
    lines = {line.split()[1]: line for line in capsys.readouterr().out.splitlines()}
    assert lines["models"].startswith(f"failed   models    {tmp_path}/missing ")
    assert lines["engine"].startswith("failed")
    assert url in lines["engine"]
    assert lines["lecture"].startswith("skipped")


def test_a_directory_of_other_files_is_left_alone(without_ray, tmp_path):
    (tmp_path / "lecture.vtt").touch()
    assert list_verdicts(doctor(tmp_path))["store"] == "failed"
    assert [path.name for path in tmp_path.iterdir()] == ["lecture.vtt"]


def test_a_store_without_conditional_writes_fails(without_ray, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalFileSystem, "create", lambda self, name, data: self.write(name, data) or True)
    (check,) = doctor(tmp_path).failed
    assert "conditional PUT" in check.message
    assert list(tmp_path.iterdir()) == []


def test_s3_passes_and_is_cleaned_up(bucket):
    with open_scratch_directory(bucket) as scratch:
        assert "locked" in probe_store(scratch)
        scratch.write("file", b"")
    assert list(open_filesystem(scratch.uri).list()) == []


def test_a_nodes_unusable_gpu_is_reported(monkeypatch, tmp_path):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    install_pci_device(monkeypatch, tmp_path)
    for ray_gpu_count, expected in [(1, "failed"), (0, "warning")]:
        (check,) = check_node(ray_gpu_count, uses_local_llm=True)
        assert (check.name, check.verdict) == ("driver", expected)
        assert "nvidia-smi" in check.message


def test_missing_build_tools_are_named(monkeypatch):
    monkeypatch.setattr("shutil.which", Mock(return_value=None))
    assert "install gcc" in check_gpu_engine("host").message
