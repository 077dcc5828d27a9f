"""The built-in backbones' pinned weights, and the form in which any backbone returns its features."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from patternbench.core.exceptions import InputError

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

PATCH_SIDE = 14
"""The side of a DINOv2 patch, in pixels."""


class WeightsUnavailableError(InputError):
    """A backbone's weights are not in the cache, and cannot be downloaded."""


@dataclass(frozen=True)
class HubBackbone:
    """A network on the Hugging Face Hub, whose ``model.safetensors`` at ``revision`` has the SHA-256 ``checksum``."""

    repository: str
    revision: str
    checksum: str
    layer_count: int

    def fetch_weights(self) -> Path:
        """Return the path of the verified weights in the hub client's cache, downloading them if they are absent."""
        from huggingface_hub import constants, hf_hub_download

        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)  # sockets reject a huge timeout
        try:
            path = Path(hf_hub_download(self.repository, "model.safetensors", revision=self.revision))
        except Exception as error:  # the client raises the unrelated exception types of several libraries
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            raise WeightsUnavailableError(
                f"cannot download the weights of {self.repository} ({cause}). Connect to the network, "
                "set HF_ENDPOINT to a mirror, or set HF_HUB_CACHE to a copy of another machine's cache"
            ) from None
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if checksum != self.checksum:
            raise WeightsUnavailableError(
                f"{path.resolve()} has the SHA-256 {checksum}; expected {self.checksum}. Delete it to download it again"
            )
        return path

    def load_weights(self) -> dict[str, np.ndarray]:
        """Return the weights by name."""
        from safetensors.numpy import load_file

        return load_file(self.fetch_weights())


HUB_BACKBONES = {
    "mobilenetv3": HubBackbone(
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        layer_count=7,
    ),
    "dinov2-small": HubBackbone(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        layer_count=12,
    ),
}


@dataclass(frozen=True)
class Layer:
    """A backbone's features at one depth. One of the two tensors may be absent."""

    positions: Tensor | None
    """A vector for each position: ``(tiles, positions, channels)``."""
    vectors: Tensor | None
    """The backbone's own summary of each tile: ``(tiles, features)``."""

    @classmethod
    def from_feature_map(cls, graph: Graph, feature_map: Tensor, vectors: Tensor | None = None) -> Self:
        """Convert a ``feature_map`` of shape ``(tiles, channels, height, width)``."""
        return cls(
            graph.add_node("Transpose", graph.add_node("Reshape", feature_map, [0, 0, -1]), perm=[0, 2, 1]), vectors
        )

    @classmethod
    def from_tokens(cls, graph: Graph, tokens: Tensor) -> Self:
        """Convert ``tokens`` of shape ``(tiles, 1 + positions, channels)``, which start with a class token."""
        return cls(graph.add_node("Slice", tokens, [1], [2**31], [1]), graph.add_node("Gather", tokens, 0, axis=1))
