"""The formats for bulk publishing. The expected element orders are those of the platforms' schemas."""

import csv
import html
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from causalchapter.errors import InputError
from causalchapter.export.links import get_site_key
from causalchapter.store.hashing import hash_values
from causalchapter_jobs import export
from causalchapter_jobs.cli.export_display import print_export_result
from support.outputs import EXPORTED_TITLES, commit_result, open_store

MARKDOWN_TITLES = ["*a* _b_ `c` ~~d~~", "[e](javascript:f) ![g](h)", "<img src=x> &amp; $i$ | \\", "1. # é"]


def list_tags(element):
    return [child.tag.rpartition("}")[2] for child in element]


def list_texts(root, tag):
    return [element.text for element in root.iterfind(f".//{{*}}{tag}")]


def test_one_kaltura_file_updates_every_entry_and_omits_invalid_ones(output, destination):
    for video_id, platform_id in {"c/10": "1_b", "c/2": "1_a", "d/none": None, "d/long": "x" * 21}.items():
        commit_result(output, video_id, platform_id=platform_id)
    commit_result(output, "d/late", ["A", "B"], [0, 24 * 3600])
    result = export(output, destination, format="kaltura-bulk")
    assert sorted(result.failed) == ["d/late", "d/long", "d/none"]
    assert result.new_files == ["all-courses.kaltura-bulk.chapters.xml"]

    root = ElementTree.parse(destination / result.files["c/2"]).getroot()
    assert (root.tag, list_tags(root), list_tags(root[0])) == ("mrss", ["channel"], ["item", "item"])
    assert list_tags(root[0][0]) == ["action", "entryId", "scenes"]
    assert (list_texts(root, "action"), list_texts(root, "entryId")) == (["update"] * 2, ["1_a", "1_b"])
    scenes = root.findall(".//scene-thumb-cue-point")
    assert list_tags(scenes[0]) == ["sceneStartTime", "title", "description", "subType"]
    assert list_texts(root, "title") == 2 * EXPORTED_TITLES
    assert {tuple(scene.keys()) for scene in scenes} == {("systemName",)}
    assert len({scene.get("systemName") for scene in scenes}) == len(scenes)


def test_one_csv_holds_the_archive_and_follows_it(output, destination):
    commit_result(output, "c/a", ["=A", "B"], [0, 60])
    commit_result(output, "d/b", ["C"], [0], platform_id=None)

    def export_rows(**settings):
        (name,) = set(export(output, destination, format="csv-bulk", **settings).files.values())
        with (destination / name).open(encoding="utf-8-sig", newline="") as file:
            return [(row["video_id"], row["platform_id"], row["course"], row["title"]) for row in csv.DictReader(file)]

    assert export_rows(course="d/") == [("d/b", "", "d", "C")]
    assert export_rows() == [("c/a", "1_x", "c", "'=A"), ("c/a", "1_x", "c", "B"), ("d/b", "", "d", "C")]
    assert export(output, destination, format="csv-bulk").unchanged_count == 1
    open_store(output).delete_result(hash_values("c/a"))
    assert export_rows() == [("d/b", "", "d", "C")]
    assert export(output, destination, format="csv-bulk", approved=True).removed_files == [
        "all-courses.bulk.chapters.csv"
    ]
    assert (destination / "d.bulk.chapters.csv").exists()


def test_a_panopto_manifest_has_both_recordings_on_one_timeline(export_lecture):
    path, _ = export_lecture("panopto", media="/private/a.mp4", slides="c/screen.mp4", slides_offset_s=-2.5)
    root = ElementTree.parse(path).getroot()
    assert root.tag == "{http://tempuri.org/UniversalCaptureSpecification/v1}Session"
    assert list(map(list_tags, root[1])) == [["Start", "File", "TableOfContents", "Type"], ["Start", "File", "Type"]]
    assert list_texts(root, "Start") == ["PT2.500S", "PT0.000S"]
    assert (list_texts(root, "File"), list_texts(root, "Type")) == (["a.mp4", "screen.mp4"], ["Primary", "Secondary"])
    assert list_texts(root, "Title") == ["A", *EXPORTED_TITLES]
    assert list_texts(root, "Time")[:2] == ["PT0.000S", "PT60.500S"]


def test_an_opencast_catalog_has_a_segment_for_each_chapter(export_lecture):
    root = ElementTree.parse(export_lecture("opencast").path).getroot()
    assert root.tag == "{urn:mpeg:mpeg7:schema:2001}Mpeg7"
    segments = root.find(".//{*}Video/{*}TemporalDecomposition[@criteria='temporal']")
    assert list_texts(segments, "Text") == EXPORTED_TITLES
    assert list_texts(segments, "MediaRelTimePoint")[3:5] == ["T00:03:00:900F1000", "T01:01:40:0F1000"]
    assert list_texts(segments, "MediaDuration")[3] == "PT00H58M39S100N1000F"


@pytest.mark.parametrize("format_name", ["markdown", "html"])
def test_each_course_gets_contents_in_which_titles_stay_text(output, destination, format_name):
    for video_id in ("c/lecture_10", "c/lecture_2", "d/a"):
        commit_result(output, video_id, MARKDOWN_TITLES, [0, 61.9, 120, 3700], platform_id="a b)")
    link_url = "https://video.example/(v)/{platform_id}?a=1&t={seconds}"
    result = export(output, destination, format=format_name, link_url=link_url)
    assert [name.partition(".")[0] for name in result.new_files] == ["c", "d"]

    text = (destination / result.files["c/lecture_2"]).read_text()
    fragment = MarkdownIt().enable("strikethrough").render(text) if format_name == "markdown" else text
    root = ElementTree.fromstring(f"<div>{fragment}</div>")
    assert [element.text for element in root if element.tag != "ul"] == ["C", "Lecture 2", "Lecture 10"]
    assert [item.text for item in root.find("ul")] == ["00:00 ", "01:01 ", "02:00 ", "1:01:40 "]
    links = root.findall(".//a")
    assert [link.text for link in links] == 2 * MARKDOWN_TITLES
    assert links[1].get("href") == "https://video.example/%28v%29/a%20b%29?a=1&t=61"


def test_contents_link_to_a_site_or_have_no_links(output, destination):
    commit_result(output, "a", ["One", "Two"], [0, 60], course=None, platform_id=None)
    export(output, destination, format="html", link_url="https://example.edu/site/")
    path = destination / "lectures.contents.html"
    assert f'"https://example.edu/site/#lecture={get_site_key("a")}&t=60"' in html.unescape(path.read_text())
    assert (
        "platform_id" in export(output, destination / "x", format="html", link_url="http://a/{platform_id}").failed["a"]
    )
    export(output, destination, format="html")
    assert "<li>01:00 Two</li>" in path.read_text()


@pytest.mark.parametrize("link_url", ["javascript:alert(1)", "example.edu", "https://a/{id}", "https://a/{seconds}"])
def test_an_unusable_link_url_is_rejected(output, destination, link_url):
    commit_result(output)
    with pytest.raises(InputError, match="--link-url"):
        export(output, destination, format="markdown", link_url=link_url)


def test_no_course_leaves_the_destination_or_shares_a_file(output, destination):
    courses = ["../x", "x", "/x", "lectures", None, "x/"]
    for index, course in enumerate(courses):
        commit_result(output, str(index), course=course)
    result = export(output, destination, format="markdown")
    assert result.failed == {}
    assert len(list(destination.glob("*.md"))) == len(courses) - 1
    assert (destination / "x.contents.md").read_text().count("## ") == 2


def test_failed_lectures_are_grouped_by_error_and_have_no_warnings(output, destination, capsys):
    for video_id, platform_id in {"c/1": None, "c/2": "x" * 21, "c/3": None, "c/4": None}.items():
        commit_result(output, video_id, course="c", platform_id=platform_id)
    result = export(output, destination, format="kaltura-bulk", course="c")
    print_export_result(result, str(destination))
    assert [line.strip() for line in capsys.readouterr().out.splitlines()[1:]] == [
        f"failed   3 lectures: {result.failed['c/1']}",
        "c/1",
        "c/3",
        "c/4",
        f"failed   c/2: {result.failed['c/2']}",
    ]


@pytest.mark.parametrize("format_name", ["markdown", "html", "csv-bulk", "kaltura-bulk"])
@pytest.mark.parametrize("damaged_datasets", [["chapters"], ["chapters", "videos", "transcripts"]])
def test_a_bulk_file_is_kept_if_all_its_lectures_are_damaged(output, destination, format_name, damaged_datasets):
    commit_result(output, "c/a")
    path = destination / export(output, destination, format=format_name).files["c/a"]
    expected_data = path.read_bytes()
    for dataset in damaged_datasets:
        (output / f"{dataset}/{hash_values('c/a')}.parquet").write_bytes(b"PAR1")
    result = export(output, destination, format=format_name)
    assert (len(result.failed), result.removed_files, list(result.kept_files)) == (1, [], [path.name])
    assert path.read_bytes() == expected_data


@pytest.mark.parametrize("changed_columns", [{}, {"content_id": "new"}, {"course": "renamed"}])
def test_a_failed_course_keeps_its_file_and_a_deleted_course_does_not(output, destination, changed_columns):
    for video_id in ("c/a", "d/b"):
        commit_result(output, video_id, content_id=video_id)
    settings = {"format": "markdown", "link_url": "https://video.example/{platform_id}"}
    export(output, destination, **settings)
    commit_result(output, "c/a", platform_id=None, **{"content_id": "c/a"} | changed_columns)
    open_store(output).delete_result(hash_values("d/b"))
    result = export(output, destination, **settings)
    assert (list(result.failed), result.removed_files) == (["c/a"], ["d.contents.md"])
    assert (destination / "c.contents.md").exists()

    open_store(output).delete_result(hash_values("c/a"))
    assert export(output, destination, **settings).removed_files == ["c.contents.md"]
