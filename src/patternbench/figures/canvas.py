"""The matplotlib style, layouts and PNG encoding that all figures share."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from patternbench.core.arrays import convert_to_uint8
from patternbench.figures.labels import wrap_label
from patternbench.images.contact_sheet import ContactSheet
from patternbench.utils.fs import replace_atomically

# A colour-blind-safe palette.
_MAX_COLOURS_TO_INDEX = 20_000
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000"]
BLUE, ORANGE = COLOURS[:2]
ERROR_COLOUR = "#d01c1c"

_FONT_SIZE_PER_PIXEL = 1.05  # the font size in points at which a character is at most one pixel wide
_MIN_FONT_SIZE = 5.9
_WRAPPED_LINE_LENGTH = 21
_WRAPPED_COLUMN_STRIDE = 150
_MAX_WRAPPED_COLUMNS = 6

matplotlib.rcdefaults()  # a user's matplotlibrc must not affect the output
matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 9,
        "figure.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "axes.prop_cycle": matplotlib.cycler(color=COLOURS),
    }
)


def create_panels(
    title: str, columns: int = 1, rows: int = 1, size: tuple[float, float] = (3.6, 2.8)
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of subplots.

    Parameters
    ----------
    title : str
        The figure's title.
    columns, rows : int
        The shape of the grid.
    size : tuple of float
        Width and height of each subplot in inches.

    Returns
    -------
    figure : Figure
    panels : list of Axes
        The subplots in row-major order.

    Examples
    --------
    >>> figure, panels = create_panels("Scores", columns=2)
    >>> len(panels)
    2
    """
    figure = Figure((size[0] * columns, size[1] * rows + 0.3), layout="constrained")
    figure.suptitle(title)
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def save_figure(figure: Figure, path: Path) -> None:
    """Write ``figure`` to ``path`` as a PNG without a timestamp. Unless it shows colour photos, it is indexed."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    if pixels.getcolors(_MAX_COLOURS_TO_INDEX):  # a palette gives a third of the size
        pixels = pixels.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        palette = np.reshape(pixels.getpalette() or [], (-1, 3))
        palette[np.asarray(pixels)[0, 0]] = 255  # keep the background white after quantisation
        pixels.putpalette(palette.ravel().tolist())
    metadata = PngInfo()
    metadata.add_text("Software", "patternbench")
    with replace_atomically(path) as temporary_path:
        pixels.save(temporary_path, "PNG", pnginfo=metadata)


def is_figure(path: Path) -> bool:
    """Return whether `save_figure` wrote the file at ``path``."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == "patternbench"
    except OSError, Image.DecompressionBombError:
        return False


def stretch_contrast(image: np.ndarray) -> np.ndarray:
    """Rescale an image linearly so that its minimum is 0 and its maximum is 255.

    Parameters
    ----------
    image : ndarray
        Any shape and numeric dtype.

    Returns
    -------
    ndarray of uint8
        The same shape. A constant uint8 image is returned unchanged.

    Examples
    --------
    >>> stretch_contrast(np.array([[-1.0, 3.0]])).tolist()
    [[0, 255]]
    """
    return convert_to_uint8(image.astype(np.float32) if image.min() < image.max() else image)


class CaptionedSheet:
    """A contact sheet with a title and a caption under each image.

    Parameters
    ----------
    title : str
        The figure's title.
    count, columns : int
        Number of images in total, and in each row.
    tile : tuple of int
        Width and height of each image's tile in pixels.
    lines : int
        Number of lines in each caption.
    headings : dict, optional
        Headings of groups of columns from left to right, each with its number of columns.
    caption_lines : sequence of str, optional
        The lines that captions may contain. If one would need too small a font, the sheet has fewer and wider
        columns, and wraps its captions.

    Attributes
    ----------
    axes : Axes
        Covers the whole sheet, in pixel coordinates. An Axes per image would cost 20 ms each.

    Examples
    --------
    >>> sheet = CaptionedSheet("Prototypes", count=1, columns=1)
    >>> origin, scale = sheet.add_image(0, np.zeros((8, 8), np.uint8), "zero")
    >>> scale
    9.0
    >>> figure = sheet.to_figure()
    """

    def __init__(
        self,
        title: str,
        count: int,
        columns: int,
        tile: tuple[int, int] = (72, 72),
        lines: int = 1,
        headings: dict[str, int] | None = None,
        caption_lines: Sequence[str] = (),
    ) -> None:
        column_stride = tile[0] + 10
        self._wraps_captions = any(_fit_font_size(line, column_stride) < _MIN_FONT_SIZE for line in caption_lines)
        if self._wraps_captions:
            column_stride = max(column_stride, _WRAPPED_COLUMN_STRIDE)
            columns = min(columns, _MAX_WRAPPED_COLUMNS)
            lines *= 1 + max(wrap_label(line, _WRAPPED_LINE_LENGTH).count("\n") for line in caption_lines)
        spacing = (column_stride - tile[0], 10 + 13 * lines)
        top_margin = 56 if headings else 32
        self._sheet = ContactSheet(count, columns, tile, spacing, top_margin, min_width=8 * len(title))
        width, height = self._sheet.image.size
        self.figure = Figure((width / 100, height / 100))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        self.axes.set_axis_off()
        self.axes.text(width / 2, 8, title, ha="center", va="top", size=10)
        left = self._sheet.left_margin
        for heading, column_count in (headings or {}).items():
            right = left + column_count * self._sheet.column_stride - spacing[0]
            self.axes.text((left + right) / 2, top_margin - 9, heading, ha="center", va="bottom")
            self.axes.hlines(top_margin - 6, left, right, color="black", linewidth=1.5)
            left = right + spacing[0]

    def add_image(
        self, index: int, image: np.ndarray, caption: str = "", colour: str = "black"
    ) -> tuple[np.ndarray, float]:
        """Draw the uint8 ``image`` in tile ``index``, above ``caption`` in ``colour``.

        Returns ``(origin, scale)``: the image's pixel ``(x, y)`` is at ``origin + scale * (x, y)`` on `axes`.
        """
        left, top, width, height, scale = self._sheet.add_image(index, image)
        if self._wraps_captions:
            caption = wrap_label(caption, _WRAPPED_LINE_LENGTH)
        font_size = _fit_font_size(caption, self._sheet.column_stride)
        self.axes.text(left + width / 2, top + height + 3, caption, ha="center", va="top", color=colour, size=font_size)
        return np.array([left, top]) + scale / 2, scale

    def to_figure(self) -> Figure:
        """Return the finished figure. Call this once, after the last `add_image`."""
        self.figure.figimage(np.asarray(self._sheet.image), zorder=-1)
        return self.figure


def _fit_font_size(caption: str, width: int) -> float:
    max_line_length = max(1, *map(len, caption.split("\n")))
    return min(7.5, _FONT_SIZE_PER_PIXEL * width / max_line_length)


def draw_gallery(title: str, images: Sequence[np.ndarray], captions: Sequence[str]) -> Figure:
    """Draw captioned images in rows of ten.

    Parameters
    ----------
    title : str
        The figure's title.
    images : sequence of ndarray of shape (height, width[, channels])
        The uint8 images.
    captions : sequence of str
        One caption per image.

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = draw_gallery("Prototypes", [np.zeros((8, 8), np.uint8)], ["zero"])
    """
    sheet = CaptionedSheet(title, len(images), 10, caption_lines=captions)
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        sheet.add_image(index, image, caption)
    return sheet.to_figure()
