from pathlib import Path
from typing import NamedTuple

import pytest

from causalchapter_jobs import export
from support.outputs import commit_result


class ExportedFile(NamedTuple):
    path: Path
    changes: list[str]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def destination(tmp_path):
    return tmp_path / "destination"


@pytest.fixture
def export_lecture(output, destination):
    """Commits the lecture `c/a`, with the keywords of `commit_result`, and exports it."""

    def export_lecture(format_name, **lecture):
        commit_result(output, **lecture)
        result = export(output, destination, format=format_name)
        return ExportedFile(destination / result.files["c/a"], result.changes.get("c/a", []))

    return export_lecture
