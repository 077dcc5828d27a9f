"""Labels from class directories."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from patternbench.datasets.ingest.ambiguity import create_ambiguity_error
from patternbench.datasets.ingest.manifest import SplitName, format_truncated_list
from patternbench.datasets.ingest.names import (
    FILLER_WORDS,
    find_split_word,
    is_filler_name,
    parse_split_name,
    tokenize_name,
)

type Tree = dict[str, Tree]
"""Subdirectories by name. The key ``""`` marks a directory that holds images directly."""

CLASS = "{class}"
_CONTAINER_WORDS = {*FILLER_WORDS, "batch", "chunk", "fold", "folder", "lot", "part", "patient", "session", "shard"}
_PREVIEW_NAMES = {"examples", "samples", "previews", "thumbnails", "docs", "figures"}


class Location(NamedTuple):
    """What the directories of an image say about it."""

    label: str
    split: SplitName | None
    subdirectory: str
    """Below the class directory."""


def match_class_directories(patterns: list[str], images: list[str]) -> dict[str, Location]:
    """Return the location of each image that matches one of ``patterns``. The longest pattern has priority."""
    templates = sorted((pattern.strip("/").split("/") for pattern in patterns), key=len, reverse=True)
    directories = {image: image.rpartition("/")[0] for image in images}
    locations = {name: _match_directory(templates, name.split("/")) for name in set(directories.values()) - {""}}
    return {image: location for image, name in directories.items() if (location := locations.get(name))}


def _match_directory(templates: list[list[str]], names: list[str]) -> Location | None:
    for template in templates:
        pairs = list(zip(template, names, strict=False))
        if len(names) >= len(template) and all(expected in (CLASS, "*", name) for expected, name in pairs):
            splits = [find_split_word(name) for expected, name in reversed(pairs) if expected != CLASS]
            below = [name for name in names[len(template) :] if name.casefold() not in FILLER_WORDS]
            return Location(names[template.index(CLASS)], next(filter(None, splits), None), "/".join(below))
    return None


def are_class_names(names: Collection[str]) -> bool:
    """Return whether two or more ``names`` could be classes. ``batch1`` and ``images_part_2`` could not."""
    keys = set()
    for name in names:
        words = tokenize_name(name)
        is_generic = [word in _CONTAINER_WORDS or is_filler_name(word) or parse_split_name(word) for word in words]
        specific_words = [word for word, generic in zip(words, is_generic, strict=True) if not generic]
        keys.add(" ".join(specific_words) if any(is_generic[-1:]) else name)
    return len(keys - {""}) > 1


def detect_class_directories(images: list[str]) -> list[str]:
    """Return patterns for the class directories of ``images``. Raise `InputError` if two levels are plausible."""
    tree: Tree = {}
    for directory in dict.fromkeys(image.rpartition("/")[0] for image in images):
        node = tree
        for name in filter(None, directory.split("/")):
            node = node.setdefault(name, {})
        node[""] = {}
    return _detect_patterns(tree, "", set(), images)


def _get_subdirectories(tree: Tree) -> Tree:
    return {name: child for name, child in tree.items() if name}


def _find_split_directories(children: Tree) -> dict[str, SplitName]:
    """A directory of pictures of trains is a class, so a split needs two split names."""
    for parse in (parse_split_name, find_split_word):
        splits = {name: split for name in children if (split := parse(name))}
        is_nested = any(_get_subdirectories(children[name]) for name in splits)
        is_complete = parse is parse_split_name and len(splits) == len(children)
        if len(set(splits.values())) > 1 and (is_nested or is_complete):
            return splits
    return {}


def _detect_patterns(tree: Tree, prefix: str, classes: set[str], images: list[str]) -> list[str]:
    """``classes`` holds the training classes found so far, and is extended."""
    children = _get_subdirectories(tree)
    if not classes.isdisjoint(map(str.casefold, children)):
        return [prefix + CLASS]
    if splits := _find_split_directories(children):
        names = sorted(splits, key=lambda name: splits[name] != "train")
        return [
            item for name in names for item in _detect_patterns(children[name], f"{prefix}{name}/", classes, images)
        ]
    if len(children) == 1:
        [(name, child)] = children.items()
        if _get_subdirectories(child):
            return _detect_patterns(child, f"{prefix}{name}/", classes, images)
        if is_filler_name(name) or find_split_word(name) or name.casefold() == "unknown":
            return []
    if not children:
        return []

    inner = {name: _find_split_directories(_get_subdirectories(child)) for name, child in children.items()}
    inner_splits = dict.fromkeys(split for splits in inner.values() for split in splits)
    nested = {name: _list_class_candidates(child, inner_splits) for name, child in children.items()}
    parents = [name for name in children if len(nested[name]) > 1 and "" not in children[name]]
    others = [name for name in children if name not in parents]
    has_previews = all(name.casefold() in _PREVIEW_NAMES for name in others)
    if len(parents) == 1 and others and has_previews:
        return _detect_patterns(children[parents[0]], f"{prefix}{parents[0]}/", classes, images)

    patterns = [prefix + CLASS, *(f"{prefix}{CLASS}/{split}" for split in inner_splits)]
    counts = Counter(name for parent in parents for name in nested[parent])
    is_repeated = 2 * sum(count > 1 for count in counts.values()) > len(counts)
    is_wrapper = len(parents) == 1 and not any(nested[name] for name in others)
    is_numbered = len({re.sub(r"\d+", "0", name) for name in counts}) == 1 and not any(map(str.isdecimal, counts))
    holds_groups = is_numbered and are_class_names(children) and "class" not in next(iter(counts)).casefold()
    is_ambiguous = (is_repeated or is_wrapper or not are_class_names(children)) and not holds_groups
    if is_ambiguous and are_class_names(counts):
        levels = [f"{split}/{CLASS}" for split in inner_splits] or [CLASS]
        wrappers = [parents[0], "*"] if len(parents) > 1 else parents
        candidates = [patterns, *([f"{prefix}{wrapper}/{level}" for level in levels] for wrapper in wrappers)]
        if is_wrapper and find_split_word(parents[0]) and not counts.keys().isdisjoint(others):
            candidates.insert(0, [prefix + CLASS, f"{prefix}{parents[0]}/{CLASS}"])  # only one split has a directory
        samples = {f"class_directories: {item}": describe_patterns(item, images) for item in candidates}
        raise create_ambiguity_error("more than one directory level could hold the classes", samples)
    doubtful = [name for name in children if _is_doubtful_class(name)]
    if doubtful and are_class_names(children.keys() - doubtful):
        samples = {
            f"exclude: {[f'/{prefix}{name}/' for name in doubtful]}": "it is skipped",
            f"class_directories: {patterns}": describe_patterns(patterns, images),
        }
        raise create_ambiguity_error(f"{prefix}{doubtful[0]}/ may not be a class", samples)
    classes.update(map(str.casefold, children))
    return patterns


def _is_doubtful_class(name: str) -> bool:
    is_no_label = re.fullmatch(r"no ?labels?", " ".join(tokenize_name(name)))  # unlabelled, or a defect of packaging
    return (
        bool(is_no_label)
        or name.casefold() in _PREVIEW_NAMES
        or is_filler_name(name)
        or parse_split_name(name) in ("val", "test")
    )


def _list_class_candidates(tree: Tree, splits: Collection[str]) -> set[str]:
    """Return the names one level below ``tree``, looking through its split directories."""
    levels = [tree, *(tree[split] for split in splits if split in tree)]
    return {name for level in levels for name in level if name and name not in splits and not is_filler_name(name)}


def describe_patterns(patterns: list[str], images: list[str]) -> str:
    """Return the classes that ``patterns`` give, with a sample image."""
    images_by_label = defaultdict(list)
    for image, location in match_class_directories(patterns, images).items():
        images_by_label[location.label].append(image)
    samples = [f"; {paths[0]} is {label!r}" for label, paths in images_by_label.items()]
    return f"classes {format_truncated_list(images_by_label)}{''.join(samples[:1])}"
