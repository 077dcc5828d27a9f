"""Finding the image that a cell of a table names."""

import re
from collections import defaultdict

from patternbench.core.exceptions import InputError
from patternbench.datasets.ingest.manifest import Manifest, format_truncated_list
from patternbench.datasets.ingest.names import find_directory_split, find_split_word, normalise_text
from patternbench.images.discover import is_image_name


def _list_tails(path: str) -> list[str]:
    names = re.split(r"[/\\]+", normalise_text(path).casefold())
    return ["/".join(names[start:]) for start in range(len(names))]


class ImageIndex:
    """The images of a manifest by each tail of their paths, in any letter case, with and without the suffix."""

    def __init__(self, manifest: Manifest) -> None:
        images = [entry for entry in manifest.files if is_image_name(entry.path)]
        self.skipped = {entry.path for entry in images if entry.status}
        self.image_count = len(images) - len(self.skipped)
        self.by_tail: dict[str, list[str]] = defaultdict(list)
        self.by_number: dict[str, list[str]] = defaultdict(list)  # a spreadsheet saves 007 as 7
        for entry in images:
            if match := re.search(r"(?:^|/)0+(\d+)\.\w+$", entry.path):
                self.by_number[match[1]].append(entry.path)
            for tail in _list_tails(entry.path):
                self.by_tail[tail].append(entry.path)
                self.by_tail[tail.rpartition(".")[0]].append(entry.path)

    def find_images(self, cell: str) -> list[str]:
        """Return the images that ``cell`` could name. A path in an unknown directory needs a unique file name."""
        tails = _list_tails(cell)
        for tail in tails if cell else ():
            images = self.by_tail.get(tail, [])
            images = [image for image in images if image not in self.skipped] or images
            if images and ("/" in tail or tail == tails[0] or len(images) == 1):
                return [image for image in images if image.endswith(cell)] or images
        return self.by_number.get(cell, [])

    def resolve_cell(self, cell: str, table_path: str, line_number: int) -> str:
        """Return the one image that ``cell`` names, preferring the table's directory and then its split."""
        images = self.find_images(cell)
        if len(images) > 1:
            directory = table_path[: table_path.rfind("/") + 1]
            split = find_split_word(table_path) or "train"
            images = [image for image in images if image == directory + cell] or images
            images = [image for image in images if image.startswith(directory)] or images
            images = [image for image in images if find_directory_split(image) == split] or images
        if len(images) == 1 or (images and self.skipped.issuperset(images)):
            return images[0]
        problem = f"could be any of {format_truncated_list(images)}" if images else "is not among the images"
        raise InputError(f"{table_path}, line {line_number}: {cell!r} {problem}")
