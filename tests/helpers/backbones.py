"""Small ONNX backbones, and timm's networks with the pinned weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write_backbone(path, seed=0, opset=17, is_channels_last=False, **save_options):
    """Write a network for 32x32 inputs whose outputs are a feature map and its mean. Returns its kernel."""
    kernel = np.random.default_rng(seed).normal(size=(8, 3, 8, 8)).astype(np.float32)
    to_planes, from_planes = ([0, 3, 1, 2], [0, 2, 3, 1]) if is_channels_last else ([0, 1, 2, 3],) * 2
    nodes = [
        helper.make_node("Transpose", ["image"], ["planes"], perm=to_planes),
        helper.make_node("Conv", ["planes", "kernel"], ["features"], strides=[8, 8]),
        helper.make_node("Transpose", ["features"], ["map"], perm=from_planes),
        helper.make_node("GlobalAveragePool", ["features"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["vector"]),
    ]
    shapes = {
        "image": np.take([1, 3, 32, 32], from_planes),
        "map": np.take([1, 8, 4, 4], from_planes),
        "vector": [1, 8],
    }
    image, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, list(map(int, shape))) for name, shape in shapes.items()
    )
    graph = helper.make_graph(nodes, "backbone", [image], outputs, [numpy_helper.from_array(kernel, "kernel")])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), path, **save_options
    )
    return kernel


def standardise_pixels(images):
    """Convert uint8 ``(n, height, width, 3)`` to float32 ``(n, 3, height, width)`` with ImageNet's statistics."""
    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return pixels.astype(np.float32).transpose(0, 3, 1, 2)


def create_timm_model(name, weights_path, size=224):
    """Return timm's network ``name`` without its classifier, with the weights at ``weights_path``."""
    import timm
    import torch
    from safetensors.torch import load_file

    weights = load_file(weights_path)
    if name == "mobilenetv3":
        model = timm.create_model("mobilenetv3_large_100")
        model.load_state_dict(weights)
        model.reset_classifier(0)
        return model.eval()

    renamed = {
        "cls_token": weights["embeddings.cls_token"],
        "pos_embed": weights["embeddings.position_embeddings"],
    }
    for kind in ("weight", "bias"):
        renamed[f"patch_embed.proj.{kind}"] = weights[f"embeddings.patch_embeddings.projection.{kind}"]
        renamed[f"norm.{kind}"] = weights[f"layernorm.{kind}"]
        for block in range(12):
            source = f"encoder.layer.{block}"
            projections = [weights[f"{source}.attention.attention.{role}.{kind}"] for role in ("query", "key", "value")]
            renamed[f"blocks.{block}.attn.qkv.{kind}"] = torch.cat(projections)
            renamed[f"blocks.{block}.attn.proj.{kind}"] = weights[f"{source}.attention.output.dense.{kind}"]
            for layer in ("norm1", "norm2", "mlp.fc1", "mlp.fc2"):
                renamed[f"blocks.{block}.{layer}.{kind}"] = weights[f"{source}.{layer}.{kind}"]
            for index in (1, 2):
                renamed[f"blocks.{block}.ls{index}.gamma"] = weights[f"{source}.layer_scale{index}.lambda1"]
    model = timm.create_model("vit_small_patch14_dinov2")
    model.load_state_dict(renamed)
    model.set_input_size(size)
    return model.eval()
