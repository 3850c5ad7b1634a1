"""MinIO, and Ray's own autoscaler with fake nodes, both on loopback."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

from causalchapter_jobs.cluster.environment import PRIVATE_RAY_ENVIRONMENT
from support.inputs import ROOT
from support.processes import (
    BIN_DIRECTORY,
    find_descendants,
    find_free_port,
    is_listening,
    kill_process_tree,
    wait_until,
)

COMMAND_KINDS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
OVERWRITE_REQUEST_SCRIPT = """
import sys, time
from ray.autoscaler.v2.sdk import get_cluster_status, request_cluster_resources
def list_requests():
    return get_cluster_status(sys.argv[1]).resource_demands.cluster_constraint_demand
while not any(request.bundles_by_count for request in list_requests()):
    time.sleep(0.02)
request_cluster_resources(sys.argv[1], [])
"""
HEAD_NODE_ID = "f" * 51 + "00000"
FAKE_CLUSTER_ENVIRONMENT = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_CLOUD_INSTANCE_ID": HEAD_NODE_ID,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_NODE_ID,
    # By default, detecting a dead node takes a minute.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    # By default, a killed driver keeps its nodes for 180 s.
    "RAY_DATA_AUTOSCALING_REQUEST_EXPIRE_TIME_S": "15",
    "PYTHONUNBUFFERED": "1",
}


class MinioServer:
    def __init__(self, data_directory):
        self.data_directory = data_directory
        self.port = find_free_port()
        self.secret = uuid4().hex
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        program = shutil.which("minio", path=f"{ROOT / '.tools/conda/bin'}{os.pathsep}{os.environ['PATH']}")
        assert program, "MinIO is missing; `make test` installs it"
        settings = {
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": "tests",
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_PROMETHEUS_AUTH_TYPE": "public",
        }
        command = [program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.data_directory]
        self.process = subprocess.Popen(command, env={**os.environ, **settings})
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def get_bytes_sent(self, bucket):
        metrics = build_opener(ProxyHandler({})).open(f"{self.url}/minio/v2/metrics/bucket").read().decode()
        return float(re.search(rf'traffic_sent_bytes{{bucket="{bucket.removeprefix("s3://")}".*}} (\S+)', metrics)[1])


def build_autoscaler_config(gcs_address):
    def build_node_type(max_workers, **resources):
        return {
            "resources": resources | {"object_store_memory": 200 << 20},
            "node_config": {},
            "max_workers": max_workers,
        }

    return {
        "cluster_name": "tests",
        "max_workers": 3,
        "idle_timeout_minutes": 0.2,
        "head_node_type": "ray.head.default",
        "provider": {
            "type": "external",  # The type "fake_multinode" needs a file of defaults that Ray's wheel lacks.
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": gcs_address,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "available_node_types": {
            "ray.head.default": build_node_type(max_workers=0, CPU=0),
            "cpu": build_node_type(max_workers=2, CPU=1),
            "gpu": build_node_type(max_workers=1, CPU=2, GPU=1),
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{kind}_commands": [] for kind in COMMAND_KINDS},
    }


class AutoscalingCluster:
    """A head node without CPUs, and two worker types that scale from zero. The GPUs are only logical."""

    def __init__(self, home):
        gcs_port = find_free_port()
        dashboard_port = find_free_port()
        self.gcs_address = f"127.0.0.1:{gcs_port}"
        self.dashboard_url = f"http://127.0.0.1:{dashboard_port}"
        self.log_path = home / "head.log"
        self.environment = {
            **os.environ,
            **PRIVATE_RAY_ENVIRONMENT,
            "HOME": str(home),
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")),
            "PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}",
        }
        # While this file is in its HOME, Ray does not query the clouds' metadata addresses.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "cluster.yaml").write_text(json.dumps(build_autoscaler_config(self.gcs_address)))
        command = [
            "ray",
            "start",
            "--head",
            "--block",
            "--num-cpus=0",
            f"--autoscaling-config={home}/cluster.yaml",
            f"--port={gcs_port}",
            f"--dashboard-port={dashboard_port}",
            f"--dashboard-agent-listen-port={find_free_port()}",
            f"--ray-client-server-port={find_free_port()}",
        ]
        with self.log_path.open("w") as log:
            self.head = subprocess.Popen(command, env=self.environment | FAKE_CLUSTER_ENVIRONMENT, stdout=log)
        wait_until(lambda: "--block" in self.log_path.read_text() or self.head.poll() is not None)

    def submit_job(self, *arguments):
        command = [
            "ray",
            "job",
            "submit",
            f"--address={self.dashboard_url}",
            "--",
            "causalchapter",
            *map(str, arguments),
        ]
        return subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def overwrite_next_request(self):
        """Waits for a job to request nodes, and overwrites the request, as Ray Data does every 20 s."""
        command = [BIN_DIRECTORY / "python", "-c", OVERWRITE_REQUEST_SCRIPT, self.gcs_address]
        subprocess.run(command, env=self.environment, check=True, timeout=180)

    def find_processes(self, pattern):
        return find_descendants(self.head.pid, pattern)

    def find_workers(self, resource_name=""):
        """Returns the raylets of the worker nodes that have `resource_name`."""
        return self.find_processes(
            rf"^\S*/raylet (?!.*node:__internal_head__).*--static_resource_list=\S*{resource_name}"
        )

    def stop(self):
        kill_process_tree(self.head.pid)
        self.head.wait()
