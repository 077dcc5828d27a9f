"""Array operations on batches of samples. The first axis is always the sample axis."""

from collections.abc import Callable, Iterator

import numpy as np


def flat(X: np.ndarray) -> np.ndarray:
    """Flatten each sample to a vector.

    Parameters
    ----------
    X : ndarray of shape (n, ...)
        Samples.

    Returns
    -------
    ndarray of shape (n, features)
        A view of ``X``, if ``X`` is contiguous.

    Examples
    --------
    >>> flat(np.zeros((5, 28, 28))).shape
    (5, 784)
    """
    return X.reshape(len(X), -1)


def iter_chunks(sample_count: int, sample_size: int, max_elements: int = 2**20) -> Iterator[slice]:
    """Split a range of samples into chunks of bounded size.

    Parameters
    ----------
    sample_count : int
        Number of samples.
    sample_size : int
        Number of array elements per sample.
    max_elements : int, default=2**20
        Maximum number of elements per chunk. A chunk has at least one sample.

    Returns
    -------
    iterator of slice
        Consecutive slices. The last one may extend past ``sample_count``.

    Examples
    --------
    >>> list(iter_chunks(4, sample_size=10, max_elements=20))
    [slice(0, 2, None), slice(2, 4, None)]
    """
    chunk_length = max(1, max_elements // sample_size)
    return (slice(start, start + chunk_length) for start in range(0, sample_count, chunk_length))


def map_in_chunks(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray, max_elements: int = 2**20) -> np.ndarray:
    """Compute ``function(X)`` chunk by chunk, to bound the size of temporary arrays.

    Parameters
    ----------
    function : callable
        Maps a batch to one result per sample, independently of the other samples.
    X : ndarray of shape (n, ...)
        At least one sample.
    max_elements : int, default=2**20
        Maximum number of elements of ``X`` per call.

    Returns
    -------
    ndarray of shape (n, ...)
        The concatenated results.

    Examples
    --------
    >>> map_in_chunks(lambda chunk: chunk.sum(axis=1), np.ones((3, 4)), max_elements=8)
    array([4., 4., 4.])
    """
    output = None
    for chunk in iter_chunks(len(X), X[0].size, max_elements):
        result = function(X[chunk])
        if output is None:
            output = np.empty((len(X), *result.shape[1:]), result.dtype)
        output[chunk] = result
    assert output is not None
    return output


def by_class(y: np.ndarray) -> list[np.ndarray]:
    """Group sample indices by class.

    Parameters
    ----------
    y : ndarray of shape (n,)
        Class indices, from 0.

    Returns
    -------
    list of ndarray
        The ascending sample indices of each class.

    Examples
    --------
    >>> by_class(np.array([1, 0, 1]))
    [array([1]), array([0, 2])]
    """
    return np.split(np.argsort(y, kind="stable"), np.cumsum(np.bincount(y))[:-1])


def subsample_evenly(values: np.ndarray, max_count: int) -> np.ndarray:
    """Select evenly spaced elements, starting with the first.

    Parameters
    ----------
    values : ndarray of shape (n, ...)
        Array to subsample along its first axis.
    max_count : int
        Maximum number of elements to select.

    Returns
    -------
    ndarray of shape (min(n, max_count), ...)
        The selected elements, in their original order.

    Examples
    --------
    >>> subsample_evenly(np.arange(10), 3)
    array([0, 3, 6])
    """
    if len(values) <= max_count:
        return values
    return values[np.arange(max_count) * len(values) // max_count]


def convert_to_grey(X: np.ndarray) -> np.ndarray:
    """Convert RGB to Rec. 601 luma. Any other number of channels is averaged.

    Parameters
    ----------
    X : ndarray of shape (n, height, width[, channels])
        Images.

    Returns
    -------
    ndarray of shape (n, height, width)
        Greyscale images with the dtype of ``X``.

    Examples
    --------
    >>> convert_to_grey(np.array([[[[255, 0, 0]]]], np.uint8))
    array([[[76]]], dtype=uint8)
    """
    if X.ndim == 3:
        return X
    channel_count = X.shape[3]
    weights = np.array([0.299, 0.587, 0.114] if channel_count == 3 else [1 / channel_count] * channel_count, np.float32)
    return map_in_chunks(lambda chunk: round_to_dtype(chunk @ weights, X.dtype), X)


def round_to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Cast an array, with rounding and clipping if the target is uint8.

    Parameters
    ----------
    values : ndarray
        Array to cast.
    dtype : dtype
        uint8 or a floating-point type.

    Returns
    -------
    ndarray
        A copy with the shape of ``values``.

    Examples
    --------
    >>> round_to_dtype(np.array([-3.0, 1.6, 300.0]), np.dtype(np.uint8))
    array([  0,   2, 255], dtype=uint8)
    """
    return (np.rint(values).clip(0, 255) if dtype == np.uint8 else values).astype(dtype)


def convert_to_uint8(values: np.ndarray, value_range: tuple[float, float] | None = None) -> np.ndarray:
    """Map a range of values linearly to 0..255, with rounding and clipping.

    Parameters
    ----------
    values : ndarray
        An image or a batch of images.
    value_range : (float, float), optional
        The values of black and white. The default is 0..255 for uint8, and the minimum and maximum of
        ``values`` for other dtypes.

    Returns
    -------
    ndarray of uint8
        An array with the shape of ``values``.

    Examples
    --------
    >>> convert_to_uint8(np.array([0.0, 0.2, 1.5]), (0, 1))
    array([  0,  51, 255], dtype=uint8)
    """
    if values.dtype == np.uint8 and value_range in (None, (0, 255)):
        return values
    black, white = value_range or (float(values.min()), float(values.max()))
    gain = np.float32(255 / (white - black or 1))
    uint8 = np.dtype(np.uint8)
    return map_in_chunks(lambda chunk: round_to_dtype((chunk - np.float32(black)) * gain, uint8), values)


def get_border_pixels(X: np.ndarray) -> np.ndarray:
    """Return the first and last row and column of each image.

    Parameters
    ----------
    X : ndarray of shape (n, height, width[, channels])
        Images.

    Returns
    -------
    ndarray of shape (n, 2 * (height + width)[, channels])
        Border pixels. Each corner occurs twice.

    Examples
    --------
    >>> get_border_pixels(np.zeros((5, 3, 4))).shape
    (5, 14)
    """
    return np.concatenate([X[:, 0], X[:, -1], X[:, :, 0], X[:, :, -1]], axis=1)


def estimate_background(X: np.ndarray) -> np.ndarray:
    """Estimate each image's background colour as the median of its border.

    Parameters
    ----------
    X : ndarray of shape (n, height, width[, channels])
        Images.

    Returns
    -------
    ndarray of shape (n, 1, 1[, channels])
        Background colours, which broadcast against ``X``.

    Examples
    --------
    >>> estimate_background(np.pad([[9]], 1, constant_values=2)[np.newaxis])
    array([[[2]]])
    """
    border = get_border_pixels(X)
    middle = border.shape[1] // 2
    return np.partition(border, middle, axis=1)[:, middle, np.newaxis, np.newaxis]


def compute_ink_moments(X: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the moments of each image's ink: its absolute difference from the background.

    Parameters
    ----------
    X : ndarray of shape (n, height, width[, channels])
        Images.

    Returns
    -------
    dict of ndarray of shape (n,)
        The centroid ``"y"``, ``"x"``, the variance ``"yy"`` and the covariance ``"xy"``, in pixel coordinates.

    Examples
    --------
    >>> images = np.zeros((1, 5, 5))
    >>> images[0, 1, 3] = 1
    >>> moments = compute_ink_moments(images)
    >>> round(moments["y"].item()), round(moments["x"].item())
    (1, 3)
    """
    ink = convert_to_grey(np.abs(X.astype(np.float32) - estimate_background(X))) + np.float32(1e-9)
    ys = np.arange(X.shape[1], dtype=np.float32)
    xs = np.arange(X.shape[2], dtype=np.float32)
    row_masses = ink @ np.ones_like(xs)  # (n, height)
    row_x_moments = ink @ xs  # (n, height)
    mass = row_masses.sum(axis=1)
    y = row_masses @ ys / mass
    x = row_x_moments.sum(axis=1) / mass
    return {"y": y, "x": x, "yy": row_masses @ ys**2 / mass - y**2, "xy": row_x_moments @ ys / mass - x * y}
