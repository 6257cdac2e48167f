"""Real variables."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.spaces.base import (
    Space,
    as_floats,
    as_shape,
    is_traced,
    namespace,
    require_inside,
    round_inward,
)


class Real(Space):
    """Real numbers between `low` and `high`, both included.

    Args:
        low, high: Numbers or arrays. Equal bounds fix a variable.
        shape: The variable's shape; by default that of the bounds.
        log: Search the logarithm, for a positive variable that spans orders of magnitude.
        start, scale: The search begins in `start ± scale`, and may then go anywhere between the
            bounds. Infinite bounds need both. On a log scale, `scale` is in natural logarithms.
    """

    low: Any = -np.inf
    high: Any = np.inf
    shape: Any = ()
    log: bool = False
    start: Any = None
    scale: Any = None

    def check(self) -> None:
        if (self.start is None) != (self.scale is None):
            raise ValueError("Real needs start and scale together, or neither.")
        names = ("low", "high") if self.start is None else ("low", "high", "start", "scale")
        arrays = [as_floats(getattr(self, name), f"Real's {name}") for name in names]
        self._set("shape", as_shape(self.shape, "Real", *arrays))
        self._set("log", bool(self.log))
        for name, array in zip(names, arrays, strict=True):
            self._set(name, namespace(array).broadcast_to(array, self.shape))
        if not is_traced(self.low, self.high):
            self._check_bounds()
        if self.start is not None and not is_traced(arrays):
            self._check_start()

    def _check_bounds(self) -> None:
        faults = {
            "bounds that are not NaN": np.isnan(self.low) | np.isnan(self.high),
            "low <= high": (self.low > self.high) | (self.low == np.inf) | (self.high == -np.inf),
            "low > 0 on a log scale": self.log & (self.low <= 0),
            "a start and a scale for infinite bounds, as in Real(0, inf, start=1, scale=1)": (
                (self.start is None) & (np.isinf(self.low) | np.isinf(self.high))
            ),
        }
        for need, fault in faults.items():
            if fault.any():
                at = np.unravel_index(fault.argmax(), self.shape)
                where = f" at index {', '.join(map(str, at))}" if at else ""
                raise ValueError(
                    f"Real needs {need}; got low={self.low[at]:g}, high={self.high[at]:g}{where}."
                )

    def _check_start(self) -> None:
        if not np.all(
            np.isfinite(self.start) & (self.low <= self.start) & (self.start <= self.high)
        ):
            raise ValueError(f"Real needs a finite start between the bounds; got {self.start}.")
        if not np.all(np.isfinite(self.scale) & (self.scale > 0)):
            raise ValueError(f"Real needs a finite scale > 0; got {self.scale}.")

    @property
    def kind(self) -> str:
        return "real" if self.start is None else "unbounded"

    @property
    def point_shape(self) -> tuple[int, ...]:
        return self.shape

    def encode(self, value: Any) -> Any:
        x = as_floats(value, "it")
        if not is_traced(x, self.low, self.high):
            # A float32 result may be passed back as a guess, so allow for its rounding.
            with np.errstate(over="ignore"):
                low, high = (np.minimum(self.low, self.low.astype(np.float32)),
                             np.maximum(self.high, self.high.astype(np.float32)))  # fmt: skip
            require_inside(np.isfinite(x) & (low <= x) & (x <= high), x, "inside the bounds")
        return self._warp(x)

    def cast(self, dtype: np.dtype) -> Self:
        # Infinite bounds become a wall so far out that sums of a few points stay finite.
        wall = float(np.finfo(dtype).max) / 64
        xp = namespace(self.low, self.high)
        if xp is np:
            bounds = np.abs([self.low, self.high])
            tiny = self.log and np.any(self.low < np.finfo(dtype).tiny)
            if tiny or np.any(np.isfinite(bounds) & (bounds > wall)):
                raise ValueError(
                    f"Real's bounds are beyond the range of {dtype} (at most {wall:.0e} in size)."
                    " Narrow them, or pass dtype=jnp.float64."
                )
        low, high = round_inward(xp.maximum(self.low, -wall), xp.minimum(self.high, wall), dtype)
        cast = self.evolve(low=low, high=high)
        if self.start is not None:
            cast = cast.evolve(start=self.start.astype(dtype), scale=self.scale.astype(dtype))
        first, last = cast.region()
        if not is_traced(first, last) and np.any((first == last) & (self.low < self.high).ravel()):
            what = "range" if self.start is None else "scale"
            raise ValueError(
                f"Real's {what} is lost to rounding in {dtype}, so the variable could not move."
                " Search an offset from its centre, or pass dtype=jnp.float64. To fix a variable,"
                " give equal bounds."
            )
        return cast

    def limits(self) -> tuple[Any, Any]:
        return self._warp(self.low).ravel(), self._warp(self.high).ravel()

    def region(self) -> tuple[Any, Any]:
        low, high = self.limits()
        if self.start is None:
            return low, high
        start, scale = self._warp(self.start).ravel(), self.scale.ravel()
        xp = namespace(low, high, start, scale)
        return xp.clip(start - scale, low, high), xp.clip(start + scale, low, high)

    def decode(self, z: Array) -> Array:
        if not self.log:
            return z
        return jnp.clip(jnp.exp(z), self.low.ravel(), self.high.ravel())

    def pull_back(self, raw: Array, gradient: Array) -> Array:
        return gradient * raw if self.log else gradient

    def _warp(self, x: Any) -> Any:
        return namespace(x).log(x) if self.log else x


def around(params: Any, scale: float = 1.0) -> Any:
    """An unbounded space with the structure of `params`, such as a network's weights.

    The search begins within `scale` of each value.
    """
    return jax.tree.map(lambda leaf: Real(start=leaf, scale=scale), params)
