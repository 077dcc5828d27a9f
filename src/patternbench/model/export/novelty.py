"""The rules of `NoveltyDetector` as ONNX nodes. Images are float32 ``(n, height, width, channels)``."""

import numpy as np

from patternbench.core.graph import Graph, Tensor
from patternbench.model.novelty import NoveltyDetector
from patternbench.model.texture import MAX_LEVELS, MAX_SIDE, NOISE_FLOOR, get_transposed_columns

_HAAR_BANDS = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], np.float32).reshape(3, 1, 2, 2)


def add_blank_rule(graph: Graph, detector: NoveltyDetector, images: Tensor) -> Tensor:
    """Return whether each of ``images`` is blank, ``(n,)``."""
    node = graph.add_node
    deviations = node("Sub", images, _average_pixels(graph, images))
    variances = node("ReduceMean", _average_pixels(graph, node("Mul", deviations, deviations)), [1, 2, 3], keepdims=0)
    return node("Less", variances, float(detector.min_contrast) ** 2)


def add_texture_rule(graph: Graph, detector: NoveltyDetector, images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return whether the texture distance of each of ``images``, of the sample ``shape``, exceeds the cut."""
    node = graph.add_node
    textures = add_textures(graph, images, shape)
    column_count = len(detector.texture_mean)
    columns = np.stack([np.arange(column_count), get_transposed_columns(column_count)])
    centred = node("Sub", node("Gather", textures, columns, axis=1), np.float32(detector.texture_mean))
    whitened = node("MatMul", centred, np.float32(detector.texture_whitener))  # (n, 2, features)
    references = np.asarray(detector.textures, np.float32)
    norms = node("Add", node("ReduceSumSquare", whitened, [2]), np.vecdot(references, references))
    squares = node("Sub", norms, node("MatMul", whitened, 2 * references.T))
    distances = node("Sqrt", node("Relu", node("ReduceMin", squares, [1, 2], keepdims=0)))
    return node("Greater", distances, np.float32(detector.max_texture_distance))


def add_embedding_rule(graph: Graph, detector: NoveltyDetector, embeddings: Tensor) -> Tensor:
    """Return whether the distance of each of ``embeddings`` from the principal axes exceeds the cut."""
    node = graph.add_node
    axes = np.asarray(detector.embedding_axes, np.float32)
    centred = node("Sub", embeddings, np.float32(detector.embedding_mean))
    residuals = node("Sub", centred, node("MatMul", node("MatMul", centred, axes), axes.T))
    return node("Greater", node("ReduceL2", residuals, [1], keepdims=0), np.float32(detector.max_embedding_distance))


def add_textures(graph: Graph, images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Return `describe_textures` of ``images``, which have the sample ``shape``."""
    node = graph.add_node
    columns = [node("Flatten", _average_pixels(graph, images))]
    grey = node("MatMul", images, [[0.299], [0.587], [0.114]]) if len(shape) == 3 else images
    height, width = shape[:2]
    grey = node("Reshape", grey, [-1, 1, height, width])
    while len(columns) <= MAX_LEVELS and min(height, width) >= 2:
        if max(height, width) <= MAX_SIDE:
            magnitudes = node("Abs", node("Conv", grey, _HAAR_BANDS, strides=[2, 2]))
            mean = node("GlobalAveragePool", magnitudes)  # (n, 3, 1, 1)
            quadratic_mean = node("Sqrt", node("GlobalAveragePool", node("Mul", magnitudes, magnitudes)))
            logarithms = [node("Log", node("Add", value, NOISE_FLOOR)) for value in (mean, quadratic_mean, magnitudes)]
            logarithms[2] = node("GlobalAveragePool", logarithms[2])
            columns.append(node("Flatten", node("Concat", *logarithms, axis=2)))
        grey = node("AveragePool", grey, kernel_shape=[2, 2], strides=[2, 2])
        height //= 2
        width //= 2
    return node("Concat", *columns, axis=1)


def _average_pixels(graph: Graph, images: Tensor) -> Tensor:
    """Average one axis at a time, because one long float32 sum loses precision."""
    return graph.add_node("ReduceMean", graph.add_node("ReduceMean", images, [1]), [2])
