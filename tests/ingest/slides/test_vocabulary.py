"""The reader gives the glossary and the slides' terms to speech recognition."""

import shutil
from dataclasses import replace

from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.reader import LectureReader
from causalchapter.records.slide import Slide
from causalchapter.records.stages import UntranscribedLecture
from causalchapter.records.transcript import Speech
from causalchapter.settings import IngestConfig
from causalchapter.store.inputs import create_default_tasks
from causalchapter.store.locations import open_filesystem
from support.inputs import synthesize_speech, write_audio
from support.slides import render_slide, write_images


def test_speech_is_recognized_again_only_for_another_glossary(tmp_path, tmp_path_factory):
    scratch_directory = tmp_path_factory.mktemp("scratch")
    samples = synthesize_speech(scratch_directory, "Good morning, and welcome to this lecture about digital circuits.")
    shutil.move(write_audio(scratch_directory / "speech.wav", (0, samples)), tmp_path)
    write_images(tmp_path / "screen.mp4", [render_slide("Metastability")] * 2)
    (tmp_path / "lectures.csv").write_text("video_id,media,slides,slides_offset_s\na,speech.wav,screen.mp4,1.5\n")
    archive = scan_archive(tmp_path / "lectures.csv")
    (task,) = create_default_tasks(archive.scope, archive.lectures)
    vocabularies = []

    def record_vocabulary(clips, language, confident_only, vocabulary):
        vocabularies.append(vocabulary)
        return Speech([], None)

    for glossary in [("Lamport",), ("Lamport",), ("Dijkstra",)]:
        output = open_filesystem(scratch_directory)
        reader = LectureReader(replace(task, glossary=glossary), archive.filesystem, output, IngestConfig())
        lecture = reader.read_lecture()
        if isinstance(lecture, UntranscribedLecture):
            lecture = reader.transcribe_lecture(lecture, record_vocabulary)
        assert lecture.slides == [Slide(1.5, lecture.transcript.duration_s, "Metastability", "Metastability")]
    assert vocabularies == [["Lamport", "Metastability"], ["Dijkstra", "Metastability"]]
