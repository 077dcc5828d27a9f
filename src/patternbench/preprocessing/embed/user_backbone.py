"""A user's ONNX file as a backbone."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import compose, helper, version_converter

from patternbench.core.exceptions import OptionError
from patternbench.core.graph import OPSET, Graph, Tensor
from patternbench.preprocessing.embed.backbones import Layer
from patternbench.utils.fs import get_cache_directory, replace_atomically

_PREFIX = "backbone/"


def register_backbone(path: Path) -> str:
    """Return the checksum of the ONNX model at ``path``, and keep a copy in the cache under that checksum.

    The checksum covers the file and its external data. The copy lets a trained model run in any directory.
    """
    try:
        model = onnx.load(path)
        onnx.checker.check_model(model)
    except (OSError, DecodeError, onnx.checker.ValidationError) as error:
        raise OptionError("model", f"cannot read {path} as an ONNX model: {error}") from None
    digest = hashlib.sha256(path.read_bytes())
    for data_path in list_external_data(path):
        digest.update(data_path.read_bytes())
    copy_path = _get_copy_path(digest.hexdigest())
    if not copy_path.exists():
        with replace_atomically(copy_path) as temporary_path:
            temporary_path.write_bytes(model.SerializeToString())
    return digest.hexdigest()


def list_external_data(path: Path) -> list[Path]:
    """Return the files that hold the weights of the ONNX model at ``path``, if it does not hold them itself."""
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return [path.parent / name for name in sorted(names)]


def _get_copy_path(checksum: str) -> Path:
    return get_cache_directory() / "backbones" / f"{checksum}.onnx"


class UserBackbone:
    """Adds the model with ``checksum`` to ``graph``. It is read from the cache, or else from ``path``."""

    def __init__(self, graph: Graph, path: Path, checksum: str, size: list[int]) -> None:
        if not _get_copy_path(checksum).exists() and not (path.exists() and register_backbone(path) == checksum):
            raise OptionError("model", f"expected at {path} the backbone with the SHA-256 {checksum}, as in training")
        model = onnx.load(_get_copy_path(checksum))
        if max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")) < OPSET:
            try:
                model = version_converter.convert_version(model, OPSET)
            except (RuntimeError, version_converter.ConvertError) as error:
                raise OptionError("model", f"cannot convert {path} to opset {OPSET}: {error}") from None
        self.model = compose.add_prefix(model, _PREFIX, rename_functions=False)
        self.graph = graph
        self.size = size

    def add_layers(self, pixels: Tensor) -> Iterator[Layer]:
        """Yield each output: a vector, a sequence of tokens that starts with a class token, or a feature map."""
        proto = self.model.graph
        constants = {tensor.name for tensor in proto.initializer}
        inputs = [value for value in proto.input if value.name not in constants]
        shapes = [_get_shape(value) for value in inputs]
        is_float = all(value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for value in inputs)
        if len(shapes) != 1 or len(shapes[0]) != 4 or 3 not in shapes[0][1::2] or not is_float:
            raise OptionError(
                "model", f"expected one float32 input (n, 3, height, width) or (n, height, width, 3), got {shapes}"
            )
        [shape] = shapes
        is_channels_last = shape[1] != 3
        input_size = shape[1:3] if is_channels_last else shape[2:]
        if any(fixed not in (None, side) for fixed, side in zip(input_size, self.size, strict=True)):
            raise OptionError("size", f"got {self.size}; expected {input_size}, the input size of the backbone")

        axes = [0, 2, 3, 1] if is_channels_last else [0, 1, 2, 3]
        self.graph.proto.node.append(helper.make_node("Transpose", [pixels], [inputs[0].name], perm=axes))
        self.graph.include_model(self.model)
        for output in proto.output:
            features = self.graph.add_cast(output.name, np.float32)
            match len(_get_shape(output)):
                case 2:
                    yield Layer(None, features)
                case 3:
                    yield Layer.from_tokens(self.graph, features)
                case 4:
                    if is_channels_last:
                        features = self.graph.add_node("Transpose", features, perm=[0, 3, 1, 2])
                    yield Layer.from_feature_map(self.graph, features)
                case _:
                    raise OptionError("model", f"expected outputs with 2 to 4 axes, got the shape {_get_shape(output)}")


def _get_shape(value: onnx.ValueInfoProto) -> list[int | None]:
    return [dimension.dim_value or None for dimension in value.type.tensor_type.shape.dim]
