"""Judged similarity (section C.3): a chat model rates each title against the reference, from 0 to 100."""

from collections.abc import Sequence
from itertools import batched

from transformers import AutoTokenizer

from causalchapter.llm.chat import ChatFormat
from causalchapter.llm.engine import Prefix, Prompt
from causalchapter.llm.loading import load_engine
from causalchapter.metrics.coco import ScoringItem
from causalchapter.settings import EngineConfig

INSTRUCTIONS = (
    "You compare two titles for one chapter of a lecture. Rate from 0 to 9 how well the candidate names the "
    "reference's topic, and whether it is as specific: 0 for another topic, 9 for the same meaning."
)
#: Without examples of the scale, small models give every title the same rating.
FEW_SHOT_EXAMPLES = (
    ("Newton's Second Law", "The Fall of Rome", 0),
    ("Causes of the Civil War", "Why the Civil War Began", 9),
    ("Supply and Demand", "How Cells Divide", 0),
    ("Sorting with Quicksort", "Algorithms", 4),
)
MAX_TITLE_TOKENS = 64
CONTEXT_LENGTH = 512
#: The judge uses one more KV cache slot for each ITEMS_PER_SLOT items, up to MAX_SLOT_COUNT.
ITEMS_PER_SLOT = 64
MAX_SLOT_COUNT = 16


class TitleJudge:
    """The rating is the expectation over the ten digit tokens, so it needs no parsing and cannot be refused."""

    def __init__(self, llm: str) -> None:
        self.chat = ChatFormat(AutoTokenizer.from_pretrained(llm), INSTRUCTIONS)
        self.engine = load_engine(llm, EngineConfig(engine="transformers"), CONTEXT_LENGTH)

    def __call__(self, items: Sequence[ScoringItem]) -> list[float]:
        """Return a rating in 0..1 for each item. An empty title is rated 0."""
        examples_text = "".join(
            f"{self._format_pair(reference, title)}Score: {score}\n\n" for reference, title, score in FEW_SHOT_EXAMPLES
        )
        # Each slot computes the instructions once, and reuses them for one item of every batch.
        slot_count = min(1 + len(items) // ITEMS_PER_SLOT, MAX_SLOT_COUNT)
        prefixes = [Prefix(self.chat.header_ids + self.chat.encode(examples_text)) for _ in range(slot_count)]
        self.engine.reserve_prefixes(dict.fromkeys(prefixes, CONTEXT_LENGTH))
        ratings = []
        for batch in batched(items, slot_count):
            prompts = [
                Prompt(prefix, self.chat.encode_request(self._format_pair(references[0], title), "Score: "))
                for prefix, (title, references) in zip(prefixes, batch, strict=False)
            ]
            distributions = self.engine.compute_distributions(prompts, [[0]] * len(batch))
            for distribution, (title, _) in zip(distributions, batch, strict=True):
                ratings.append(self.chat.compute_rating(distribution[0]) if title else 0.0)
        return ratings

    def _format_pair(self, reference: str, title: str) -> str:
        return f'Reference: "{self._truncate_title(reference)}"\nCandidate: "{self._truncate_title(title)}"\n'

    def _truncate_title(self, title: str) -> str:
        return self.chat.truncate_text(" ".join(title.split()), MAX_TITLE_TOKENS)
