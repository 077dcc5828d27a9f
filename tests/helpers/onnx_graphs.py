"""Running the ONNX graph of one fitted estimator."""

import numpy as np
import onnx

from patternbench.core.graph import Graph, create_session


def build_onnx_model(estimator, X, output_shape):
    """Return the checked model of ``estimator.to_onnx``, for samples with the shape and dtype of ``X``."""
    graph = Graph()
    result = estimator.to_onnx(graph, graph.add_input("X", np.float32, ["n", *X.shape[1:]]), X.dtype)
    graph.add_output("result", result, np.float32, ["n", *output_shape])
    model = graph.to_model()
    onnx.checker.check_model(model, full_check=True)
    assert [entry.domain for entry in model.opset_import] == [""]
    return model


def assert_graph_matches(estimator, X, tolerance=0.0):
    """Compare graph and estimator on ``X`` and its first sample. ``tolerance`` is relative to the maximum."""
    expected = estimator.transform(X) if hasattr(estimator, "transform") else estimator.predict_scores(X)
    session = create_session(build_onnx_model(estimator, X, expected.shape[1:]))
    for batch_size in (1, len(X)):
        [actual] = session.run(None, {"X": X[:batch_size].astype(np.float32)})
        assert actual.shape == expected[:batch_size].shape
        np.testing.assert_allclose(actual, expected[:batch_size], rtol=0, atol=tolerance * np.abs(expected).max())
