import numpy as np
import pytest
from scipy import ndimage
from sklearn import decomposition, preprocessing

from patternbench.core.arrays import compute_ink_moments, flat
from patternbench.preprocessing.colour_histogram import ColourHistogram
from patternbench.preprocessing.deskew import Deskew
from patternbench.preprocessing.gradient_histograms import GradientHistograms
from patternbench.preprocessing.pca import PCA
from patternbench.preprocessing.resize import Resize
from patternbench.preprocessing.standardise import Standardise


@pytest.mark.parametrize("sample_count", [40, 500])
def test_pca_matches_scikit_learn(digits, sample_count):
    X = flat(digits.train.images[:sample_count]).astype(float)
    expected = decomposition.PCA(5, svd_solver="full").fit_transform(X)
    np.testing.assert_allclose(np.abs(PCA(5).fit_transform(X)), np.abs(expected), atol=2e-3)


def test_standardise_matches_scikit_learn(digits):
    X = flat(digits.train.images)
    np.testing.assert_allclose(Standardise().fit_transform(X), preprocessing.scale(X.astype(float)), atol=1e-4)


def test_deskew_removes_slant():
    slanted = np.zeros((1, 28, 28), np.uint8)
    for y in range(6, 22):
        slanted[0, y, 4 + y // 2 : 7 + y // 2] = 255
    before, after = (compute_ink_moments(images) for images in (slanted, Deskew().fit_transform(slanted)))
    assert before["xy"] / before["yy"] > 0.45
    assert abs(after["xy"] / after["yy"]) < 0.02
    assert after["x"] == pytest.approx(13.5, abs=0.1)


@pytest.mark.parametrize("directions", [8, 12, 20])
def test_gradient_histograms_match_a_reference_implementation(directions):
    image = np.random.default_rng(0).random((13, 17))
    step = 2 * np.pi / directions
    gx, gy = (ndimage.sobel(image, axis, mode="nearest") for axis in (1, 0))
    sector, sector_angle = np.divmod(np.arctan2(gy, gx) % (2 * np.pi), step)
    planes = np.zeros((13, 17, directions))
    for y, x in np.ndindex(13, 17):
        for offset, angle in enumerate((step - sector_angle[y, x], sector_angle[y, x])):
            planes[y, x, (int(sector[y, x]) + offset) % directions] = (
                np.hypot(gx, gy)[y, x] * np.sin(angle) / np.sin(step)
            )
    row_weights, column_weights = (
        np.exp(-0.5 * (np.subtract.outer(np.arange(3) + 0.5, (np.arange(n) + 0.5) * 3 / n) / 0.45) ** 2)
        for n in (13, 17)
    )
    expected = np.sqrt(np.einsum("iy,jx,yxd->ijd", row_weights, column_weights, planes)).ravel()
    np.testing.assert_allclose(GradientHistograms(3, directions).fit_transform(image[None])[0], expected, rtol=1e-3)


def test_colour_histogram_counts_pixels():
    images = np.random.default_rng(0).integers(256, size=(2, 30, 20, 3), dtype=np.uint8)
    expected = np.histogramdd(images[1].reshape(-1, 3), 4, [(0, 255)] * 3)[0].ravel() / 600
    np.testing.assert_allclose(ColourHistogram(4).fit_transform(images)[1] ** 3, expected, atol=1e-6)


def test_resize_preserves_aspect_ratio_and_channels():
    assert Resize(10).fit_transform(np.zeros((2, 20, 40, 3), np.uint8)).shape == (2, 5, 10, 3)
