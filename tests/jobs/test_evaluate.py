"""The `evaluate` command on synthetic outputs."""

import json

import pytest

from causalchapter.errors import InputError
from causalchapter.metrics import titles
from causalchapter.text.timestamps import format_hms
from causalchapter_jobs import evaluate
from causalchapter_jobs.cli.main import run_command
from support.outputs import commit_result

START_TIMES = {"physics": [0, 200, 400], "history": [0, 300, 600]}
TITLES = ["Ocean tides", "Moon phases", "Solar wind"]


@pytest.fixture(autouse=True)
def disable_java(monkeypatch):
    """METEOR takes ten seconds to start."""
    monkeypatch.setattr(titles, "has_java", lambda: False)


def write_labels(directory, starts, lecture_count=2):
    directory.mkdir(parents=True, exist_ok=True)
    lines = [f"{format_hms(start_s)} {title}\n" for start_s, title in zip(starts, TITLES, strict=True)]
    for index in range(lecture_count):
        (directory / f"lecture{index}.chapters.txt").write_text("".join(lines))


def write_results(output, source, prefix, starts, lecture_count=2, chapter_titles=TITLES):
    for index in range(lecture_count):
        commit_result(output, f"{prefix}lecture{index}", chapter_titles, starts, source=str(source), duration_s=900)


@pytest.fixture
def root(tmp_path):
    """Two courses with the same filenames in `in`, and their exact chapters in `out`."""
    for course, starts in START_TIMES.items():
        write_labels(tmp_path / "in" / course, starts)
        write_results(tmp_path / "out", tmp_path / "in", f"{course}/", starts)
    return tmp_path


@pytest.mark.parametrize("directory", ["in/physics", "in/history", "elsewhere/history"])
def test_a_course_directory_gets_that_courses_scores(root, directory):
    course = directory.partition("/")[2]
    write_labels(root / directory, START_TIMES[course])
    evaluation = evaluate(root / "out", root / directory)
    assert [pair.video_id for pair in evaluation.pairs] == [f"{course}/lecture0", f"{course}/lecture1"]
    assert evaluation.scores["f1_at_30"].value == 100


def test_labels_rooted_above_the_input_are_scored_only_within_it(root):
    write_results(root / "history_out", root / "in/history", "", START_TIMES["history"], lecture_count=1)
    evaluation = evaluate(root / "history_out", root / "in")
    assert [pair.video_id for pair in evaluation.pairs] == ["lecture0", "lecture1"]
    assert evaluation.missing == ["lecture1"]
    assert evaluation.compute_video_scores()[0]["f1_at_30"] == 100


def test_a_course_is_preferred_to_top_level_lectures_of_the_same_names(root):
    write_results(root / "out", root / "in", "", START_TIMES["history"])
    assert evaluate(root / "out", root / "in/physics").scores["f1_at_30"].value == 100


def test_labels_in_a_directory_of_any_name_match_the_only_course_that_fits(root):
    write_results(root / "out", root / "in", "physics/", START_TIMES["physics"], lecture_count=3)
    write_labels(root / "labels", START_TIMES["physics"], lecture_count=3)
    assert evaluate(root / "out", root / "labels").scores["f1_at_30"].value == 100


def test_labels_that_fit_two_courses_are_an_error(root):
    write_labels(root / "labels", START_TIMES["physics"])
    with pytest.raises(InputError, match=r"several directories \(history/, physics/\)"):
        evaluate(root / "out", root / "labels")


def test_a_course_without_results_is_an_error_and_not_a_table_of_zeros(root, capsys):
    write_labels(root / "in/music", START_TIMES["physics"])
    assert run_command(["evaluate", str(root / "out"), str(root / "in/music")]) == 2
    captured = capsys.readouterr()
    assert "has no result for any video that is to be scored, such as lecture0" in captured.err
    assert not captured.out


def test_a_corrupt_unlabelled_file_is_skipped_and_named(root, capsys):
    (root / "in/physics/broken.mp4").write_bytes(b"\0" * 4096)
    (root / "in/physics/extra.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello.\n")
    command = ["evaluate", str(root / "out"), str(root / "in")]
    assert run_command(command) == 2
    capsys.readouterr()
    assert run_command([*command, "--skip-unlabelled"]) == 0
    stdout = capsys.readouterr().out
    assert "Skipped physics/broken, which has no readable labels: physics/broken.mp4: " in stdout
    assert "Skipped for lack of labels: physics/extra" in stdout
    assert "4 videos; 0 with no prediction" in stdout


def test_an_invalid_label_file_is_never_skipped(root):
    (root / "in/physics/lecture0.chapters.txt").write_text("0:00 A\n5:00 B\n2:00 C\n")
    with pytest.raises(InputError, match=r"lecture0\.chapters\.txt"):
        evaluate(root / "out", root / "in", skip_unlabelled=True)


def test_two_outputs_are_compared_on_their_common_lectures(tmp_path, capsys):
    write_labels(tmp_path / "in/physics", [0, 200, 400], lecture_count=7)
    write_results(tmp_path / "a", tmp_path / "in", "physics/", [0, 200, 400], 7, ["Tides", "Moon phases", "Wind"])
    write_results(tmp_path / "b", tmp_path / "in/physics", "", [0, 200, 500], 6)
    command = ["evaluate", str(tmp_path / "a"), str(tmp_path / "in"), "--compare", str(tmp_path / "b")]

    assert run_command([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["videos"] == 7
    assert result["word_f1_by_time"] == pytest.approx(100 * (2 / 3 + 1 + 2 / 3) / 3)
    comparison = result["comparison"]
    assert comparison["videos"] == 6
    assert comparison["verdicts"] == {"boundaries": "better", "titles": "worse"}
    assert comparison["differences"]["f1_at_30"]["interval"] == [50, 50]

    assert run_command(command) == 0
    assert "Boundaries: better; F1 within 30 s (CausalChapter) differs by +50.0" in capsys.readouterr().out
