"""What the combinatorial problems share: checked data, and arithmetic that loses no digit."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rsjax.problems.base import Problem
from rsjax.spaces.base import is_traced

MOST_IN_MATRIX = 10_000
"""The most rows of a square matrix."""


class Combinatorial(Problem):
    """A subclass gives `value`, written for NumPy and JAX alike, and its move costs."""

    dtype: Any
    """float64 if the problem needs 64-bit arithmetic, which `minimize` then switches on."""
    fractional = False
    """Whether costs are not whole numbers. `minimize` then takes float64 too, except inside jit."""

    def __init__(
        self,
        name: str,
        space: Any,
        structure: Any,
        wide: bool,
        optimum: float | None,
        constraints: tuple[Any, ...] = (),
    ) -> None:
        # A subclass that computes another value must not be steered by these move costs.
        lineage = type(self).__mro__
        outside = [cls for cls in lineage if not cls.__module__.startswith("rsjax.")]
        altered = any({"__call__", "value"} & set(vars(cls)) for cls in outside)
        super().__init__(
            name, self._evaluate, space, constraints, optimum,
            structure=None if altered else structure,
        )  # fmt: skip
        self.dtype = np.float64 if wide else None

    def value(self, x: Any, xp: Any) -> Any:
        """The value at a valid point."""
        raise NotImplementedError

    def checked(self, x: Any) -> tuple[Any, Any]:
        """A point as an array of integers, and the module to compute with."""
        if np.shape(x) != self.space.point_shape:
            raise ValueError(
                f"{self.name} needs a point of shape {self.space.point_shape}; got {np.shape(x)}."
            )
        if not is_traced(x):
            try:
                return np.asarray(self.space.encode(np.asarray(x))).astype(np.int64), np
            except ValueError as error:
                raise ValueError(f"A point of {self.name} {error}") from None
        if self.dtype is not None and jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
            raise ValueError(f"{self.name} needs 64-bit arithmetic: pass dtype=jnp.float64.")
        return jnp.asarray(x).astype(np.int32), jnp

    def _evaluate(self, x: Any) -> Any:
        return self.value(*self.checked(x))


def numbers(data: Any, name: str, infinite: bool = False) -> np.ndarray:
    """A copy as int64 if all the numbers are whole, else as float64."""
    array = np.asarray(data)
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise ValueError(f"{name} must be an array of real numbers; got {data!r:.100}.")
    if not np.all(np.isfinite(array) | (infinite & (array == np.inf))):
        raise ValueError(f"{name} must hold no NaN and no {'-' * infinite}infinity.")
    if array.dtype.kind == "f" and not np.all((array == np.floor(array)) & (abs(array) <= 2**53)):
        return array.astype(np.float64)
    if array.max() >= 2**62 or array.min() <= -(2**62):
        raise ValueError(f"{name} holds integers beyond 2**62.")
    return array.astype(np.int64)


def square(data: Any, name: str) -> np.ndarray:
    """A square matrix as a dense array, within the size limit."""
    shape = np.shape(data)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be a square matrix; got shape {shape}.")
    require_size(shape[0], MOST_IN_MATRIX, f"rows in {name}")
    return np.asarray(data.toarray() if hasattr(data, "toarray") else data)


def require_size(size: int, most: int, what: str) -> None:
    if size > most:
        raise ValueError(f"There can be at most {most:,} {what}; got {size:,}.")


def cost_type(bound: float, *arrays: np.ndarray) -> np.dtype:
    """The type for costs up to `bound` in size, with room for the difference of any two."""
    if any(array.dtype.kind == "f" for array in arrays):
        return np.dtype(np.float64)
    if bound >= 2**61:
        raise ValueError(f"Integer costs can be at most 2**61; these may reach {bound:.3g}.")
    return np.dtype(np.int32 if bound < 2**29 else np.int64)


def magnitude(array: np.ndarray) -> float:
    """The sum of absolute values, which cannot overflow."""
    return float(np.abs(array).sum(dtype=np.float64))
