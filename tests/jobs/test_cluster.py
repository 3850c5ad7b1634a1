"""`ray job submit` on Ray's own autoscaler, with MinIO. CHAOS_LECTURES makes the chaos run longer."""

import json
import os
import random

import jsonschema
import pytest
import ray.autoscaler
import yaml

from benchmarks.loop import run_chapter_loop
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import status
from support.inputs import EXAMPLES_DIRECTORY, HASHING_SUBTITLES, ROOT, TIDES_SUBTITLES, build_webvtt, read_subtitles
from support.processes import kill_process_tree, wait_for_exit, wait_until
from support.servers import AutoscalingCluster

pytestmark = pytest.mark.slow

LECTURE_COUNT = int(os.environ.get("CHAOS_LECTURES", 48))


@pytest.fixture(scope="module")
def cluster(minio, tmp_path_factory):
    cluster = AutoscalingCluster(tmp_path_factory.mktemp("home"))
    yield cluster
    cluster.stop()


def write_random_lectures(archive):
    rng = random.Random(0)
    sentences = [
        unit.text for path in (TIDES_SUBTITLES, HASHING_SUBTITLES) for unit in read_subtitles(path.read_bytes()).units
    ]
    for lecture_index in range(LECTURE_COUNT):
        cues = [(6 * index, 6 * index + 6, text) for index, text in enumerate(rng.sample(sentences, 30))]
        archive.write(f"{lecture_index}.vtt", build_webvtt(cues).encode())


def extract_comparable_fields(chapters):
    return [(chapter.start_s, chapter.title, [link.chapter for link in chapter.builds_on]) for chapter in chapters]


def test_failures_of_actors_a_node_the_store_and_the_driver_lose_and_duplicate_no_results(
    cluster, minio, bucket, tiny_llms, tmp_path
):
    archive = open_filesystem(f"{bucket}/in")
    output = open_filesystem(f"{bucket}/out")
    write_random_lectures(archive)
    settings = {
        "llm": tiny_llms["llama"],
        "dtype": "float32",
        "title_tokens": 6,
        "chapters_per_hour": 60,
        "batch_videos": 2,
        "transcript_tokens": 128,
    }
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    command = ["chapter", archive.uri, output.uri, *flags]

    def count_commits():
        return len(list(output.list("videos")))

    def kill_actors():
        for process in cluster.find_processes(r"^ray::.*(Title|Commit)"):
            process.kill()

    def kill_gpu_node():
        kill_process_tree(cluster.find_workers("GPU")[0].pid)

    def restart_store():
        minio.stop()
        minio.start()

    def kill_driver():
        cluster.find_processes("bin/causalchapter chapter")[-1].kill()

    assert not cluster.find_workers()
    job = cluster.submit_job(*command)
    for inject_failure in (kill_actors, kill_gpu_node, restart_store, kill_driver):
        target_count = count_commits() + max(1, LECTURE_COUNT // 10)
        wait_until(lambda target_count=target_count: count_commits() >= target_count or job.poll() is not None, 400)
        assert job.poll() is None, job.communicate()
        assert count_commits() < LECTURE_COUNT, job.communicate()
        assert status(output.uri).as_dict()["running"]
        inject_failure()
    job.communicate()
    assert not status(output.uri).as_dict()["running"]
    assert " 0 failed" in wait_for_exit(cluster.submit_job(*command))[0]

    run_chapter_loop(archive.uri, tmp_path, **settings)
    actual = status(output.uri, chapters=True)
    expected = status(tmp_path, chapters=True)
    assert [report.status for report in actual.reports] == ["done"] * LECTURE_COUNT
    assert count_commits() == LECTURE_COUNT
    assert len(list(output.list("chapters"))) == LECTURE_COUNT
    assert actual.chapters.keys() == expected.chapters.keys()
    for key, chapters in expected.chapters.items():
        assert extract_comparable_fields(actual.chapters[key]) == extract_comparable_fields(chapters)
    wait_until(lambda: not cluster.find_workers())


def test_more_workers_than_the_cluster_can_launch_are_refused(cluster, bucket):
    job = cluster.submit_job("train", EXAMPLES_DIRECTORY / "earth", f"{bucket}/model", "--workers=5", "--gpus=0")
    assert "5 workers need as many" in wait_for_exit(job, expected_status=1)[0]


def test_training_gets_two_nodes_though_its_request_for_them_is_overwritten(cluster, bucket):
    job = cluster.submit_job("train", EXAMPLES_DIRECTORY / "earth", f"{bucket}/model", "--workers=2", "--gpus=0")
    cluster.overwrite_next_request()
    wait_until(lambda: len(cluster.find_processes("^ray::RayTrainWorker")) == 2 or job.poll() is not None)
    assert len({process.ppid() for process in cluster.find_processes("^ray::RayTrainWorker")}) == 2
    assert "Trained on 1 lecture" in wait_for_exit(job)[0]
    assert json.loads(open_filesystem(bucket).read("model/segmenter.json"))["licence"] == "CC-BY-NC-SA-4.0"


def test_the_cluster_configs_match_the_installed_ray():
    vm_config = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text())
    schema = json.loads((ROOT / ray.autoscaler.__path__[0] / "ray-schema.json").read_text())
    jsonschema.validate(vm_config, schema)
    spec = yaml.safe_load((ROOT / "cluster/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    assert spec["rayVersion"] == ray.__version__
    assert spec["authOptions"]["mode"] == "token"
    assert [group["minReplicas"] for group in spec["workerGroupSpecs"]] == [0, 0]
