"""Matches the ids of labelled lectures to those of an OUTPUT, when the two have different root directories."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile

from causalchapter.errors import InputError


@dataclass(frozen=True)
class IdMapping:
    """Replaces `reference_prefix` with `output_prefix`. Each is empty or ends in a slash, and at least one is empty."""

    reference_prefix: str = ""
    output_prefix: str = ""

    def convert_id(self, reference_id: str) -> str | None:
        """Returns None for a lecture outside the directory that OUTPUT was made from."""
        if not reference_id.startswith(self.reference_prefix):
            return None
        return self.output_prefix + reference_id.removeprefix(self.reference_prefix)


def find_id_mapping(reference_uri: str, reference_ids: Collection[str], sources_by_id: Mapping[str, str]) -> IdMapping:
    """`sources_by_id` has the input directory of each lecture in OUTPUT.

    Courses often share filenames, so agreeing directory names rank above the number of matching ids.
    """
    match_counts = Counter[IdMapping]()
    agreement_depths = Counter[IdMapping]()
    for mapping, output_id in _iterate_candidates(reference_ids, sources_by_id):
        source_uri = sources_by_id[output_id]
        depth = _count_common_trailing_names(
            f"{reference_uri}/{mapping.reference_prefix}", f"{source_uri}/{mapping.output_prefix}"
        )
        # Within one directory tree, a directory of another name is another course.
        if depth or mapping == IdMapping() or not _are_nested(reference_uri, source_uri):
            match_counts[mapping] += 1
            agreement_depths[mapping] = max(agreement_depths[mapping], depth)

    ranks = {
        mapping: (agreement_depths[mapping], count, mapping == IdMapping()) for mapping, count in match_counts.items()
    }
    best_rank = max(ranks.values(), default=None)
    best_mappings = [mapping for mapping, rank in ranks.items() if rank == best_rank]
    if len(best_mappings) > 1:
        prefixes = ", ".join(sorted(mapping.reference_prefix or mapping.output_prefix for mapping in best_mappings))
        raise InputError(
            f"the ids in {reference_uri} match equally well under several directories ({prefixes}); "
            "give the labels' directory the name of its course"
        )
    return best_mappings[0] if best_mappings else IdMapping()


def _iterate_candidates(reference_ids: Collection[str], output_ids: Collection[str]) -> Iterator[tuple[IdMapping, str]]:
    """Yields a mapping and the id in OUTPUT wherever one id is a suffix of another."""
    for output_id in output_ids:
        for prefix, suffix in _iterate_splits(output_id):
            if suffix in reference_ids:
                yield IdMapping(output_prefix=prefix), output_id
    for reference_id in reference_ids:
        for prefix, suffix in _iterate_splits(reference_id):
            if prefix and suffix in output_ids:
                yield IdMapping(reference_prefix=prefix), suffix


def _iterate_splits(video_id: str) -> Iterator[tuple[str, str]]:
    names = video_id.split("/")
    for index in range(len(names)):
        suffix = "/".join(names[index:])
        yield video_id.removesuffix(suffix), suffix


def _count_common_trailing_names(*directories: str) -> int:
    names_by_depth = zip(*(reversed(directory.rstrip("/").split("/")) for directory in directories), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, names_by_depth)))


def _are_nested(uri: str, other_uri: str) -> bool:
    return f"{uri}/".startswith(f"{other_uri}/") or f"{other_uri}/".startswith(f"{uri}/")
