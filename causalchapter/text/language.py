"""Language detection."""

import re
from functools import cache
from types import ModuleType

#: Scripts without spaces between words: Thai, Lao, Han and kana.
UNSPACED_SCRIPT_PATTERN = re.compile("[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
MAX_SAMPLE_PASSAGES = 100
MAX_SAMPLE_CHARACTERS = 20_000


@cache
def _load_detector() -> ModuleType:
    import py3langid  # Imported lazily: the model code must be importable with only PyTorch and transformers.

    # Exclude languages without an ISO 639-1 code, such as Wu, a close relative of Chinese. No later stage uses them.
    py3langid.set_languages([code for code, _ in py3langid.rank("any text") if len(code) == 2])
    return py3langid


def get_primary_subtag(tag: str | None) -> str | None:
    """Returns "pt" for "pt-BR"."""
    return tag and re.split("[-_]", tag)[0].lower()


def score_languages(text: str) -> dict[str, float]:
    """Returns the log-likelihood of `text` in each language, by ISO 639-1 code."""
    return dict(_load_detector().rank(text))


def detect_language(passages: list[str]) -> str:
    """Samples `passages` evenly, because the opening is often in another language."""
    stride = 1 + len(passages) // MAX_SAMPLE_PASSAGES
    sample = " ".join(passages[::stride])[:MAX_SAMPLE_CHARACTERS]
    scores = score_languages(sample.lower())
    return max(scores, key=scores.__getitem__)
