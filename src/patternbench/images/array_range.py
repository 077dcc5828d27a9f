"""The values of black and white in one image array, which has no header to state them."""

from collections.abc import Sequence

import numpy as np

from patternbench.core.exceptions import InputError

_MAX_OVERSHOOT = 1.4  # relative to white: cubic and Lanczos resizing ring at sharp edges
_MAX_UNDERSHOOT = 0.3  # relative to the maximum
_MAX_MEAN_OVERSHOOT = 0.05  # relative to white
_MAX_MEAN_EXCESS = 0.25  # outside a model's range, relative to its span
_NOISE_LEVEL = 0.02  # negative values of this magnitude are accepted in a black frame
_MAX_STANDARDISED_VALUE = 8


def infer_array_range(values: np.ndarray, model_range: Sequence[float] | None = None) -> tuple[float, float]:
    """Return ``(black, white)`` for the finite ``values`` of one image, or raise `InputError` if they are ambiguous.

    ``model_range`` is the intensity range of the training data, or None if it was 8-bit.

    Examples
    --------
    >>> infer_array_range(np.array([-0.01, 0.5, 1.018]))
    (0, 1)
    >>> infer_array_range(np.array([0, 200], np.uint16))
    (0, 255)
    """
    if values.dtype == bool:
        return 0, 1
    if model_range is None or tuple(model_range) in ((0, 1), (0, 255)):
        value_range = _match_conventional_range(values, model_range)
        expected = "0..255, or floats in 0..1"
    else:
        black, white = model_range
        value_range = (black, white) if _is_plausible_in_range(values, black, white) else None
        expected = f"the model's intensity range {black:g}..{white:g}, or uint8"
    if value_range is None:
        raise InputError(
            f"images: expected pixel values in {expected}, got {values.dtype} in {values.min():g}..{values.max():g}. "
            "Undo any standardisation, or pass intensity_range=(black, white)"
        )
    return value_range


def _match_conventional_range(values: np.ndarray, model_range: Sequence[float] | None) -> tuple[float, float] | None:
    minimum, maximum = float(values.min()), float(values.max())
    is_float = values.dtype.kind == "f"
    if is_float and abs(minimum + 1) < 0.01 and maximum < 1.01:  # without a black pixel, it may be standardised
        return -1, 1
    if _has_negative_signal(values):
        return None
    if not is_float and maximum == 1:  # a mask, or noise in a black frame
        return (0, model_range[1]) if model_range else None
    if is_float and _is_below_white(values, 1):
        return 0, 1
    if maximum < _MAX_STANDARDISED_VALUE and (values % 1).any():
        return None
    if maximum <= 255 or (values.dtype.kind != "u" and _is_below_white(values, 255)):
        return 0, 255
    # Values below 2**14 may come from a 10-, 12- or 14-bit camera, unless they are 8-bit values times 257.
    is_16_bit = maximum >= 2**14 or not (values % 257).any()
    return (0, 65535) if is_16_bit and _is_below_white(values, 65535) else None


def _is_plausible_in_range(values: np.ndarray, black: float, white: float) -> bool:
    minimum, maximum = float(values.min()), float(values.max())
    if minimum == maximum:  # a blank frame
        return True
    is_normalised = values.dtype.kind == "f" and maximum < min(_MAX_STANDARDISED_VALUE, white / 32)
    if black >= 0 and is_normalised and (maximum <= 1 or (values % 1).any()):
        return False
    samples = values.astype(np.float64)
    return bool(np.abs(samples - samples.clip(black, white)).mean() <= _MAX_MEAN_EXCESS * abs(white - black))


def _has_negative_signal(values: np.ndarray) -> bool:
    """Return whether the negative ``values`` are too large, or too many, to be noise or ringing."""
    minimum = float(values.min())
    if minimum >= -_NOISE_LEVEL:
        return False
    negative_sum = -values[values < 0].sum(dtype=np.float64)
    positive_sum = values[values > 0].sum(dtype=np.float64)
    return bool(-minimum > _MAX_UNDERSHOOT * float(values.max()) or negative_sum > _MAX_UNDERSHOOT * positive_sum)


def _is_below_white(values: np.ndarray, white: float) -> bool:
    """Return whether ``values`` exceed ``white`` by no more than ringing does."""
    if float(values.max()) > _MAX_OVERSHOOT * white:
        return False
    excess = values[values > np.float64(white)].astype(np.float64) - white
    return bool(excess.sum() <= _MAX_MEAN_OVERSHOOT * white * values.size)
