import json
import shutil
import subprocess
from io import BytesIO
from pathlib import Path

import av
import pytest
from PIL import Image

from causalchapter.errors import DiskFullError, InputError
from causalchapter.export.cues import Cue
from causalchapter.export.remux import embed_chapters, get_muxer
from causalchapter.ingest.media.container import open_recording
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import export
from support.inputs import BREAD_VIDEO, HASHING_SUBTITLES, make_slide, run_ffmpeg, write_video
from support.outputs import EXPORTED_TITLES, commit_result

CUES = [Cue(0, 2.5, "Flüsse 河"), Cue(2.5, 6, "Deltas")]
BASIC_ENTRIES = "chapter=start_time:chapter_tags=title:stream=codec_name:stream_tags=language:stream_side_data=rotation"


def run_ffprobe(path, entries=BASIC_ENTRIES):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_entries", entries, path]
    return json.loads(subprocess.run(command, capture_output=True).stdout)


def read_packets(path):
    with av.open(path) as container:
        streams = [*container.streams.video[:1], *container.streams.audio[:1]]
        return sorted(bytes(packet) for packet in container.demux(streams) if packet.size)


def get_media_columns(path):
    with open_recording(path) as recording:
        return {"source": str(path.parent), "media": path.name, "duration_s": recording.measure_duration()}


def write_recording_with_chapters_and_subtitles(path):
    metadata_path = path.with_name("old")
    metadata_path.write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=9\ntitle=Old\n")
    command = ["ffmpeg", "-v", "error", "-i", BREAD_VIDEO, "-i", metadata_path, "-i", HASHING_SUBTITLES]
    command += ["-map", "0", "-map", "2", "-map_chapters", "1", "-t", "110"]
    command += ["-c", "copy", "-c:s", "mov_text" if path.suffix == ".mp4" else "srt"]
    command += ["-metadata:s:a", "language=deu", "-metadata:s:v", "rotate=90", path]
    subprocess.run(command, check=True)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_copy_has_the_chapters_and_the_same_packets(export_lecture, output, destination, tmp_path, name):
    source = tmp_path / name
    write_recording_with_chapters_and_subtitles(source)
    columns = get_media_columns(source)
    starts = [0, 10.5, 20, 30.9, 50, 70]

    path, changes = export_lecture("embed", starts=starts, **columns)
    probe = run_ffprobe(path)
    chapters = [(float(chapter["start_time"]), chapter["tags"]["title"]) for chapter in probe["chapters"]]
    assert chapters == list(zip(starts, EXPORTED_TITLES, strict=True))
    assert probe["streams"][:3] == run_ffprobe(source)["streams"][:3]
    assert read_packets(path) == read_packets(source)
    assert changes == []
    assert export(output, destination, format="embed").unchanged_count == 1

    path, _ = export_lecture("embed", titles=["Again"], starts=[0], **columns)
    assert run_ffprobe(path)["chapters"][0]["tags"]["title"] == "Again"


def test_embed_writes_to_s3_and_never_replaces_a_source(bucket, output, tmp_path):
    source = Path(shutil.copy(BREAD_VIDEO, tmp_path))
    columns = get_media_columns(source)
    commit_result(output, "bread", ["A", "B"], [0, 50], **columns)
    commit_result(output, "changed", ["A"], [0], **(columns | {"duration_s": 500}))
    commit_result(output, "old", source=str(tmp_path), media="old.avi")

    failed = export(output, bucket, format="embed").failed
    assert failed.keys() == {"changed", "old"}, failed
    assert "not as long as" in failed["changed"]
    assert "only in MP4" in failed["old"]
    assert [entry.name for entry in open_filesystem(bucket).list()] == ["bread.mp4"]

    assert "is a source" in export(output, tmp_path, format="embed").failed["bread"]
    assert source.read_bytes() == BREAD_VIDEO.read_bytes()
    assert not list(tmp_path.glob(".*partial"))


@pytest.mark.parametrize("has_audio_file", [False, True])
def test_embed_refuses_a_replaced_recording_of_the_same_duration(workspace, destination, has_audio_file):
    workspace.write_lecture("a", seed=1)
    recording = workspace.archive / "a.mp4"
    write_video(recording, lambda time_s: make_slide(0), 240, fps=1)
    if has_audio_file:
        command = ["ffmpeg", "-v", "error", "-i", BREAD_VIDEO, "-vn", "-c", "copy", workspace.archive / "a.m4a"]
        subprocess.run(command, check=True)
    workspace.run_untitled(frames="none", check_captions=False)
    assert export(workspace.output, destination, format="embed").new_files == ["a.mp4"]
    codec_names = [stream["codec_name"] for stream in run_ffprobe(destination / "a.mp4")["streams"]]
    assert ("aac" in codec_names) == has_audio_file

    write_video(recording, lambda time_s: make_slide(1), 240, fps=1)
    result = export(workspace.output, destination, format="embed")
    assert "has changed since it was chaptered" in result.failed["a"]
    assert (destination / "a.mp4").exists()


def test_a_full_disk_is_not_attributed_to_the_recording():
    with pytest.raises(DiskFullError):
        embed_chapters(BREAD_VIDEO, Path("/dev/full"), "matroska", [Cue(0, 100, "A")])


def encode_cover(image_format):
    buffer = BytesIO()
    Image.fromarray(make_slide(0)).save(buffer, image_format)
    return buffer.getvalue()


def cut_example(path, *options):
    """Copies the streams of the first 6 s of BREAD_VIDEO."""
    return run_ffmpeg("-t", 6, "-i", BREAD_VIDEO, "-c", "copy", *options, path)


def embed_twice(source, audio_source=None):
    """The second copy replaces the chapters of the first. Returns its path, and the changes of the first."""
    first, second = source.with_stem("first"), source.with_stem("second")
    end_s = get_media_columns(source)["duration_s"]
    changes = embed_chapters(source, first, get_muxer(source.name), [Cue(0, end_s, "Old")], audio_source)
    cues = [CUES[0], CUES[1]._replace(end_s=end_s)]
    embed_chapters(BytesIO(first.read_bytes()), second, "matroska" if changes else get_muxer(source.name), cues)
    assert [chapter["tags"]["title"] for chapter in run_ffprobe(second)["chapters"]] == [cue.text for cue in CUES]
    return second, changes


def insert_box(path, parent_types, box_type, payload):
    """Appends a box to the first box of each nested type. `moov` must follow the samples."""
    data = bytearray(path.read_bytes())
    box = (8 + len(payload)).to_bytes(4) + box_type + payload
    offset = data.rindex(b"moov")
    for parent_type in parent_types:
        offset = data.index(parent_type, offset)
        size = int.from_bytes(data[offset - 4 : offset])
        data[offset - 4 : offset] = (size + len(box)).to_bytes(4)
    path.write_bytes(data[: offset - 4 + size] + box + data[offset - 4 + size :])
    return box


@pytest.mark.parametrize("image_format", ["jpeg", "png"])
def test_matroska_covers_and_fonts_stay_attachments(tmp_path, image_format):
    attachments = {f"cover.{image_format}": encode_cover(image_format), "font.ttf": b"glyphs"}
    options = []
    for index, (name, mimetype) in enumerate(zip(attachments, [f"image/{image_format}", "font/ttf"], strict=True)):
        (tmp_path / name).write_bytes(attachments[name])
        options += ["-attach", tmp_path / name, f"-metadata:s:t:{index}", f"mimetype={mimetype}"]
    source = cut_example(tmp_path / "a.mkv", *options)
    copy, changes = embed_twice(source)

    entries = "stream=codec_type:stream_tags=filename,mimetype:stream_disposition=attached_pic"
    assert sorted(map(str, run_ffprobe(copy, entries)["streams"])) == sorted(
        map(str, run_ffprobe(source, entries)["streams"])
    )
    assert all(data in copy.read_bytes() for data in attachments.values())
    assert read_packets(copy) == read_packets(source)
    assert changes == []


@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
def test_custom_tags_and_the_timecode_are_kept(tmp_path, name):
    options = ["-movflags", "use_metadata_tags", "-metadata", "course_code=GEO101", "-timecode", "14:00:00:00"]
    source = cut_example(tmp_path / name, *options)
    copy, changes = embed_twice(source)
    entries = "format_tags=course_code,major_brand,comment:stream_tags=timecode"
    probe = run_ffprobe(copy, entries)
    assert probe["format"] == run_ffprobe(source, entries)["format"]
    assert probe["format"]["tags"]["course_code"] == "GEO101"
    assert probe["streams"][0]["tags"]["timecode"].startswith("14:00:00")
    assert read_packets(copy) == read_packets(source)
    assert changes == []


def test_an_m4a_keeps_its_brand_its_cover_and_tags_unknown_to_ffmpeg(tmp_path):
    source = cut_example(tmp_path / "a.m4a", "-vn", "-metadata", "title=Rivers")
    cover = encode_cover("jpeg")
    data_box = (16 + len(cover)).to_bytes(4) + b"data" + (13).to_bytes(4) + bytes(4) + cover
    boxes = [
        insert_box(source, [b"moov", b"udta", b"meta", b"ilst"], b"covr", data_box),
        insert_box(source, [b"moov", b"udta"], b"Xtra", b"Windows Media tags"),
    ]
    copy, _ = embed_twice(source)
    tags = run_ffprobe(copy, "format_tags=major_brand,title")["format"]["tags"]
    assert tags == {"major_brand": "M4A ", "title": "Rivers"}
    assert [copy.read_bytes().count(box) for box in boxes] == [1, 1]


def test_a_spherical_projection_is_kept(tmp_path):
    """The metadata is that of Google's Spherical Video RFC."""
    source = cut_example(tmp_path / "a.mp4")
    fields = {"Spherical": "true", "Stitched": "true", "StitchingSoftware": "x", "ProjectionType": "equirectangular"}
    xml = "".join(f"<GSpherical:{name}>{value}</GSpherical:{name}>" for name, value in fields.items())
    insert_box(source, [b"moov", b"trak"], b"uuid", bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml.encode())
    copy, _ = embed_twice(source)
    video = run_ffprobe(copy, "stream_side_data=projection")["streams"][0]
    assert video["side_data_list"] == [{"projection": "equirectangular"}]


@pytest.mark.parametrize("version", [0, 3, 4])
def test_an_mp3_gets_id3_chapters_and_keeps_its_other_bytes(tmp_path, version):
    source = cut_example(
        tmp_path / "a.mp3", "-c:a", "mp3", "-id3v2_version", version, "-metadata", "course=" + "é" * 99
    )
    copy, changes = embed_twice(source)
    assert [float(chapter["start_time"]) for chapter in run_ffprobe(copy)["chapters"]] == [0, 2.5]
    assert run_ffprobe(copy, "format_tags") == run_ffprobe(source, "format_tags")
    data = source.read_bytes()
    assert copy.read_bytes().endswith(data[data.index(b"Info") :])
    assert changes == []
    with pytest.raises(InputError, match="limit of 255"):
        embed_chapters(source, copy, "mp3", CUES * 128)


def test_an_id3_tag_of_version_2_2_is_converted(tmp_path):
    source = cut_example(tmp_path / "a.mp3", "-c:a", "mp3", "-id3v2_version", 0)
    frames = {b"TT2": b"\0Rivers", b"PIC": b"\0JPG\3\0" + encode_cover("jpeg"), b"RVA": b"\0\0"}
    body = b"".join(frame_id + len(payload).to_bytes(3) + payload for frame_id, payload in frames.items()) + bytes(20)
    size_field = bytes(len(body) >> shift & 0x7F for shift in (21, 14, 7, 0))
    source.write_bytes(b"ID3\2\0\0" + size_field + body + source.read_bytes())
    copy = tmp_path / "copy.mp3"
    assert embed_chapters(source, copy, "mp3", CUES) == ["the ID3 frames RVA were left out"]
    probe = run_ffprobe(copy, "format_tags=title:stream=codec_name")
    assert probe["format"]["tags"] == {"title": "Rivers"}
    assert [stream["codec_name"] for stream in probe["streams"]] == ["mp3", "mjpeg"]


@pytest.mark.parametrize(
    ("video_name", "video_options", "audio_name", "audio_options", "change_count"),
    [
        ("a.f137.mp4", ["-movflags", "dash", "-brand", "dash"], "a.f140.m4a", ["-movflags", "dash"], 0),
        ("a.f137.mp4", [], "a.f251.webm", ["-c:a", "libopus"], 0),
        ("a.f248.webm", ["-c:v", "libvpx", "-s", "64x36"], "a.f140.m4a", [], 1),
    ],
)
def test_unmerged_video_and_audio_are_merged(
    tmp_path, video_name, video_options, audio_name, audio_options, change_count
):
    video = cut_example(tmp_path / video_name, "-an", *video_options)
    audio = cut_example(tmp_path / audio_name, "-vn", *audio_options)
    copy, changes = embed_twice(video, audio)
    assert read_packets(copy) == sorted(read_packets(video) + read_packets(audio))
    assert len(changes) == change_count
