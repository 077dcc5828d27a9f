"""String matching: the outline as a string of quantised turning angles."""

from collections.abc import Callable

import numpy as np

from patternbench.classifiers.structural.outline import smooth_outline

_STRING_LENGTH = 48
_SYMBOL_COUNT = 16  # one symbol per 22.5 degrees
_CHORD_SPAN = 3  # points between the ends of a chord


def describe_outline(outline: np.ndarray) -> np.ndarray:
    """Return one symbol per point of ``outline``: the angle between its incoming and outgoing chords."""
    points = smooth_outline(outline, _STRING_LENGTH)
    incoming = points - np.roll(points, _CHORD_SPAN)
    outgoing = np.roll(points, -_CHORD_SPAN) - points
    angles = np.angle(outgoing * np.conj(incoming))
    return (np.rint(angles / (2 * np.pi) * _SYMBOL_COUNT) % _SYMBOL_COUNT).astype(np.uint8)


def build_distance_function(prototypes: np.ndarray, mirror: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function for the distances β / (α + β) to ``prototypes``, minimised over cyclic shifts.

    α symbols match and β do not, so the distance decreases with the textbook's similarity R = α / β.
    With ``mirror``, the reversed string is compared too.
    """
    shifts = np.add.outer(np.arange(_STRING_LENGTH), np.arange(_STRING_LENGTH)) % _STRING_LENGTH
    if mirror:
        shifts = np.concatenate([shifts, shifts[:, ::-1]])
    one_hot = np.eye(_SYMBOL_COUNT, dtype=np.float32)
    encoded_prototypes = one_hot[prototypes].reshape(len(prototypes), -1).T  # (length · symbols, prototypes)

    def compute_distances(query: np.ndarray) -> np.ndarray:
        match_counts = one_hot[query[shifts]].reshape(len(shifts), -1) @ encoded_prototypes  # (shifts, prototypes)
        return 1 - match_counts.max(axis=0) / _STRING_LENGTH

    return compute_distances
