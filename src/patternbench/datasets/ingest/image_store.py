"""Decoding image files into shards. Images that the shards already hold are not decoded again."""

import io
import math
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import PIL
from PIL import Image

from patternbench.core.exceptions import InputError
from patternbench.datasets import shards
from patternbench.datasets.archive import translate_read_errors
from patternbench.datasets.ingest import duplicates
from patternbench.datasets.ingest.pixel_format import PixelFormat
from patternbench.images import decode
from patternbench.images.resize import fit_to_shape
from patternbench.utils.modules import hash_modules, hash_sources
from patternbench.utils.processes import start_process_pool
from patternbench.utils.progress import track_progress
from patternbench.utils.resources import get_thread_count

_SHARD_COUNT = 64
_MAX_RAW_BYTES = 2**16  # larger images stay JPEG if their source is
_MIN_PARALLEL_PIXELS = 2**24  # less work does not repay starting processes; a file costs at least 2**13


@dataclass
class StoredImages:
    """The outcome of `store_images`. The mappings are keyed by identity."""

    key: str
    shard_paths: set[Path] = field(default_factory=set)
    thumbnails: dict[bytes, np.ndarray] = field(default_factory=dict)
    page_counts: dict[bytes, int] = field(default_factory=dict)
    errors: dict[bytes, str] = field(default_factory=dict)


def store_images(paths: dict[bytes, str], pixel_format: PixelFormat, directory: Path) -> StoredImages:
    """Make the shards in ``directory`` hold the images at ``paths``, which is keyed by identity.

    Outdated shards are left in place, so that the previous splits stay readable if the caller fails.
    """
    key = hash_sources(repr((pixel_format, PIL.__version__, hash_modules([__name__]))).encode())
    buckets: dict[int, dict[bytes, str]] = defaultdict(dict)
    for identity in sorted(paths):
        buckets[int(identity[:2], 16) % _SHARD_COUNT][identity] = paths[identity]
    result = StoredImages(key)
    update_shard = partial(_update_shard, directory, key, pixel_format)
    is_large = len(paths) * max(math.prod(pixel_format.shape), 2**13) > _MIN_PARALLEL_PIXELS
    with ExitStack() as stack:
        if is_large and get_thread_count() > 1:
            pool = start_process_pool(min(get_thread_count(), 8))
            stack.callback(pool.shutdown, cancel_futures=True)
            updates = pool.map(update_shard, buckets, buckets.values())
        else:
            updates = map(update_shard, buckets, buckets.values(), strict=True)
        for update in track_progress(updates, "reading", len(buckets), "shard"):
            result.shard_paths |= update.shard_paths
            result.thumbnails |= update.thumbnails
            result.page_counts |= update.page_counts
            result.errors |= update.errors
    return result


def _update_shard(
    directory: Path, key: str, pixel_format: PixelFormat, bucket: int, paths: dict[bytes, str]
) -> StoredImages:
    def get_path(identities: list[bytes]) -> Path:
        return directory / f"{key}-{bucket:02x}-{hash_sources(*identities)}.shard"

    result = StoredImages(key)
    is_current = get_path(list(paths)).exists()
    cached: dict[bytes, shards.ImageRecord] = {}
    for path in directory.glob(f"{key}-{bucket:02x}-*.shard"):
        try:
            with translate_read_errors(path, "a shard"):
                cached |= shards.read_shard(path, set() if is_current else None)
        except InputError:
            path.unlink()
            return _update_shard(directory, key, pixel_format, bucket, paths)
    records = {}
    for identity, source in paths.items():
        try:
            records[identity] = cached.get(identity) or _create_record(source, pixel_format)
        except InputError as error:
            result.errors[identity] = str(error)
    if records:
        path = get_path(list(records))
        if not path.exists():
            shards.write_shard(path, records)
        result.shard_paths.add(path)
    result.thumbnails = {identity: record.thumbnail for identity, record in records.items()}
    result.page_counts = {identity: record.page_count for identity, record in records.items()}
    return result


def _create_record(path: str, pixel_format: PixelFormat) -> shards.ImageRecord:
    shape = pixel_format.shape
    side = max(shape[:2])
    thumbnail_side = duplicates.choose_thumbnail_side(*shape[:2])
    header = decode.read_header(path)
    is_jpeg = header.format in ("JPEG", "MPO") and math.prod(shape) > _MAX_RAW_BYTES
    if is_jpeg and max(header.height, header.width) <= 1.5 * side:
        # The file is stored as it is, so decoding only has to validate it and give the thumbnails.
        image = decode.read_image(path, math.ceil(1.25 * max(thumbnail_side, shards.PREVIEW_SIDE)), len(shape) == 3)
        content = Path(path).read_bytes()
    else:
        image = decode.read_image(path, side, len(shape) == 3, pixel_format.intensity_range)
        pixels = fit_to_shape(image, shape)
        content = _encode_jpeg(pixels) if is_jpeg else pixels.tobytes()
    preview_shape = shards.get_preview_shape(shape)
    preview = fit_to_shape(image, preview_shape) if max(preview_shape[:2]) > 1 else np.zeros(preview_shape, np.uint8)
    thumbnail = duplicates.create_thumbnail(image, thumbnail_side)
    return shards.ImageRecord(content, is_jpeg, header.page_count, thumbnail, preview)


def _encode_jpeg(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()
