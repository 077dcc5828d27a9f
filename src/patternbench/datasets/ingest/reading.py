"""Applying explicit settings to a manifest: a status for every file, and a label, split and group for each sample."""

from patternbench.core.exceptions import InputError, OptionError
from patternbench.datasets.idx import read_idx
from patternbench.datasets.ingest import array_files, columns
from patternbench.datasets.ingest.ambiguity import create_ambiguity_error
from patternbench.datasets.ingest.directories import Location, match_class_directories
from patternbench.datasets.ingest.file_names import match_label_pattern
from patternbench.datasets.ingest.groups import assign_groups
from patternbench.datasets.ingest.image_index import ImageIndex
from patternbench.datasets.ingest.manifest import USED, Manifest, SplitName, format_truncated_list
from patternbench.datasets.ingest.masks import find_affixed_masks, match_mask_directory
from patternbench.datasets.ingest.names import (
    find_directory_split,
    find_directory_splits,
    find_split_word,
    get_class_key,
    is_unlabelled_name,
)
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.datasets.ingest.tables import Table, list_table_candidates, read_table
from patternbench.images.discover import is_image_name

_REQUIRED_SETTINGS = {"directories": "class_directories", "file_names": "label_pattern"}
_UNLABELLED_STATUSES = {"directories": "in no class directory", "file_names": "not matched by 'label_pattern'"}


def read_labels(settings: IngestSettings, manifest: Manifest) -> None:
    """Give every undecided file a status, and each sample its label, split and group.

    Raise `InputError` for a table that names images but is in neither ``tables``, ``labels`` nor ``exclude``.
    """
    if settings.layout == "arrays":
        array_files.read_array_files(settings, manifest)
        return
    paths = list(dict.fromkeys(filter(None, [settings.labels, *(settings.tables or ())])))
    required = _REQUIRED_SETTINGS.get(settings.layout or "")
    if not (getattr(settings, required) if required else paths):
        raise OptionError(
            required or "tables", f"is required by 'layout: {settings.layout}'. Remove 'layout' to detect it"
        )
    if missing := set(paths) - {entry.path for entry in manifest.list_undecided()}:
        raise OptionError("tables", f"{min(missing)} is missing or excluded; expected a file inside {manifest.root}")

    tables = []
    table_paths = paths if settings.layout != "idx_labels" else []
    if candidates := list(dict.fromkeys([*table_paths, *list_table_candidates(manifest)])):
        index = ImageIndex(manifest)
        for path in candidates:
            table = read_table(manifest.root, path, index)
            if table and path not in paths:
                choices = {f"tables: {[*paths, path]}": "it is read", f"exclude: {[path]}": "it is ignored"}
                raise create_ambiguity_error(
                    f"{path} names images, such as {table.images[0]}, but is not used", choices
                )
            if not table and path in paths:
                raise InputError(f"{path} has no row with the name of one of the images and a label")
            tables += [table] if table else []
    assign_labels(settings, manifest, tables)
    for entry in manifest.list_undecided():
        entry.status = "table of labels or splits" if entry.path in paths else "not an image or a table of labels"


def list_images(manifest: Manifest) -> list[str]:
    """Return the paths of the undecided image files."""
    return [entry.path for entry in manifest.list_undecided() if is_image_name(entry.path)]


def assign_labels(settings: IngestSettings, manifest: Manifest, tables: list[Table]) -> None:
    """Decide every undecided image of ``manifest``, given the parsed ``tables``."""
    images = list_images(manifest)
    locations = match_class_directories(settings.class_directories or [], images)
    if settings.split_column not in (None, columns.NONE):
        columns.require_column(tables, "split_column", settings.split_column or "")
    splits = {} if settings.ignore_split else columns.read_table_splits(tables, settings.split_column)
    listed_splits = set(splits.values())
    if settings.layout == "table":
        labels = _read_table_labels(settings, manifest, tables, locations)
    elif settings.layout == "file_names":
        labels = match_label_pattern(settings.label_pattern or "", images)
    elif settings.layout == "idx_labels":
        labels = _read_idx_labels(settings, manifest, splits)
    else:
        labels = {image: location.label for image, location in locations.items()}

    masks = find_affixed_masks(images)
    directory_splits = find_directory_splits(images)
    for entry in manifest.list_undecided():
        if not is_image_name(entry.path):
            continue
        location = locations.get(entry.path)
        split = splits.get(entry.path) or (location.split if location else directory_splits[entry.path])
        if entry.path in masks or (location and any(map(match_mask_directory, location.subdirectory.split("/")))):
            entry.status = "mask of another image"
        elif entry.path not in labels:
            entry.status = _UNLABELLED_STATUSES.get(settings.layout or "", "given no label by any table")
        elif is_unlabelled_name(labels[entry.path]):
            entry.status = "marked as unlabelled"
        elif entry.path not in splits and "train" in listed_splits and (split or "train") in listed_splits:
            entry.status = "in no list of the split"
        else:
            entry.status = USED
            entry.label = labels[entry.path]
            entry.split = None if settings.ignore_split else split

    samples = manifest.list_samples()
    if not samples:
        raise InputError(f"no image in {manifest.root} has a label under 'layout: {settings.layout}'")
    if len({sample.split or "train" for sample in samples}) == 1:
        for sample in samples:
            sample.split = None
    if settings.group not in (None, columns.NONE):
        assign_groups(settings.group or "", samples, locations, tables)


def list_disagreements(labels: dict[str, str], locations: dict[str, Location]) -> list[str]:
    """Describe the images that ``labels`` puts in the class of another directory."""
    keys = {image: get_class_key(location.label) for image, location in locations.items()}
    shared = set(keys.values()) & set(map(get_class_key, labels.values()))
    pairs = {image: {get_class_key(label), keys.get(image)} for image, label in labels.items()}
    return [f"{image} as {labels[image]!r}" for image, pair in pairs.items() if len(pair) > 1 and pair <= shared]


def _read_table_labels(
    settings: IngestSettings, manifest: Manifest, tables: list[Table], locations: dict[str, Location]
) -> dict[str, str]:
    """Images that no table of labels lists get the class of their directory, if ``class_directories`` is set."""
    tables = [table for table in tables if settings.labels in (None, table.path)]
    if settings.label_column not in (None, columns.ONE_HOT):
        columns.require_column(tables, "label_column", settings.label_column or "")
    labels = columns.read_table_labels(tables, settings.label_column, allow_lists=bool(settings.class_map))
    sources = format_truncated_list(table.path for table in tables)
    if disagreements := list_disagreements(labels, locations):
        raise create_ambiguity_error(
            f"the directories and {sources} disagree on {len(disagreements):,} of the images: "
            + format_truncated_list(disagreements),
            {
                f"label_column: {settings.label_column}": "the table's labels (remove any 'class_directories')",
                f"label_column: {columns.NONE}": "the directories' labels (remove any 'layout')",
            },
        )
    manifest.notes.append(f"The labels are from {sources} (column {settings.label_column or 'of labels'})")
    column = settings.label_column
    listed = {image for table in tables if table.find_column(column) for image in table.images}
    unlisted = {
        image: location.label for image, location in locations.items() if image not in listed and image not in labels
    }
    manifest.add_note("Labelled by their directories, since no table lists them", unlisted)
    return labels | unlisted


def _read_idx_labels(settings: IngestSettings, manifest: Manifest, splits: dict[str, SplitName]) -> dict[str, str]:
    """Pair each file's labels with the images of its split, in natural order, and add them to ``splits``."""
    paths = [settings.labels] if settings.labels else settings.tables or []
    all_images = list_images(manifest)
    labels: dict[str, str] = {}
    for path in paths:
        split = find_split_word(path)
        images = [image for image in all_images if (find_directory_split(image) or find_split_word(image)) == split]
        images = images or (all_images if len(paths) == 1 else [])
        values = read_idx(manifest.root / path).ravel().tolist()
        if len(images) != len(values):
            raise InputError(
                f"found {len(images):,} images for {path}, which has {len(values):,} labels; expected equal counts. "
                "If there are several label files, name one in 'labels'"
            )
        for image, value in zip(images, values, strict=True):
            if labels.setdefault(image, str(value)) != str(value):
                raise InputError(
                    f"several label files cover {image} ({format_truncated_list(paths)}): name one in 'labels'"
                )
            if split and len(paths) > 1:
                splits[image] = split
    return labels
