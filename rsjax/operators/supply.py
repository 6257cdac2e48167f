"""A step's random numbers, made in a few flat arrays.

Left to itself, XLA recomputes the generator in every kernel that reads a draw, in loops too short
to vectorise, and compiles it anew each time. So the raw material is made first, and a method's
`draw` is replayed on it. The numbers are the same as from a plain `Stream`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.operators.branching import any_chain
from rsjax.randomness import Shape, Stream, count_of


class Supply(NamedTuple):
    words: Array  # for all plain draws
    mapped: list[Array]  # one array for each mapped draw


def stock(draw: Callable[[Stream], Any], key: Array, step: Any, place: Array, dtype: Any) -> Supply:
    """What `draw` would take from this stream."""
    recorder = _Recorder(key, step, place, dtype)
    draw(recorder)
    return Supply(recorder.at(step).bits(recorder.count), recorder.arrays)


def replay(draw: Callable[[Stream], Any], supply: Supply, place: Array, dtype: Any) -> Any:
    """The noise that `draw` makes from `supply`."""
    return draw(_Replayer(supply, place, dtype))


def drawn(draw: Callable[[Stream], Any], rng: Stream) -> Any:
    """`draw(rng)` for a fresh stream, made in the same way: for noise that only a branch needs."""
    key, step, place = rng.position
    unforeseen = any_chain(key[0] == 0).astype(np.uint32)
    supply = apart(lambda: stock(draw, key, step, place, rng.dtype), unforeseen)
    return replay(draw, supply, place, rng.dtype)


def apart(compute: Callable[[], Supply], step: Array) -> Supply:
    """`compute()`, written to memory before anything reads it."""
    if jax.__version_info__ >= (0, 11) or jax.default_backend() != "cpu":
        return lax.optimization_barrier(compute())
    # On a CPU, JAX 0.10 drops a barrier before it fuses kernels, but it never fuses across a
    # branch. XLA cannot know that this one is always taken.
    shapes = jax.eval_shape(compute)
    return lax.cond(
        step != np.uint32(2**32 - 1), compute, lambda: jax.tree.map(jnp.zeros_like, shapes)
    )


class _Recorder(Stream):
    def __init__(self, *position: Any) -> None:
        super().__init__(*position)
        self.count = 0
        self.arrays: list[Array] = []

    def bits(self, shape: Shape = ()) -> Array:
        self.count += count_of(shape)
        return jnp.zeros(shape, "uint32")

    def mapped(self, transform: Callable[[Array], Array], shape: Shape = ()) -> Array:
        self.arrays.append(super().mapped(transform, count_of(shape)))
        return self.arrays[-1].reshape(shape)


class _Replayer(Stream):
    def __init__(self, supply: Supply, place: Array, dtype: Any) -> None:
        super().__init__(None, 0, place, dtype)
        self._left, self._arrays = supply.words, iter(supply.mapped)

    def bits(self, shape: Shape = ()) -> Array:
        taken, self._left = self._left[: count_of(shape)], self._left[count_of(shape) :]
        return taken.reshape(shape)

    def mapped(self, transform: Callable[[Array], Array], shape: Shape = ()) -> Array:
        return next(self._arrays).reshape(shape)
