"""The findings of an audit as a self-contained HTML page."""

from collections.abc import Callable
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from patternbench.inspection.page import MAX_PAGE_BYTES, ThumbnailEncoder, render_template

_MAX_RELATED_IMAGES = 8
_MAX_CARDS = 5000


class AuditCard(NamedTuple):
    """One finding. Each callable returns a uint8 image or a feature vector, and is called only if that is shown."""

    path: str
    caption: str
    load_image: Callable[[], np.ndarray]
    related: list[tuple[str, Callable[[], np.ndarray]]]
    """The caption and the loader of each image to show beside it, such as its duplicates."""


def render_audit_page(title: str, summary_lines: list[str], sections: dict[str, list[AuditCard]]) -> str:
    """Render each heading of ``sections`` with its cards, which are in descending order of importance.

    To stay within `MAX_PAGE_BYTES`, the last cards of the longest sections have no images, or are omitted.
    """
    rendered: dict[str, list[Markup]] = {heading: [] for heading in sections}
    variables = {"title": title, "summary_lines": summary_lines, "sections": sections, "rendered": rendered}
    remaining_bytes = MAX_PAGE_BYTES - len(render_template("audit", **variables).encode())
    encoder = ThumbnailEncoder()
    interleaved = [
        (heading, card)
        for cards in zip_longest(*sections.values())
        for heading, card in zip(sections, cards, strict=True)
        if card is not None
    ]
    for heading, card in interleaved[:_MAX_CARDS]:
        html = _render_card(card, encoder)
        remaining_bytes -= len(html.encode())
        if remaining_bytes < 0:
            break
        rendered[heading].append(html)
    return render_template("audit", **variables)


def _render_card(card: AuditCard, encoder: ThumbnailEncoder) -> Markup:
    tiles = [
        (caption, {} if encoder.is_full else encoder.encode_sample(load_image()))
        for caption, load_image in [("", card.load_image), *card.related[:_MAX_RELATED_IMAGES]]
    ]
    return Markup(render_template("audit_card", card=card, tiles=tiles))
