"""Random sequences of what users do to an archive. No edit is lost or misplaced, and nothing is recomputed."""

import os
import shutil
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from support.workspace import Workspace, list_processed_ids, make_sentences

NAMES = st.sampled_from(["01", "02", "03", "04", "course/01", "course/02"])
SEEDS = st.integers(0, 5)


class ArchiveHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = TemporaryDirectory()
        self.workspace = Workspace(Path(self.directory.name))
        #: The content of each file, and of each stored result.
        self.file_seeds = {}
        self.stored_seeds = {}
        #: For each content, the latest edit of each of its copies.
        self.edit_titles = defaultdict(set)
        self.operation_count = 0

    def teardown(self):
        self.directory.cleanup()

    def get_path(self, name):
        return self.workspace.archive / f"{name}.vtt"

    @initialize()
    def create_archive(self):
        for seed, name in enumerate(["01", "02", "03"]):
            self.write_file(name, seed)
        self.rerun(prune=False)
        self.edit(0)
        self.edit(1)

    @rule(name=NAMES, seed=SEEDS)
    def write_file(self, name, seed):
        self.workspace.write_lecture(name, seed)
        self.file_seeds[name] = seed

    @rule(old_name=NAMES, new_name=NAMES, is_copy=st.booleans())
    def copy_or_move_file(self, old_name, new_name, is_copy):
        if old_name in self.file_seeds and old_name != new_name:
            self.get_path(new_name).parent.mkdir(exist_ok=True)
            (shutil.copy if is_copy else shutil.move)(self.get_path(old_name), self.get_path(new_name))
            self.file_seeds[new_name] = self.file_seeds[old_name] if is_copy else self.file_seeds.pop(old_name)

    @rule(data=st.data())
    def renumber_files(self, data):
        old_names = sorted(self.file_seeds)
        new_names = data.draw(st.permutations(old_names))
        for name in old_names:
            self.workspace.rename_lecture(name, f"{name}-old")
        for old_name, new_name in zip(old_names, new_names, strict=True):
            self.workspace.rename_lecture(f"{old_name}-old", new_name)
        self.file_seeds = {new: self.file_seeds[old] for old, new in zip(old_names, new_names, strict=True)}

    @rule(name=NAMES)
    def touch_file(self, name):
        if name in self.file_seeds:
            os.utime(self.get_path(name))

    @precondition(lambda self: len(self.file_seeds) > 1)
    @rule(name=NAMES)
    def delete_file(self, name):
        if self.file_seeds.pop(name, None) is not None:
            self.get_path(name).unlink()

    @rule(is_copy=st.booleans())
    def copy_or_move_root(self, is_copy):
        """The archive is in step with OUTPUT, or else changed content would be another input's."""
        self.rerun(prune=True)
        self.operation_count += 1
        new_root = self.workspace.root / f"archive-{self.operation_count}"
        (shutil.copytree if is_copy else shutil.move)(self.workspace.archive, new_root)
        self.workspace.archive = new_root
        self.rerun(prune=False)

    @rule(index=st.integers(0, 5))
    def edit(self, index):
        video_id = sorted(self.stored_seeds)[index % len(self.stored_seeds)]
        titles = self.edit_titles[self.stored_seeds[video_id]]
        self.operation_count += 1
        title = f"Edit {self.operation_count}"
        replaced_title = self.workspace.read_edit_titles().get(video_id)
        self.workspace.save_edit(video_id, title)
        titles.add(title)
        assert replaced_title is None or replaced_title in titles
        assert self.workspace.read_edit_titles()[video_id] == title

    @rule(prune=st.booleans())
    def rerun(self, prune):
        titles_before = self.workspace.read_edit_titles()
        run = self.workspace.run_untitled(prune_empty=prune)
        assert run.failed == []
        known_seeds = set(self.stored_seeds.values())
        assert list_processed_ids(run) == sorted(
            name for name, seed in self.file_seeds.items() if seed not in known_seeds
        )

        seeds_by_sentence = {make_sentences(seed)[0]: seed for seed in range(6)}
        store = self.workspace.store
        seeds_before = self.stored_seeds
        self.stored_seeds = {
            video_id: seeds_by_sentence[store.read_transcript(video_id)[0].text]
            for video_id in self.workspace.read_reports()
        }
        assert self.file_seeds == {
            name: seed for name, seed in self.stored_seeds.items() if prune or name in self.file_seeds
        }
        self.check_edits(titles_before, seeds_before)

    def check_edits(self, titles_before, seeds_before):
        titles = self.workspace.read_edit_titles()
        for video_id, title in titles.items():
            assert title in self.edit_titles[self.stored_seeds[video_id]], "an edit is on other content"
        for video_id, title in titles_before.items():
            if self.file_seeds.get(video_id) == seeds_before[video_id]:
                assert titles[video_id] == title, "an unchanged lecture lost its edit"
        stored_text = "".join(path.read_text() for path in self.workspace.output.glob("edits/*/*"))
        assert all(f'"{title}"' in stored_text for title in titles_before.values()), "an edit was deleted"
        for seed in set(self.file_seeds.values()) - set(seeds_before.values()):
            is_edited = any(self.stored_seeds[video_id] == seed for video_id in titles)
            assert is_edited == bool(self.edit_titles[seed]), "an edit did not return with its content"
        for video_id, title in titles_before.items():
            copies = [name for name, seed in self.file_seeds.items() if seed == seeds_before[video_id]]
            if len(copies) == list(seeds_before.values()).count(seeds_before[video_id]) == 1:
                assert titles[copies[0]] == title, "an edit did not follow its lecture"


@pytest.mark.usefixtures("cached_models")
@pytest.mark.lengthy
def test_random_histories():
    options = settings(
        max_examples=25,
        stateful_step_count=20,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(ArchiveHistory, settings=options)
