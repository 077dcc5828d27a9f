"""Labels from file names, such as ``cat.0.jpg`` and ``crazing_1.jpg``."""

import re
from collections import Counter

from patternbench.datasets.ingest.ambiguity import create_ambiguity_error
from patternbench.datasets.ingest.names import FILLER_WORDS, find_split_word, tokenize_name

_PATTERNS = (r"^(\D+?)[._ -]*\(?\d+\)?$", r"^\d+[._ -]+(\D+)$", r"^(\D+?)[._ -]+\d")
_DIGIT_PATTERN = r"^(.+?)[._ -]+\(?\d+\)?$"  # the label may contain digits
_GENERIC_WORDS = {*FILLER_WORDS, "dsc", "dscf", "dscn", "pxl", "frame", "photo", "pic", "scan", "screenshot", "copy"}


def get_stem(path: str) -> str:
    """Return the file name of ``path`` without its last suffix."""
    return path.rpartition("/")[2].rpartition(".")[0]


def match_label_pattern(pattern: str, images: list[str]) -> dict[str, str]:
    """Return group 1 of ``pattern`` for each image whose stem matches it."""
    regex = re.compile(pattern)
    matches = {image: regex.fullmatch(get_stem(image)) or regex.search(get_stem(image)) for image in images}
    return {image: match[1] for image, match in matches.items() if match and match[1]}


def detect_label_pattern(images: list[str]) -> str | None:
    """Return a pattern that gives repeated class names for 90% of the images in the directories where it matches."""
    for pattern in _PATTERNS:
        labels = match_label_pattern(pattern, images)
        classes = set(labels.values())
        directories = {image.rpartition("/")[0] for image in labels}
        image_count = sum(image.rpartition("/")[0] in directories for image in images)
        generic_count = sum(map(_is_generic_name, classes))
        is_repeated = 1 < len(classes) <= len(labels) / 2
        if is_repeated and len(labels) >= 0.9 * image_count and generic_count <= len(classes) / 10:
            return pattern
    return None


def require_no_digit_classes(pattern: str | None, images: list[str]) -> None:
    """Raise `InputError` if ``pattern`` would drop or merge classes such as ``k9`` or ``grade_1`` beside ``crack``."""
    labels = match_label_pattern(_DIGIT_PATTERN, images)
    counts = Counter(label for label in labels.values() if not _is_generic_name(label))
    plain_counts = [count for label, count in counts.items() if count > 1 and not re.search(r"\d", label)]
    detected = match_label_pattern(pattern, images) if pattern else {}
    for image, label in labels.items() if plain_counts else ():
        if re.search(r"\d", label) and counts[label] >= max(3, min(plain_counts) / 2):
            candidates = {f"label_pattern: {_DIGIT_PATTERN}": f"{image} is {label!r}"}
            if pattern:
                result = repr(detected[image]) if image in detected else "skipped"
                candidates[f"label_pattern: {pattern}"] = f"{image} is {result}"
            raise create_ambiguity_error("the digits in some file names may be part of the label", candidates)


def _is_generic_name(name: str) -> bool:
    has_letters = any(map(str.isalpha, name))
    return not has_letters or bool(find_split_word(name) or _GENERIC_WORDS.intersection(tokenize_name(name)))
