"""The commands, from which both the parser and `docs/settings.md` are built."""

from dataclasses import dataclass
from typing import Literal

from causalchapter import settings
from causalchapter.settings import setting

LOCATION_HELP = "a directory or an s3:// prefix"
LABELLED_DATA_HELP = "lectures with label files beside them, or a benchmark's annotation file"


@dataclass(frozen=True, kw_only=True)
class StatusFlags:
    chapters: bool = setting(False, "also print every chapter")
    format: Literal["text", "json", "prometheus"] = setting("text", "prometheus suits a textfile collector")


@dataclass(frozen=True)
class Command:
    name: str
    description: str
    settings_class: type
    #: The help text of each positional argument.
    arguments: dict[str, str]
    #: The settings that lead its help. If there are none, its settings are not grouped.
    common_settings: tuple[str, ...] = ()
    has_optional_arguments: bool = False
    takes_config_file: bool = True

    @property
    def usage(self) -> str:
        names = [f"[{name.upper()}]" if self.has_optional_arguments else name.upper() for name in self.arguments]
        return " ".join(["causalchapter", self.name, *names, "[SETTINGS]"])


COMMANDS = [
    Command(
        "chapter",
        "find and title the chapters",
        settings.ChapterSettings,
        {"input": "a file, a directory, an s3:// prefix or a manifest", "output": LOCATION_HELP},
        ("dry_run", "limit", "language", "glossary", "chapters_per_hour", "llm_url", "llm", "commercial"),
    ),
    Command(
        "status",
        "report an output's results, failures and last run",
        StatusFlags,
        {"output": LOCATION_HELP},
        takes_config_file=False,
    ),
    Command(
        "review", "check, correct and approve chapters in a browser", settings.ReviewSettings, {"output": LOCATION_HELP}
    ),
    Command(
        "reviewers",
        "list, add or revoke colleagues' links for `review --host`",
        settings.ReviewersSettings,
        {"output": LOCATION_HELP},
    ),
    Command(
        "export",
        "write the chapters for a player or a platform",
        settings.ExportSettings,
        {"output": LOCATION_HELP, "dest": LOCATION_HELP},
    ),
    Command(
        "search",
        "find chapters by meaning and by exact term",
        settings.SearchSettings,
        {"output": LOCATION_HELP, "query": 'words or a question; a phrase in "quotation marks" must match exactly'},
    ),
    Command(
        "doctor",
        "check the store, the GPUs and the models, chapter a built-in lecture, and say what to fix",
        settings.ChapterSettings,
        {"output": f"{LOCATION_HELP}, whose store and remembered settings are checked"},
        ("address", "gpus", "llm_url", "llm"),
        has_optional_arguments=True,
    ),
    Command(
        "download",
        "download the models that `chapter` needs with these settings",
        settings.ChapterSettings,
        {},
        ("gpus", "llm", "speech_model", "model"),
    ),
    Command(
        "transcript",
        "print a file's sentences as JSON lines",
        settings.TranscriptSettings,
        {"file": "a subtitle file or a recording"},
    ),
    Command(
        "train",
        "train a model for boundaries, titles or captions on your own labels",
        settings.TrainSettings,
        {
            "data": f"{LABELLED_DATA_HELP}; or an OUTPUT, whose chapters count as model-labelled",
            "model_dir": LOCATION_HELP,
        },
        ("part", "reviewed", "skip_unlabelled", "held_out", "epochs", "start", "commercial"),
    ),
    Command(
        "evaluate",
        "score an output against reference chapters or captions",
        settings.EvaluateSettings,
        {"output": LOCATION_HELP, "references": LABELLED_DATA_HELP},
    ),
    Command(
        "caption",
        "describe the events in clips or chapters",
        settings.CaptionSettings,
        {
            "input": "a directory or a manifest of clips, MSVD's or MSR-VTT's annotation file, "
            "or the OUTPUT of `chapter`",
            "output": LOCATION_HELP,
        },
        ("model", "split", "limit"),
    ),
]
