"""The layers' forward passes in NumPy and float64, as a reference for the kernels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from patternbench.classifiers.network import layers


def compute_convolution(x, weights, bias, size, stride, padding):
    if padding == "same":
        total_padding = [max((-(-side // stride) - 1) * stride + size - side, 0) for side in x.shape[1:3]]
        x = np.pad(x, [(0, 0), *[(amount // 2, amount - amount // 2) for amount in total_padding], (0, 0)])
    windows = sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]
    return np.einsum("nyxcij,ijcf->nyxf", windows, weights.reshape(size, size, x.shape[3], -1)) + bias


def compute_pooling(x, size, stride, reduction):
    windows = sliding_window_view(x, size, axis=(1, 2))[:, ::stride, ::stride]
    return getattr(windows, reduction)(axis=(4, 5))


def compute_batch_norm(x, scale, bias):
    axes = tuple(range(x.ndim - 1))
    return scale * (x - x.mean(axis=axes)) / np.sqrt(x.var(axis=axes) + 1e-5) + bias


def compute_forward_pass(layer, parameters, x, path=""):
    """Return the training-mode output for ``x``. ``parameters`` has the keys of `Sequential.named_parameters`."""
    weights, bias, scale = (parameters.get(path + name) for name in ("weights", "bias", "scale"))
    match layer:
        case layers.Chain():
            for index, item in enumerate(layer.layers):
                x = compute_forward_pass(item, parameters, x, f"{path}{index}.")
            return x
        case layers.Residual():
            branches = layer.branches.items()
            return sum(compute_forward_pass(branch, parameters, x, f"{path}{name}.") for name, branch in branches)
        case layers.Conv() | layers.Whiten():
            return compute_convolution(x, weights, bias, layer.size, layer.stride, layer.padding)
        case layers.Dense():
            return x.reshape(len(x), -1) @ weights + bias
        case layers.ReLU():
            return np.maximum(x, 0)
        case layers.MaxPool() | layers.AveragePool():
            return compute_pooling(x, (layer.size, layer.size), layer.stride or layer.size, layer.reduction)
        case layers.GlobalPool():
            return compute_pooling(x, x.shape[1:3], 1, layer.reduction)[:, 0, 0]
        case layers.BatchNorm():
            return compute_batch_norm(x, scale, bias)
