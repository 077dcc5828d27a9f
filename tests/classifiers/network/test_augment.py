"""Random transformations of training images."""

import numpy as np

from patternbench.classifiers.network import Network
from patternbench.classifiers.network.augment import Augmentation
from patternbench.kernels.simd import allocate


def augment_images(images, black_level=0.0, **options):
    augmentation = Augmentation(**options)
    rng = np.random.default_rng(0)
    out = allocate(*images.shape)
    augmentation.transform_images(
        images.astype(np.float32), augmentation.sample_flips(len(images), rng)[0], black_level, rng, out
    )
    return out


def compute_centroids(**options):
    """Return the centroid of each of 200 augmented dots as x + iy, relative to the image centre."""
    images = np.zeros((200, 21, 21, 1))
    images[:, 10, 14] = 1
    out = augment_images(images, **options)
    offsets = np.add.outer(1j * np.arange(-10, 11), np.arange(-10, 11))
    return (out[..., 0] * offsets).sum(axis=(1, 2)) / out.sum(axis=(1, 2, 3))


def test_pixels_are_displaced_within_the_configured_ranges():
    assert np.allclose(compute_centroids(), 4)
    assert set(compute_centroids(flip=True).real.round()) == {4, -4}
    assert 1.8 < np.abs(compute_centroids(shift=2).imag).max() <= 2
    assert 27 < np.abs(np.angle(compute_centroids(rotation=30), deg=True)).max() < 32
    assert 0.5 < compute_centroids(elastic=1).real.std() < 1.5


def test_whole_pixel_shifts_are_uniform():
    shifts, counts = np.unique(compute_centroids(shift=2, subpixel=False).imag, return_counts=True)
    assert shifts.tolist() == [-2, -1, 0, 1, 2]
    assert counts.min() > 25


def test_each_image_is_flipped_in_alternate_epochs(monkeypatch):
    flipped = []
    transform_images = Augmentation.transform_images

    def record_flips(self, images, *arguments):
        transform_images(self, images, *arguments)
        out = arguments[-1][:, 0, :, 0]  # one of the two pixels is 0, and the other identifies the image
        flipped.append(set(out[out[:, 1] > 0, 1]))

    monkeypatch.setattr(Augmentation, "transform_images", record_flips)
    images = np.zeros((40, 1, 2))
    images[:, 0, 0] = np.arange(1, 41)
    Network(epochs=3, augment={"flip": True}, input_scale=1.0).fit(images, np.arange(40) % 2)
    assert 10 < len(flipped[0]) < 30
    assert flipped[1] == set(range(1, 41)) - flipped[0]
    assert flipped[2] == flipped[0]


def test_brightness_scales_the_distance_from_black():
    images = np.random.default_rng(1).random((200, 4, 4, 3))
    factors = (augment_images(images, black_level=-2.0, brightness=0.3) + 2) / (images + 2)
    assert np.ptp(factors, axis=(1, 2, 3)).max() < 1e-5
    assert 0.7 <= factors.min() < 0.73 and 1.27 < factors.max() <= 1.3


def test_contrast_scales_the_deviation_and_keeps_the_mean():
    images = np.random.default_rng(1).random((200, 4, 4, 3))
    out = augment_images(images, black_level=-2.0, contrast=0.3)
    np.testing.assert_allclose(out.mean(axis=(1, 2, 3)), images.mean(axis=(1, 2, 3)), atol=1e-5)
    factors = out.std(axis=(1, 2, 3)) / images.std(axis=(1, 2, 3))
    assert 0.7 <= factors.min() < 0.73 and 1.27 < factors.max() <= 1.3


def test_cutout_erases_one_square_that_may_cross_the_border():
    is_erased = augment_images(np.ones((300, 12, 16, 3)), cutout=5) == 0
    heights = is_erased.any(axis=(2, 3)).sum(axis=1)
    widths = is_erased.any(axis=(1, 3)).sum(axis=1)
    np.testing.assert_array_equal(is_erased.sum(axis=(1, 2, 3)), 3 * heights * widths)
    assert set(heights) == set(widths) == {3, 4, 5}
    assert is_erased.any(axis=0).all()
