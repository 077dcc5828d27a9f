"""The layers, each forward pass beside its backward pass.

``forward`` maps a batch x to y. ``backward`` takes dy = ∂loss/∂y, fills ``gradients`` for the
layer's parameters, and returns dx. Images are ``(n, height, width, channels)``.
``to_onnx`` adds the forward pass to a graph, in which images are ``(n, channels, height, width)``.
"""

from patternbench.classifiers.network.layers.base import LAYERS, Layer, Shape
from patternbench.classifiers.network.layers.batch_norm import BatchNorm
from patternbench.classifiers.network.layers.chain import Chain, Residual
from patternbench.classifiers.network.layers.elementwise import Dropout, ReLU
from patternbench.classifiers.network.layers.linear import Conv, Dense, Whiten
from patternbench.classifiers.network.layers.pooling import AveragePool, GlobalPool, MaxPool

LAYERS |= {
    "conv": Conv,
    "dense": Dense,
    "relu": ReLU,
    "max_pool": MaxPool,
    "average_pool": AveragePool,
    "global_pool": GlobalPool,
    "dropout": Dropout,
    "batch_norm": BatchNorm,
    "residual": Residual,
    "whiten": Whiten,
}

__all__ = [
    "LAYERS",
    "AveragePool",
    "BatchNorm",
    "Chain",
    "Conv",
    "Dense",
    "Dropout",
    "GlobalPool",
    "Layer",
    "MaxPool",
    "ReLU",
    "Residual",
    "Shape",
    "Whiten",
]
