"""A pytree in a few arrays, for compiled functions that Python calls once a step.

Each array that enters or leaves a call costs microseconds, and a state can have hundreds.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import numpy as np

from rsjax.spaces.base import namespace

_LARGEST_PACKED = 4096  # elements; copying a larger array would cost more than passing it


class _Label:
    """Where each leaf lies: its array, its span there (None if it is all of it), and its shape."""

    def __init__(self, tree: Any, leaves: tuple[tuple[tuple[int, ...], Any], ...]) -> None:
        self.tree = tree
        self.places: list[tuple[int, slice | None, tuple[int, ...]]] = []
        arrays: dict[Any, tuple[int, int]] = {}  # the number and the length so far
        for index, (shape, dtype) in enumerate(leaves):
            size = math.prod(shape)
            packed = size <= _LARGEST_PACKED and isinstance(dtype, np.dtype)
            name = str(dtype) if packed else index
            number, start = arrays.get(name, (len(arrays), 0))
            arrays[name] = number, start + size
            self.places.append((number, slice(start, start + size) if packed else None, shape))
        self.count = len(arrays)


# Equal labels are one object, so JAX compares them at no cost.
_label = functools.lru_cache(maxsize=4096)(_Label)


@jax.tree_util.register_pytree_node_class
class Parcel:
    """The small leaves of each type, end to end in one array."""

    def __init__(self, label: _Label, arrays: Any) -> None:
        self.label, self.arrays = label, arrays

    @staticmethod
    def of(tree: Any) -> Parcel:
        leaves, structure = jax.tree.flatten(tree)
        xp = namespace(leaves)
        leaves = [leaf if isinstance(leaf, jax.Array) else xp.asarray(leaf) for leaf in leaves]
        label = _label(structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
        arrays: list[Any] = [[] for _ in range(label.count)]
        for leaf, (number, span, _) in zip(leaves, label.places, strict=True):
            if span is None:
                arrays[number] = leaf
            else:
                arrays[number].append(xp.asarray(leaf).ravel())
        return Parcel(label, [xp.concatenate(x) if isinstance(x, list) else x for x in arrays])

    def open(self) -> Any:
        """The pytree. Outside a trace, its packed leaves are NumPy's."""
        xp = namespace(self.arrays)
        arrays = [xp.asarray(x) if isinstance(x.dtype, np.dtype) else x for x in self.arrays]
        return self.label.tree.unflatten(
            arrays[number] if span is None else arrays[number][span].reshape(shape)
            for number, span, shape in self.label.places
        )

    def tree_flatten(self) -> tuple[Any, _Label]:
        return self.arrays, self.label

    @classmethod
    def tree_unflatten(cls, label: _Label, arrays: Any) -> Parcel:
        return cls(label, arrays)
