"""Pretrained models from the Hugging Face hub: the availability check, and the download for offline use."""

import json
from collections.abc import Iterable
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from causalchapter.errors import InputError
from causalchapter.store.parallel import map_in_threads

CONFIG_FILES = ("config.json", "open_clip_config.json")
#: In the order in which transformers and open_clip prefer them. An index lists the shards of a large model.
WEIGHT_FILES = (
    "open_clip_model.safetensors",
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
#: Configurations, tokenizers and chat templates.
METADATA_SUFFIXES = (".json", ".txt", ".model", ".jinja")


class HubUnreachableError(InputError):
    pass


def require_model(name: str) -> None:
    """Raises InputError unless `name` is a model directory, is in the local cache, or can be downloaded."""
    if not is_model_local(name):
        _list_repository(name)


def require_models(names: Iterable[str]) -> None:
    """As `require_model`, but one error names every model that is unavailable."""

    def check_model(name: str) -> InputError | None:
        try:
            require_model(name)
        except InputError as error:
            return error
        return None

    unique_names = list(dict.fromkeys(names))
    errors = dict(zip(unique_names, map_in_threads(check_model, unique_names), strict=True))
    uncached_names = [name for name, error in errors.items() if isinstance(error, HubUnreachableError)]
    messages = [str(error) for name, error in errors.items() if error and name not in uncached_names]
    if uncached_names:
        raise HubUnreachableError("; ".join([*messages, _describe_uncached_models(uncached_names)]))
    if messages:
        raise InputError("; ".join(messages))


def is_model_local(name: str) -> bool:
    return _is_model_directory(name) or _is_cached(name)


def download_model(name: str) -> Path:
    """Returns the model's directory. Of several weight formats, only the one that is loaded is downloaded."""
    if _is_model_directory(name):
        return Path(name)
    filenames = [filename for filename in _list_repository(name) if "/" not in filename]
    weight_file = next((filename for filename in WEIGHT_FILES if filename in filenames), None)
    if weight_file is None:
        raise InputError(f"{name} has no PyTorch weights; expected one of {', '.join(WEIGHT_FILES)}")
    weight_files = _list_weight_files(Path(hub.hf_hub_download(name, weight_file)))
    metadata_files = [filename for filename in filenames if filename.endswith(METADATA_SUFFIXES)]
    return Path(hub.snapshot_download(name, allow_patterns=[*metadata_files, *weight_files]))


def _is_model_directory(name: str) -> bool:
    return any(Path(name, filename).is_file() for filename in CONFIG_FILES)


def _is_cached(name: str) -> bool:
    try:
        paths = [hub.try_to_load_from_cache(name, filename) for filename in WEIGHT_FILES]
    except HFValidationError:
        return False
    weight_path = next((Path(path) for path in paths if isinstance(path, str)), None)
    if weight_path is None:
        return False
    return all(weight_path.with_name(filename).exists() for filename in _list_weight_files(weight_path))


def _list_weight_files(weight_path: Path) -> list[str]:
    if weight_path.suffix != ".json":
        return [weight_path.name]
    return sorted(set(json.loads(weight_path.read_bytes())["weight_map"].values()))


def _list_repository(name: str) -> list[str]:
    try:
        return [sibling.rfilename for sibling in hub.model_info(name, timeout=20).siblings or []]
    except (HfHubHTTPError, HFValidationError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{name} is neither a model directory nor available from the hub: {reason}") from error
    except Exception as error:  # The hub client passes on its HTTP library's errors, which share no base class.
        raise HubUnreachableError(_describe_uncached_models([name])) from error


def _describe_uncached_models(names: list[str]) -> str:
    subject = f"{names[0]} is" if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]} are"
    return (
        f"{subject} not in the model cache, and the hub is unreachable; "
        "run `causalchapter download` with the same settings on a machine with a network"
    )
