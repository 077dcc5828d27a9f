"""From the samples' labels to numbered classes."""

from collections import Counter, defaultdict

import numpy as np

from patternbench.core.exceptions import InputError, require_choice
from patternbench.datasets.ingest.manifest import Entry, Manifest
from patternbench.datasets.ingest.names import get_class_key, normalise_text
from patternbench.images.discover import get_natural_sort_key

MAX_CLASSES = 2000


def apply_class_map(manifest: Manifest, class_map: dict[str | int, str | int | None]) -> None:
    """Replace the labels that ``class_map`` lists. A sample that it maps to None is not used."""
    samples = manifest.list_samples()
    labels = {get_class_key(label): label for label in dict.fromkeys(entry.label or "" for entry in samples)}
    targets = {get_class_key(str(source)): target for source, target in class_map.items()}
    for source in class_map:
        if get_class_key(str(source)) not in labels:
            require_choice(str(source), list(labels.values()), "class", "class_map")
    for entry in samples:
        target = targets.get(get_class_key(entry.label or ""), entry.label)
        if target is None:
            entry.status = "mapped to null by 'class_map'"
        else:
            entry.label = str(target)


def number_classes(manifest: Manifest, samples: list[Entry]) -> tuple[list[str], np.ndarray]:
    """Return the class names and each sample's class index. Labels become their class's commonest spelling."""
    spellings = defaultdict(list)
    for label, _ in Counter(entry.label or "" for entry in samples).most_common():
        spellings[get_class_key(label)].append(label)
    manifest.add_note("Taken as one class", [" = ".join(same) for same in spellings.values() if len(same) > 1])
    ordered = sorted(spellings.values(), key=lambda same: get_natural_sort_key(normalise_text(same[0])))
    classes = [normalise_text(same[0]).strip() for same in ordered]
    if len(classes) < 2:
        received = f"one class, {classes[0]!r}" if classes else "no labelled images"
        raise InputError(f"expected at least two classes in {manifest.root}; got {received}")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"expected at most {MAX_CLASSES:,} classes; got {len(classes):,}. Check the source of labels")
    indices = {label: index for index, same in enumerate(ordered) for label in same}
    labels = np.array([indices[entry.label or ""] for entry in samples])
    for entry, index in zip(samples, labels.tolist(), strict=True):
        entry.label = classes[index]
    return classes, labels
