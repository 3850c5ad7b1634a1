import errno
import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
import pytest

from causalchapter.search.database import INDEX_FILENAME
from causalchapter_jobs import review
from support.inputs import BREAD_VIDEO, TIDES_SUBTITLES
from support.outputs import commit_result, open_store
from support.processes import run_cli, start_cli, wait_for_exit, wait_until
from support.review import send_request

JSON_HEADERS = {"Content-Type": "application/json"}
EDIT_BODY = json.dumps(
    {"chapters": [{"start_s": 0, "title": "Edited"}], "approved": False, "revision": 0, "content_key": "content"}
)
NOBODY_UID = 65534


class Server(NamedTuple):
    process: subprocess.Popen
    output: Path
    port: int


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    output = tmp_path_factory.mktemp("output")
    commit_result(output, source=str(BREAD_VIDEO.parent), media=BREAD_VIDEO.name, content_id="content")
    commit_result(output, "c/text", source=str(TIDES_SUBTITLES.parent), media=TIDES_SUBTITLES.name)
    process = start_cli("review", output, "--port", 0)
    yield Server(process, output, int(process.stdout.readline().split(":")[2].partition("/")[0]))
    process.terminate()
    wait_for_exit(process)


def save_edit(port, headers=JSON_HEADERS, body=EDIT_BODY):
    return send_request(port, "/api/lecture?id=c/a", headers, "PUT", body)


def list_lecture_ids(port):
    return [lecture["id"] for lecture in json.loads(send_request(port, "/api/lectures").body)["lectures"]]


def test_the_server_listens_only_on_loopback_and_reports_a_port_in_use(server):
    connections = psutil.Process(server.process.pid).net_connections()
    addresses = [tuple(connection.laddr) for connection in connections if connection.status == "LISTEN"]
    assert addresses == [("127.0.0.1", server.port)]
    _, stderr = run_cli("review", server.output, "--port", server.port, expected_status=2)
    assert "already in use" in stderr


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),  # As through a tunnel.
        ({"Host": "localhost.example.org"}, 403),
        ({"Origin": "http://example.org"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),  # A proxy would give everyone the operator's account.
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused(server, headers, expected_status):
    for path in ("/api/lectures", "/media?id=c/a"):
        assert send_request(server.port, path, headers).status == expected_status
    assert save_edit(server.port, headers | JSON_HEADERS).status == expected_status


def test_another_account_gets_no_response(server):
    if os.getuid():
        pytest.skip("only root can act as another account")
    request = "GET / HTTP/1.0\r\nHost: localhost\r\n\r\n"
    command = ["bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{server.port}; printf '{request}' >&3; head -1 <&3"]
    assert b"200 OK" in subprocess.run(command, user=0, capture_output=True).stdout
    assert subprocess.run(command, user=NOBODY_UID, capture_output=True).stdout == b""


def test_media_supports_range_requests(server):
    data = BREAD_VIDEO.read_bytes()
    for byte_range, expected in {"10-19": data[10:20], "-5": data[-5:], "100-": data[100:]}.items():
        response = send_request(server.port, "/media?id=c/a", {"Range": f"bytes={byte_range}"})
        assert (response.status, response.body) == (206, expected)
        assert response.headers["Content-Range"].partition("/")[2] == str(len(data))
    assert send_request(server.port, "/media?id=c/a", {"Range": f"bytes={len(data)}-"}).status == 416
    response = send_request(server.port, "/media?id=c/a")
    assert (response.status, response.body) == (200, data)


def test_an_open_range_is_answered_in_parts(team_server, monkeypatch):
    monkeypatch.setattr("causalchapter.review.media.MAX_OPEN_RANGE_BYTES", 50)
    team_server.add_lecture("c/a", source=str(BREAD_VIDEO.parent), media=BREAD_VIDEO.name)
    headers = team_server.log_in(team_server.operator_link) | {"Range": "bytes=100-"}
    assert send_request(team_server.port, "/media?id=c/a", headers).body == BREAD_VIDEO.read_bytes()[100:150]


@pytest.mark.parametrize(
    "path",
    [
        "/media?id=c/text",
        f"/media?id={BREAD_VIDEO}",
        "/still?id=../x",
        "/review/page/../app.py",
        "/web/../errors.py",
        "/output.json",
    ],
)
def test_no_other_file_is_served(server, path):
    assert send_request(server.port, path).status == 404


def test_a_bad_request_gets_the_reason(server):
    assert save_edit(server.port, {"Content-Type": "text/plain"}).status == 415
    response = save_edit(server.port, body='{"chapters": 1}')
    assert response.status == 400
    assert b"malformed" in response.body


def test_on_a_full_disk_review_starts_and_refuses_a_save_and_the_next_save_works(tmp_path, monkeypatch):
    commit_result(tmp_path, content_id="content")

    def raise_disk_full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    make_directory = Path.mkdir

    def make_directory_except_index(path, *args, **kwargs):
        return (raise_disk_full if path.name == "_index" else make_directory)(path, *args, **kwargs)

    monkeypatch.setattr(Path, "mkdir", make_directory_except_index)
    with review(tmp_path, port=0) as url:
        port = urlsplit(url).port
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_bytes", raise_disk_full)
            response = save_edit(port)
        assert response.status == 507
        assert f"{tmp_path} is full" in json.loads(response.body)["error"]
        assert save_edit(port).status == 200
    with review(tmp_path, port=0) as url:
        assert list_lecture_ids(urlsplit(url).port) == ["c/a"]
    assert open_store(tmp_path).read_result("c/a").edited_chapters[0].title == "Edited"


def test_an_index_that_is_corrupted_while_the_page_is_served_is_rebuilt(tmp_path):
    commit_result(tmp_path)
    with review(tmp_path, port=0) as url:
        path = tmp_path / "_index" / INDEX_FILENAME
        with path.open("r+b") as file:
            file.write(b"\xff" * path.stat().st_size)
        wait_until(lambda: list_lecture_ids(urlsplit(url).port) == ["c/a"], 20)
