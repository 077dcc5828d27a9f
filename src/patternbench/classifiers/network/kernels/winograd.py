"""3x3 and 5x5 convolutions and their gradients by Winograd's minimal filtering (Lavin and Gray, 2016).

A 4x4 or 6x6 tile y of outputs comes from a 6x6 or 8x8 patch x. The backward pass transposes each step:

    U = G w Gᵀ      V = Bᵀ x B       M = U ⊙ V                      y = Aᵀ M A
    dw = Gᵀ dU G    dx = B dV Bᵀ     dU = V ⊙ dM,  dV = U ⊙ dM      dM = A dy Aᵀ

For 3x3 filters, that takes 36 multiplications per channel instead of 144, or 64 instead of 324.
For 5x5 filters, it takes 64 instead of 400. Summed over channels, ⊙ is one matrix product for each position.
"""

import numpy as np

from patternbench.classifiers.network.kernels import winograd_kernels as kernels
from patternbench.classifiers.network.kernels.buffers import BufferCache
from patternbench.classifiers.network.kernels.product import (
    EMPTY_ARRAY,
    transpose_matrix,
)
from patternbench.classifiers.network.kernels.windows import ConvolutionShape
from patternbench.kernels.microkernel import get_strided_offsets
from patternbench.kernels.simd import round_up
from patternbench.kernels.thread_pool import (
    THREAD_COUNT,
    choose_task_count,
    get_scratch_memory,
)

_BLOCK_SIZE = 48  # tiles that are transformed together, and share one pass over U
_CACHE_LINE = 16  # added to the step between positions, since a power of two would cause cache conflict misses
_PATCH_SIDES = {3: (6, 8), 5: (8,)}  # by filter size; larger patches would lose too much precision
_MAX_PARTIAL_SUM_SIZE = 2**26  # elements of all partial sums of dU (256 MB)
_MIN_CHANNELS = 8  # with fewer, the transforms cost more than they save


class WinogradConvolution:
    """A convolution of ``shape`` with stride 1. It has the methods of `DirectConvolution`."""

    @staticmethod
    def is_faster_than_direct(shape: ConvolutionShape) -> bool:
        """Return whether the algorithm applies to ``shape``, and saves more than its transforms cost."""
        if shape.size not in _PATCH_SIDES or shape.stride != 1 or shape.channels < _MIN_CHANNELS:
            return False
        multiplications = min(_count_multiplications(shape, side) for side in _PATCH_SIDES[shape.size])
        return 1.5 * multiplications < shape.rows * shape.columns * shape.size**2

    def __init__(self, shape: ConvolutionShape) -> None:
        self.shape = shape
        self.buffers = BufferCache()
        # Larger patches also have costlier transforms, so they must save a sixth.
        self.side = min(_PATCH_SIDES[shape.size], key=lambda side: _count_multiplications(shape, side) * (side + 4))
        self.position_count = self.side**2
        self.tiles_per_image = _count_multiplications(shape, self.side) // self.position_count
        v_pitch = round_up(shape.channels, kernels.PRODUCT_WIDTH)
        m_pitch = round_up(shape.filters, kernels.PRODUCT_WIDTH)
        self.layout = kernels.Layout(
            u_step=v_pitch * m_pitch + _CACHE_LINE,
            v_step=_BLOCK_SIZE * v_pitch + _CACHE_LINE,
            m_step=_BLOCK_SIZE * m_pitch + _CACHE_LINE,
            v_rows=get_strided_offsets(_BLOCK_SIZE, v_pitch),
            m_rows=get_strided_offsets(_BLOCK_SIZE, m_pitch),
            indices=get_strided_offsets(max(shape.channels, shape.filters), 1),
        )
        self.u_size = self.position_count * self.layout.u_step
        self.scratch_size = self.position_count * (self.layout.v_step + self.layout.m_step + max(v_pitch, m_pitch))

    def set_weights(self, weights: np.ndarray) -> None:
        self.u = self._transform_filters("u", weights, self.shape.channels, self.shape.filters)

    def _transform_filters(self, name: str, weights: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
        u = self.buffers.get_array(name, self.u_size)
        task_count = choose_task_count(row_count, self.position_count * column_count)
        kernel = kernels.make_filter_kernel(self.shape.size, self.side)
        kernel(task_count, task_count, weights.ravel(), row_count, column_count, u, self.layout.u_step)
        return u

    def compute_output(
        self, x: np.ndarray, bias: np.ndarray, relu: bool, out: np.ndarray, argmax_indices: np.ndarray
    ) -> None:
        tile_count = len(x) * self.tiles_per_image
        task_count = choose_task_count(-(-tile_count // _BLOCK_SIZE))
        if tile_count >= kernels.PRODUCT_HEIGHT * THREAD_COUNT:
            task_count = round_up(task_count, THREAD_COUNT)
        kernels.make_forward_kernel(self.shape.size, self.side)(
            task_count, task_count, tile_count, self.shape, self.layout, x.ravel(), self.u, bias, relu, out.ravel(),
            argmax_indices.ravel(), get_scratch_memory(self.scratch_size),
        )  # fmt: skip

    def compute_gradients(
        self, x: np.ndarray, weights: np.ndarray, dy: np.ndarray, argmax_indices: np.ndarray, d_weights: np.ndarray,
        needs_dx: bool,
    ) -> np.ndarray:  # fmt: skip
        shape = self.shape
        dx = transposed_u = EMPTY_ARRAY
        if needs_dx:
            dx = self.buffers.get_array("dx", *x.shape)
            transposed = self.buffers.get_array("transposed_weights", shape.size**2, shape.filters, shape.channels)
            transpose_matrix(weights.reshape(-1, shape.channels, shape.filters), transposed)
            transposed_u = self._transform_filters("transposed_u", transposed, shape.filters, shape.channels)
        # Each task has its own partial sum of dU, and whole images, because the patches of dx overlap.
        half_block_count = len(dy) * self.tiles_per_image // (_BLOCK_SIZE // 2)
        sum_count = max(1, min(THREAD_COUNT, len(dy), half_block_count, _MAX_PARTIAL_SUM_SIZE // self.u_size))
        partial_sums = self.buffers.get_array("partial_sums", sum_count * self.u_size)
        scratch = get_scratch_memory(self.scratch_size)
        kernels.make_backward_kernel(shape.size, self.side)(
            sum_count, sum_count, len(dy), self.tiles_per_image, shape, self.layout, x.ravel(), dy.ravel(),
            argmax_indices.ravel(), transposed_u, partial_sums, dx.ravel(), scratch,
        )  # fmt: skip
        task_count = choose_task_count(shape.channels, sum_count * self.position_count * shape.filters)
        kernels.make_filter_gradient_kernel(shape.size, self.side)(
            task_count, task_count, shape, partial_sums, sum_count, self.layout.u_step, d_weights.ravel(), scratch
        )
        return dx


def _count_multiplications(shape: ConvolutionShape, side: int) -> int:
    """Return the count for one image, channel and filter, with patches of ``side``."""
    tile_side = side - shape.size + 1
    return -(-shape.rows // tile_side) * -(-shape.columns // tile_side) * side**2
