"""Every setting that a user can give, with its help text and bounds.

These are plain dataclasses, so that model code can take them and needs no validation library. The jobs
validate them with pydantic, which reads each field's metadata, and derive the command line from them.
"""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
#: The probability that a boundary needs. The best threshold for F1 is about half the F1 that results.
BOUNDARY_THRESHOLD = 0.21
REVIEW_PORT = 8760


def setting(default: Any, description: str, **bounds: float) -> Any:
    return field(default=default, metadata={"description": description, **bounds})


def extract_config[T](settings: object, config_class: type[T]) -> T:
    """Copies the fields of `config_class` from a job's `settings`."""
    names = [config_field.name for config_field in fields(config_class)]  # type: ignore[arg-type]
    return config_class(**{name: getattr(settings, name) for name in names})


@dataclass(frozen=True, kw_only=True)
class SpeechConfig:
    speech_model: str | None = setting(None, "the Whisper model for lectures without captions (default: by hardware)")
    check_captions: bool = setting(True, "transcribe audio samples to verify that the captions match")
    glossary: str | None = setting(None, "a text file of names and terms to spell correctly, one on each line")


@dataclass(frozen=True, kw_only=True)
class TimeoutConfig:
    time_limit: float = setting(1800.0, "a stage's timeout, in seconds per hour or GB of a lecture", gt=0)


@dataclass(frozen=True, kw_only=True)
class IngestConfig(SpeechConfig):
    frames: Literal["key", "1fps", "none"] = setting(
        "key", "which frames to decode: changed keyframes, one per second, or none"
    )
    slide_text: bool = setting(True, "in `chapter`, read the text of slides, for titles, speech recognition and search")


@dataclass(frozen=True, kw_only=True)
class TranscriptSettings(SpeechConfig):
    language: str | None = setting(None, "the language to read, if there are captions in several")


@dataclass(frozen=True, kw_only=True)
class LicensingConfig:
    commercial: bool = setting(False, "use no non-commercial weights, such as the shipped ones")


@dataclass(frozen=True, kw_only=True)
class WeightsConfig(LicensingConfig):
    model: str | None = setting(None, "a trained model directory, or 'untrained' (default: the shipped models)")
    adapter: bool = setting(True, "use the trained title generator; --no-adapter uses the LLM as published")


@dataclass(frozen=True, kw_only=True)
class ExistingChaptersConfig:
    keep_existing: bool = setting(False, "keep the chapters that a lecture has, and fill in what is missing")
    keep_times: bool = setting(False, "keep the times of the chapters that a lecture has, and write new titles")


@dataclass(frozen=True, kw_only=True)
class SegmentationConfig:
    chapters_per_hour: float | None = setting(
        None, "a fixed number of chapters for each hour (default: chosen for each video)", gt=0, le=3600
    )
    min_length: float = setting(30.0, "the minimum chapter length, in seconds", gt=0, le=86400)


@dataclass(frozen=True, kw_only=True)
class PromptConfig:
    llm: str | None = setting(
        None,
        "the chat model that writes titles: a hub name, a directory, or its name at --llm-url (default: by hardware)",
    )
    transcript_tokens: int | None = setting(
        None, "the most tokens of a chapter's transcript that the LLM reads (default: by hardware)", ge=32
    )
    temporal: bool = setting(True, "give the LLM each chapter's time, and its temporal soft token")


@dataclass(frozen=True, kw_only=True)
class TitlingConfig(PromptConfig):
    titles: bool = setting(True, "write titles; --no-titles finds boundaries only")
    llm_url: str | None = setting(
        None, "an OpenAI-compatible server that serves --llm, such as http://localhost:8000/v1"
    )
    outline: bool | None = setting(
        None, "let the LLM read the whole lecture and choose its chapters (default: only with --llm-url)"
    )
    language: str | None = setting(None, "the titles' language, such as de (default: each lecture's own)")
    summaries: bool = setting(False, "also summarise each chapter in a sentence or two")
    example_titles: list[str] | None = setting(
        None, "titles in your house style, which the LLM is shown as examples", max_length=8
    )
    title_case: Literal["sentence", "title"] | None = setting(
        None, "the capitalisation of titles (default: that of --example-titles; else title, in English)"
    )
    max_title_length: int | None = setting(None, "the maximum title length, in characters", ge=10, le=500)
    context: Literal["csse", "previous", "similarity", "llm", "none"] = setting(
        "csse", "how earlier chapters are chosen for pass 2; none keeps the drafts"
    )
    support: Literal["kl", "embedding", "overlap"] = setting("kl", "how CSSE measures a change in the output")
    title_tokens: int = setting(32, "the maximum title length, in tokens", ge=4, le=128)
    candidates: int = setting(10, "the number of earlier chapters that are scored", ge=1, le=32)
    rewrite_margin: float = setting(2.0, "with an adapter, the nats by which pass 2 must prefer a new title", ge=0)
    top_k: int = setting(5, "the number of earlier chapters in the prompt of pass 2", ge=1, le=32)


@dataclass(frozen=True, kw_only=True)
class ClusterConfig:
    address: str | None = setting(None, "a Ray cluster to use (default: RAY_ADDRESS, else a private Ray)")
    gpus: int | None = setting(None, "the maximum number of GPUs (default: all that the cluster has)", ge=0)


@dataclass(frozen=True, kw_only=True)
class PrecisionConfig:
    dtype: Literal["bfloat16", "float16", "float32"] | None = setting(
        None, "the LLM's precision (default: the hardware's fastest)"
    )
    quantization: Literal["nf4", "fp8", "int8"] | None = setting(
        None, "store the LLM's weights in 4 bits (nf4), or compute in 8 bits on a GPU (fp8) or an x86 CPU (int8)"
    )


@dataclass(frozen=True, kw_only=True)
class EngineConfig(PrecisionConfig):
    """How the LLM is run. Changing these settings makes no result stale."""

    engine: Literal["vllm", "transformers"] | None = setting(
        None, "the inference engine (default: vllm on a GPU, if it is installed)"
    )
    batch_videos: int | None = setting(None, "videos per titling batch (default: 32 on a GPU, else 2)", ge=1)
    engine_args: dict[str, Any] | None = setting(None, "additional arguments for the engine, as JSON")


@dataclass(frozen=True, kw_only=True)
class JobConfig(ClusterConfig, EngineConfig, TimeoutConfig):
    limit: int | None = setting(None, "process at most this many of the remaining lectures", ge=1)
    prune: bool = setting(False, "delete the results of lectures that were removed from the input")
    prune_empty: bool = setting(False, "prune, and also delete the results of directories that are now empty")
    ignore_failures: bool = setting(False, "stop retrying the lectures that have failed, until their files change")
    recompute: bool = setting(False, "process finished lectures again, with the current models; edits are kept")


@dataclass(frozen=True, kw_only=True)
class ChapterSettings(
    JobConfig, TitlingConfig, SegmentationConfig, ExistingChaptersConfig, WeightsConfig, IngestConfig
):
    llm_concurrency: int = setting(8, "the maximum number of concurrent requests to an LLM server", ge=1, le=1024)
    reset: list[str] | None = setting(None, "reset these remembered settings to their defaults")
    dry_run: bool = setting(False, "list what would be done with each file, and stop")
    write_manifest: str | None = setting(None, "with --dry-run, write the lectures found to a .csv, .jsonl or .parquet")


@dataclass(frozen=True, kw_only=True)
class SplitConfig:
    split: Literal["train", "val", "test"] | None = setting(None, "use only this split of a clip dataset")


@dataclass(frozen=True, kw_only=True)
class CaptionSettings(JobConfig, SplitConfig):
    model: str | None = setting(None, "a model directory from `train --part captioner`")


@dataclass(frozen=True, kw_only=True)
class CourseFilterConfig:
    course: str | None = setting(None, "only this course and its subdirectories")


@dataclass(frozen=True, kw_only=True)
class ExportSettings(CourseFilterConfig):
    format: Literal[
        "webvtt",
        "youtube",
        "ffmetadata",
        "podcast",
        "peertube",
        "kaltura",
        "json",
        "csv",
        "embed",
        "captions",
        "panopto",
        "opencast",
        "kaltura-bulk",
        "csv-bulk",
        "markdown",
        "html",
        "site",
    ] = setting(
        "webvtt",
        "the export format; site is a static website, markdown and html are tables of contents, "
        "embed copies each recording, and captions are those of recognised speech",
    )
    approved: bool = setting(False, "only the lectures that were approved in `review`")
    link_url: str | None = setting(
        None,
        "where markdown, html and site link to: the URL of an exported site, "
        "or a URL template with {platform_id} or {video_id}, and {seconds}",
    )
    site_title: str = setting("Lectures", "the name at the top of each page of a site")
    recordings: bool = setting(True, "copy the recordings into a site; --no-recordings publishes only text")


@dataclass(frozen=True, kw_only=True)
class SearchSettings(CourseFilterConfig):
    limit: int = setting(10, "the maximum number of chapters to list", ge=1, le=200)
    offset: int = setting(0, "skip this many chapters, for the next page of results", ge=0)
    meaning: bool = setting(True, "use semantic search too; --no-meaning matches only words, and loads no model")
    wait: bool = setting(False, "finish indexing and embedding before the answer, however long that takes")


@dataclass(frozen=True, kw_only=True)
class ReviewSettings(WeightsConfig):
    host: str | None = setting(
        None, "serve colleagues on this address, each through a link from `reviewers` (default: only your own account)"
    )
    port: int | None = setting(
        None, f"0 selects a free port (default: {REVIEW_PORT}, or a free port if that is in use)", ge=0, le=65535
    )
    llm: str | None = setting(None, "the chat model that suggests titles, on the CPU (default: as for `chapter` there)")


@dataclass(frozen=True, kw_only=True)
class ReviewersSettings:
    add: str | None = setting(None, "print a new link for the colleague with this name; it replaces their earlier one")
    revoke: str | None = setting(None, "revoke the link of the colleague with this name")
    url: str | None = setting(
        None, "the address in a new link, such as a proxy's (default: that of the last `review --host`)"
    )


@dataclass(frozen=True, kw_only=True)
class LabelConfig:
    skip_unlabelled: bool = setting(False, "skip lectures that have no labels, instead of stopping")
    seed: int = setting(0, "the random seed", ge=0)


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(SplitConfig, LabelConfig):
    picture: str | None = setting(None, "the path of the timeline SVG (default: OUTPUT/_evaluation/chapters.svg)")
    compare: str | None = setting(None, "another OUTPUT of the same lectures, to compare this one with")
    judge: str | None = setting(None, "a chat model that rates each title against the reference")


@dataclass(frozen=True, kw_only=True)
class ArchitectureConfig:
    """An unset field keeps the initial model's value."""

    text_model: str | None = setting(None, "from scratch, the BERT-like text encoder (default: multilingual MiniLM)")
    layers: int | None = setting(None, "from scratch, how many of its layers to keep (default: 6)", ge=1)
    modalities: Literal["text", "frames", "both"] | None = setting(
        None, "the model's inputs (default: both, if there are videos)"
    )
    cue: Literal["lcds", "similarity", "contrastive", "none"] | None = setting(
        None, "LCDS, one of the paper's two alternatives, or nothing (default: lcds)"
    )
    window: int | None = setting(None, "the cue's window W, in units (default: 5)", ge=1, le=32)
    short_threshold: float | None = setting(
        None, f"the probability that a boundary needs in a short video (from scratch: {BOUNDARY_THRESHOLD})", gt=0, lt=1
    )


@dataclass(frozen=True, kw_only=True)
class AdapterConfig:
    """An unset field keeps the initial generator's value."""

    rank: int | None = setting(None, "LoRA's rank (default: 16)", ge=1, le=256)
    alpha: int | None = setting(None, "LoRA's alpha (default: 32)", ge=1)
    lora_layers: int | None = setting(None, "how many of the LLM's top layers get LoRA (default: all)", ge=1)
    visual_tokens: int | None = setting(None, "soft tokens for a chapter's frames (default: 4)", ge=0, le=64)
    visual_encoder: Literal["pooled", "ctrm"] | None = setting(
        None, "the visual tokens' encoder: mean pooling, or CTRM (default: pooled for titles, ctrm for captions)"
    )
    ctrm_parts: Literal["both", "cde", "trl", "none"] | None = setting(
        None, "which of CTRM's two modules to use (default: both)"
    )
    ctrm_mask: Literal["none", "later"] | None = setting(
        None, "the frames that the CDE's attention masks (default: none, as in the paper)"
    )


@dataclass(frozen=True, kw_only=True)
class CaptionScheduleConfig:
    """A captioner's three stages. Fine-tuning gets the steps between pre-training and alignment."""

    pretraining: float = setting(0.4, "the fraction of a captioner's steps for pre-training", ge=0, le=1)
    alignment: float = setting(0.2, "the fraction of a captioner's steps for contrastive alignment", ge=0, le=1)
    causal_weight: float = setting(0.5, "the weight of a captioner's causal loss", ge=0, le=100)
    temporal_weight: float = setting(0.5, "the weight of a captioner's temporal loss", ge=0, le=100)


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    epochs: float = setting(3.0, "passes over the lectures or clips", gt=0, le=1000)
    learning_rate: float = setting(
        1.5e-4, "the peak learning rate of the text encoder, or of a captioner's CTRM", gt=0, lt=1
    )
    freeze_encoder: bool | None = setting(
        None, "train only the segmenter's head (default: when fine-tuning on fewer than 200 lectures)"
    )
    adapter_learning_rate: float = setting(4e-4, "LoRA's peak learning rate", gt=0, lt=1)
    chapters_per_lecture: int | None = setting(None, "titles sampled from a lecture in one step (default: all)", ge=1)
    shortest_transcript: int | None = setting(
        None, "shorten transcripts to random lengths of at least this many tokens (default: a fixed length)", ge=32
    )
    batch_lectures: int = setting(2, "lectures or clips in a step, over all workers", ge=1)
    repeat: dict[str, int] | None = setting(None, 'repetitions per epoch, by id prefix, as JSON: {"physics/": 3}')


@dataclass(frozen=True, kw_only=True)
class TrainSettings(
    ClusterConfig,
    TimeoutConfig,
    IngestConfig,
    LabelConfig,
    OptimizerConfig,
    CaptionScheduleConfig,
    PrecisionConfig,
    AdapterConfig,
    PromptConfig,
    ArchitectureConfig,
    LicensingConfig,
):
    part: Literal["segmenter", "generator", "both", "captioner"] = setting(
        "segmenter", "what to train: boundaries, titles, both together, or captions for clips"
    )
    preset: Literal["paper"] | None = setting(None, "use the paper's values for the unset settings")
    start: str | None = setting(None, "'shipped', 'scratch' or a model directory (default: shipped)")
    held_out: float = setting(
        0.2, "the fraction of lectures held out for the verdict; 0 also disables early stopping", ge=0, lt=1
    )
    reviewed: bool = setting(False, "if DATA is an OUTPUT, train only on edited or approved lectures")
    workers: int = setting(1, "training processes, each with a GPU if the cluster has any", ge=1)
    licence: str | None = setting(None, "recorded in the model (default: the initial model's)")
    checkpoint_seconds: float = setting(120.0, "the interval between checkpoints", ge=0)


#: For a captioner, these override the defaults above.
CAPTIONER_DEFAULTS: dict[str, Any] = {
    "batch_lectures": 16,
    "epochs": 10,
    "learning_rate": 1e-3,
    "adapter_learning_rate": 1e-4,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "part": "both",
        "llm": "Qwen/Qwen2.5-7B-Instruct",
        "rank": 32,
        "alpha": 64,
        "transcript_tokens": 7360,  # With the rest of the prompt, at most 8,192 tokens.
        "adapter_learning_rate": 5e-5,
        "batch_lectures": 1,
        "frames": "1fps",
        "freeze_encoder": False,
    }
}
