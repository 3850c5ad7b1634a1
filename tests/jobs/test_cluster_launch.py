"""The commands that Ray's VM launcher runs for `cluster/aws.yaml`, with a mock in place of ssh."""

import json
import re
from unittest.mock import Mock

import pytest
import yaml
from ray.autoscaler._private.command_runner import DockerCommandRunner

from support.inputs import ROOT

CLUSTER_CONFIG = yaml.safe_load((ROOT / "cluster/aws.yaml").read_text())
DOCKERFILE = (ROOT / "cluster/Dockerfile").read_text().replace("\\\n", " ")


def build_docker_run_command(node_type):
    image_environment = [pair for line in re.findall(r"^ENV (.*)", DOCKERFILE, re.MULTILINE) for pair in line.split()]
    outputs = {
        "command -v docker": "/usr/bin/docker",
        ".Config.Env": json.dumps(image_environment),
        ".Runtimes": "nvidia-container-runtime",
        "/proc/meminfo": "MemAvailable: 60000000 kB",
    }
    commands = []

    def run_command(command, **_):
        commands.append(command)
        return next((output for fragment, output in outputs.items() if fragment in command), "").encode()

    docker_config = CLUSTER_CONFIG["docker"] | CLUSTER_CONFIG["available_node_types"][node_type].get("docker", {})
    runner = DockerCommandRunner(
        docker_config,
        log_prefix="",
        node_id="node",
        provider=Mock(),
        auth_config=CLUSTER_CONFIG["auth"],
        cluster_name=CLUSTER_CONFIG["cluster_name"],
        process_runner=Mock(),
        use_internal_ip=True,
    )
    runner.ssh_command_runner = Mock(run=run_command, cluster_name=CLUSTER_CONFIG["cluster_name"], ssh_user="ubuntu")
    runner.run_init(as_head=node_type == "head", file_mounts=CLUSTER_CONFIG["file_mounts"], sync_run_yet=True)
    return next(command for command in commands if command.startswith("docker run"))


@pytest.mark.parametrize("node_type", CLUSTER_CONFIG["available_node_types"])
def test_containers_get_the_token_and_file_limit_and_only_gpu_workers_get_gpus(node_type):
    command = build_docker_run_command(node_type)
    assert ":/home/ray/.ray/auth_token" in command
    assert "--ulimit nofile=65536:65536" in command
    assert ("NVIDIA_VISIBLE_DEVICES=all" in command) == (node_type == "gpu")


def test_every_node_can_log_in_to_the_images_registry():
    (command,) = CLUSTER_CONFIG["initialization_commands"]
    registry = CLUSTER_CONFIG["docker"]["image"].partition("/")[0]
    assert re.fullmatch(rf"aws ecr .* \| docker login .* {re.escape(registry)}", command)


def test_the_server_raises_the_limit_on_open_files():
    assert "LimitNOFILE=65536" in (ROOT / "cluster/causalchapter-ray.service").read_text().splitlines()


def test_the_image_has_the_programs_that_the_autoscaler_calls():
    packages = re.search(r"apt-get install ([^&]*)", DOCKERFILE)[1].split()
    assert {"openssh-client", "rsync"} <= set(packages)
