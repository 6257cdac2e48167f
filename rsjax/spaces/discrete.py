"""Integers, choices, bits and permutations.

All but permutations are encoded as a level 0, 1, ... held in a float, and decoded by rounding.
Each level owns an interval of length 1, the ends included, so continuous methods can search them.
"""

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.randomness import Stream
from rsjax.spaces.base import Space, as_floats, as_shape, is_traced, namespace, require_inside


class Levels(Space):
    """A variable whose elements each take one of `top + 1` levels."""

    @property
    def top(self) -> Any:
        """The highest level of each element."""
        raise NotImplementedError

    def limits(self) -> tuple[Any, Any]:
        top = namespace(self.top).broadcast_to(self.top, self.point_shape).ravel()
        return np.full(self.size, -0.5), top + 0.5

    def decode(self, z: Array) -> Array:
        top = jnp.broadcast_to(jnp.asarray(self.top), self.point_shape).ravel()
        return jnp.clip(jnp.round(z).astype(int), 0, top)


class Integer(Levels):
    """Whole numbers from `low` to `high`, both included. The bounds may be arrays."""

    low: Any
    high: Any
    shape: Any = ()

    def check(self) -> None:
        self._set("shape", as_shape(self.shape, "Integer", self.low, self.high))
        for name in ("low", "high"):
            bound = getattr(self, name)
            if not is_traced(bound):
                floats = as_floats(bound, f"Integer's {name}")
                if not np.all((np.abs(floats) <= 2**53) & (floats == np.round(floats))):
                    raise ValueError(
                        f"Integer needs whole numbers up to 2**53 as {name}; got {bound!r}."
                    )
            xp = namespace(bound)
            self._set(name, xp.broadcast_to(xp.asarray(bound).astype(int), self.shape))
        if not is_traced(self.low, self.high) and np.any(self.low > self.high):
            raise ValueError(f"Integer needs low <= high; got low={self.low}, high={self.high}.")

    @property
    def kind(self) -> str:
        return "integer"

    @property
    def point_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def top(self) -> Any:
        return self.high - self.low

    def encode(self, value: Any) -> Any:
        x = as_floats(value, "it")
        inside = (x % 1 == 0) & (self.low <= x) & (x <= self.high)
        require_inside(inside, x, "whole numbers inside the bounds")
        return x - self.low

    def cast(self, dtype: np.dtype) -> Self:
        if is_traced(self.low, self.high):
            return self
        most = min(2 ** np.finfo(dtype).nmant, 2**53)
        largest = np.iinfo(jax.dtypes.canonicalize_dtype(int)).max
        if np.any(self.top >= most) or np.abs([self.low, self.high]).max() > largest:
            raise ValueError(
                f"In {dtype}, an Integer holds at most {most:,} values, each at most {largest:,}"
                " in size. Narrow the bounds, or pass dtype=jnp.float64."
            )
        return self

    def decode(self, z: Array) -> Array:
        return super().decode(z) + jnp.ravel(self.low)


class Binary(Levels):
    """`n` bits, given to the objective as the integers 0 and 1."""

    n: int

    def check(self) -> None:
        self.check_count("n")

    @property
    def kind(self) -> str:
        return "binary"

    @property
    def point_shape(self) -> tuple[int, ...]:
        return (self.n,)

    @property
    def top(self) -> int:
        return 1

    def encode(self, value: Any) -> Any:
        x = as_floats(value, "it")
        require_inside((x == 0) | (x == 1), x, "zeros and ones")
        return x


class Choice(Levels):
    """One of several options, in no order. With `shape`, a string over that alphabet.

    `options` is a sequence of numbers or arrays, or a dict from labels to them: the objective
    gets the value, and tables show the label. Any other options, such as strings, are passed as
    they are, which needs an `rs.host` objective.
    """

    options: Any
    shape: Any = ()

    def check(self) -> None:
        self._set("shape", as_shape(self.shape, "Choice"))
        if isinstance(self.options, set | frozenset):
            raise TypeError("Choice needs its options in a fixed order: pass a list, not a set.")
        if not np.iterable(self.options):
            raise TypeError(f"Choice needs a list or a dict of options; got {self.options!r}.")
        labels = list(self.options)
        values = list(self.options.values()) if isinstance(self.options, Mapping) else labels
        if not labels:
            raise ValueError("Choice needs at least one option.")
        self._set("_count", len(labels))
        self._set("_labels", _objects(labels))
        self._set("_table", _numbers(values) if _are_numbers(values) else _objects(values))

    @property
    def table(self) -> Any:
        """The values, one a row. None in compiled code when they are not numbers."""
        return vars(self)["_table"]

    @property
    def is_numeric(self) -> bool:
        return self.table is not None and self.table.dtype != object

    @property
    def kind(self) -> str:
        return "choice"

    @property
    def point_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def top(self) -> int:
        return vars(self)["_count"] - 1

    def encode(self, value: Any) -> Any:
        if is_traced(value):
            raise ValueError("cannot be traced for a Choice")
        named = isinstance(self.options, Mapping)
        for names in (vars(self)["_labels"],) * named + (self.table,):
            levels = _find(value, names)
            if levels is not None:
                return np.array(levels, float)
        raise ValueError(f"must be among the options; got {value!r:.200}")

    def value(self, raw: Any) -> Any:
        if self.table is None:
            return raw
        return namespace(raw, self.table).asarray(self.table)[raw]

    def label(self, raw: np.ndarray) -> np.ndarray:
        if not isinstance(self.options, Mapping):
            return self.value(raw)
        return vars(self)["_labels"][raw]

    def cast(self, dtype: np.dtype) -> Self:
        table = self.table if self.is_numeric else None
        if table is not None and table.dtype.kind == "f":
            table = table.astype(dtype)
        elif table is not None and not is_traced(table):
            narrow = table.astype(jax.dtypes.canonicalize_dtype(table.dtype))
            if np.any(narrow != table):
                raise ValueError("Choice's options do not fit 32 bits; pass dtype=jnp.float64.")
        return self.evolve(options=None, _labels=None, _table=table)


class Permutation(Space):
    """An ordering of 0 .. n - 1, given to the objective as an integer array."""

    n: int

    def check(self) -> None:
        self.check_count("n")

    @property
    def kind(self) -> str:
        return "permutation"

    @property
    def point_shape(self) -> tuple[int, ...]:
        return (self.n,)

    def encode(self, value: Any) -> Any:
        x = as_floats(value, "it")
        inside = x.shape[-1:] == (self.n,) and namespace(x).sort(x, axis=-1) == np.arange(self.n)
        require_inside(inside, x, f"a permutation of 0 .. {self.n - 1}")
        return x

    def limits(self) -> tuple[Any, Any]:
        return np.zeros(self.n), np.full(self.n, self.n - 1.0)

    def decode(self, z: Array) -> Array:
        return z.astype(int)

    def sample(self, rng: Stream, count: int) -> Array:
        return jnp.argsort(rng.bits((count, self.n)), axis=-1).astype(rng.dtype)


def _are_numbers(values: list[Any]) -> bool:
    numeric = int | float | np.number | np.bool_ | np.ndarray | jax.Array
    leaves = [jax.tree.leaves(value, is_leaf=lambda x: not isinstance(x, list | tuple))
              for value in values]  # fmt: skip
    if not all(isinstance(leaf, numeric) for value in leaves for leaf in value):
        return False
    try:
        return _numbers(values).dtype.kind in "biuf"
    except ValueError:  # Options of different shapes can only be passed as they are.
        return False


def _numbers(values: list[Any]) -> Any:
    return namespace(values).asarray(values)


def _objects(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _find(value: Any, names: np.ndarray) -> Any:
    """The level of `value` among `names`, or nested lists of levels; None if it is absent."""
    for level, name in enumerate(names):
        if np.shape(name) == np.shape(value) and np.all(name == value):
            return level
    if np.ndim(value) == 0:
        return None
    levels = [_find(element, names) for element in value]
    return None if any(level is None for level in levels) else levels
