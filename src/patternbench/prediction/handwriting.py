"""Conversion of a photo of a handwritten digit to the layout of the training images."""

import cv2
import numpy as np

_MIN_CONTRAST = 0.07  # the minimum darkness of ink, as a fraction of the background's brightness
_DRAWING_SIDE = 160  # the side length, in pixels, at which strokes are thickened
_STROKE_WIDTHS = {"mnist": 0.13, "digits": 0.19}  # typical stroke width, as a fraction of the digit's size


def clean_handwriting(photo: np.ndarray, layout: str, working_side: int) -> np.ndarray | None:
    """Extract the digit from a photo, and convert it to a training set's layout.

    Parameters
    ----------
    photo : uint8 array of shape (height, width)
    layout : {"mnist", "digits"}
    working_side : int
        The maximum side length, in pixels, at which the photo is processed.

    Returns
    -------
    uint8 array of shape (28, 28) for "mnist" or (8, 8) for "digits"; None if no digit is found.
    """
    scale = np.clip(max(photo.shape), working_side // 4, working_side) / max(photo.shape)
    page = _normalise_polarity(cv2.GaussianBlur(_scale_image(photo, scale, scale), (0, 0), 0.8))
    # Thin pen strokes need a narrow background window, and thick marker strokes a wide one.
    narrow_contrast = _compute_contrast(page, max(page.shape) // 24)
    wide_contrast = _compute_contrast(page, max(page.shape) // 4)
    ruled_lines = _find_ruled_lines(narrow_contrast)
    narrow_contrast = narrow_contrast - ruled_lines
    wide_contrast = wide_contrast - ruled_lines
    gradient = max(scale, 1) * _compute_gradient_magnitude(wide_contrast)
    pen_weight, pen = _segment_digit(narrow_contrast, _MIN_CONTRAST, gradient)
    marker_weight, marker = _segment_digit(wide_contrast, 3 * _MIN_CONTRAST, gradient)
    mask = marker if marker_weight > 1.1 * pen_weight else pen
    if mask is None or not _has_sharp_outline(mask, page):
        return None
    drawing = _thicken_strokes(_crop_mask(mask), _STROKE_WIDTHS[layout])
    return _convert_to_mnist_layout(drawing) if layout == "mnist" else _convert_to_digits_layout(drawing)


def _scale_image(image: np.ndarray, scale_y: float, scale_x: float) -> np.ndarray:
    size = (max(1, round(image.shape[1] * scale_x)), max(1, round(image.shape[0] * scale_y)))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale_y < 1 else cv2.INTER_LINEAR)


def _normalise_polarity(page: np.ndarray) -> np.ndarray:
    """Invert ``page`` if its strongest edges are brighter than the local background, as with chalk on a board."""
    small = _scale_image(page, 0.125, 0.125)
    if np.median(small) > 0.6 * page.max():
        return page
    background = cv2.resize(cv2.medianBlur(small, max(small.shape) // 2 | 3), page.shape[::-1]).astype(np.float32)
    return (
        255 - page if np.vdot(np.square(np.square(_compute_gradient_magnitude(page))), page - background) > 0 else page
    )


def _compute_gradient_magnitude(image: np.ndarray) -> np.ndarray:
    return cv2.magnitude(*(cv2.Sobel(image, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))))


def _compute_contrast(page: np.ndarray, window: int) -> np.ndarray:
    """Return how much darker each pixel is than the background within ``window``, as a fraction of the background."""
    # Morphological closing removes structures thinner than the window, and preserves the edges of shadows.
    background = cv2.morphologyEx(page, cv2.MORPH_CLOSE, np.ones((window | 1,) * 2, np.uint8)).astype(np.float32)
    contrast = (background - page) / np.maximum(background, np.float32(0.4 * background.mean() + 1))
    return contrast - np.median(contrast[::3, ::3])


def _find_ruled_lines(contrast: np.ndarray) -> np.ndarray:
    """Return the contrast due to straight lines that cross the page, or zeros unless there are several."""
    height, width = contrast.shape
    thin_structures = cv2.morphologyEx(contrast, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    foreground = (thin_structures > max(_MIN_CONTRAST / 2, 3 * _estimate_noise(thin_structures))).view(np.uint8)
    lines = (
        cv2.HoughLines(foreground, 1, np.pi / 720, int(0.7 * min(contrast.shape))) if foreground.mean() < 0.4 else None
    )
    ruled_lines = np.zeros_like(contrast)
    line_centres = []
    for distance, angle in np.reshape([] if lines is None else lines, (-1, 2))[:300]:
        points = (distance + 1j * np.arange(-height - width, height + width)) * np.exp(1j * angle)
        x, y = np.rint([points.real, points.imag]).astype(int)
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        x, y = x[inside], y[inside]
        if foreground[y, x].mean() > 0.8:
            ruled_lines[y, x] = np.maximum(ruled_lines[y, x], np.sort(thin_structures[y, x])[len(x) * 4 // 5])
            line_centres.append((x.mean(), y.mean()))
    if not line_centres or np.ptp(line_centres, axis=0).max() < 0.25 * min(
        contrast.shape
    ):  # a single line may be the digit 1
        return 0 * contrast
    return np.minimum(cv2.dilate(ruled_lines, np.ones((5, 5), np.uint8)), thin_structures)


def _estimate_noise(contrast: np.ndarray) -> float:
    """Estimate the standard deviation of zero-centred noise from its median absolute value."""
    return 1.48 * float(np.median(np.abs(contrast[::3, ::3])))


def _find_components(contrast: np.ndarray, min_contrast: float, gradient: np.ndarray) -> tuple[np.ndarray, ...]:
    """Find the connected components of the pixels above ``min_contrast``.

    Returns the label image and, for each component, its bounding box, its weight as a digit candidate, and the
    number of image borders that it touches.
    """
    side = max(contrast.shape)
    bridge_kernel = np.ones((side // 80 | 1,) * 2, np.uint8)  # closes gaps left by ruled lines or a dry pen
    component_count, component_labels, boxes, _ = cv2.connectedComponentsWithStats(
        cv2.dilate((contrast > min_contrast).view(np.uint8), bridge_kernel)
    )
    border_counts = (boxes[:, :2] == 0).sum(axis=1) + (boxes[:, :2] + boxes[:, 2:4] == contrast.shape[::-1]).sum(axis=1)
    inside = component_labels > 0
    pixel_labels = component_labels[inside]
    squared_gradient = gradient[inside] ** 2
    squared_contrast = contrast[inside] ** 2
    # Fourth powers make a component's strongest edges and darkest pixels dominate its statistics.
    weights = np.bincount(pixel_labels, squared_gradient**2, component_count)
    peak_gradient = np.sqrt(weights / (np.bincount(pixel_labels, squared_gradient, component_count) + 1e-12))
    peak_contrast = np.sqrt(
        np.bincount(pixel_labels, squared_contrast**2, component_count)
        / (np.bincount(pixel_labels, squared_contrast, component_count) + 1e-12)
    )
    # Shadows have low contrast and blurred edges. Like ruled lines, they usually touch a border.
    min_gradient = np.where(peak_contrast > 0.5, 0.04, 0.14) * np.where(border_counts, 1.5, 1) * peak_contrast
    is_blurred = peak_gradient < np.maximum(min_gradient, max(_MIN_CONTRAST / 2, 3 * _estimate_noise(gradient)))
    is_small = boxes[:, 2:4].max(axis=1) < side / 20
    is_border_line = (boxes[:, 2] > 4 * boxes[:, 3]) & (border_counts > 0)
    return (
        component_labels,
        boxes,
        np.where(is_blurred | is_small | is_border_line, 0, weights * np.where(border_counts, 0.3, 1)),
        border_counts,
    )


def _segment_digit(contrast: np.ndarray, min_contrast: float, gradient: np.ndarray) -> tuple[float, np.ndarray | None]:
    """Return the total weight and the mask of the highest-weighted component and its neighbours, or (0, None)."""
    min_contrast = max(min_contrast, 4 * _estimate_noise(contrast))
    if min(contrast.shape) < 8:
        return 0, None
    component_labels, boxes, weights, border_counts = _find_components(contrast, min_contrast, gradient)
    main_index = int(np.where(boxes[:, 2] > 4 * boxes[:, 3], 0, weights).argmax())
    if weights[main_index] == 0:
        return 0, None
    starts = boxes[:, :2]
    ends = boxes[:, :2] + boxes[:, 2:4]
    is_near = (
        np.maximum(starts - ends[main_index], starts[main_index] - ends).max(axis=1)
        < 0.25 * boxes[main_index, 2:4].max()
    )
    is_selected = is_near & (weights > 0.03 * weights[main_index]) & (border_counts <= border_counts[main_index])
    contrast = np.where(is_selected[component_labels], contrast, 0)

    # Threshold at half of the local maximum, so that the faint end of a stroke is kept.
    peak_contrast = np.percentile(contrast[contrast > min_contrast], 95)
    local_maximum = cv2.dilate(contrast, np.ones((max(contrast.shape) // 40 | 1,) * 2, np.uint8))
    mask = contrast > np.maximum(0.5 * np.minimum(local_maximum, peak_contrast), 0.35 * peak_contrast)
    height, width = _crop_mask(mask).shape
    thickness = 2 * cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3).max()
    if width > 4 * height or thickness > 0.45 * max(width, height):  # reject dashes and blots
        return 0, None
    return weights[is_selected].sum(), mask


def _has_sharp_outline(mask: np.ndarray, page: np.ndarray) -> bool:
    """Return whether most of the outline of ``mask`` is sharp. A stroke's is; a shadow is sharp on one side only."""
    outline = mask & ~cv2.erode(mask.view(np.uint8), None, borderValue=0).view(bool)
    gradient = cv2.dilate(_compute_gradient_magnitude(page), None)
    weak, strong = np.percentile(gradient[outline], [30, 90])
    noise_level = np.percentile(gradient[::3, ::3], 25)
    return bool(weak > max(0.3 * strong, 2 * noise_level))


def _crop_mask(mask: np.ndarray) -> np.ndarray:
    """Crop ``mask`` to its bounding box, with 255 for the foreground."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return 255 * mask[top : top + height, left : left + width].astype(np.uint8)


def _thicken_strokes(mask: np.ndarray, stroke_fraction: float) -> np.ndarray:
    scale = _DRAWING_SIDE / max(mask.shape)
    drawing = np.pad(_scale_image(mask, scale, scale) > 60, _DRAWING_SIDE // 4).view(np.uint8)
    outlines, _ = cv2.findContours(drawing, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    width = 2 * drawing.sum() / max(sum(cv2.arcLength(outline, True) for outline in outlines), 1)
    dilation_radius = max(0, round((stroke_fraction * _DRAWING_SIDE - width) / (1 - stroke_fraction) / 2))
    drawing = cv2.dilate(drawing, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * dilation_radius + 1,) * 2))
    return _crop_mask(drawing)


def _convert_to_mnist_layout(drawing: np.ndarray) -> np.ndarray:
    """Fit ``drawing`` into 20x20, and put its centre of mass at the centre of a 28x28 image."""
    scale = 20 / max(drawing.shape)
    small = _scale_image(drawing, scale, scale)
    moments = cv2.moments(small)
    translation = [
        [1, 0, round(14 - moments["m10"] / moments["m00"])],
        [0, 1, round(14 - moments["m01"] / moments["m00"])],
    ]
    return cv2.warpAffine(small, np.array(translation, np.float32), (28, 28))


def _convert_to_digits_layout(drawing: np.ndarray) -> np.ndarray:
    """Scale ``drawing`` to height 32 and width up to 20 in a 32x32 bitmap, and count the pixels of each 4x4 block."""
    height, width = drawing.shape
    small = _scale_image(drawing, 32 / height, min(20 / width, 64 / height))
    left = (32 - small.shape[1]) // 2
    bitmap = np.pad(small > 100, [(0, 0), (left, 32 - left - small.shape[1])])
    return bitmap.reshape(8, 4, 8, 4).sum(axis=(1, 3)).astype(np.uint8)  # (32, 32) -> (8, 8)
