"""MODEL_DIR's subdirectory for checkpoints and caches. It is deleted once the model and its report are written."""

import json
from dataclasses import asdict
from typing import Any

from causalchapter.errors import InputError
from causalchapter.store.filesystem import FileSystem, read_if_present
from causalchapter.store.hashing import hash_values
from causalchapter.store.model_directory import MODEL_HEADERS
from causalchapter.training.caption_recipe import CaptionRecipe
from causalchapter.training.events import EventCallback
from causalchapter.training.recipe import Recipe
from causalchapter_actors.train import CHECKPOINT_FILENAME, HISTORY_FILENAME

WORK_DIRECTORY = "_training"
DESCRIPTION_FILENAME = "description.json"


def get_work_uri(model_directory: FileSystem) -> str:
    return f"{model_directory.uri}/{WORK_DIRECTORY}"


def require_no_model(model_directory: FileSystem) -> None:
    if any(read_if_present(model_directory, header) for header in MODEL_HEADERS):
        raise InputError(f"{model_directory.uri} already holds a model; name a new directory")


def register_run(
    model_directory: FileSystem,
    recipe: Recipe | CaptionRecipe,
    metadata: dict[str, Any],
    example_keys: object,
    on_event: EventCallback,
) -> str:
    """Returns the name of the run's subdirectory, which is the same if `recipe`, `metadata` and `example_keys` are."""
    run_name = hash_values(asdict(recipe), metadata, example_keys)
    if not read_if_present(model_directory, f"{WORK_DIRECTORY}/{run_name}/{HISTORY_FILENAME}"):
        require_no_model(model_directory)  # Only the run that wrote a model, and was then interrupted, may replace it.

    description = {**metadata["training"], "data": hash_values(example_keys)}
    entries = model_directory.list(WORK_DIRECTORY)
    checkpointed_runs = {entry.name.split("/")[1] for entry in entries if entry.name.endswith(CHECKPOINT_FILENAME)}
    if run_name not in checkpointed_runs:
        for other_name in sorted(checkpointed_runs):
            stored = read_if_present(model_directory, f"{WORK_DIRECTORY}/{other_name}/{DESCRIPTION_FILENAME}")
            reason = _describe_changes(json.loads(stored) if stored else description, description)
            on_event(
                f"The checkpoint of an interrupted run is discarded, because {reason}. "
                "To resume that run instead, stop this one and repeat the earlier command."
            )
    model_directory.write(f"{WORK_DIRECTORY}/{run_name}/{DESCRIPTION_FILENAME}", json.dumps(description).encode())
    return run_name


def _describe_changes(previous: dict[str, Any], current: dict[str, Any]) -> str:
    changes = [
        "the data has changed" if name == "data" else f"{name} was {previous.get(name)} and is now {value}"
        for name, value in current.items()
        if previous.get(name) != value
    ]
    return ", and ".join(changes) or "the recipe has changed"
