"""The ``embed`` step."""

import hashlib
import marshal
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from patternbench.core.estimator import Transformer
from patternbench.core.exceptions import InputError, OptionError, require_choice
from patternbench.core.options import Count, FiniteFloat, PositiveFloat
from patternbench.preprocessing.embed.backbones import HUB_BACKBONES, PATCH_SIDE
from patternbench.utils.disk_cache import open_embedding_cache
from patternbench.utils.modules import hash_directories
from patternbench.utils.parallel import map_in_threads
from patternbench.utils.resources import get_thread_count

if TYPE_CHECKING:
    from patternbench.core.graph import Graph, Tensor

Pooling = Literal["global", "mean", "max", "min", "deviation", "salient"]
Side = Annotated[int, Field(ge=PATCH_SIDE, le=1036)]
type LayerVectors = dict[str, bytes]
"""The float32 vector of each pooling method, for one layer and one image."""
type Network = Callable[[np.ndarray], list[bytes]]
"""Maps an image to the serialised `LayerVectors` of each layer."""

_MAX_LOADED_NETWORKS = 4
_loaded_networks: dict[tuple[Any, ...], Network] = {}  # not attributes, so that a fitted step can be pickled


@dataclass(eq=False)
class Embed(Transformer):
    """Describe each image by the features of a pretrained network, which runs on ONNX Runtime.

    The output joins one vector for each of ``layers`` and, within a layer, each method of ``pooling``.
    Vectors are cached on disk by the image's pixels, so each image passes through the network once.

    Parameters
    ----------
    model : str, default="mobilenetv3"
        ``"mobilenetv3"``, ``"dinov2-small"``, or the path of an ``.onnx`` file.
    size : int or [int, int], default=224
        The side, or ``[height, width]``, to which an image is stretched. For DINOv2, a multiple of 14.
    pooling : str or list of str, default="global"
        ``"global"`` is the network's own vector: DINOv2's class token, the input of MobileNet's classifier,
        or else the mean. ``"mean"``, ``"max"``, ``"min"`` and ``"deviation"`` are each channel's statistics
        over the positions. ``"salient"`` is the mean of the 5% of positions that are furthest from the mean.
    layers : list of int, optional
        Numbers from 1: of MobileNet's 7 stages, DINOv2's 12 blocks, or the outputs of an ONNX file.
        By default the last layer, or a file's first output.
    tiles : int, default=1
        Divide the image into ``tiles`` × ``tiles`` parts, each of ``size``, and pool over all of them.
    trim : bool, default=True
        Remove the padding that ingest adds to an image of other proportions.
    precision : {"float32", "int8"}, default="float32"
        The type of DINOv2's matrix products.
    mean, deviation : [float, float, float], default: ImageNet's
        The network receives (value / 255 − mean) / deviation for red, green and blue.

    Attributes
    ----------
    checksum_ : str
        The SHA-256 of the backbone's weights.

    Examples
    --------
    >>> images = np.zeros((5, 48, 64, 3), np.uint8)
    >>> Embed("dinov2-small", pooling=["global", "max"]).fit_transform(images).shape  # doctest: +SKIP
    (5, 768)
    """

    model: str = "mobilenetv3"
    size: Side | Annotated[list[Side], Field(min_length=2, max_length=2)] = 224
    pooling: Pooling | Annotated[list[Pooling], Field(min_length=1)] = "global"
    layers: Annotated[list[Count], Field(min_length=1)] | None = None
    tiles: Annotated[int, Field(ge=1, le=8)] = 1
    trim: bool = True
    precision: Literal["float32", "int8"] = "float32"
    mean: Annotated[list[FiniteFloat], Field(min_length=3, max_length=3)] | None = None
    deviation: Annotated[list[PositiveFloat], Field(min_length=3, max_length=3)] | None = None

    needs_images = True
    is_stateless = True

    def check_options(self) -> None:
        if not self.model.lower().endswith(".onnx"):
            require_choice(self.model, [*HUB_BACKBONES, "FILE.onnx"], "model", "model")
            layer_count = HUB_BACKBONES[self.model].layer_count
            if max(self._get_layers()) > layer_count:
                raise OptionError("layers", f"got {self.layers}; expected numbers from 1 to {layer_count}")
        if self.model != "dinov2-small" and self.precision != "float32":
            raise OptionError("precision", f"got {self.precision!r}; expected 'float32' for {self.model}")
        if self.model == "dinov2-small" and any(side % PATCH_SIDE for side in self._get_size()):
            raise OptionError("size", f"got {self.size}; expected a multiple of {PATCH_SIDE}, such as 112 or 224")
        if self.tiles * max(self._get_size()) > 2072:
            raise OptionError("tiles", f"got {self.tiles} of size {self.size}; expected at most 2072 pixels a side")

    def get_search_space(self) -> dict[str, Any]:
        """Return choices of ``pooling``, which need no further pass through the network."""
        if self.model not in HUB_BACKBONES:
            return {}
        pooling = [["global"], ["global", "mean"], ["global", "mean", "max"], ["mean", "deviation"], ["max", "min"]]
        return {"pooling": [*pooling, ["salient"], ["salient", "max", "min"]]}

    def get_required_size(self) -> list[int]:
        """Return the ``[height, width]`` to which an image is stretched before it is divided into tiles."""
        return [self.tiles * side for side in self._get_size()]

    def list_input_files(self) -> list[Path]:
        if self.model in HUB_BACKBONES:
            return []
        from patternbench.preprocessing.embed.user_backbone import list_external_data, register_backbone

        register_backbone(Path(self.model))
        return [Path(self.model), *list_external_data(Path(self.model))]

    def _fit(self, X: np.ndarray) -> None:
        if X.shape[3:] not in ((), (1,), (3,)):
            raise InputError(f"Embed expects grey or RGB images (n, height, width[, 3]), got the shape {X.shape}")
        if self.model in HUB_BACKBONES:
            self.checksum_ = HUB_BACKBONES[self.model].checksum
        else:
            from patternbench.preprocessing.embed.user_backbone import register_backbone

            self.checksum_ = register_backbone(Path(self.model))

    def _transform_all(self, images: np.ndarray) -> np.ndarray:
        """Return the float32 vectors ``(n, features)`` of the uint8 ``images``, which are grey or RGB."""
        if images.dtype != np.uint8:
            raise InputError(f"Embed expects uint8 images, from 0 to 255, got {images.dtype}")
        images = images.reshape(*images.shape[:3], -1)
        options = self.get_params() | {"size": self._get_size(), "model": None, "pooling": None, "layers": None}
        prefix = repr((self.checksum_, options, images.shape[1:], _describe_implementation())).encode()
        layers = self._get_layers()

        def compute_keys(image: np.ndarray) -> list[bytes]:
            digest = hashlib.sha256(prefix)
            digest.update(image)
            return [b"%b%d" % (digest.digest(), layer) for layer in layers]

        keys = list(map_in_threads(compute_keys, images, "hashing"))
        with open_embedding_cache() as stored:
            rows = [self._join_vectors([stored.get(key) for key in image_keys]) for image_keys in keys]
            if missing := [index for index, row in enumerate(rows) if row is None]:
                # Images run one at a time, so that a vector does not depend on the other images of a batch.
                run_network = self._load_network(prefix, get_thread_count() if len(images) == 1 else 1)
                results = map_in_threads(lambda index: run_network(images[index]), missing, "embedding")
                for index, entries in zip(missing, results, strict=True):
                    for key, entry in zip(keys[index], entries, strict=True):
                        stored[key] = entry
                    rows[index] = self._join_vectors(entries)
        return np.array(rows)

    def _join_vectors(self, entries: list[Any]) -> np.ndarray | None:
        """Select ``pooling`` from the cache entry of each layer. Returns None if an entry is None."""
        if None in entries:
            return None
        layers: list[LayerVectors] = [marshal.loads(entry) for entry in entries]
        return np.frombuffer(b"".join(self._select_vectors(layers)), "<f4")

    def _select_vectors[Vector](self, layers: list[dict[str, Vector]]) -> list[Vector]:
        """Return the vectors of ``pooling`` for each of ``layers``, in output order."""
        if any(method not in vectors for vectors in layers for method in self._get_pooling()):
            raise OptionError("pooling", f"got {self.pooling}; expected 'global', since the output has no positions")
        return [vectors[method] for vectors in layers for method in self._get_pooling()]

    def to_onnx(self, graph: Graph, X: Tensor, dtype: np.dtype) -> Tensor:
        def add_features(image: Tensor) -> Tensor:
            return graph.add_node("Concat", *self._select_vectors(self.add_layer_vectors(graph, image)), axis=0)

        # As in `transform`, images run one at a time: trimming and int8 scales depend on the image.
        shape = (*self.input_shape_, 1)[:3]
        images = graph.add_node("Reshape", graph.add_cast(X, np.uint8), [0, *shape])
        return graph.map_samples(add_features, images, np.uint8, shape)

    def _load_network(self, settings_key: bytes, thread_count: int) -> Network:
        key = (settings_key, thread_count, *self._get_layers())
        if not (network := _loaded_networks.get(key)):
            if len(_loaded_networks) >= _MAX_LOADED_NETWORKS:
                _loaded_networks.clear()
            network = _loaded_networks[key] = self._build_network(thread_count)
        return network

    def _build_network(self, thread_count: int) -> Network:
        from patternbench.core.graph import Graph, create_session, translate_runtime_errors

        graph = Graph()
        shape = (*self.input_shape_, 1)[:3]
        layers = self.add_layer_vectors(graph, graph.add_input("image", np.uint8, shape))
        for index, vectors in enumerate(layers):
            for method, vector in vectors.items():
                graph.add_output(f"{method}{index}", vector, np.float32, None)
        with translate_runtime_errors(self.model):
            session = create_session(graph.to_model(), thread_count)

        def run_network(image: np.ndarray) -> list[bytes]:
            with translate_runtime_errors(self.model):
                outputs = iter(session.run(None, {"image": image}))
            return [marshal.dumps({method: next(outputs).tobytes() for method in vectors}) for vectors in layers]

        return run_network

    def add_layer_vectors(self, graph: Graph, image: Tensor) -> list[dict[str, Tensor]]:
        """Add the network to ``graph``, and return each layer's vector for each pooling method."""
        from patternbench.preprocessing.embed import dinov2, features, mobilenet, user_backbone

        size = self._get_size()
        if self.trim:
            image = features.add_padding_removal(graph, image)
        mean = self.mean or (0.485, 0.456, 0.406)
        deviation = self.deviation or (0.229, 0.224, 0.225)
        pixels = features.add_backbone_input(graph, image, size, self.tiles, mean, deviation)

        backbone: Any
        if self.model not in HUB_BACKBONES:
            backbone = user_backbone.UserBackbone(graph, Path(self.model), self.checksum_, size)
        elif self.checksum_ != HUB_BACKBONES[self.model].checksum:
            raise OptionError("model", f"this release lacks the {self.model} weights with the SHA-256 {self.checksum_}")
        elif self.model == "mobilenetv3":
            backbone = mobilenet.MobileNet(graph, HUB_BACKBONES[self.model].load_weights())
        else:
            backbone = dinov2.Dinov2(graph, HUB_BACKBONES[self.model].load_weights(), size, self.precision == "int8")
        layers = list(islice(backbone.add_layers(pixels), max(self._get_layers())))  # deeper layers are not built
        if max(self._get_layers()) > len(layers):
            raise OptionError("layers", f"got {self.layers}; expected numbers from 1 to {len(layers)}")
        return [features.add_pooling(graph, layers[number - 1]) for number in self._get_layers()]

    def _get_size(self) -> list[int]:
        return np.broadcast_to(self.size, 2).tolist()

    def _get_pooling(self) -> list[Any]:
        return [self.pooling] if isinstance(self.pooling, str) else self.pooling

    def _get_layers(self) -> list[int]:
        return self.layers or [HUB_BACKBONES[self.model].layer_count if self.model in HUB_BACKBONES else 1]


@cache
def _describe_implementation() -> str:
    """Identify the code that computes a vector, so that the cache returns none that other code computed."""
    return f"{hash_directories(Path(__file__).parent)} {metadata.version('onnxruntime')}"
