"""Groups: images of one object, which stay on one side of every split."""

import re
from collections import Counter

from patternbench.core.exceptions import OptionError
from patternbench.datasets.ingest.columns import NONE, require_column
from patternbench.datasets.ingest.directories import Location
from patternbench.datasets.ingest.manifest import Entry, Manifest
from patternbench.datasets.ingest.names import tokenize_name
from patternbench.datasets.ingest.tables import Table

_GROUP_WORDS = ("patient", "subject", "lesion", "serial", "part", "specimen", "slide", "scene", "video", "group", "lot")
_GROUP_PATTERNS = (
    rf"(?:{'|'.join(_GROUP_WORDS)})[_-]?\d+",
    r"^(.+)_\w+\.rf\.",  # Roboflow's augmented copies
    r"^(.*\d.*?)[_-](?:shot|view|frame|aug|slice|left|right|top|side|front|back)",
    r"^(\D*\d+[_-]\d+)[_-]\d+\.",
    r"^(\D*\d+)[_-]\d+\.",
)


def assign_groups(group: str | int, samples: list[Entry], locations: dict[str, Location], tables: list[Table]) -> None:
    """Set each sample's ``group``, from subdirectories, a column or a regex."""
    if group == "subfolder":
        keys = _list_subdirectories(samples, locations)
        keys = keys if locations else [sample.path.rpartition("/")[0] for sample in samples]
    elif isinstance(group, int) or any(table.find_column(group) for table in tables):
        require_column(tables, "group", group)
        keys = _list_cells(group, samples, tables)
    else:
        keys = _match_group_pattern(group, samples)
        if "" in keys:
            choices = ", ".join(dict.fromkeys(["subfolder", NONE, *(str(key) for t in tables for key in t.columns)]))
            path = samples[keys.index("")].path
            raise OptionError("group", f"got {group!r}; expected one of {choices}, or a regex that matches {path}")
    if not any(keys):
        raise OptionError("group", f"got {group!r}, which no image has; expected another value, or {NONE}")
    for sample, key in zip(samples, keys, strict=True):
        sample.group = key or None


def detect_group(manifest: Manifest, locations: dict[str, Location], tables: list[Table]) -> str:
    """Return ``subfolder`` or ``none`` for the manifest's samples, and add a note that suggests any other group."""
    samples = manifest.list_samples()
    subdirectories = _list_subdirectories(samples, locations)
    if _are_groups(subdirectories, samples):
        manifest.notes.append("Each subdirectory of a class is one group; 'group: none' turns that off")
        return "subfolder"
    if len(names := sorted(set(subdirectories) - {""})) > 1:
        manifest.add_note("Subdirectories too few to be groups, unless you set 'group: subfolder'", names)
    columns = dict.fromkeys(key for table in tables for key in table.columns)
    candidates = [
        (key, _list_cells(key, samples, tables)) for key in columns if {*tokenize_name(str(key))} & {*_GROUP_WORDS}
    ]
    candidates += [(pattern, _match_group_pattern(pattern, samples)) for pattern in _GROUP_PATTERNS]
    for group, keys in candidates:
        if all(keys) and len({sample.label for sample in samples}) < len(set(keys)) < 0.9 * len(keys):
            manifest.notes.append(
                f"Several images may show one object ({len(set(keys)):,} values, such as {keys[0]!r}). "
                f"To keep them on one side of the split, set 'group: {group}'"
            )
            break
    return NONE


def _list_subdirectories(samples: list[Entry], locations: dict[str, Location]) -> list[str]:
    """``part7/top`` and ``part7/side`` are one group."""
    paths = [locations[sample.path].subdirectory if sample.path in locations else "" for sample in samples]
    outermost = [path.partition("/")[0] for path in paths]
    return outermost if _are_groups(outermost, samples) else paths


def _are_groups(keys: list[str], samples: list[Entry]) -> bool:
    """Three keys in one class and two in another suffice, so that adding images never ends the grouping."""
    sizes = Counter((sample.label, key) for sample, key in zip(samples, keys, strict=True) if key)
    counts = sorted(Counter(label for label, _ in sizes).values())
    return len(counts) > 1 and counts[-1] >= 3 and counts[-2] >= 2 and max(sizes.values()) > 1


def _list_cells(column: str | int, samples: list[Entry], tables: list[Table]) -> list[str]:
    cells: dict[str, str] = {}
    for table in tables:
        if key := table.find_column(column):
            cells.update(zip(table.images, table.columns[key], strict=True))
    return [cells.get(sample.path, "").casefold() for sample in samples]


def _match_group_pattern(pattern: str, samples: list[Entry]) -> list[str]:
    try:
        regex = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise OptionError("group", f"got {pattern!r}; expected a valid regular expression ({error})") from None
    matches = [regex.search(sample.path if "/" in pattern else sample.path.rpartition("/")[2]) for sample in samples]
    return [(match[min(regex.groups, 1)] or "").casefold() if match else "" for match in matches]
