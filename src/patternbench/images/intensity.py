"""The choice of one intensity range for a data set whose images are not 8-bit."""

import math

_CAMERA_RANGES = [(0, 2**bit_depth - 1) for bit_depth in (10, 12, 14, 16)]
_FLOAT_RANGES = [(0, 1), (-1, 1), (0, 255)]
_MIN_CAMERA_COVERAGE = 0.2  # of a conventional range, by the values
_MIN_FLOAT_COVERAGE = 0.5
_FLOAT_TOLERANCE = 1e-3  # relative to white, for rounding errors
_HEADROOM = 0.1  # at each end, relative to the span of the values


def choose_intensity_range(minimum: float, maximum: float, is_integer: bool) -> list[float]:
    """Return ``[black, white]`` for a data set whose values lie between ``minimum`` and ``maximum``.

    This is a conventional range if the values cover enough of one, and otherwise a rounded range with headroom.

    Examples
    --------
    >>> choose_intensity_range(64, 3900, is_integer=True)
    [0, 4095]
    >>> choose_intensity_range(291.4, 310.2, is_integer=False)
    [289, 313]
    """
    if is_integer and minimum >= 0 and maximum <= 255:
        return [0, 1 if maximum == 1 else 255]
    min_coverage = _MIN_CAMERA_COVERAGE if is_integer else _MIN_FLOAT_COVERAGE
    for black, white in _CAMERA_RANGES if is_integer else _FLOAT_RANGES:
        tolerance = 0 if is_integer else _FLOAT_TOLERANCE * white
        is_contained = black - tolerance <= minimum and maximum <= white + tolerance
        if is_contained and maximum - minimum >= min_coverage * (white - black):
            return [black, white]
    return _round_range_outwards(minimum, maximum)


def _round_range_outwards(minimum: float, maximum: float) -> list[float]:
    """Add headroom, without making a non-negative range negative, and round to a power of ten below the span."""
    span = maximum - minimum or abs(maximum) or 1
    exponent = math.floor(math.log10(span / 5))
    black = math.floor((minimum - _HEADROOM * span) / 10**exponent)
    white = math.ceil((maximum + _HEADROOM * span) / 10**exponent)
    if minimum >= 0:
        black = max(black, 0)
    return [round(step_count * 10**exponent, -exponent) for step_count in (black, white)]
