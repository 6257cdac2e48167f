"""The base of every method, operator and space: a frozen dataclass that is also a pytree."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Collection
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

MOST_VARIANTS = 10_000


@dataclasses.dataclass(frozen=True, eq=False)
class Sweep:
    """Several values in the place of one setting. See `rs.sweep`."""

    values: tuple[Any, ...]


@dataclass_transform(frozen_default=True)
class Settings:
    """Subclasses become frozen dataclasses and pytrees.

    Floats, arrays and nested settings are leaves, so a new value compiles nothing. Integers,
    strings, None and functions are static. Override `check` to validate the fields: it runs in
    the constructor, and never on the placeholders that JAX passes through a pytree.
    """

    sweepable: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        jax.tree_util.register_pytree_node(cls, _flatten, lambda *parts: _unflatten(cls, *parts))

    def __post_init__(self) -> None:
        if not holds_sweep(self):
            self.check()
        elif self.sweepable:
            variants(self)  # Building each one checks it.
        else:
            raise TypeError(f"rs.sweep goes in a method's settings, not in {type(self).__name__}.")
        self._sort_fields()

    def check(self) -> None:
        """Raise `ValueError` for a bad setting."""

    def evolve(self, **changes: Any) -> Self:
        """A copy with some fields changed, without checking them."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        copy._sort_fields()
        return copy

    def check_number(
        self, name: str, low: float = -math.inf, high: float = math.inf, *, above: bool = False
    ) -> None:
        """Require a finite number in [low, high], or (low, high] with `above`; keep it as float."""
        self._set(name, self._number(name, getattr(self, name), low, high, above))

    def check_range(
        self, name: str, low: float, high: float = math.inf, *, above: bool = False
    ) -> None:
        """Require a number in [low, high], or an ascending pair of them."""
        value = getattr(self, name)
        if not isinstance(value, tuple | list):
            return self.check_number(name, low, high, above=above)
        pair = tuple(self._number(name, end, low, high, above) for end in value)
        if len(pair) != 2 or (all(type(end) is float for end in pair) and pair[0] > pair[1]):
            raise ValueError(
                f"{type(self).__name__} needs a number or a pair (low, high) as {name};"
                f" got {value!r}."
            )
        self._set(name, pair)

    def _number(self, name: str, value: Any, low: float, high: float, above: bool) -> Any:
        if isinstance(value, jax.core.Tracer):
            return value
        scalar = np.asarray(value)
        is_number = scalar.ndim == 0 and scalar.dtype.kind in "iuf" and np.isfinite(scalar)
        if not (is_number and low <= scalar <= high and not (above and scalar == low)):
            legal = f"{'(' if above else '['}{low:g}, {high:g}{']' if high < math.inf else ')'}"
            raise ValueError(f"{type(self).__name__} needs {name} in {legal}; got {value!r}.")
        return float(scalar)

    def check_count(self, name: str, least: int = 1, why: str = "") -> None:
        """Require a whole number of at least `least`."""
        self._set(name, whole_number(getattr(self, name), name, least, type(self).__name__, why))

    def check_option(self, name: str, options: Collection[str]) -> None:
        """Require one of the given strings."""
        value = getattr(self, name)
        if not isinstance(value, str) or value not in options:
            legal = ", ".join(f'"{option}"' for option in options)
            raise ValueError(f"{type(self).__name__} needs {name} among {legal}; got {value!r}.")

    def check_type(self, name: str, kind: type) -> None:
        """Require an instance of `kind`."""
        self._instance(name, getattr(self, name), kind)

    def check_types(self, name: str, kind: type) -> None:
        """Require one instance of `kind` or several, and keep them as a tuple."""
        given = getattr(self, name)
        self._set(name, tuple(given) if isinstance(given, tuple | list) else (given,))
        for value in getattr(self, name):
            self._instance(name, value, kind)

    def check_optimizer(self, name: str) -> None:
        """Require None or an Optax transformation."""
        value = getattr(self, name)
        parts = (getattr(value, part, None) for part in ("init", "update"))
        if value is not None and not all(map(callable, parts)):
            raise TypeError(
                f"{type(self).__name__} needs an Optax transformation as {name}, such as"
                f" optax.adam(0.01); got {value!r}."
            )

    def _instance(self, name: str, value: Any, kind: type) -> None:
        if not isinstance(value, kind):
            raise TypeError(
                f"{type(self).__name__} needs a {kind.__name__} object as {name}; got {value!r}."
            )

    def _set(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def _sort_fields(self) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "_leaves"}
        self._set("_leaves", tuple(sorted(name for name in fields if _is_traced(fields[name]))))


def fields_of(settings: Any) -> dict[str, Any]:
    """The constructor's arguments."""
    return {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}


def holds_sweep(value: Any) -> bool:
    if isinstance(value, Settings):
        value = tuple(vars(value).values())
    return isinstance(value, Sweep) or (
        type(value) in (tuple, list) and any(map(holds_sweep, value))
    )


def variants(value: Any, path: str = "") -> list[tuple[Any, dict[str, Any]]]:
    """Each combination of the sweeps in `value`, with its choices by the path of their setting."""
    if not holds_sweep(value):
        return [(value, {})]
    if isinstance(value, Sweep):
        return [
            (variant, {path: option} | choices)
            for option in value.values
            for variant, choices in variants(option, path)
        ]
    nested = isinstance(value, Settings)
    parts: dict[Any, Any] = fields_of(value) if nested else dict(enumerate(value))
    options = [variants(part, f"{path}.{name}".lstrip(".")) for name, part in parts.items()]
    if (count := math.prod(map(len, options))) > MOST_VARIANTS:
        raise ValueError(f"Sweeps can make at most {MOST_VARIANTS:,} settings; got {count:,}.")
    found = []
    for combination in itertools.product(*options):
        filled = [variant for variant, _ in combination]
        built = type(value)(**dict(zip(parts, filled, strict=True))) if nested else tuple(filled)
        found.append((built, {k: v for _, choices in combination for k, v in choices.items()}))
    return found


def whole_number(value: Any, name: str, least: int, owner: str = "rsjax", why: str = "") -> int:
    """`value` as an int. Whole floats such as 1e5 are accepted."""
    whole = isinstance(value, numbers.Real) and math.isfinite(value) and float(value) % 1 == 0
    if not whole or isinstance(value, bool):
        raise ValueError(f"{owner} needs a whole number as {name}; got {value!r}.")
    if value < least:
        raise ValueError(f"{owner} needs {name} >= {least}{why and ' '}{why}; got {value!r}.")
    return int(value)


def strong(tree: Any, dtype: Any) -> Any:
    """`tree` with its weakly typed leaves, which would change type in a loop, made firm."""

    def firm(leaf: Any) -> jax.Array:
        leaf = jnp.asarray(leaf)
        if not getattr(leaf, "weak_type", False):
            return leaf
        return leaf.astype(dtype if jnp.issubdtype(leaf.dtype, np.floating) else np.int32)

    return jax.tree.map(firm, tree)


def _is_traced(value: Any) -> bool:
    if isinstance(value, tuple):
        present = [item for item in value if item is not None]
        return bool(present) and all(map(_is_traced, present))
    return isinstance(value, float | np.floating | np.ndarray | jax.Array | Settings)


def _flatten(settings: Settings) -> tuple[list[Any], tuple[tuple[str, Any], ...]]:
    fields = dict(vars(settings))
    leaves = [fields.pop(name) for name in fields["_leaves"]]
    return leaves, tuple(sorted(fields.items()))


def _unflatten(cls: type[Settings], static: Any, leaves: Any) -> Settings:
    settings = object.__new__(cls)
    fields = vars(settings)
    fields.update(static)
    fields.update(zip(fields["_leaves"], leaves, strict=True))
    return settings
