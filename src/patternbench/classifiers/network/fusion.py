"""Merge layers into their predecessors, which saves passes over the activations and changes no result."""

from patternbench.classifiers.network.layers import BatchNorm, Chain, Layer, MaxPool, ReLU
from patternbench.classifiers.network.layers.linear import Convolution, Linear


def fuse_layers(chain: Chain, for_prediction: bool) -> None:
    """Set ``chain.executed_layers``. If ``for_prediction``, batch normalisation is folded into the weights too."""
    chain.executed_layers = []
    for layer in chain.layers:
        if not (chain.executed_layers and _merge_layer(chain.executed_layers[-1], layer, for_prediction)):
            chain.executed_layers.append(layer)


def _merge_layer(previous: Layer, layer: Layer, for_prediction: bool) -> bool:
    """Make ``previous`` do the work of ``layer`` if it can, and return whether it does. ReLU and pooling commute."""
    match layer:
        case ReLU() if previous.can_fuse_relu:
            previous.relu = True
            return True
        case MaxPool(size=2, stride=None | 2) if isinstance(previous, Convolution) and not previous.pool:
            previous.pool = True
            return True
        case BatchNorm() if isinstance(previous, Linear) and not previous.relu:
            previous.needs_bias_gradient = False
            is_pooled = isinstance(previous, Convolution) and previous.pool  # a negative gain would change the argmax
            if for_prediction and not is_pooled and not previous.batch_norm:
                previous.batch_norm = layer
                return True
    return False
