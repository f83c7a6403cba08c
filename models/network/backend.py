"""The operations in which `forward` is written. One backend computes them, and one records a graph."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from unchoir.models.network.config import TrunkConfig

NORM_FLOOR = 1e-12
"""The lower bound on a vector's length in a norm. An added epsilon would dominate quiet bands."""

type ElementwiseFunction = Literal["Cos", "Gelu", "Sigmoid", "Sin", "Tanh"]


class Backend[T](Protocol):
    """Operations on tensors of type `T`. A `name` is the dotted path of a leaf of the network's layout."""

    def get_constant(self, name: str) -> T:
        """Return the constant `name`."""

    def apply_linear(self, name: str, x: T) -> T:
        """Apply the linear layer `name` to the last axis of `x`."""

    def apply_norm(self, name: str, x: T, *, may_be_silent: bool = False) -> T:
        """Apply the RMS norm `name` to `x`. `NORM_FLOOR` may be approximate unless `may_be_silent`."""

    def embed_labels(self, name: str, labels: T, default_label: int) -> T:
        """Look up `labels` in the embedding `name`. A label beyond its table counts as `default_label`."""

    def apply_attention(self, name: str, x: T, rotary: tuple[T, T], config: TrunkConfig) -> T:
        """Return the self-attention of `x` (sequences, length, dim), as (sequences, length, heads, features).

        The linear layer `name` projects `x` to q, k and v. `rotary` is the cosine and sine by which adjacent
        pairs of features of q and k are rotated, each (length, `config.dim_head` / 2).
        """

    def map_sequences(self, function: Callable[[T], T], x: T) -> T:
        """Apply `function` of (sequences, length, dim), which keeps that shape, to the four axes of `x`."""

    def create_positions(self, x: T, axis: int) -> T:
        """Return the indices along `axis` of `x`, as floats of shape (length, 1)."""

    def apply_function(self, function: ElementwiseFunction, x: T) -> T:
        """Apply `function` to each element of `x`."""

    def apply_dropout(self, x: T, probability: float) -> T:
        """Drop elements of `x` with `probability`, in training only."""

    def cast_to_float32(self, x: T) -> T:
        """Return `x` in single precision, which mixed-precision training may have reduced."""

    def add(self, x: T, y: T | float) -> T:
        """Return `x` + `y`, with broadcasting."""

    def multiply(self, x: T, y: T) -> T:
        """Return `x` * `y`, with broadcasting."""

    def reshape(self, x: T, kept_axis_count: int, sizes: Sequence[int]) -> T:
        """Keep the first `kept_axis_count` axes of `x`, and reshape the others to `sizes`."""

    def swap_middle_axes(self, x: T) -> T:
        """Swap axes 1 and 2 of the four axes of `x`."""

    def slice_features(self, x: T, start: int, stop: int) -> T:
        """Return the elements of the last axis of `x` from `start` to `stop`."""

    def split_features(self, x: T, part_count: int) -> Sequence[T]:
        """Split the last axis of `x` into `part_count` equal parts."""

    def select(self, x: T, axis: int, index: T | int) -> T:
        """Index `axis` of `x`. An integer `index` removes the axis, and a vector resizes it."""

    def concatenate(self, tensors: Sequence[T], axis: int) -> T:
        """Join `tensors` along the existing `axis`."""

    def stack(self, tensors: Sequence[T], axis: int) -> T:
        """Join `tensors` along the new `axis`."""
