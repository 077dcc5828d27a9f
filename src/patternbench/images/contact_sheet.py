"""A grid of thumbnails in one image."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image


class Placement(NamedTuple):
    """A thumbnail's bounding box on the sheet in pixels, and its scale relative to the source image."""

    left: int
    top: int
    width: int
    height: int
    scale: float


class ContactSheet:
    """A grid of equally sized tiles on a white background, centred horizontally.

    Parameters
    ----------
    tile_count, column_count : int
        Number of tiles in total, and in each row.
    tile_size : tuple of int
        Width and height of a tile in pixels.
    spacing : tuple of int
        Horizontal and vertical gap between tiles in pixels.
    top_margin, min_width : int
        Space above the first row, and minimum width of the sheet, in pixels.

    Attributes
    ----------
    image : PIL.Image.Image
        The RGB sheet.

    Examples
    --------
    >>> sheet = ContactSheet(4, 2, tile_size=(8, 8), spacing=(2, 2), top_margin=2)
    >>> sheet.add_image(3, np.zeros((2, 4), np.uint8))
    Placement(left=12, top=14, width=8, height=4, scale=2.0)
    >>> sheet.image.size
    (22, 22)
    """

    def __init__(
        self,
        tile_count: int,
        column_count: int,
        tile_size: tuple[int, int],
        spacing: tuple[int, int],
        top_margin: int,
        min_width: int = 0,
    ) -> None:
        self.column_count = min(column_count, tile_count)
        self.tile_size = tile_size
        self.column_stride = tile_size[0] + spacing[0]
        self.row_stride = tile_size[1] + spacing[1]
        grid_width = self.column_count * self.column_stride - spacing[0]
        width = max(grid_width + 2 * spacing[0], min_width)
        height = top_margin + math.ceil(tile_count / self.column_count) * self.row_stride
        self.left_margin = (width - grid_width) // 2
        self.top_margin = top_margin
        self.image = Image.new("RGB", (width, height), "white")

    def add_image(self, index: int, image: np.ndarray) -> Placement:
        """Scale the uint8 ``image`` to fit tile ``index`` (row-major), and centre it there.

        An image with a channel count other than three is represented by its first channel.
        """
        source = Image.fromarray(image if image.shape[2:] in ((), (3,)) else image[..., 0])
        tile_width, tile_height = self.tile_size
        scale = min(tile_width / source.width, tile_height / source.height)
        width, height = (max(1, round(length * scale)) for length in source.size)
        row, column = divmod(index, self.column_count)
        left = self.left_margin + column * self.column_stride + (tile_width - width) // 2
        top = self.top_margin + row * self.row_stride + (tile_height - height) // 2
        self.image.paste(source.resize((width, height), Image.Resampling.BOX), (left, top))
        return Placement(left, top, width, height, scale)
