"""The package as users install it, outside the checkout. Its dependencies are this environment's."""

import os
import subprocess
import sys
from zipfile import ZipFile

import pytest

from support.inputs import ROOT, TIDES_SUBTITLES
from support.processes import BIN_DIRECTORY

pytestmark = pytest.mark.slow


def build_wheel(output_directory):
    subprocess.run(
        [BIN_DIRECTORY / "uv", "build", "--quiet", "--wheel", "--out-dir", output_directory, ROOT], check=True
    )
    (wheel_path,) = output_directory.glob("*.whl")
    packages = {name.split("/")[0] for name in ZipFile(wheel_path).namelist() if ".dist-info" not in name}
    assert packages == {"causalchapter", "causalchapter_actors", "causalchapter_jobs"}
    return wheel_path


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, tmp_path):
    requirement = build_wheel(tmp_path) if source == "wheel" else f"git+file://{ROOT}"
    site_directory = tmp_path / "site"
    install_flags = ["--quiet", "--python", sys.executable, "--no-deps", "--target", site_directory]
    subprocess.run([BIN_DIRECTORY / "uv", "pip", "install", *install_flags, requirement], check=True)

    def run_installed(*command):
        environment = os.environ | {"PYTHONPATH": str(site_directory)}
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    module_path = run_installed(sys.executable, "-c", "import causalchapter; print(causalchapter.__file__)")
    assert module_path.startswith(str(site_directory))
    command = [site_directory / "bin/causalchapter", "chapter", TIDES_SUBTITLES, "output", "--no-titles"]
    if source == "wheel":
        assert "1 done, 0 failed" in run_installed(*command)
    else:  # It is built in the same way, so only the files that git holds can differ. A plan opens the shipped models.
        assert "1 lecture to do" in run_installed(*command, "--dry-run")
