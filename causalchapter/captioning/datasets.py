"""Clip datasets and their annotations: MSR-VTT, MSVD, a manifest, or a directory without annotations."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from causalchapter.errors import InputError, prefix_errors, raise_if_errors
from causalchapter.ingest.archive import filenames, manifest
from causalchapter.ingest.archive.archive import Archive
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.records.examples import ClipAnnotation
from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.store.filesystem import FileSystem, read_if_present
from causalchapter.store.locations import open_parent, read_text_file
from causalchapter.text.decoding import decode_lines
from causalchapter.text.parsers import normalize_column_name, parse_json

#: The canonical name of each accepted manifest column.
COLUMN_ALIASES = {
    **{name: column for name, column in manifest.COLUMN_ALIASES.items() if column in ("video_id", "media")},
    **dict.fromkeys(("caption", "captions", "description", "sentence"), "caption"),
    **{name: name for name in ("cause", "effect", "split")},
    "clip": "media",
}
SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "validate", "validation", "valid", "dev"), "val"),
    "test": "test",
}

#: By video id.
Annotations = dict[str, ClipAnnotation]


@dataclass(frozen=True)
class ClipDataset:
    archive: Archive
    annotations: Annotations

    def select_splits(self, *splits: str | None) -> "ClipDataset":
        clips = [clip for clip in self.archive.lectures if self.annotations[clip.video_id].split in splits]
        if not clips:
            raise InputError(f"no clip is in the split {splits[0]}; MSVD needs its {splits[0]}_list.txt")
        annotations = {clip.video_id: self.annotations[clip.video_id] for clip in clips}
        return ClipDataset(replace(self.archive, lectures=clips), annotations)

    def select_captioned(self, skip_unlabeled: bool) -> "ClipDataset":
        """A clip without a caption is dropped if `skip_unlabeled`, and is an InputError otherwise."""
        annotations = {video_id: annotation for video_id, annotation in self.annotations.items() if annotation.captions}
        if not annotations:
            raise InputError(
                "no clip has a caption; name a manifest with a caption column, or MSVD's or MSR-VTT's file"
            )
        if not skip_unlabeled:
            unlabeled_ids = sorted(self.annotations.keys() - annotations.keys())
            raise_if_errors(
                [f"{video_id}: has no caption; add one, or pass --skip-unlabelled" for video_id in unlabeled_ids]
            )
        clips = [clip for clip in self.archive.lectures if clip.video_id in annotations]
        return ClipDataset(replace(self.archive, lectures=clips), annotations)


def load_clip_dataset(uri: str, split: str | None = None) -> ClipDataset:
    """`uri` is an annotation file, or any input that `scan_archive` accepts."""
    dataset = _load_annotated_clips(uri) or _scan_unannotated_clips(uri)
    if not dataset.annotations:
        raise InputError(f"{uri}: holds no clips")
    return dataset.select_splits(split) if split else dataset


def _load_annotated_clips(uri: str) -> ClipDataset | None:
    """Return None if `uri` is not an existing file with the suffix of an annotation file."""
    if filenames.get_suffix(uri) not in (*manifest.SUFFIXES, ".json", ".txt"):
        return None
    filesystem, name = open_parent(uri)
    entry = next((entry for entry in filesystem.list(recursive=False) if entry.name == name), None)
    if entry is None:
        return None
    with prefix_errors(name):
        clips, annotations = _read_annotation_file(filesystem, entry)
    clips.sort(key=lambda clip: clip.video_id)
    return ClipDataset(Archive(filesystem, clips, is_complete=False), annotations)


def _scan_unannotated_clips(uri: str) -> ClipDataset:
    archive = scan_archive(uri)
    clips = [clip for clip in archive.lectures if clip.media or clip.error]
    return ClipDataset(replace(archive, lectures=clips), {clip.video_id: ClipAnnotation() for clip in clips})


def _read_annotation_file(filesystem: FileSystem, entry: FileEntry) -> tuple[list[LectureFiles], Annotations]:
    suffix = filenames.get_suffix(entry.name)
    if suffix == ".json":
        annotations = _parse_msr_vtt(parse_json(decode_lines(read_text_file(filesystem, entry))))
        return _find_clips(filesystem, annotations, aliases={}), annotations
    if suffix == ".txt":
        return _load_msvd(filesystem, _parse_keyed_lines(read_text_file(filesystem, entry)))
    rows = manifest.read_rows(
        filesystem, entry, lambda header: "videoid" in header or "media" in map(COLUMN_ALIASES.get, header)
    )
    if rows is None:
        raise InputError("expected a header that names the column of clips, such as: media, caption, cause, effect")
    if rows and "videoid" in rows[0][1]:
        return _load_msvd(filesystem, _parse_msvd_corpus(row for _, row in rows))
    manifest.check_columns(rows, COLUMN_ALIASES)
    normalized_rows = [(location, manifest.normalize_row(row, COLUMN_ALIASES)) for location, row in rows]
    return _load_manifest(filesystem, normalized_rows)


def _load_manifest(
    filesystem: FileSystem, rows: list[tuple[str, manifest.Row]]
) -> tuple[list[LectureFiles], Annotations]:
    """A clip may have several rows, whose annotations are merged."""
    paths_by_id: dict[str, str] = {}
    annotations: Annotations = defaultdict(ClipAnnotation)
    for location, row in rows:
        with prefix_errors(location):
            path = next(iter(manifest.get_cell_paths(row, "media")), None)
            if not path:
                raise InputError("names no clip")
            video_id = str(row.get("video_id", manifest.derive_video_id(path)))
            first_path = paths_by_id.setdefault(video_id, path)
            if first_path != path:
                raise InputError(f"{video_id} is also the id of {first_path}; give each an id")
            _merge_row(annotations[video_id], row, video_id)
    entries = manifest.list_entries(filesystem, paths_by_id.values())
    clips = [_build_clip(video_id, entries.get(path), path) for video_id, path in paths_by_id.items()]
    return clips, dict(annotations)


def _merge_row(annotation: ClipAnnotation, row: manifest.Row, video_id: str) -> None:
    causes = _get_cell_texts(row, "cause")
    effects = _get_cell_texts(row, "effect")
    if len(causes) != len(effects):
        raise InputError(f"each cause needs an effect: causes={causes}, effects={effects}")
    annotation.captions += _get_cell_texts(row, "caption")
    annotation.causes += zip(causes, effects, strict=True)
    if "split" in row:
        split = _parse_split(row["split"])
        if annotation.split not in (None, split):
            raise InputError(f"{video_id} is in two splits: {annotation.split} and {split}")
        annotation.split = split


def _get_cell_texts(row: manifest.Row, column: str) -> list[str]:
    """Return the non-empty texts of a cell, which holds one value or a list, with whitespace collapsed."""
    cell = row.get(column, [])
    values = cell if isinstance(cell, list) else [cell]
    texts = (" ".join(str(value).split()) for value in values)
    return [text for text in texts if text]


def _parse_split(name: Any) -> str:
    split = SPLIT_ALIASES.get(normalize_column_name(str(name)))
    if split is None:
        raise InputError(f"split {name!r}: expected train, val or test")
    return split


def _parse_msr_vtt(document: Any) -> Annotations:
    try:
        annotations = {
            video["video_id"]: ClipAnnotation(split=_parse_split(video["split"])) for video in document["videos"]
        }
        for sentence in document.get("sentences", []):
            annotations[sentence["video_id"]].captions += _get_cell_texts(sentence, "caption")
    except (TypeError, KeyError) as error:
        raise InputError(f"not in the layout of MSR-VTT's videodatainfo.json: {error!r}") from error
    return annotations


def _parse_msvd_corpus(rows: Iterable[manifest.Row]) -> Iterator[tuple[str, str]]:
    """Yield the video id and the caption of each English row of MSVD's CSV file."""
    for row in rows:
        if row.get("language") == "English" and row.get("description"):
            yield f"{row['videoid']}_{row.get('start')}_{row.get('end')}", row["description"]


def _load_msvd(filesystem: FileSystem, captions: Iterable[tuple[str, str]]) -> tuple[list[LectureFiles], Annotations]:
    """`captions` has (video id, caption) pairs. The splits and the clips' aliases are in sibling files."""
    annotations: Annotations = defaultdict(ClipAnnotation)
    for video_id, caption in captions:
        annotation = annotations[video_id]  # An empty caption still registers the clip.
        if caption:
            annotation.captions.append(caption)
    aliases = dict(_parse_keyed_lines(read_if_present(filesystem, "youtube_mapping.txt")))
    ids_by_alias = {alias: video_id for video_id, alias in aliases.items()}
    for split in ("train", "val", "test"):
        for name, _ in _parse_keyed_lines(read_if_present(filesystem, f"{split}_list.txt")):
            video_id = name if name in annotations else ids_by_alias.get(name, name)
            annotations[video_id].split = split
    return _find_clips(filesystem, annotations, aliases), dict(annotations)


def _parse_keyed_lines(data: bytes | None) -> Iterator[tuple[str, str]]:
    """Yield the first word and the remainder of each line, except blank lines and comments."""
    if not data:
        return
    for line in decode_lines(data):
        words = line.split()
        if words and not words[0].startswith("#"):
            yield words[0], " ".join(words[1:])


def _find_clips(filesystem: FileSystem, video_ids: Iterable[str], aliases: dict[str, str]) -> list[LectureFiles]:
    """Search `filesystem` recursively for the video file whose stem is each id, or else its alias."""
    entries_by_stem = {
        posixpath.splitext(posixpath.basename(entry.name))[0]: entry
        for entry in filesystem.list()
        if filenames.get_suffix(entry.name) in filenames.VIDEO_SUFFIXES
    }
    clips = []
    for video_id in video_ids:
        entry = entries_by_stem.get(video_id) or entries_by_stem.get(aliases.get(video_id, ""))
        clips.append(_build_clip(video_id, entry, video_id))
    return clips


def _build_clip(video_id: str, entry: FileEntry | None, name: str) -> LectureFiles:
    return LectureFiles(video_id, entry, error=None if entry else f"{name}: no such clip")
