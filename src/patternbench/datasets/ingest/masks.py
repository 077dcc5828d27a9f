"""Finding images that are not samples: segmentation masks and unlabelled directories."""

import os
import re
from collections import Counter, defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np
from pathspec import GitIgnoreSpec
from PIL import Image

from patternbench.datasets.ingest.ambiguity import create_ambiguity_error
from patternbench.datasets.ingest.directories import Location
from patternbench.datasets.ingest.file_names import get_stem
from patternbench.datasets.ingest.manifest import Entry
from patternbench.datasets.ingest.names import (
    FILLER_WORDS,
    find_directory_splits,
    is_filler_name,
    is_unlabelled_name,
    parse_split_name,
    tokenize_name,
)

_MASK_DIRECTORY = re.compile(
    r"(masks?|labels?|gt)|ground ?truths?|annotations?|trimaps?|segmentations?( class| object| masks?)?"
)
_MASK_WORD = "(?:mask|gt|seg|segmentation|label|trimap)"
_MASK_AFFIX = re.compile(rf"[._ -]{_MASK_WORD}(?:[_-]?\d+)?$|^{_MASK_WORD}[_-]", re.IGNORECASE)
_MIN_MASK_FLATNESS = 0.9
_MAX_PHOTO_FLATNESS = 0.75
_MASK_MARKER = re.compile(r"mask|label|truth|anno|trimap|binary|seg|(?<![a-z])gt(?![a-z])", re.IGNORECASE)


def create_path_pattern(path: str) -> str:
    """Return the gitignore pattern that matches only ``path``."""
    return "/" + re.sub(r"([\\*?\[\]])", r"\\\1", path)


@lru_cache(4096)
def match_mask_directory(name: str) -> re.Match[str] | None:
    """Match a name for a directory of masks. Group 1 is set if it could also be a class, such as face masks."""
    words = [word for word in tokenize_name(name) if word not in FILLER_WORDS and not parse_split_name(word)]
    return _MASK_DIRECTORY.fullmatch(" ".join(words))


def detect_skipped_directories(images: list[str]) -> dict[str, str]:
    """Return an ``exclude`` pattern, with its reason, for each directory of masks or of unlabelled images."""
    stems: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))  # by parent, then by child
    for image in images:
        names = [*image.split("/")[:-1], ""]
        stem = _MASK_AFFIX.sub("", get_stem(image))
        for depth, name in enumerate(names):
            stems["".join(f"{parent}/" for parent in names[:depth])][name].add(stem)
    reasons = {}
    for parent, children in stems.items():
        for name in children if len(children) > 1 else ():
            if is_unlabelled_name(name):
                reasons[create_path_pattern(f"{parent}{name}/")] = "unlabelled images"
            elif (match := match_mask_directory(name)) and (not match[1] or _are_mask_stems(name, children)):
                reasons[create_path_pattern(f"{parent}{name}/")] = "masks"
    return reasons


def _are_mask_stems(name: str, stems_by_directory: dict[str, set[str]]) -> bool:
    siblings = {other: stems for other, stems in stems_by_directory.items() if other != name}
    if any(is_filler_name(other) or parse_split_name(other) for other in siblings):
        return True
    all_stems = set().union(*siblings.values())
    are_unique = len(all_stems) == sum(map(len, siblings.values()))  # classes that each count from 1 are not
    has_opposite = any("mask" in other.casefold() for other in siblings)
    return (
        are_unique
        and not has_opposite
        and 2 * len(stems_by_directory[name] & all_stems) > len(stems_by_directory[name])
    )


def find_affixed_masks(images: list[str]) -> dict[str, str]:
    """Return each image such as ``a_mask.png`` beside ``a.jpg``, with a pattern for its stem, such as ``*_mask``."""
    stems = {image.rpartition(".")[0] for image in images}
    patterns = {}
    for image in images:
        stem = get_stem(image)
        match = _MASK_AFFIX.search(stem)
        if match and image[: image.rfind("/") + 1] + _MASK_AFFIX.sub("", stem) in stems:
            patterns[image] = f"*{match[0]}" if match.start() else f"{match[0]}*"
    return patterns


def detect_mask_files(root: Path, images: list[str], uses_all_files: bool) -> list[str]:
    """Return ``exclude`` patterns for the masks among ``images``. Raise `InputError` for other files of one stem."""
    images_by_stem = defaultdict(list)
    for image in images:
        images_by_stem[image.rpartition(".")[0]].append(image)
    masks_by_pattern = defaultdict(list)
    for image, affix in find_affixed_masks(images).items():
        masks_by_pattern[re.sub(r"\d+", "*", affix) + Path(image).suffix].append(image)

    twins_by_suffix = defaultdict(list)
    for twins in images_by_stem.values():
        for image in twins if len(twins) > 1 and not uses_all_files else ():
            twins_by_suffix[f"*{Path(image).suffix}"].append(image)
    mask_suffixes = [
        suffix for suffix, paths in twins_by_suffix.items() if _measure_flatness(root, paths) > _MIN_MASK_FLATNESS
    ]
    if len(mask_suffixes) == 1 and len(twins_by_suffix) == 2 and "jp" not in mask_suffixes[0].lower():
        masks_by_pattern[mask_suffixes[0]] = twins_by_suffix[mask_suffixes[0]]
    elif twins_by_suffix:
        candidates = {f"exclude: {[suffix]}": f"{paths[0]} is skipped" for suffix, paths in twins_by_suffix.items()}
        candidates["include: ['*']"] = "every file is a sample"
        example = " and ".join(next(twins for twins in images_by_stem.values() if len(twins) > 1))
        raise create_ambiguity_error(f"some images share a stem, such as {example}", candidates)

    found = {mask for masks in masks_by_pattern.values() for mask in masks}
    marked = {} if uses_all_files else _find_marked_masks(root, [image for image in images if image not in found])
    found.update(*marked.values())
    patterns: list[str] = []
    for pattern, masks in [*masks_by_pattern.items(), *marked.items()]:
        is_exact = set(masks) <= set(GitIgnoreSpec.from_lines([pattern]).match_files(images)) <= found
        patterns += [pattern] if is_exact else map(create_path_pattern, masks)
    return patterns


def _find_marked_masks(root: Path, images: list[str]) -> dict[str, list[str]]:
    """Return, by ``exclude`` pattern, the masks whose paths only suggest it, so that their pixels must confirm it.

    Their path has a word such as ``mask``, or their stem extends another image's. They also repeat the numbers in
    the names of the other images, which must not look like masks themselves.
    """
    stems = {image.rpartition(".")[0] for image in images}
    prefix_length = os.path.commonprefix(images).rfind("/") + 1  # noqa: RUF071
    candidates = defaultdict(list)
    others = []
    for image in images:
        directory = image[: image.rfind("/") + 1]
        ending = re.search(r"(?<=\d)\D+$", get_stem(image))
        if ending and image.rpartition(".")[0].removesuffix(ending[0]) in stems:
            candidates[f"*{ending[0]}{Path(image).suffix}"].append(image)
        elif marker := _MASK_MARKER.search(get_stem(image)):
            candidates[f"*{marker[0]}*{Path(image).suffix}"].append(image)
        elif marker := _MASK_MARKER.search(directory, prefix_length):
            candidates[create_path_pattern(directory[: directory.index("/", marker.end()) + 1])].append(image)
        else:
            others.append(image)
    numbers = set(map(_list_numbers, others))
    masks_by_pattern = {
        pattern: masks
        for pattern, masks in candidates.items()
        if 2 * sum(_list_numbers(mask) in numbers for mask in masks) > len(masks)
        and _measure_flatness(root, masks) > _MIN_MASK_FLATNESS
    }
    return masks_by_pattern if masks_by_pattern and _measure_flatness(root, others) < _MAX_PHOTO_FLATNESS else {}


def _list_numbers(image: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", get_stem(image)))


def require_distinct_stems(samples: list[Entry], locations: dict[str, Location]) -> None:
    """Raise `InputError` if a directory repeats the stems of another in the same class, as masks or thumbnails do."""
    first_paths: dict[tuple[str | None, ...], str] = {}
    twins_by_directory = defaultdict(list)
    sample_counts = Counter(sample.path.rpartition("/")[0] for sample in samples)
    directory_splits = find_directory_splits([sample.path for sample in samples])
    for sample in samples:
        # Each split may number its files from 1, also under 'ignore_split'.
        split = locations[sample.path].split if sample.path in locations else directory_splits[sample.path]
        first = first_paths.setdefault((sample.label, sample.split or split, get_stem(sample.path)), sample.path)
        are_groups = all(path in locations and locations[path].subdirectory for path in (first, sample.path))
        if first != sample.path and not are_groups:
            twins_by_directory[sample.path.rpartition("/")[0]].append((first, sample.path))
    for directory, twins in twins_by_directory.items():
        if len(twins) > max(2, sample_counts[directory] / 2):
            patterns = {path: create_path_pattern(path.rpartition("/")[0] + "/") for path in twins[0] if "/" in path}
            candidates = {f"exclude: {[pattern]}": f"{path} is skipped" for path, pattern in patterns.items()}
            candidates["include: ['*']"] = "every file is a sample"
            raise create_ambiguity_error(f"some images share a stem, such as {' and '.join(twins[0])}", candidates)


def _measure_flatness(root: Path, paths: list[str]) -> float:
    """Return the median fraction of pixels that an image's four commonest grey levels cover, in a sample of files."""
    fractions = []
    for path in paths[:: len(paths) // 12 + 1]:
        try:
            with Image.open(root / path) as image:
                counts = np.unique(np.asarray(image.convert("F")), return_counts=True)[1]
        except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
            continue  # reported when the images are decoded
        fractions.append(np.sort(counts)[-4:].sum() / counts.sum())
    return float(np.median(fractions)) if fractions else 0.0
