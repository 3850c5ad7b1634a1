import json

import pytest

from causalchapter.captioning.datasets import load_clip_dataset
from causalchapter.errors import InputError
from causalchapter.metrics import coco
from causalchapter.metrics.captions import score_captions, tokenize_caption
from causalchapter.records.examples import ClipAnnotation
from support.inputs import ROOT


def write_and_load_dataset(directory, files, split=None):
    """Write `files` and load the first one. Return each clip's error or filename, and its annotation, by video id."""
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    dataset = load_clip_dataset(str(directory / next(iter(files))), split)
    return {
        clip.video_id: (clip.error or clip.media.name, dataset.annotations[clip.video_id])
        for clip in dataset.archive.lectures
    }


def test_msr_vtt_loads_by_split_and_reports_missing_clips(tmp_path):
    videos = [{"video_id": f"video{index}", "split": split} for index, split in enumerate(["train", "validate"])]
    sentences = [{"video_id": "video1", "caption": text} for text in ("a man talks", "he speaks")]
    files = {
        "train_val_videodatainfo.json": json.dumps({"videos": videos, "sentences": sentences}),
        "all/video1.mp4": "",
    }
    assert write_and_load_dataset(tmp_path, files, "val") == {
        "video1": ("all/video1.mp4", ClipAnnotation(["a man talks", "he speaks"], [], "val"))
    }
    assert write_and_load_dataset(tmp_path, files)["video0"][0] == "video0: no such clip"


@pytest.mark.parametrize(
    "annotation_files",
    [
        {"AllVideoDescriptions.txt": "# A notice\n\na_b_1_5 A cat jumps.\nc_2_9 A dog\n"},
        {
            "corpus.csv": "VideoID,Start,End,Language,Description\n"
            "a_b,1,5,English,A cat jumps.\na_b,1,5,German,Katze\nc,2,9,English,\n"
        },
    ],
)
def test_msvd_loads_with_its_split_list_and_aliases(tmp_path, annotation_files):
    files = {
        **annotation_files,
        "test_list.txt": "vid1\n",
        "youtube_mapping.txt": "a_b_1_5 vid1\n",
        "clips/vid1.avi": "",
    }
    assert write_and_load_dataset(tmp_path, files, "test") == {
        "a_b_1_5": ("clips/vid1.avi", ClipAnnotation(["A cat jumps."], [], "test"))
    }


@pytest.mark.parametrize(
    "manifest",
    [
        {"m.csv": "media,caption,cause,effect\na.mp4,Ça tombe,wind,fall\na.mp4,Two,,\n"},
        {
            "m.csv": "Clips\r\nFile;Caption;Cause;Effect\r\n.\\a.mp4;Ça tombe ;wind;fall\r\n\r\na.mp4;Two;;\r\n".encode(
                "utf-16"
            )
        },
        {"m.jsonl": json.dumps({"video": "a.mp4", "caption": ["Ça tombe", "Two"], "cause": "wind", "effect": "fall"})},
    ],
)
def test_a_manifest_merges_the_annotations_of_a_clip(tmp_path, manifest):
    assert write_and_load_dataset(tmp_path, {**manifest, "a.mp4": ""}) == {
        "a": ("a.mp4", ClipAnnotation(["Ça tombe", "Two"], [("wind", "fall")]))
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", "media,cause\na.mp4,wind\n", "m.csv: line 2: each cause needs an effect"),
        ("m.csv", "media,split\na.mp4,train\na.mp4,test\n", "line 3: a is in two splits"),
        ("m.csv", "media,split\na.mp4,later\n", "expected train, val or test"),
        ("m.csv", "media,split\na.mp4,\na.avi,\n", "also the id of a.mp4"),
        ("m.csv", "what,when\n1,2\n", "expected a header"),
        ("m.csv", "media,spilt\na.mp4,test\n", "did you mean split"),
        ("m.json", "[1]", "not in the layout of MSR-VTT"),
    ],
)
def test_an_invalid_annotation_file_raises_a_specific_error(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        write_and_load_dataset(tmp_path, {name: text})


def test_a_clip_without_a_caption_is_an_error_unless_skipped(tmp_path):
    (tmp_path / "m.csv").write_text("media,caption\na.mp4,One\nb.mp4,\n")
    dataset = load_clip_dataset(str(tmp_path / "m.csv"))
    with pytest.raises(InputError, match="b: has no caption"):
        dataset.select_captioned(skip_unlabeled=False)
    assert list(dataset.select_captioned(skip_unlabeled=True).annotations) == ["a"]


def test_caption_scores_match_the_vectors():
    clips = json.loads((ROOT / "tests/metrics/vectors.json").read_text())["captioning"]
    scores = score_captions(clips["hypotheses"], clips["references"], seed=0).scores
    expected = clips["expected"]
    assert list(scores) == ["cider", "bleu_4", "rouge_l"]
    assert scores["cider"].value / 100 == pytest.approx(expected["cider"])
    assert scores["bleu_4"].value / 100 == pytest.approx(expected["bleu_1_to_4"][3])
    assert scores["rouge_l"].value / 100 == pytest.approx(expected["rouge_l"])


def test_tokenize_caption_matches_the_ptb_tokenizer():
    texts = ["A man's dog doesn't jump, so it's sad.", 'Two well-known cats say "hi"!']
    assert list(map(tokenize_caption, texts)) == list(coco.tokenize_titles(texts).values())
