"""The stored formats, declared apart from the classes that the code uses. Names here may be added, never changed."""

import pyarrow as pa

VIDEOS_SCHEMA = pa.schema(
    {
        "video_id": pa.string(),
        "status": pa.string(),
        "error": pa.string(),
        "warning": pa.string(),
        "duration_s": pa.float64(),
        "language": pa.string(),
        "course": pa.string(),
        "platform_id": pa.string(),
        "source": pa.string(),
        "media": pa.string(),
        "slides": pa.string(),
        "slides_offset_s": pa.float64(),
        "captions": pa.string(),
        "input_bytes": pa.int64(),
        "transcript_source": pa.string(),
        "chapter_count": pa.int64(),
        "settings": pa.string(),
        "fingerprint": pa.string(),
        "seconds": pa.struct(dict.fromkeys(("read", "transcribe", "encode", "segment", "title"), pa.float64())),
        "frames_embedded": pa.int64(),
        "transcript_tokens": pa.int64(),
        "llm_tokens_requested": pa.int64(),
        "llm_tokens_computed": pa.int64(),
        "llm_batch_videos": pa.int64(),
        "content_id": pa.string(),
        "input_hash": pa.string(),
        "manifest": pa.string(),
        "is_ignored": pa.bool_(),
        "llm_tokens_sent": pa.int64(),
        "llm_tokens_received": pa.int64(),
        "run_id": pa.string(),
        "finished_at": pa.timestamp("s", "UTC"),
    }
)
#: These columns follow `video_id` and `chapter`.
CHAPTERS_SCHEMA = pa.schema(
    {
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "confidence": pa.float64(),
        "title": pa.string(),
        "draft_title": pa.string(),
        "title_source": pa.string(),
        "builds_on": pa.list_(pa.struct({"chapter": pa.int64(), "support": pa.float64()})),
        "chance_support": pa.float64(),
        "summary": pa.string(),
        "caption": pa.string(),
        "prerequisites": pa.list_(pa.int64()),
        "review_flags": pa.list_(pa.string()),
    }
)
#: These columns follow `video_id` and `sentence`.
TRANSCRIPTS_SCHEMA = pa.schema(
    {"start_s": pa.float64(), "end_s": pa.float64(), "text": pa.string(), "boundary_score": pa.float64()}
)
#: These columns follow `video_id`.
SLIDES_SCHEMA = pa.schema({"start_s": pa.float64(), "end_s": pa.float64(), "heading": pa.string(), "text": pa.string()})
REPORT_FOOTER_KEY = b"causalchapter.video"
FORMAT_FOOTER_KEY = b"causalchapter.format"
FINGERPRINT_FOOTER_KEY = b"causalchapter.fingerprint"

EDIT_KEYS = (
    *("video_id", "chapters", "approved", "duration_s", "input_bytes", "revision", "saved", "format_version"),
    *("content_id", "needs_review", "author"),
)

# The keys of the `settings` column, by the part of a result that depends on them. `model` and `generator` hold
# identities of weights, and `keep` combines two flags. The others have the names of their settings.
MEDIA_KEYS = ("frames", "check_captions", "speech_model")
GRANULARITY_KEYS = ("chapters_per_hour", "min_length")
BOUNDARY_KEYS = (*GRANULARITY_KEYS, "model", "keep")
TITLE_KEYS = (
    *("llm", "generator", "transcript_tokens", "temporal", "language", "summaries", "example_titles"),
    *("context", "support", "title_tokens", "candidates", "rewrite_margin", "top_k", "outline"),
    *("title_case", "max_title_length"),
)
#: The settings that OUTPUT remembers, each with the keys that it decides.
REMEMBERED_SETTINGS: dict[str, tuple[str, ...]] = {
    **{key: (key,) for key in (*MEDIA_KEYS, *GRANULARITY_KEYS, *TITLE_KEYS) if key != "generator"},
    "model": ("model", "generator"),
    "commercial": ("model", "generator"),
    "adapter": ("generator",),
    "llm_url": ("outline",),  # A server may move without changing any result, but naming one turns outlines on.
    "keep_existing": ("keep",),
    "keep_times": ("keep",),
    "glossary": (),
    "slide_text": (),
}
#: The weights that any release has shipped. Replacing one of them with another makes no result stale.
SHIPPED_MODEL_IDENTITIES = frozenset({"837dab4dac816f5a", "ba97fde1b665773c", "f4c5ce1f1f80f62a"})
