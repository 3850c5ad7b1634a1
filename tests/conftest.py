import os
import socket
from functools import cache
from uuid import uuid4

import pytest

from support.inputs import SMALL_LLM
from support.servers import MinioServer
from support.workspace import Workspace

os.environ.pop("RAY_ADDRESS", None)
os.environ.update(AWS_EC2_METADATA_DISABLED="true", GLOO_SOCKET_IFNAME=socket.if_indextoname(1))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = MinioServer(tmp_path_factory.mktemp("minio"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", server.url)
        patch.setenv("AWS_ACCESS_KEY_ID", "tests")
        patch.setenv("AWS_SECRET_ACCESS_KEY", server.secret)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        yield server
    server.stop()


@pytest.fixture
def bucket(minio):
    """The URI of a new, empty bucket."""
    import boto3

    name = uuid4().hex
    boto3.Session().client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def tiny_llms(tmp_path_factory):
    """Model directories by architecture. The random weights are large enough that context changes the output."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SMALL_LLM)
    directories = {}
    shape = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    for architecture in ("llama", "qwen2"):
        torch.manual_seed(0)
        config = AutoConfig.for_model(
            architecture, vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=0.1, **shape
        )
        directory = tmp_path_factory.mktemp(architecture)
        AutoModelForCausalLM.from_config(config).save_pretrained(directory)
        tokenizer.save_pretrained(directory)
        directories[architecture] = directory
    return directories


@pytest.fixture(scope="session")
def load_text_encoder_once():
    from causalchapter.segmenter.text_encoder import TextEncoder

    return cache(TextEncoder.load)


@pytest.fixture
def cached_models(monkeypatch, load_text_encoder_once):
    """Loads each text encoder once, however many runs a process makes."""
    monkeypatch.setattr("causalchapter.segmenter.text_encoder.TextEncoder.load", load_text_encoder_once)


@pytest.fixture
def workspace(tmp_path, cached_models):
    return Workspace(tmp_path)


@pytest.fixture
def skip_title_validation(monkeypatch):
    """Random weights write no acceptable title, which would hide what the passes computed."""

    def accept_first_option(client, tasks, options):
        for task, ((title, source), *_) in zip(tasks, options, strict=True):
            task.update_chapter(title=title, title_source=source)

    monkeypatch.setattr("causalchapter.titling.titler.accept_titles", accept_first_option)
