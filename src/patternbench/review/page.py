"""Rendering of a comparison as a self-contained HTML page, from ``page.html.jinja``."""

import base64
import io
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from PIL import Image

from patternbench.datasets.split import Split
from patternbench.pipeline import project
from patternbench.review import render
from patternbench.review.comparison import Change, Comparison
from patternbench.utils.text import escape_unprintable

_MAX_GALLERY_IMAGES = 120
_FIGURE_FILES = {"Learning curves": "curves.png", "Confusion matrices": "confusion.png"}
# Control characters cannot collide with user-supplied text, in which `escape_unprintable` replaces them.
_CODE_START = "\x02"
_CODE_END = "\x03"


def render_html(comparison: Comparison) -> str:
    """Render ``comparison`` with its fixed and broken test images and both revisions' figures embedded."""
    environment = Environment(
        loader=PackageLoader("patternbench.review", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["printable"] = escape_unprintable
    environment.filters["code_spans"] = _render_code_spans

    headers, rows = render.build_change_table(comparison, _delimit_code)
    return environment.get_template("page.html.jinja").render(
        warnings=render.format_warnings(comparison, _delimit_code),
        heading=render.format_heading(comparison, _delimit_code),
        headers=headers,
        rows=rows,
        summary=render.format_summary(comparison, _delimit_code),
        head_label=comparison.head.label,
        sections=[_build_section(comparison, change) for change in comparison.changes],
    )


def _delimit_code(text: str) -> str:
    return f"{_CODE_START}{escape_unprintable(text)}{_CODE_END}"


def _render_code_spans(text: str) -> Markup:
    """Escape all of ``text``, then convert the delimiters from `_delimit_code` to ``<code>`` tags."""
    return escape(text).replace(_CODE_START, Markup("<code>")).replace(_CODE_END, Markup("</code>"))


def _build_section(comparison: Comparison, change: Change) -> dict[str, Any]:
    figures = {
        title: {
            "Before": comparison.base.read(project.get_figures_directory(change.base_name) / file_name),
            "After": comparison.head.read(project.get_figures_directory(change.name) / file_name),
        }
        for title, file_name in _FIGURE_FILES.items()
    }
    return {
        "title": change.title,
        "details": render.format_details(change, _delimit_code),
        "galleries": _build_galleries(comparison, change),
        "figures": figures,
    }


def _build_galleries(comparison: Comparison, change: Change) -> list[dict[str, Any]] | None:
    """Return the fixed and the broken images, or None if the working tree lacks the head's test split."""
    pairing = change.pairing
    if pairing is None:
        return []
    record = comparison.head.results.records[change.name]
    path = comparison.head.root / project.get_split_path(record.recipe["dataset"], "test")
    test = Split.open(path) if path.exists() else None
    if test is None or test.compute_content_hash() != record.test_fingerprint:
        return None

    galleries = []
    for title, mask, caption, predicted in (
        ("Fixed", pairing.is_fixed, "was", pairing.before),
        ("Broken", pairing.is_broken, "now", pairing.after),
    ):
        tiles = [
            {
                "sample": _encode_sample(test, pairing.head_indices[index]),
                "path": pairing.paths[index] if pairing.paths else None,
                "actual": pairing.get_class_name(pairing.actual[index]),
                "predicted": pairing.get_class_name(predicted[index]),
            }
            for index in np.flatnonzero(mask)[:_MAX_GALLERY_IMAGES]
        ]
        galleries.append({"title": title, "image_count": int(mask.sum()), "caption": caption, "tiles": tiles})
    return galleries


def _encode_sample(test: Split, index: int) -> bytes | str:
    """Return an image as a PNG thumbnail, or a feature vector as text."""
    if test.images.ndim == 2:
        return np.array2string(test.images[index], precision=2, threshold=4)
    image = Image.fromarray(test.get_display_image(index))
    image.thumbnail((128, 128))
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
