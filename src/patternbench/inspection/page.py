"""The templates, thumbnails and size limit that the self-contained HTML pages share."""

import base64
import io
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from patternbench.core.arrays import convert_to_uint8
from patternbench.images.resize import scale_shape
from patternbench.utils.text import escape_unprintable

MAX_PAGE_BYTES = 9_500_000
THUMBNAIL_SIDE = 128
MAX_THUMBNAILS = 2000
_MAX_THUMBNAIL_BYTES = 6_000_000
_MAX_LOSSLESS_SIDE = 32
_MAX_VALUES_SHOWN = 8


class ThumbnailEncoder:
    """Encodes the thumbnails of one page, up to a total count and size."""

    def __init__(self) -> None:
        self._count = 0
        self._byte_count = 0

    @property
    def used_fraction(self) -> float:
        """The fraction of the page's limit of thumbnails that has been used."""
        return max(self._count / MAX_THUMBNAILS, self._byte_count / _MAX_THUMBNAIL_BYTES)

    @property
    def is_full(self) -> bool:
        """Whether the page has reached its limit of thumbnails."""
        return self.used_fraction >= 1

    def encode_sample(self, sample: np.ndarray) -> dict[str, str]:
        """Return an image as ``{"url": data URL}``, a feature vector as ``{"values": text}``, or ``{}`` if full."""
        if self.is_full:
            return {}
        key, content = ("values", _format_values(sample)) if sample.ndim == 1 else ("url", _encode_image(sample))
        self._count += 1
        self._byte_count += len(content)
        return {key: content}


def create_thumbnail(pixels: np.ndarray, side: int = THUMBNAIL_SIDE) -> Image.Image:
    """Reduce an image to at most ``side`` pixels. Unless it has three channels, only the first is used."""
    pixels = pixels if pixels.shape[2:] in ((), (3,)) else pixels[..., 0]
    height, width = scale_shape(pixels.shape[:2], min(side, max(pixels.shape[:2])))
    return Image.fromarray(convert_to_uint8(pixels)).resize((width, height), reducing_gap=2)


def render_template(name: str, **variables: Any) -> str:
    """Render ``templates/NAME.html.jinja``, with all ``variables`` escaped."""
    return _create_environment().get_template(f"{name}.html.jinja").render(variables)


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("patternbench.inspection"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = escape_unprintable
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def _encode_image(pixels: np.ndarray) -> str:
    thumbnail = create_thumbnail(pixels)
    content = io.BytesIO()
    thumbnail.save(content, "WEBP", quality=70, method=2, lossless=max(thumbnail.size) <= _MAX_LOSSLESS_SIDE)
    return "data:image/webp;base64," + base64.b64encode(content.getvalue()).decode()


def _format_values(vector: np.ndarray) -> str:
    text = ", ".join(f"{value:.3g}" for value in vector[:_MAX_VALUES_SHOWN])
    return f"{text}, …" if len(vector) > _MAX_VALUES_SHOWN else text
