"""The page with real jobs, models, media and storage, in a real Chromium."""

import io
import re
import shutil
import subprocess

import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.loop import run_chapter_loop
from causalchapter.store.hashing import hash_values
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import export, review, status
from support.inputs import BREAD_VIDEO, HASHING_SUBTITLES, ROOT, SMALL_LLM, TIDES_SUBTITLES, make_slide, write_video
from support.outputs import EXPORTED_TITLES, START_TIMES, TITLES, commit_result, open_store
from support.review import click_button, open_lecture, press_keys, read_titles, rename_chapter, wait_until_saved

UNTITLED = {"titles": False, "model": "untrained", "frames": "none", "check_captions": False}


@pytest.mark.lengthy
def test_seek_edit_reload_rerun_and_export(open_tab, tmp_path):
    archive = tmp_path / "in"
    output = tmp_path / "out"
    archive.mkdir()
    write_video(archive / "tides.mp4", lambda time_s: make_slide(int(time_s // 40)), 262, fps=1)
    shutil.copy(TIDES_SUBTITLES, archive)
    shutil.copy(HASHING_SUBTITLES, archive)
    (archive / "tides.chapters.txt").write_text("0:00 One\n1:04 Two\n2:00 Three\n")
    run_chapter_loop(archive, output, **UNTITLED, keep_existing=True)
    with review(output, port=0, llm=SMALL_LLM) as url:
        page = open_tab(url)
        expect(page.locator(".row .name")).to_have_text(["hash-tables", "tides"])  # Labels have confidence 1.
        press_keys(page, "j", "j", "Enter")
        expect(page.locator(".still img").last).to_have_js_property("naturalWidth", 256)
        assert page.locator(".scores span").evaluate_all("bars => bars.filter(bar => bar.offsetHeight > 10).length") > 0
        press_keys(page, "j")
        expect(page.locator("video")).to_have_js_property("currentTime", 64)
        press_keys(page, " ")
        page.wait_for_function("() => document.querySelector('video').currentTime > 64.2")
        press_keys(page, " ")

        rename_chapter(page, "Jam & <b>bulges</b>")  # Its letters are also shortcuts.
        press_keys(page, "j", "m")
        assert read_titles(page) == ["One", "Jam & <b>bulges</b>"]
        press_keys(page, "u")
        page.locator(".transcript p").last.click()
        rename_chapter(page, "The end", key="s")
        press_keys(page, ",", ",", ".")
        wait_until_saved(page)
        page.locator(".handle").nth(1).drag_to(page.locator(".scores"), target_position={"x": 420, "y": 20})
        press_keys(page, "a")
        wait_until_saved(page)
        page.reload()
        expect(page.locator(".lecture-state")).to_have_text("Approved")
        assert read_titles(page) == ["One", "Jam & <b>bulges</b>", "Three", "The end"]

        run_chapter_loop(archive, output, **UNTITLED, chapters_per_hour=100)
        assert list(export(output, tmp_path / "dest", format="youtube", approved=True).files) == ["tides"]
        *_, moved, last = status(output, chapters=True).chapters["tides"]
        assert 140 < moved.start_s < 170
        assert page.locator(".transcript .time").all_inner_texts()[-2][-2:] == f"{int(last.start_s % 60):02}"
        assert "01:04 Jam & ‹b›bulges‹/b›\n" in (tmp_path / "dest/tides.youtube.txt").read_text()

        page.locator(".transcript p").first.click()
        with page.expect_response(re.compile("/api/titles"), timeout=120_000):
            press_keys(page, "t")
        page.wait_for_selector(".choices button")
        suggestions = page.locator(".choices bdi").all_inner_texts()
        assert len(set(suggestions) - {"One"}) == len(suggestions) >= 2
        assert re.search("tid|moon", " ".join(suggestions), re.IGNORECASE)
        press_keys(page, "ArrowDown", "Enter")
        wait_until_saved(page)
        assert read_titles(page)[0] == suggestions[0]

        press_keys(page, "/")
        page.keyboard.type("collision")
        expect(page.locator(".hit mark").first).to_have_text(re.compile("collision", re.IGNORECASE))
        press_keys(page, "Enter")
        expect(page.locator(".hit").first).to_be_focused()
        press_keys(page, "Enter")
        expect(page.locator(".said")).to_contain_text("ollision")


def test_markup_stays_text_and_a_narrow_viewport_fits(team_server, open_tab):
    video_id = "markup/<i>a & b?#1" + "x" * 80
    team_server.add_lecture(video_id, TITLES, START_TIMES, duration_s=3900, content_id="markup")
    team_server.wait_until_listed("markup", 1)
    page = open_tab(f"{team_server.operator_link}#course=markup", viewport={"width": 320, "height": 700})
    expect(page.locator(".row .name")).to_have_text(video_id)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.locator(".row").click()
    page.wait_for_selector(".chapters li")
    assert read_titles(page) == [*TITLES[:5], ""]
    assert page.locator("main :is(script, i)").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize("name", ["bread.mp4", "bread.avi"])
def test_media_from_s3_plays_or_falls_back_to_thumbnails(open_tab, bucket, tmp_path, name):
    codec_arguments = ["-c", "copy"] if name == BREAD_VIDEO.name else ["-an", "-c:v", "mpeg4"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", BREAD_VIDEO, *codec_arguments, tmp_path / name], check=True)
    open_filesystem(bucket).write(name, (tmp_path / name).read_bytes())
    commit_result(f"{bucket}/out", titles=["A", "B"], starts=[0, 50], source=bucket, media=name)
    with review(f"{bucket}/out", port=0) as url:
        page = open_lecture(open_tab, url, "c/a", 4)
        if name == BREAD_VIDEO.name:
            expect(page.locator("video")).to_have_js_property("readyState", 4)
            expect(page.locator("video")).to_have_js_property("currentTime", 4)
        else:
            expect(page.locator(".player img")).to_be_visible()
            expect(page.locator(".said")).to_have_text("Then go on.")
        rename_chapter(page, "On S3")
    assert status(f"{bucket}/out", chapters=True).chapters["c/a"][0].title == "On S3"


def test_stills_have_the_displayed_shape_and_a_sound_recording_requests_none(team_server, open_tab, tmp_path):
    arguments = {"wide.mp4": ["-an", "-vf", "scale=120:120,setsar=2"], "sound.mp4": ["-vn", "-c", "copy"]}
    for name, options in arguments.items():
        subprocess.run(["ffmpeg", "-v", "error", "-i", BREAD_VIDEO, "-t", "2", *options, tmp_path / name], check=True)
        team_server.add_lecture(f"media/{name}", source=str(tmp_path), media=name)
    page = open_lecture(open_tab, team_server.operator_link, "media/sound.mp4")
    rename_chapter(page, "Sound")
    assert not any("still" in name for name in page.evaluate("performance.getEntries().map(entry => entry.name)"))
    still = page.request.get(f"http://127.0.0.1:{team_server.port}/still?id=media/wide.mp4")
    assert Image.open(io.BytesIO(still.body())).size == (240, 120)


def test_chromium_reads_the_exported_track(browser, tmp_path):
    commit_result(tmp_path)
    export(tmp_path, tmp_path / "dest")
    cues = browser.new_page().evaluate(
        """text => new Promise((resolve, reject) => {
            const track = document.createElement("track");
            document.body.appendChild(document.createElement("video")).append(track);
            const readCue = cue => [cue.startTime, cue.endTime, cue.getCueAsHTML().textContent];
            Object.assign(track, {kind: "chapters", onerror: reject});
            track.onload = () => resolve([...track.track.cues].map(readCue));
            track.src = URL.createObjectURL(new Blob([text], {type: "text/vtt"}));
            track.track.mode = "hidden";
        })""",
        (tmp_path / "dest/c/a.chapters.vtt").read_text(),
    )
    assert cues == list(map(list, zip(START_TIMES, [*START_TIMES[1:], 3900], EXPORTED_TITLES, strict=True)))


def test_a_page_cannot_save_over_other_content_of_the_same_duration_and_size(team_server, open_tab):
    team_server.add_lecture("replaced/a", ["A", "B"], [0, 50], content_id="old")
    page = open_lecture(open_tab, team_server.operator_link, "replaced/a")
    team_server.add_lecture("replaced/a", ["C", "D"], [0, 50], content_id="new")
    press_keys(page, "a")
    expect(page.locator(".notice.error")).to_contain_text("the video has changed")
    click_button(page, "Load the new video")
    expect(page.locator(".chapters textarea").first).to_have_value("C")
    assert team_server.read_edit("replaced/a").revision == 0


def test_damaged_lectures_are_named_and_the_others_work(team_server, open_tab):
    for dataset in ("chapters", "transcripts"):
        team_server.add_lecture(f"damaged/{dataset}")
        (team_server.output / dataset / f"{hash_values(f'damaged/{dataset}')}.parquet").write_bytes(b"PAR1")
    team_server.wait_until_listed("damaged", 1)
    page = open_tab(f"{team_server.operator_link}#state=failed")
    expect(page.locator(".row")).to_contain_text([re.compile("damaged/chapters.* is missing or damaged")])
    page = open_lecture(open_tab, team_server.operator_link, "damaged/transcripts")
    expect(page.locator(".notice.error")).to_contain_text("damaged")


def test_edits_of_the_first_release_open_whole_and_can_be_restored(open_tab, tmp_path):
    output = shutil.copytree(ROOT / "tests/fixtures/version_1/output", tmp_path / "output")
    result = max(open_store(output).read_results(), key=lambda result: result.edit.revision)
    with review(output, port=0) as url:
        page = open_lecture(open_tab, url, result.report.video_id)
        assert read_titles(page) == [marker.title for marker in result.edit.chapters]
        expect(page.locator(".lecture-state")).to_have_text("Approved")
        rename_chapter(page, "Renamed")
        press_keys(page, "h")
        expect(page.locator(".revisions li")).to_have_count(4)
        click_button(page, "Restore")
        wait_until_saved(page)
    assert open_store(output).read_result(result.report.video_id).edit.chapters == result.edit.chapters
