"""`causalchapter download`, and commands that run offline."""

import os
import shutil
import subprocess
import sys

import pytest

from causalchapter.records.frame_features import FRAME_MODEL
from causalchapter.settings import MINILM
from causalchapter_jobs import download
from causalchapter_jobs.config import CPU_DEFAULTS
from support.inputs import BREAD_VIDEO, EXAMPLES_DIRECTORY, ROOT, SMALL_LLM
from support.processes import find_free_port, run_cli

WHISPER = "openai/whisper-tiny"


def test_the_settings_select_the_models():
    directories = download(llm=SMALL_LLM, speech_model=WHISPER, frames="none", gpus=0)
    assert list(directories) == [MINILM, WHISPER, SMALL_LLM]
    assert all((directory / "model.safetensors").is_file() for directory in directories.values())


@pytest.mark.lengthy
def test_a_downloaded_model_loads_offline(tmp_path):
    cache = {"HF_HUB_CACHE": str(tmp_path)}
    script = f"from causalchapter.store.hub import download_model; download_model({WHISPER!r})"
    subprocess.run([sys.executable, "-c", script], env=os.environ | cache, check=True)
    large_filenames = [path.name for path in tmp_path.glob("*/snapshots/*/*") if path.stat().st_size > 10 << 20]
    assert large_filenames == ["model.safetensors"]
    stdout, _ = run_cli("transcript", BREAD_VIDEO, "--speech-model", WHISPER, env=cache | {"HF_HUB_OFFLINE": "1"})
    assert "yeast" in stdout.lower()


@pytest.mark.parametrize("is_offline_mode", [True, False])
def test_one_line_names_every_missing_model_and_the_command(tmp_path, is_offline_mode):
    offline = {"HF_HUB_OFFLINE": "1"} if is_offline_mode else {"HF_ENDPOINT": f"http://127.0.0.1:{find_free_port()}"}
    environment = {"HF_HUB_CACHE": str(tmp_path / "cache"), **offline}
    _, stderr = run_cli(
        "chapter", EXAMPLES_DIRECTORY, tmp_path / "output", "--gpus", 0, expected_status=2, env=environment
    )
    (line,) = stderr.splitlines()
    assert all(name in line for name in (MINILM, FRAME_MODEL, CPU_DEFAULTS["speech_model"], CPU_DEFAULTS["llm"]))
    assert "`causalchapter download`" in line


@pytest.mark.lengthy
def test_search_names_its_missing_model(tmp_path):
    output = shutil.copytree(ROOT / "tests/fixtures/version_1/output", tmp_path / "output")
    environment = {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    *_, line = run_cli("search", output, "tides", expected_status=2, env=environment)[1].splitlines()
    assert f"{MINILM} is not in the model cache" in line
