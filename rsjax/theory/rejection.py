"""Level sets and Boltzmann laws of any objective, by counted rejection."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from rsjax.engine.functions import require_callable
from rsjax.protocols import UnsupportedSpace
from rsjax.randomness import Stream
from rsjax.spaces.layout import Layout
from rsjax.theory.checks import finite, one
from rsjax.theory.landscapes import Draws, Landscape, boltzmann_factor

_BATCH_NUMBERS = 2**18


class Rejection(Landscape):
    """Any JAX objective on any bounded space: uniform points are tried until one is accepted.

    Every try counts as an evaluation. Iterations then follow the ideal law, while evaluations
    follow that of pure random search: rejection shows the ideal, and saves nothing. A value that
    is NaN or infinite is never accepted. The objective is traced once, when this object is made.

    Args:
        fun, space: As for `rs.minimize`.
        lower_bound: No value is below it. Boltzmann draws need it, and accept a try with the
            chance exp(-(f - lower_bound)/T).
    """

    def __init__(
        self, fun: Callable[..., Any], space: Any, lower_bound: float | None = None
    ) -> None:
        require_callable(fun, "fun")
        self.space, self._layout = space, Layout(space)
        self._domain = self._layout.domain(jax.dtypes.canonicalize_dtype(float))
        if "unbounded" in self._domain.kinds:
            raise UnsupportedSpace("Rejection draws uniform points, so it takes no start or scale.")
        if lower_bound is not None:
            self.minimum = one(finite(lower_bound, "lower_bound"), "lower_bound")
        self._batch = max(_BATCH_NUMBERS // self._domain.dim, 1)

        def try_batch(words: Array) -> tuple[Array, Array]:
            domain = jax.tree.map(jnp.asarray, self._domain)
            points = domain.sample(Stream(words[:2], 0, words[2:], domain.dtype), self._batch)
            values = jnp.asarray(jax.vmap(lambda point: fun(self._decode(point)))(points))
            if values.size != self._batch:
                raise ValueError(f"fun must give one number; got shape {values.shape[1:]}.")
            return points, values.ravel()

        self._try_batch = jax.jit(try_batch).lower(np.zeros(4, np.uint32)).compile()

    def below(self, rng: Generator, levels: Any, most_tries: Any, strict: bool = True) -> Draws:
        passes = np.less if strict else np.less_equal
        return self._first(rng, most_tries, lambda at, values: passes(values, levels[at, None]))

    def boltzmann(self, rng: Generator, temperatures: Any, most_tries: Any) -> Draws:
        if self.minimum == -np.inf:
            raise ValueError("Boltzmann draws by rejection need Rejection(..., lower_bound=).")

        def accepts(at: Any, values: Any) -> Any:
            chances = boltzmann_factor(values - self.minimum, temperatures[at, None])
            return rng.random(values.shape) < chances

        return self._first(rng, most_tries, accepts)

    def points(self, rng: Generator, levels: Any, marks: Any) -> Any:
        return jax.tree.map(np.asarray, self._decode(marks))

    def _decode(self, points: Array) -> Any:
        return self._layout.build(self._layout.values(self._domain.decode(points)))

    def _first(self, rng: Generator, most_tries: Any, accepts: Callable[[Any, Any], Any]) -> Draws:
        """Each chain's first accepted try. The waiting chains share each batch evenly."""
        count, dim = len(most_tries), self._domain.dim
        levels, tries = np.full(count, np.nan), np.zeros(count, np.int64)
        marks = np.zeros((count, dim), self._domain.dtype)
        while len(waiting := np.flatnonzero(np.isnan(levels) & (tries < most_tries))):
            at = waiting[: self._batch]
            each, chain = self._batch // len(at), np.arange(len(at))
            points, values = self._evaluate(rng)
            values = values[: len(at) * each].reshape(len(at), each)
            allowed = np.minimum(most_tries[at] - tries[at], each)
            passed = np.isfinite(values) & accepts(at, values)
            first = passed.argmax(axis=1)
            found = passed[chain, first] & (first < allowed)
            tries[at] += np.where(found, first + 1, allowed)
            levels[at] = np.where(found, values[chain, first], np.nan)
            marks[at] = points[chain * each + first]
        return Draws(levels, marks, tries)

    def _evaluate(self, rng: Generator) -> tuple[Any, Any]:
        points, values = self._try_batch(rng.integers(2**32, size=4, dtype=np.uint32))
        values = np.asarray(values)  # The bound is compared in the objective's own precision.
        if np.any(low := np.isfinite(values) & (values < self.minimum)):
            raise ValueError(
                f"lower_bound is {self.minimum:g}, but fun gave {values[low].min():g}."
            )
        return np.asarray(points), values.astype(np.float64)
