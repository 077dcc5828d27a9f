"""Synthetic images that resemble users' data, so that tests and benchmarks need no download."""

import cv2
import numpy as np
from PIL import Image

INSPECTION_PART_COUNTS = {"good": 80, "discoloured": 30, "scratch": 20, "spot": 14, "rust": 10, "chipped": 6}


def save_image(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)


def write_inspection_photos(output_directory, size=256, shot_count=5):
    """Write colour photos of 160 washers in six imbalanced classes, ``shot_count`` per washer."""
    rng = np.random.default_rng(0)
    part_number = 0
    for label, part_count in INSPECTION_PART_COUNTS.items():
        for _ in range(part_count):
            part_number += 1
            scene = _draw_washer(label, size, rng)
            for shot in range(shot_count):
                jitter = cv2.getRotationMatrix2D((size / 2, size / 2), rng.normal(0, 1), 1)
                jitter[:, 2] += rng.normal(0, size / 200, 2)
                photo = cv2.warpAffine(scene, jitter, (size, size), borderMode=cv2.BORDER_REFLECT)
                photo = photo * rng.uniform(0.95, 1.05) + rng.normal(0, 3, photo.shape)
                save_image(
                    photo.clip(0, 255).astype(np.uint8),
                    output_directory / label / f"part{part_number}_shot{shot}.jpg",
                    quality=88,
                )


def _draw_washer(label, size, rng):
    belt = cv2.resize(rng.normal(70, 9, (12, 12, 1)) + np.array([0, 8, 4]), (size, size), interpolation=cv2.INTER_CUBIC)
    scene = belt.clip(0, 255).astype(np.uint8)
    centre = size * complex(*rng.uniform(0.4, 0.6, 2))
    radius = size * rng.uniform(0.3, 0.36)
    metal_colour = rng.uniform(150, 190) * np.array([1.05, 1, 0.8] if label == "discoloured" else [1, 1, 1.03])

    def get_point(relative_radius, angle):
        point = centre + radius * relative_radius * np.exp(1j * angle)
        return round(point.real), round(point.imag)

    cv2.circle(scene, get_point(0, 0), round(radius), metal_colour.tolist(), -1, cv2.LINE_AA)
    cv2.circle(scene, get_point(0, 0), round(0.35 * radius), (70, 78, 74), -1, cv2.LINE_AA)
    angle = rng.uniform(0, 2 * np.pi)
    if label == "scratch":
        cv2.line(
            scene, get_point(0.5, angle), get_point(0.9, angle + 0.4), (235, 235, 235), max(1, size // 128), cv2.LINE_AA
        )
    elif label in ("spot", "rust"):
        colour = (40, 40, 40) if label == "spot" else (160, 80, 30)
        cv2.circle(scene, get_point(rng.uniform(0.5, 0.85), angle), size // 50, colour, -1, cv2.LINE_AA)
    elif label == "chipped":
        cv2.circle(scene, get_point(1, angle), size // 25, (70, 78, 74), -1, cv2.LINE_AA)
    return scene


def draw_silhouette(label, rng):
    """Draw an articulated shape of class ``label`` with random scale, rotation and joint angles."""
    class_rng = np.random.default_rng([1, label])
    canvas = np.zeros((700, 700), np.uint8)
    rotation = rng.uniform(0, 360) if rng.random() < 0.4 else rng.normal(0, 8)
    axes = class_rng.uniform(50, 130, 2) * rng.normal(1, 0.08, 2)
    cv2.ellipse(canvas, (350, 350), axes.astype(int).tolist(), rotation, 0, 360, 255, -1)
    for _ in range(class_rng.integers(2, 7)):
        point = 350 + 350j
        direction = class_rng.uniform(0, 2 * np.pi) + np.radians(rotation)
        for _ in range(2):
            direction += class_rng.normal(0, 0.5) + rng.normal(0, 0.12)
            end = point + class_rng.uniform(60, 140) * rng.normal(1, 0.06) * np.exp(1j * direction)
            endpoints = [(round(p.real), round(p.imag)) for p in (point, end)]
            cv2.line(canvas, *endpoints, 255, int(class_rng.integers(14, 50)))
            point = end
    left, top, width, height = cv2.boundingRect(canvas)
    scale = rng.uniform(0.4, 1.5)
    cropped = cv2.resize(canvas[top : top + height, left : left + width], None, fx=scale, fy=scale)
    return np.pad(255 * (cropped > 127).astype(np.uint8), rng.integers(0, 6))


def draw_turntable_view(label, degrees):
    """Draw a weakly textured, shaded object of class ``label``, rotated by ``degrees``, at 128x128."""
    class_rng = np.random.default_rng([2, label])
    texture = np.full((128, 360, 3), class_rng.integers(60, 240, 3), np.uint8)
    for _ in range(class_rng.integers(3, 12)):
        x = int(class_rng.integers(360))
        y = int(class_rng.integers(25, 100))
        colour = class_rng.integers(256, size=3).tolist()
        cv2.rectangle(
            texture, (x, y), (x + int(class_rng.integers(8, 60)), y + int(class_rng.integers(4, 25))), colour, -1
        )
    rows, columns = np.mgrid[:128, :128].astype(np.float32)
    depth = class_rng.uniform(0.5, 1)
    width_factor = np.hypot(np.cos(np.radians(degrees)), depth * np.sin(np.radians(degrees)))
    normalised_x = (columns - 64) / (
        width_factor * np.interp(rows, np.linspace(0, 127, 5), class_rng.uniform(25, 60, 5))
    )
    longitude = (np.degrees(np.arcsin(normalised_x.clip(-1, 1))) + degrees) % 360
    view = cv2.remap(texture, longitude.astype(np.float32), rows, cv2.INTER_LINEAR)
    mask = (np.abs(normalised_x) < 1) & (np.abs(rows - 64) < class_rng.uniform(40, 60))
    shaded = view * (mask * (0.5 + 0.5 * np.sqrt(1 - normalised_x.clip(-1, 1) ** 2)))[..., np.newaxis] + 15
    noise = np.random.default_rng([label, degrees]).normal(0, 2, shaded.shape)
    return (cv2.GaussianBlur(shaded, (0, 0), 0.7) + noise).clip(0, 255).astype(np.uint8)


def draw_digit_photo(digit, rng, size=(900, 1200)):
    """Draw the MNIST image ``digit`` with a thin stroke, off centre, on tinted, shaded and sometimes ruled paper."""
    side = int(min(size) * rng.uniform(0.25, 0.8))
    stroke = cv2.ximgproc.thinning(
        255 * (cv2.resize(digit, (140, 140), interpolation=cv2.INTER_CUBIC) > 110).astype(np.uint8)
    )
    pen = cv2.resize(cv2.dilate(stroke, np.ones((2, 2), np.uint8)), (side, side), interpolation=cv2.INTER_LINEAR)
    ink = np.zeros(size, np.float32)
    top, left = (rng.integers(0, length - side) for length in size)
    ink[top : top + side, left : left + side] = (pen / 200).clip(0, 1) * rng.uniform(0.45, 0.9)

    illumination = cv2.resize(rng.uniform(0.55, 1, (3, 3)), size[::-1], interpolation=cv2.INTER_CUBIC)
    if rng.random() < 0.4:  # the shadow of a hand
        corners = (rng.random((3, 2)) * 3 - 1) * size[::-1]
        illumination *= cv2.GaussianBlur(
            cv2.fillPoly(np.ones(size, np.float32), [corners.astype(np.int32)], 0.6), (0, 0), 6
        )
    if rng.random() < 0.4:
        ruling = np.zeros(size, np.float32)
        slope = rng.normal(0, 0.03) * size[1]
        for y in range(int(rng.integers(100)), size[0], int(rng.integers(90, 200))):
            cv2.line(ruling, (0, y), (size[1], int(y + slope)), 1, 3)
        illumination *= 1 - rng.uniform(0.1, 0.3) * ruling
    photo = (illumination * (1 - ink))[..., np.newaxis] * rng.uniform(190, 250, 3) + rng.normal(0, 4, (*size, 1))
    return photo.clip(0, 255).astype(np.uint8)
