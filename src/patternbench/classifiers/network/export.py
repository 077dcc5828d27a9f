"""A trained network as an ONNX graph. Each layer's operator is in `layers`."""

from typing import TYPE_CHECKING

import numpy as np

from patternbench.core.graph import Graph, Tensor

if TYPE_CHECKING:
    from patternbench.classifiers.network.estimator import Network


def add_network(graph: Graph, X: Tensor, network: Network) -> Tensor:
    """Add the input scaling and the layers of the fitted ``network``, and return the scores ``(n, classes)``."""
    node = graph.add_node
    model = network._build_trained_model(fusion=None)
    x = node("Mul", node("Sub", X, np.float32(network.centre_)), np.float32(network.scale_))
    x = node("Reshape", x, [0, *model.input_shape])
    if len(model.input_shape) == 3:
        x = node("Transpose", x, perm=[0, 3, 1, 2])  # ONNX convolves and pools channels-first images
    if not network.test_flip:
        return model.chain.to_onnx(graph, x)
    mirrored = node("Slice", x, [-1], [np.iinfo(np.int64).min], [3], [-1])
    scores = model.chain.to_onnx(graph, node("Concat", x, mirrored, axis=0))
    return node("Mean", *graph.add_multi_output_node("Split", 2, scores, num_outputs=2))
