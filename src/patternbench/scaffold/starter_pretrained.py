"""The starter with pretrained features: its backbone, size, pooling and Bayes options, chosen by validation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from patternbench.datasets.split import Split
from patternbench.preprocessing.embed import Embed
from patternbench.preprocessing.embed.backbones import PATCH_SIDE, WeightsUnavailableError
from patternbench.scaffold.starter_probes import Block, run_probe, select_per_class
from patternbench.training.input_shape import choose_embedding_shape

# Budgets are in seconds on two cores, by `_estimate_seconds`, so that the choice does not depend on the machine.
_EMBEDDING_BUDGET = 135
_PROBE_SIZE = 600
_IMAGES_PER_TRAINING_IMAGE = 1.2  # the test split is embedded too
_MAX_IMAGE_BYTES = 2**30
_MIN_SIDE = 24
_MAX_ENLARGEMENT = 4

_EXAMPLE = "{dataset: NAME, preprocess: [{embed: dinov2-small}, standardise], classifier: bayes, options: {pooling: 1}}"
_SHRINKAGE = 0.6
_MIN_GAIN = 0.5  # standard errors by which a later alternative must beat an earlier one


@dataclass(frozen=True)
class _Family:
    """A backbone, its square sizes from best to cheapest, and the alternatives that one pass through it gives."""

    options: dict[str, Any]
    sides: tuple[int, ...]
    alternatives: tuple[dict[str, Any], ...]
    min_stored_side: int = 0


_FAMILIES = (
    _Family(
        {"model": "dinov2-small", "precision": "int8"},
        (224, 196, 168, 140, 112, 98),
        (
            {"layers": [11, 12], "pooling": ["global", "mean", "deviation"]},
            {"layers": [12], "pooling": ["global"]},
            {"layers": [9, 11], "pooling": ["global", "mean", "max"]},
        ),
    ),
    _Family(
        {"model": "mobilenetv3"},
        (224, 192, 160, 128, 96, 64),
        ({"layers": [7], "pooling": ["global"]}, {"layers": [5, 6], "pooling": ["mean", "deviation"]}),
    ),
    _Family(  # for small defects
        {"model": "mobilenetv3"},
        (448, 384),
        ({"layers": [6], "pooling": ["salient"]}, {"layers": [6], "pooling": ["salient", "max", "min"]}),
        min_stored_side=300,
    ),
)


@dataclass(frozen=True)
class _Choice:
    embed_options: dict[str, Any]
    bayes_options: dict[str, Any]
    score: float | None


def design_pretrained(data: Split, log: Callable[[str], None]) -> tuple[Block, float | None] | str:
    """Return the params of the starter for ``data`` and its probe's score, or the reason why it is left out.

    The score is None if no class has two groups. ``log`` receives each alternative's score, and the choice.
    """
    if min(data.images.shape[1:3]) < _MIN_SIDE:
        return f"images under {_MIN_SIDE} pixels are too small for a pretrained network"
    indices = np.arange(len(data.labels))
    if len(indices) > _PROBE_SIZE:
        indices = select_per_class(data.labels, _PROBE_SIZE, 4)
    best = None
    reason = f"{len(data.labels):,} images are too many to embed in a few minutes"
    for family in _FAMILIES:
        if not (size := _choose_size(family, data.images.shape)):
            continue
        options: dict[str, Any] = family.options | {"size": size}
        shape = choose_embedding_shape(data.images.shape[1:], Embed(**options))
        try:
            choice = _probe_family(family, options, data.with_image_shape(shape)[indices])
        except WeightsUnavailableError as error:
            reason = f"{error}. To add it later, write this experiment into params.yaml: {_EXAMPLE}"
            log(f"  pretrained: {options['model']} is unavailable")
            break
        if choice.score is None:
            best = choice
            break
        log(f"  pretrained: tried {_describe_choice(choice)} (probe {choice.score:.1%})")
        best = _select_better(best, choice, len(indices))
    if best is None:
        return reason
    log(f"  pretrained: {_describe_choice(best)}")
    return _make_block([{"embed": best.embed_options}], best.bayes_options), best.score


def _choose_size(family: _Family, split_shape: tuple[int, ...]) -> int | list[int] | None:
    """Return the largest size of ``family`` within the budgets. An elongated image keeps its proportions."""
    count, *image_shape = split_shape
    height, width = image_shape[:2]
    if math.sqrt(height * width) < family.min_stored_side:
        return None
    step = PATCH_SIDE if family.options["model"] == "dinov2-small" else 32
    stretch = math.sqrt(height / width) if max(height, width) > 1.6 * min(height, width) else 1
    for side in family.sides:
        size = [int(np.clip(round(side * factor / step), 2, 1024 // step)) * step for factor in (stretch, 1 / stretch)]
        seconds = _IMAGES_PER_TRAINING_IMAGE * count * _estimate_seconds(family.options["model"], size)
        image_bytes = count * math.prod(choose_embedding_shape(image_shape, Embed(size=size)))
        is_within_budget = seconds <= _EMBEDDING_BUDGET and image_bytes <= _MAX_IMAGE_BYTES
        if is_within_budget and side <= _MAX_ENLARGEMENT * max(height, width, 28):
            return side if stretch == 1 else size
    return None


def _estimate_seconds(model: str, size: list[int]) -> float:
    """Estimate the time to embed one image on two Zen 3 cores."""
    if model == "mobilenetv3":
        return 0.0005 + 0.0045 * math.prod(size) / 224**2
    token_count = math.prod(size) / PATCH_SIDE**2 + 1
    return 1.5e-4 * token_count + 1.3e-7 * token_count**2


def _probe_family(family: _Family, options: dict[str, Any], subsample: Split) -> _Choice:
    """Return the best alternative of ``family``, and then the best Bayes options for it."""
    weight_options = {} if subsample.metadata.metric == "accuracy" else {"class_weight": "balanced"}
    base_options = {"shrinkage": _SHRINKAGE, "pooling": 1.0, **weight_options}
    # One pass caches all the layers. The experiment finds these images in the cache too.
    layers = sorted({layer for alternative in family.alternatives for layer in alternative["layers"]})
    Embed(**options, layers=layers).fit_transform(subsample.images)

    def iter_choices(embed_options: dict[str, Any], variants: list[dict[str, Any]]) -> Iterator[_Choice]:
        features = replace(subsample, images=Embed(**embed_options).fit_transform(subsample.images))
        for bayes_options in variants:
            result = run_probe(_make_block([], bayes_options), features)
            yield _Choice(embed_options, bayes_options, result.score if result else None)

    best = None
    for alternative in family.alternatives:
        for choice in iter_choices(options | alternative, [base_options, base_options | {"normalise_means": True}]):
            best = _select_better(best, choice, len(subsample.labels))
    assert best is not None
    for choice in iter_choices(
        best.embed_options, [best.bayes_options | {"shrinkage": value} for value in (0.25, 0.85)]
    ):
        best = _select_better(best, choice, len(subsample.labels))
    return best


def _select_better(incumbent: _Choice | None, challenger: _Choice, sample_count: int) -> _Choice:
    """Return ``challenger`` if its gain is more than noise, so that a tie goes to the earlier, more general choice."""
    if incumbent is None or incumbent.score is None or challenger.score is None:
        return incumbent or challenger
    standard_error = math.sqrt((incumbent.score * (1 - incumbent.score) + 4 / sample_count) / sample_count)
    return challenger if challenger.score > incumbent.score + _MIN_GAIN * standard_error else incumbent


def _make_block(steps: list[Any], bayes_options: dict[str, Any]) -> Block:
    return {"preprocess": [*steps, "standardise"], "classifier": "bayes", "options": bayes_options}


def _describe_choice(choice: _Choice) -> str:
    options = choice.embed_options
    layers = " and ".join(map(str, options["layers"]))
    text = f"{options['model']} at {options['size']}, layer {layers}, pooling {' + '.join(options['pooling'])}"
    text += f", shrinkage {choice.bayes_options['shrinkage']}"
    return f"{text}, normalised means" if "normalise_means" in choice.bayes_options else text
