"""A step's random numbers, made in a few flat arrays.

Left to itself, XLA recomputes the generator in every kernel that reads a draw, in loops too short
to vectorise, and compiles it anew each time. So the raw material is made first, and a method's
`draw` is replayed on it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.operators.branching import any_chain
from rsjax.randomness import Shape, Stream, count_of, tabulate, words_to_tabulate

Tree = TypeVar("Tree")


class Supply(NamedTuple):
    words: Array  # for all plain draws
    mapped: list[Array]  # one array for each mapped draw


def stock(draw: Callable[[Stream], Any], rng: Stream, unforeseen: Array) -> Supply:
    """The material for `draw`, from a fresh stream. `unforeseen` is as for `apart`."""
    recorder = _Recorder(*rng.position, rng.dtype)
    draw(recorder)
    counts = [recorder.count, *recorder.counts]
    needs = [words_to_tabulate(count) for count in counts]

    def seeds() -> list[Array]:
        fresh = Stream(*rng.position, rng.dtype)
        return [fresh.bits(need) for need in needs]

    def grown(seeds: list[Array]) -> Supply:
        words, *others = map(tabulate, seeds, counts)
        return Supply(words, [map_(x) for map_, x in zip(recorder.maps, others, strict=True)])

    if needs == counts:
        return apart(lambda: grown(seeds()), unforeseen)
    made = apart(seeds, unforeseen)
    return apart(lambda: grown(made), unforeseen + 1)


def replay(draw: Callable[[Stream], Any], supply: Supply, place: Array, dtype: Any) -> Any:
    """The noise that `draw` makes from `supply`."""
    return draw(_Replayer(supply, place, dtype))


def drawn(draw: Callable[[Stream], Any], rng: Stream) -> Any:
    """`draw` on a fresh stream, made in the same way: for noise that only a branch needs."""
    key, _, place = rng.position
    return replay(draw, stock(draw, rng, (key[0] == 0).astype(np.uint32)), place, rng.dtype)


def apart(compute: Callable[[], Tree], unforeseen: Array) -> Tree:
    """`compute()`, written to memory before anything reads it.

    `unforeseen` is a count that XLA cannot know, such as the step. `compute` may be traced twice,
    so it must make its own `Stream`.
    """
    if jax.__version_info__ >= (0, 11) or jax.default_backend() != "cpu":
        return lax.optimization_barrier(compute())
    # On a CPU, JAX 0.10 drops a barrier before it fuses kernels, but it never fuses across a
    # branch. XLA cannot know that this one is always taken.
    shapes = jax.eval_shape(compute)
    always = any_chain(unforeseen != np.uint32(2**32 - 1))
    return lax.cond(always, compute, lambda: jax.tree.map(jnp.zeros_like, shapes))


class _Recorder(Stream):
    def __init__(self, *position: Any) -> None:
        super().__init__(*position)
        self.count = 0
        self.counts: list[int] = []
        self.maps: list[Callable[[Array], Array]] = []

    def bits(self, shape: Shape = ()) -> Array:
        self.count += count_of(shape)
        return jnp.zeros(shape, "uint32")

    def mapped(self, transform: Callable[[Array], Array], shape: Shape = ()) -> Array:
        self.counts.append(count_of(shape))
        self.maps.append(transform)
        return transform(jnp.zeros(count_of(shape), "uint32")).reshape(shape)


class _Replayer(Stream):
    def __init__(self, supply: Supply, place: Array, dtype: Any) -> None:
        super().__init__(None, 0, place, dtype)
        self._left, self._arrays = supply.words.ravel(), iter(supply.mapped)

    def bits(self, shape: Shape = ()) -> Array:
        taken, self._left = self._left[: count_of(shape)], self._left[count_of(shape) :]
        return taken.reshape(shape)

    def mapped(self, transform: Callable[[Array], Array], shape: Shape = ()) -> Array:
        return next(self._arrays).ravel()[: count_of(shape)].reshape(shape)
