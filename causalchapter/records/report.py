"""A video's row in the `videos` dataset. `store/schemas.py` declares the stored columns."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

PENDING = "pending"
DONE = "done"
NO_SPEECH = "no_speech"
FAILED = "failed"
#: A data file whose suffix suggested subtitles, but that holds none. It gets no row.
SKIPPED = "skipped"


@dataclass(frozen=True)
class StageSeconds:
    """A stage that processes a batch divides its time evenly among the videos."""

    read: float = 0.0
    transcribe: float = 0.0
    encode: float = 0.0
    segment: float = 0.0
    title: float = 0.0


@dataclass(frozen=True)
class Report:
    video_id: str
    status: str = PENDING
    error: str | None = None
    warning: str | None = None
    duration_s: float | None = None
    language: str | None = None
    course: str | None = None
    platform_id: str | None = None
    #: The directory or S3 prefix that `media`, `slides` and `captions` are relative to.
    source: str | None = None
    media: str | None = None
    slides: str | None = None
    slides_offset_s: float = 0.0
    captions: str | None = None
    #: The size of the recordings or, without any, of the subtitles.
    input_bytes: int = 0
    #: "captions", "speech", or "captions and speech".
    transcript_source: str | None = None
    chapter_count: int = 0
    #: The models and the other settings that produced the result, as JSON.
    settings: str = "{}"
    fingerprint: str = ""
    seconds: StageSeconds = field(default_factory=StageSeconds)
    frames_embedded: int = 0
    transcript_tokens: int = 0
    llm_tokens_requested: int = 0
    llm_tokens_computed: int = 0
    #: The largest number of videos in an LLM batch that included this one.
    llm_batch_videos: int = 0
    #: See `store/identity.py`. Both are None in a row of the first release, until a run finds its files.
    content_id: str | None = None
    input_hash: str | None = None
    #: The name of the manifest in `source` that listed the lecture.
    manifest: str | None = None
    #: A failure that is not retried until the lecture's files change.
    is_ignored: bool = False
    #: What an LLM server counted in this run. Responses from the cache count nothing.
    llm_tokens_sent: int = 0
    llm_tokens_received: int = 0
    #: The run that produced this outcome, and when it was committed. Both are None in a row of the first release.
    run_id: str | None = None
    finished_at: datetime | None = None

    @property
    def parsed_settings(self) -> dict[str, Any]:
        return json.loads(self.settings)

    @property
    def primary_filename(self) -> str | None:
        return self.media or self.captions
