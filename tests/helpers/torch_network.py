"""Equivalent PyTorch networks: the reference of the tests and the baseline of the benchmarks."""

import torch
from torch import nn

from patternbench.classifiers.network import layers as network_layers
from patternbench.classifiers.network.sequential import Sequential


class ResidualModule(nn.Module):
    """Its submodules have the names of the branches of `Residual`, so that parameters have the same paths."""

    def __init__(self, layers, shortcut):
        super().__init__()
        self.layers = layers
        self.shortcut = shortcut

    def forward(self, x):
        return self.layers(x) + self.shortcut(x)


class BatchNormModule(nn.BatchNorm2d):
    """Normalises images or vectors."""

    def forward(self, x):
        return super().forward(x) if x.ndim == 4 else super().forward(x[..., None, None]).flatten(1)


def build_torch_network(layers, shape, class_count):
    """Return one PyTorch module for each of ``layers``, and one for the output layer."""
    return _build_module(Sequential(layers, shape, class_count, fusion=None).chain)


def _build_module(layer, is_first=False):
    match layer:
        case network_layers.Chain():
            return nn.Sequential(*(_build_module(item, index == 0) for index, item in enumerate(layer.layers)))
        case network_layers.Residual():
            return ResidualModule(*map(_build_module, layer.branches.values()))
        case network_layers.Conv():
            return _build_conv(layer)
        case network_layers.Whiten():
            return _build_conv(layer).requires_grad_(False)
        case network_layers.Dense():
            linear = nn.Linear(*layer.parameter_shapes["weights"])
            return nn.Sequential(nn.Flatten(), linear) if len(layer.input_shape) > 1 else linear
        case network_layers.MaxPool():
            return nn.MaxPool2d(layer.size, layer.stride)
        case network_layers.AveragePool():
            return nn.AvgPool2d(layer.size, layer.stride)
        case network_layers.GlobalPool():
            pool = nn.MaxPool2d if layer.reduction == "max" else nn.AvgPool2d
            return nn.Sequential(pool(layer.input_shape[:2]), nn.Flatten())
        case network_layers.BatchNorm():
            return BatchNormModule(*layer.parameter_shapes["scale"], momentum=layer.momentum)
        case network_layers.Dropout():
            return nn.Dropout(layer.rate)
        case network_layers.ReLU():
            return nn.ReLU(inplace=not is_first)  # the input of a branch is also that of the other branch


def _build_conv(layer):
    height, width, channels = layer.input_shape
    total_padding = [0, 0]
    if layer.padding == "same":
        total_padding = [
            max((-(-side // layer.stride) - 1) * layer.stride + layer.size - side, 0) for side in (height, width)
        ]
    top, left = total_padding[0] // 2, total_padding[1] // 2
    if total_padding == [2 * top, 2 * left]:
        return nn.Conv2d(channels, layer.filters, layer.size, layer.stride, (top, left))
    pad = nn.ZeroPad2d((left, total_padding[1] - left, top, total_padding[0] - top))
    return nn.Sequential(pad, nn.Conv2d(channels, layer.filters, layer.size, layer.stride))


def convert_to_torch_layout(layer, values):
    """Return a parameter of ``layer``, or its gradient, with the axes that PyTorch uses."""
    if values.ndim == 1:
        return values
    if hasattr(layer, "filters"):
        return values.reshape(layer.size, layer.size, -1, layer.filters).transpose(3, 2, 0, 1)
    if len(layer.input_shape) == 3:
        values = values.reshape(*layer.input_shape, -1).transpose(2, 0, 1, 3).reshape(values.shape)
    return values.T


def copy_parameters(model, torch_model):
    """Copy the weights, biases and scales of a `Sequential`. Return PyTorch's parameters by the same names."""
    torch_parameters = {}
    for path, layer in model.layers_by_path.items():
        if layer.parameters:
            module = torch_model.get_submodule(path.removesuffix("."))
            for name, parameter in zip(layer.parameter_shapes, module.parameters(), strict=False):
                parameter.data[:] = torch.tensor(convert_to_torch_layout(layer, layer.parameters[name]).copy())
                torch_parameters[path + name] = parameter
    return torch_parameters


def convert_to_tensor(images):
    """Return a copy of ``images`` with the channel axis before height and width."""
    tensor = torch.from_numpy(images.copy())
    if tensor.ndim == 3:
        return tensor.unsqueeze(1)
    return tensor.permute(0, 3, 1, 2).contiguous() if tensor.ndim == 4 else tensor
