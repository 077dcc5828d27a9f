import cv2
import numpy as np
import pytest
from scipy import ndimage
from sklearn.decomposition import PCA

from helpers.synthetic_images import draw_silhouette
from patternbench.model.novelty import BLANK_REASON, DISTANT_REASON, NoveltyDetector
from patternbench.model.texture import describe_textures


def make_textures(count, blur, seed, shape=(48, 48)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(count, *shape)), blur, axes=(1, 2))
    return (128 + 30 * noise / noise.std()).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("shape", [(48, 48), (33, 70, 3), (20, 300)])
def test_another_texture_and_blank_frames_are_rejected(shape):
    detector = NoveltyDetector.fit(make_textures(200, 1, 0, shape), None, None)
    assert (detector.explain_rejections(make_textures(100, 1, 1, shape), None) == "").mean() >= 0.99
    assert (detector.explain_rejections(make_textures(20, 3, 2, shape), None) == DISTANT_REASON).all()
    blank = np.random.default_rng(0).normal(60, 2, (3, *shape)).astype(np.uint8)
    assert (detector.explain_rejections(blank, None) == BLANK_REASON).all()


def test_the_distance_of_an_embedding_is_its_pca_residual():
    rng = np.random.default_rng(0)
    embeddings = (rng.normal(size=(700, 64)) @ rng.normal(size=(64, 300)) + rng.normal(size=(700, 300))).astype("f")
    images = make_textures(700, 1, 0, (8, 8))
    detector = NoveltyDetector.fit(images[:500], embeddings[:500], None)
    pca = PCA(64, svd_solver="full").fit(embeddings[:500])
    expected = np.linalg.norm(embeddings - pca.inverse_transform(pca.transform(embeddings)), axis=1)
    centred = embeddings - detector.embedding_mean
    residuals = centred - centred @ detector.embedding_axes @ detector.embedding_axes.T
    np.testing.assert_allclose(np.linalg.norm(residuals, axis=1), expected, rtol=1e-2)
    images[500:] = images[:200]
    assert (detector.explain_rejections(images[500:], embeddings[500:]) == "").all()
    assert (detector.explain_rejections(images[500:], embeddings[500:, ::-1]) == DISTANT_REASON).all()


def test_a_part_turned_by_a_right_angle_is_accepted():
    images = make_textures(220, (4, 0.5), 0)
    detector = NoveltyDetector.fit(images[:200], None, None)
    assert (detector.explain_rejections(np.rot90(images[200:], axes=(1, 2)), None) == "").all()


def test_transposed_grey_images_join_the_embeddings():
    def embed_images(images):  # the first rows: they vary along few axes, which differ for a transposed image
        return images[:, :6].reshape(len(images), -1).astype(np.float32)

    images = make_textures(320, (0, 8), 0)
    turned = images[300:].transpose(0, 2, 1)
    residuals = []
    for function in (None, embed_images):
        detector = NoveltyDetector.fit(images[:300], embed_images(images[:300]), None, function)
        centred = embed_images(turned) - detector.embedding_mean
        residuals.append(np.linalg.norm(centred - centred @ detector.embedding_axes @ detector.embedding_axes.T))
    assert residuals[1] < 0.95 * residuals[0]


def test_a_rare_class_of_a_large_split_is_accepted():
    images = make_textures(8000, 0.5, 0, (16, 16))
    rare = make_textures(30, 4, 1, (16, 16))
    labels = np.zeros(8000, int)
    images[1:80:4] = rare[:20]  # an even sample of 2,000 has none of these
    labels[1:80:4] = 1
    assert (NoveltyDetector.fit(images, None, None).explain_rejections(rare[20:], None) != "").all()
    assert (NoveltyDetector.fit(images, None, None, labels=labels).explain_rejections(rare[20:], None) == "").all()


def test_identical_training_images_give_no_embedding_cut():
    images = make_textures(1, 1, 0).repeat(30, axis=0)
    assert NoveltyDetector.fit(images, np.ones((30, 16), np.float32), None).max_embedding_distance is None


def test_copies_in_a_group_do_not_tighten_the_cut():
    images = make_textures(60, 1, 0)
    detector = NoveltyDetector.fit(images.repeat(4, axis=0), None, np.arange(60).repeat(4))
    assert detector.max_texture_distance == pytest.approx(
        NoveltyDetector.fit(images, None, None).max_texture_distance, rel=0.1
    )


def test_a_small_training_set_rejects_only_blank_frames():
    detector = NoveltyDetector.fit(make_textures(8, 1, 0), None, None)
    queries = np.concatenate([make_textures(1, 4, 1), np.zeros((1, 48, 48), np.uint8)])
    assert detector.explain_rejections(queries, None).tolist() == ["", BLANK_REASON]


def test_blank_frames_are_accepted_if_the_training_data_has_them():
    images = make_textures(60, 1, 0)
    images[::3] = 0
    assert NoveltyDetector.fit(images, None, None).explain_rejections(images[:1], None).tolist() == [""]


def test_vertical_stripes_fill_one_band_of_the_first_level():
    stripes = np.tile(np.array([[[0, 100]]], np.uint8), (1, 4, 2))
    expected = [50, *np.log([200.25] * 3 + [0.25] * 15)]
    np.testing.assert_allclose(describe_textures(stripes)[0], expected, rtol=1e-5)


def test_smaller_silhouettes_are_accepted_and_textures_rejected():
    rng = np.random.default_rng(0)

    def draw_silhouettes(side):
        silhouettes = [cv2.resize(draw_silhouette(index % 20, rng), (side, side)) for index in range(100)]
        return np.pad(silhouettes, [(0, 0), (0, 192 - side), (0, 192 - side)])

    detector = NoveltyDetector.fit(draw_silhouettes(192), None, None)
    assert (detector.explain_rejections(draw_silhouettes(128), None) == "").all()
    assert (detector.explain_rejections(make_textures(20, 3, 2, (192, 192)), None) == DISTANT_REASON).all()
