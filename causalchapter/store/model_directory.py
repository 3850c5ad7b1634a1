"""A model directory holds artifacts, such as a segmenter and a title generator. Each has a JSON header and weights."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from causalchapter.errors import InputError
from causalchapter.store.filesystem import FileSystem, read_if_present
from causalchapter.store.format_version import FORMAT_VERSION, check_format_version
from causalchapter.store.locations import open_filesystem

if TYPE_CHECKING:
    from torch import Tensor


SEGMENTER_HEADER = "segmenter.json"
GENERATOR_HEADER = "generator.json"
CAPTIONER_HEADER = "captioner.json"
#: A model directory has one header for each artifact that it holds.
MODEL_HEADERS = (SEGMENTER_HEADER, GENERATOR_HEADER, CAPTIONER_HEADER)
SHIPPED_DIRECTORY = Path(__file__).parents[1] / "shipped"
#: Names that are not paths. The package may be installed elsewhere on another node.
UNTRAINED_MODEL = "untrained"
SHIPPED_MODEL = "shipped"


@dataclass(frozen=True)
class ModelArtifact[C]:
    config: C
    #: None if it has no weights.
    filesystem: FileSystem | None
    #: Changes whenever the weights or the config do.
    identity: str
    licence: str | None = None
    header_name: str = ""

    @property
    def uri(self) -> str:
        """The value with which any machine opens it again."""
        if self.filesystem is None:
            return UNTRAINED_MODEL
        return SHIPPED_MODEL if self.filesystem.uri == str(SHIPPED_DIRECTORY) else self.filesystem.uri

    def load_tensors(self, name: str, prefix: str = "") -> "dict[str, Tensor]":
        """The tensors in the safetensors file `name` whose keys start with `prefix`, without it."""
        import safetensors.torch

        if self.filesystem is None:
            return {}
        try:
            tensors = safetensors.torch.load(self.filesystem.read(name))
        except (safetensors.SafetensorError, FileNotFoundError) as error:
            raise InputError(f"{self.filesystem.uri}/{name} is missing or damaged: {error}") from error
        return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def open_model_directory(model: str) -> FileSystem:
    return open_filesystem(SHIPPED_DIRECTORY if model == SHIPPED_MODEL else model)


def open_artifact[C](filesystem: FileSystem, header_name: str, config_type: type[C]) -> ModelArtifact[C] | None:
    data = read_if_present(filesystem, header_name)
    if data is None:
        return None
    try:
        header = json.loads(data)
        check_format_version(header["format_version"], filesystem.uri)
        identity = hashlib.sha256(f"{header['weights_sha256']} {header['config']}".encode()).hexdigest()[:16]
        return ModelArtifact(config_type(**header["config"]), filesystem, identity, header.get("licence"), header_name)
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{filesystem.uri}/{header_name} is damaged: {error!r}") from error


def write_artifact(
    filesystem: FileSystem, header_name: str, config: Any, contents: Mapping[str, bytes], **metadata: Any
) -> None:
    """The header is written last, so an artifact that has one is complete."""
    header = {
        "format_version": FORMAT_VERSION,
        "config": asdict(config),
        "weights_sha256": hashlib.sha256(b"".join(contents.values())).hexdigest(),
        **metadata,
    }
    for name, data in contents.items():
        filesystem.write(name, data)
    filesystem.write(header_name, json.dumps(header, indent=2).encode() + b"\n")
