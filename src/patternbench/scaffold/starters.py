"""Starter experiments sized to a training split. Probes select their options and their share of the time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from patternbench.classifiers.sift.estimator import MAX_PROTOTYPES_FOR_SIDE_VIEWS, SIDE_VIEW_ANGLES, Sift
from patternbench.core import arrays
from patternbench.datasets.idx import MAX_BYTES
from patternbench.datasets.shards import find_largest_side
from patternbench.datasets.split import Split
from patternbench.images.resize import scale_shape
from patternbench.preprocessing.resize import Resize
from patternbench.scaffold.starter_augmentation import choose_augmentation
from patternbench.scaffold.starter_networks import TrainingProfile, design_cnn, design_mlp
from patternbench.scaffold.starter_pretrained import design_pretrained
from patternbench.scaffold.starter_probes import (
    FOLD_COUNT,
    Block,
    ProbeResult,
    apply_steps,
    run_probe,
    select_per_class,
)
from patternbench.scaffold.starter_selection import find_omission_reasons, is_far_behind
from patternbench.scaffold.starter_shapes import shows_single_shape
from patternbench.training import trainer
from patternbench.training.input_shape import FULL_SIZE_BYTES

_PROBED_METHODS = ("min_distance", "correlation", "bayes", "structural", "sift", "mlp", "cnn")
METHODS = ("pretrained", *_PROBED_METHODS)  # without validation scores, leaderboards keep this order
_SUBSAMPLE_SIZE = 2000
_MAX_GRADIENT_SIDE = 64
_MAX_SIDE = 640

# Fractions of a method's full budget.
_REDUCED_EFFORT = 0.2
_REDUCED_SIFT_EFFORT = 0.08
_NETWORK_PROBE_EFFORT = 0.15  # for one fit, of the three or more that training needs

_MIN_EPOCHS_FOR_REFIT = 10  # with fewer, twice the epochs gain more than the held-out tenth of the samples

_CORRELATION_BUDGET = 6e10  # multiply-adds of a probe, and of a reduced experiment
_MIN_CORRELATION_QUERIES = 250
_SIFT_BUDGET = 3e8  # pixels in which a full experiment detects keypoints
_SIFT_PROBE_BUDGET = 6e6  # pixels of a probe's training images, and of its validation images


@dataclass
class _Candidate:
    """A starter at full effort, its probe's result, and its cheaper variant if it has one."""

    block: Block
    result: ProbeResult | None
    reduced_block: Block | None = None


def design_starters(data: Split, log: Callable[[str], None]) -> dict[str, Block | str]:
    """Map each of `METHODS` to its params for ``data`` without ``dataset``, or to the reason why it is left out.

    At least one method gets params. ``log`` receives one line for each choice.
    """
    working_shape = _choose_working_shape(data.images.shape)
    n_samples = len(data.labels)
    # All starters use the same folds, so that their validation scores are comparable.
    n_folds = 5 if max(working_shape[:2]) <= 32 else 3
    if n_samples > trainer.MAX_CROSS_VALIDATION_SAMPLES:
        n_folds = 1
    pretrained = design_pretrained(data, log)  # before images are loaded, so that memory peaks do not add up
    starters: dict[str, Block | str] = {"pretrained": pretrained if isinstance(pretrained, str) else pretrained[0]}
    pretrained_score = None if isinstance(pretrained, str) else pretrained[1]

    designer = _StarterDesigner(data, working_shape, n_folds)
    candidates = {method: getattr(designer, f"design_{method}")() for method in _PROBED_METHODS}
    results = {method: candidate.result for method, candidate in candidates.items() if not isinstance(candidate, str)}
    best_score = max([pretrained_score or 0.0, *(result.score for result in results.values() if result)])
    candidates |= find_omission_reasons(results, best_score)
    for method, candidate in candidates.items():
        if isinstance(candidate, str):
            starters[method] = candidate
            continue
        block = candidate.block
        outcome = "not probed"
        if result := candidate.result:
            outcome = f"probe {result.score:.1%}"
            is_reducible = candidate.reduced_block not in (None, block)
            if is_reducible and is_far_behind(method, result, best_score, pretrained_score, n_samples):
                block = candidate.reduced_block
                outcome += f", reduced since the best is {best_score:.1%}"
        log(f"  {method}: {_describe_block(block)} ({outcome})")
        starters[method] = block
    return {method: _complete_block(starters[method], n_folds) for method in METHODS}


def _complete_block(block: Block | str, n_folds: int) -> Block | str:
    if isinstance(block, str):
        return block
    ordered = {key: block[key] for key in ("preprocess", "classifier", "options") if block.get(key)}
    return ordered | {"validation": {"folds": n_folds, **block.get("validation", {})}}


def _describe_block(block: Block) -> str:
    """List the steps of ``block`` and the options that probes select."""
    choices = []
    for step in block["preprocess"]:
        [(name, setting)] = step.items() if isinstance(step, dict) else [(step, None)]
        choices.append(f"{name} {setting}" if isinstance(setting, int) else name)
    options = block.get("options", {})
    choices += [f"{name} {options[name]}" for name in ("pooling", "prototypes", "epochs") if name in options]
    if "rotations" in options:
        choices.append(f"{len(options['rotations'])} rotations")
    if augment := options.get("augment"):
        choices += [f"rotation {augment.get('rotation', 0)}", "flip" if augment["flip"] else "no flip"]
    return ", ".join(choices) or "raw pixels"


def _choose_working_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the largest image shape that a starter may use on a split of ``shape``."""
    count, *image_shape = shape
    side_in_budget = max(find_largest_side(count, image_shape, FULL_SIZE_BYTES) // 32 * 32, 64)
    side = min(max(image_shape[:2]), _MAX_SIDE, side_in_budget, find_largest_side(count, image_shape, MAX_BYTES // 2))
    return scale_shape(image_shape, side)


def _select_best(candidates: list[_Candidate]) -> _Candidate:
    """Return the first of the ``candidates`` with the highest probe score."""
    return max(candidates, key=lambda candidate: candidate.result.score if candidate.result else 0.0)


class _StarterDesigner:
    """Has a method ``design_<name>`` for each of `_PROBED_METHODS`, which returns a candidate or a reason."""

    def __init__(self, data: Split, working_shape: tuple[int, ...], n_folds: int) -> None:
        self.stored_side = max(data.images.shape[1:3])
        self.class_counts = np.bincount(data.labels)
        self.n_samples = len(data.labels)
        self.n_classes = len(data.metadata.classes)
        self.weight_options = {} if data.metadata.metric == "accuracy" else {"class_weight": "balanced"}
        self.subsample = data.with_image_shape(working_shape)[select_per_class(data.labels, _SUBSAMPLE_SIZE, 4)]
        self.image_shape = self.subsample.images.shape[1:]
        self.longer_side = max(self.image_shape[:2])
        self.shorter_side = min(self.image_shape[:2])
        self.example_images = arrays.subsample_evenly(self.subsample.images, 24)

        # Each pipeline's features are computed once, for all folds and for both methods that use them.
        self.feature_sets = [(steps, apply_steps(steps, self.subsample)) for steps in self._list_feature_pipelines()]
        thumbnails = apply_steps(self._make_resize_steps(_MAX_GRADIENT_SIDE), self.subsample)
        use_flip, use_rotation = choose_augmentation(
            thumbnails, self._make_gradient_step(), self._make_bayes_block(0.8)
        )
        self.profile = TrainingProfile(
            self.image_shape, self.n_samples, self.n_classes, max(n_folds, 2), use_flip, use_rotation
        )

    def _make_resize_steps(self, max_side: int) -> list[Any]:
        side = min(max_side, self.longer_side)
        return [{"resize": side}] if self.stored_side > side else []

    def _make_gradient_step(self) -> Block:
        grid = min(7, max(1, self.longer_side // 3))
        return {"gradient_histograms": {"grid": grid, "directions": 12, "power": 0.4}}

    def _list_feature_pipelines(self) -> list[list[Any]]:
        is_colour = len(self.image_shape) == 3
        resize_steps = self._make_resize_steps(_MAX_GRADIENT_SIDE)
        pipelines = [
            self._make_resize_steps(16 if is_colour else 28),
            [*resize_steps, self._make_gradient_step()],
            [*resize_steps, "deskew", self._make_gradient_step()],
        ]
        if is_colour:
            pipelines += [[*self._make_resize_steps(192), {"colour_histogram": bins}] for bins in (4, 8)]
        return pipelines

    def _select_features(self, blocks: list[Block]) -> _Candidate:
        """Return the best combination of a feature pipeline with one of ``blocks``."""
        candidates = [
            _Candidate(block | {"preprocess": [*steps, *block["preprocess"]]}, run_probe(block, features))
            for steps, features in self.feature_sets
            for block in blocks
        ]
        return _select_best(candidates)

    def design_min_distance(self) -> _Candidate:
        return self._select_features([{"classifier": "min_distance", "preprocess": []}])

    def _make_bayes_block(self, pooling: float) -> Block:
        n_components = min(120, math.isqrt(2**25 // self.n_classes), max(4, self.n_samples // 5))
        options = {"shrinkage": 0.1, "pooling": pooling, **self.weight_options}
        return {"classifier": "bayes", "preprocess": [{"pca": n_components}], "options": options}

    def design_bayes(self) -> _Candidate:
        pooling_values = (0.2, 0.8) if self.n_samples < 200 * self.n_classes else (0.2,)
        return self._select_features([self._make_bayes_block(pooling) for pooling in pooling_values])

    def design_correlation(self) -> _Candidate:
        steps = self._make_resize_steps(28)
        thumbnails = apply_steps(steps, self.subsample)
        prototypes = max(1, min(50, 1500 // self.n_classes))
        prototype_count = int(self.class_counts.clip(max=prototypes).sum())
        searches: list[Block] = [{}]
        if self.longer_side > 32 and self.n_samples <= 3000:
            searches.append({"rotations": list(range(0, 360, 15)), "shift": 1})

        def count_multiply_adds(search: Block) -> int:
            """Return the cost of matching one image with one prototype."""
            shift = search.get("shift", min(thumbnails.images.shape[1:3]) // 14)
            return len(search.get("rotations", [0])) * (2 * shift + 1) ** 2 * thumbnails.images[0].size

        def make_block(search: Block, prototypes: int) -> Block:
            return {"classifier": "correlation", "preprocess": steps, "options": {"prototypes": prototypes} | search}

        # The searches are validated on the same samples: as many as the costliest can match within the budget.
        pair_count = int(_CORRELATION_BUDGET / count_multiply_adds(searches[-1]))
        query_count = max(_MIN_CORRELATION_QUERIES, pair_count // prototype_count)
        train_count = pair_count // query_count if query_count == _MIN_CORRELATION_QUERIES else None
        fold_count = FOLD_COUNT if query_count > len(thumbnails.labels) / FOLD_COUNT else 1
        affordable = int(_CORRELATION_BUDGET / (self.n_samples * self.n_classes * count_multiply_adds({})))
        reduced_block = make_block({}, int(np.clip(affordable, 1, prototypes)))

        def make_candidate(search: Block) -> _Candidate:
            block = make_block(search, prototypes)
            result = run_probe(
                block | {"preprocess": []}, thumbnails, fold_count, train_count, query_count // fold_count
            )
            is_costly = self.n_samples * prototype_count * count_multiply_adds(search) > 2 * _CORRELATION_BUDGET
            return _Candidate(block, result, reduced_block if is_costly else None)

        return _select_best([make_candidate(search) for search in searches])

    def design_structural(self) -> _Candidate | str:
        if self.shorter_side < 12:
            return "images under 12 pixels are too small to have outlines"
        grey_images = arrays.convert_to_grey(self.example_images)
        if sum(map(shows_single_shape, grey_images)) < 0.7 * len(grey_images):
            return "the images do not show one shape on a uniform background"

        def make_block(effort: float) -> Block:
            prototypes = max(10, int(effort * min(200, 2500 // self.n_classes)))  # fewer would save little time
            return {
                "classifier": "structural",
                "preprocess": self._make_resize_steps(384 if self.n_samples > 1000 else _MAX_SIDE),
                "options": {"prototypes": prototypes, "mirror": self.longer_side > 32},
            }

        block = make_block(1.0)
        result = run_probe(block, self.subsample, fold_count=1, max_train_count=300, max_validation_count=100)
        return _Candidate(block, result, make_block(_REDUCED_EFFORT))

    def design_sift(self) -> _Candidate | str:
        if self.shorter_side < 32:
            return "images under 32 pixels have too few keypoints"
        prototypes = max(3, min(60, 1200 // self.n_classes))
        side_views = bool(self.class_counts.max() <= MAX_PROTOTYPES_FOR_SIDE_VIEWS)
        view_count = self.class_counts.clip(max=prototypes).sum()
        if side_views:
            view_count *= 1 + len(SIDE_VIEW_ANGLES)

        def choose_side(effort: float) -> int:
            pixel_budget = effort * _SIFT_BUDGET / (self.profile.fit_count * view_count + 1.5 * self.n_samples)
            return int(math.sqrt(pixel_budget * self.longer_side / self.shorter_side)) // 16 * 16

        side = choose_side(1.0)
        if side < 32:
            return f"{self.n_samples} images are too many for keypoint matching"
        images = Resize(min(side, self.longer_side)).fit_transform(self.example_images)
        for contrast_threshold in (0.02, 0.005):
            detector = Sift(contrast_threshold=contrast_threshold)
            keypoint_counts = [len(detector.detect_features(image).points) for image in images]
            if np.median(keypoint_counts) >= 10:
                break
        if not any(keypoint_counts):
            return "the images have no keypoints"
        options = {
            "prototypes": prototypes,
            "max_keypoints": int(np.clip(1e5 // view_count, 100, 1500)),
            "side_views": side_views,
            "contrast_threshold": contrast_threshold,
        }
        block = {"classifier": "sift", "preprocess": self._make_resize_steps(side), "options": options}
        image_count = int(np.clip(_SIFT_PROBE_BUDGET / math.prod(images.shape[1:3]), 30, 300))
        probe_block = block | {"options": options | {"side_views": False}}
        result = run_probe(probe_block, self.subsample, 1, image_count, min(image_count, 120))
        reduced_steps = self._make_resize_steps(max(32, choose_side(_REDUCED_SIFT_EFFORT)))
        return _Candidate(block, result, block | {"preprocess": reduced_steps})

    def _design_network(self, design: Callable[[TrainingProfile], tuple[int, Block]]) -> _Candidate:
        def make_block(**changes: Any) -> Block:
            side, options = design(replace(self.profile, **changes))
            steps = self._make_resize_steps(side)
            return {"classifier": "network", "preprocess": steps, "options": options | self.weight_options}

        if self.n_samples > trainer.MAX_CROSS_VALIDATION_SAMPLES:  # a subsample would underestimate the network
            block = make_block()
            if block["options"]["epochs"] < _MIN_EPOCHS_FOR_REFIT:
                block = make_block(fit_count=1) | {"validation": {"refit": False}}
            return _Candidate(block, None)
        # Full rotation delays convergence beyond the few epochs of a probe.
        probe_block = make_block(effort=_NETWORK_PROBE_EFFORT, use_rotation=False)
        result = run_probe(probe_block, self.subsample, fold_count=1)
        return _Candidate(make_block(), result, make_block(effort=_REDUCED_EFFORT))

    def design_mlp(self) -> _Candidate:
        return self._design_network(design_mlp)

    def design_cnn(self) -> _Candidate | str:
        if self.shorter_side < 4:
            return "images under 4 pixels are too narrow to convolve"
        return self._design_network(design_cnn)
