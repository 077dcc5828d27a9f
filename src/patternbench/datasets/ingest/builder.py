"""The steps from a data set's settings to its two splits. Those after the manifest are the same for every layout."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from patternbench.core.exceptions import InputError, OptionError
from patternbench.datasets.ingest import (
    classes,
    detection,
    image_store,
    inventory,
    partition,
    reading,
    splitting,
)
from patternbench.datasets.ingest.manifest import USED, Entry, Manifest
from patternbench.datasets.ingest.names import normalise_text
from patternbench.datasets.ingest.pixel_format import PixelFormat, choose_file_format, convert_array
from patternbench.datasets.ingest.settings import IngestSettings
from patternbench.datasets.ingest.state import IngestState, migrate_summary
from patternbench.datasets.sample_index import SAMPLE_INDEX_FILE, SampleIndex
from patternbench.datasets.shards import ShardedImages
from patternbench.datasets.split import SHARD_DIRECTORY, DatasetMetadata, Split
from patternbench.datasets.store import Dataset
from patternbench.datasets.summary import IDENTITY_LENGTH, DatasetSummary
from patternbench.images import decode
from patternbench.images.resize import fit_to_shape
from patternbench.utils.fs import write_json, write_text
from patternbench.utils.progress import track_progress

STATE_FILE = "split.json"
_MAX_LISTED_ERRORS = 100


@dataclass(kw_only=True)
class IngestedDataset(Dataset):
    """A data set, with the record of how it was read."""

    settings: IngestSettings
    """With all that was detected made explicit."""
    manifest: Manifest
    state: IngestState
    shard_paths: set[Path]

    def save_state(self, results_directory: Path) -> None:
        """Write the state and the sample index. Call this first, since a migration reads the old summary."""
        write_json(results_directory / STATE_FILE, self.state.to_document())
        test_paths = [entry.path for entry in self.manifest.list_samples() if entry.split == "test"]
        SampleIndex.from_splits(self.train, self.test, test_paths).save(results_directory / SAMPLE_INDEX_FILE)

    def save_manifest(self, split_directory: Path) -> None:
        """Write the manifest, and delete outdated shards. Call this after the splits are saved."""
        self.manifest.save(split_directory / "manifest.csv")
        readme = split_directory / SHARD_DIRECTORY / "README.txt"  # DVC warns about an empty directory
        write_text(readme, "The images to which train.npz and test.npz refer, if the data is image files.\n")
        for path in set(readme.parent.iterdir()) - self.shard_paths - {readme}:
            path.unlink()


def build_dataset(
    settings: IngestSettings,
    split_directory: Path,
    results_directory: Path | None = None,
    project_root: Path | None = None,
) -> IngestedDataset:
    """Read the data that ``settings`` describe, and store its image files in shards under ``split_directory``.

    The previous run's records in ``results_directory`` keep known samples on their side of the split.
    """
    explicit = settings
    manifest = inventory.create_manifest(settings, project_root)
    if settings.layout is None:
        with append_skipped_files(manifest):
            explicit = detection.detect_settings(settings, manifest)
        manifest = replace(inventory.create_manifest(explicit, project_root), notes=manifest.notes)
    with append_skipped_files(manifest):
        reading.read_labels(explicit, manifest)
        classes.apply_class_map(manifest, settings.class_map or {})
        classes.number_classes(manifest, manifest.list_samples())  # fails before any decoding
        hash_source_files(manifest)
        state = _load_state(manifest, results_directory)
        return _build_splits(settings, explicit, manifest, state, split_directory / SHARD_DIRECTORY)


@contextmanager
def append_skipped_files(manifest: Manifest) -> Iterator[None]:
    """Skipped files are the usual cause of an error, so its message lists them."""
    try:
        yield
    except InputError as error:
        suffix = "".join(f"\n{normalise_text(line)}" for line in manifest.format_skipped_files())
        if isinstance(error, OptionError):
            raise OptionError(error.path, error.problem + suffix) from None
        raise InputError(f"{error}{suffix}") from None


def hash_source_files(manifest: Manifest) -> None:
    for entry in track_progress(manifest.files, "hashing"):
        try:
            with (manifest.root / entry.path).open("rb") as file:
                entry.sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            if entry.status == USED:  # any unique identity will do: decoding reports the error
                entry.sha256 = hashlib.sha256(ascii(entry.path).encode()).hexdigest()
    if manifest.pixels is not None:
        for entry, image in zip(manifest.array_samples, manifest.pixels, strict=True):
            entry.sha256 = hashlib.sha256(image.tobytes()).hexdigest()[:32]


def _load_state(manifest: Manifest, results_directory: Path | None) -> IngestState:
    if results_directory is None:
        return IngestState()
    samples = manifest.array_samples or manifest.list_samples()
    identities = [entry.sha256[:IDENTITY_LENGTH] for entry in samples]
    summary_path = results_directory / "summary.json"
    if (results_directory / STATE_FILE).exists() or not summary_path.exists():
        return IngestState.load(results_directory / STATE_FILE, identities)

    def hash_pixels(shape: tuple[int, ...]) -> list[list[str]]:
        hashes: list[list[str]] = [[] for _ in samples]
        pixels = None if manifest.pixels is None else decode.scale_to_uint8(manifest.pixels)
        for index, entry in enumerate(track_progress(samples, "migrating")):
            # Grey images in RGB files were decoded in colour, and then reduced to their first channel.
            for read_shape in dict.fromkeys([shape, (*shape[:2], 3)]):
                with suppress(InputError):
                    if pixels is None:
                        image = decode.read_image(manifest.root / entry.path, max(shape[:2]), len(read_shape) == 3)
                    else:
                        image = decode.convert_array_to_image(pixels[index])
                    fitted = fit_to_shape(image, read_shape)
                    fitted = fitted if read_shape == shape else fitted[..., 0]
                    hashes[index].append(hashlib.sha256(fitted.tobytes()).hexdigest())
        return hashes

    state = migrate_summary(DatasetSummary.parse_json(summary_path.read_bytes(), summary_path), identities, hash_pixels)
    if not state.test:
        manifest.notes.append("The previous test images were not recognised, so the split is new")
    return state


def _build_splits(
    settings: IngestSettings, explicit: IngestSettings, manifest: Manifest, state: IngestState, shard_directory: Path
) -> IngestedDataset:
    pixels = None
    if manifest.pixels is None:
        pixel_format, stored = _store_files(settings, manifest, state, shard_directory)
    else:
        stored = image_store.StoredImages("")
        pixel_format, pixels = convert_array(settings, state.get_pixel_format(settings), _pop_used_pixels(manifest))
    samples = manifest.list_samples()
    class_names, labels = classes.number_classes(manifest, samples)
    identities = _get_identities(samples)
    thumbnails = np.array([stored.thumbnails[key] for key in identities.tolist()]) if pixels is None else pixels

    is_split_given = bool(partition.find_given_test_split(samples))
    sides, groups = partition.split_samples(settings, manifest, samples, labels, thumbnails, state)
    metric = partition.choose_metric(settings, manifest, class_names, labels, sides)
    metadata = DatasetMetadata(class_names, metric, intensity_range=pixel_format.intensity_range)

    def create_split(side: int) -> Split:
        mask = sides == side
        shape = pixel_format.shape
        images: Any = ShardedImages(shard_directory, stored.key, identities[mask], shape, shape)
        distinct_groups, group_indices = np.unique(groups[mask], return_inverse=True)
        has_groups = len(distinct_groups) < mask.sum()
        images = images if pixels is None else pixels[mask]
        return Split(images, labels[mask], metadata, group_indices if has_groups else None, identities[mask])

    # Arrays with a given split can have millions of rows, and their state needs only the test split.
    if is_split_given and pixels is not None:
        samples = [entry for entry in samples if entry.split == "test"]
    new_state = state.create_successor(settings, pixel_format, samples, is_split_given)
    return IngestedDataset(
        create_split(splitting.TRAIN),
        create_split(splitting.TEST),
        _format_notes(manifest),
        new_state.aliases,
        settings=replace(explicit, **vars(pixel_format), metric=metric),
        manifest=manifest,
        state=new_state,
        shard_paths=stored.shard_paths,
    )


def _format_notes(manifest: Manifest) -> list[str]:
    notes = [*manifest.format_skipped_files(), *manifest.notes]
    footer = ["manifest.csv, beside the splits, lists every file"] if notes else []
    return [normalise_text(line) for line in dict.fromkeys([*notes, *footer])]


def _pop_used_pixels(manifest: Manifest) -> np.ndarray:
    """Return the pixels of the manifest's samples, and release its reference to the array."""
    pixels = manifest.pixels
    assert pixels is not None
    manifest.pixels = None
    is_used = [entry.status == USED for entry in manifest.array_samples]
    return pixels if all(is_used) else pixels[is_used]


def _get_identities(samples: list[Entry]) -> np.ndarray:
    return np.array([entry.sha256 for entry in samples], "S32")


def _store_files(
    settings: IngestSettings, manifest: Manifest, state: IngestState, directory: Path
) -> tuple[PixelFormat, image_store.StoredImages]:
    samples = manifest.list_samples()
    identities = _get_identities(samples).tolist()
    paths = [f"{manifest.root}/{entry.path}" for entry in samples]
    known_format = state.get_pixel_format(settings)
    # A migrated state has no intensity range, so all its images count as new.
    known = set() if state.aliases or known_format is not state.pixel_format else {*state.train, *state.test}
    new_paths = [
        path for path, entry in zip(paths, samples, strict=True) if entry.sha256[:IDENTITY_LENGTH] not in known
    ]
    pixel_format = choose_file_format(settings, known_format, paths, new_paths)
    stored = image_store.store_images(dict(zip(identities, paths, strict=True)), pixel_format, directory)

    errors = list(dict.fromkeys(stored.errors[identity] for identity in identities if identity in stored.errors))
    if errors and settings.on_error == "stop":
        lines = [f"{len(errors):,} of the images cannot be read. To skip them, set 'on_error: skip':"]
        lines += errors[:_MAX_LISTED_ERRORS]
        if len(errors) > _MAX_LISTED_ERRORS:
            lines.append(f"and {len(errors) - _MAX_LISTED_ERRORS:,} more")
        raise InputError("\n  ".join(lines))
    multi_page_paths = []
    for entry, identity in zip(samples, identities, strict=True):
        if identity in stored.errors:
            entry.status = "cannot be decoded"
        elif stored.page_counts[identity] > 1:
            multi_page_paths.append(f"{entry.path} ({stored.page_counts[identity]} pages)")
    manifest.add_note("Only the first page or frame is used", multi_page_paths)
    return pixel_format, stored
