"""Between the user's nested space and its flat list of variables."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rsjax.spaces.base import Space, as_floats, namespace
from rsjax.spaces.domain import Domain, family
from rsjax.spaces.real import Real


class Branch(NamedTuple):
    """A container in a space. Unlike JAX's own structures, it keeps the order of a dict."""

    node: Any  # a one-level PyTreeDef, or None for a dict
    names: tuple[Any, ...]
    children: tuple[Branch | int, ...]  # an int is the index of a variable


class Layout:
    """A parsed space. Variables are numbered so that those of one family lie together."""

    def __init__(self, space: Any) -> None:
        found: list[tuple[str, Space]] = []
        tree = _parse(space, "", found)
        if not found:
            raise ValueError(f"space has no variables; got {space!r}.")
        order = sorted(range(len(found)), key=lambda index: family(found[index][1]))
        self._tree = _renumber(tree, {old: new for new, old in enumerate(order)})
        self._written_order = np.argsort(order)
        self.names = [found[index][0] or "x" for index in order]
        self.spaces = [found[index][1] for index in order]

    def domain(self, dtype: np.dtype) -> Domain:
        return Domain.of(self.spaces, dtype)

    def build(self, variables: Sequence[Any]) -> Any:
        """The user's structure around `variables`."""
        return _build(self._tree, variables)

    def values(self, raw: Sequence[Any]) -> list[Any]:
        """What the objective gets for each decoded variable."""
        return [space.value(x) for space, x in zip(self.spaces, raw, strict=True)]

    def encode(self, x0: Any) -> Any:
        """One guess or several as encoded points, of shape (guesses, dim)."""
        if _lists_guesses(x0, self._tree):
            rows = [self.encode(guess) for guess in x0]
            return namespace(rows).concatenate(rows)
        given: dict[int, Any] = {}
        _take_apart(self._tree, x0, given)
        columns = [self._encode_variable(index, given[index]) for index in range(len(given))]
        xp, count = namespace(columns), max(len(column) for column in columns)
        if any(len(column) not in (1, count) for column in columns):
            raise ValueError("x0 must hold the same number of guesses for every variable.")
        return xp.concatenate([xp.broadcast_to(c, (count, c.shape[1])) for c in columns], axis=1)

    def shown(self, raw: Sequence[Any]) -> dict[str, Any]:
        """Decoded variables as a table shows them, by name, in the order written."""
        order = self._written_order
        return {self.names[i]: self.spaces[i].label(np.asarray(raw[i])[()]) for i in order}

    def columns(self, raw: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """A column for each element of variables with one leading axis."""
        columns = {}
        for name, labels in self.shown(raw).items():
            for at in np.ndindex(labels.shape[1:]):
                suffix = f"[{','.join(map(str, at))}]" if at else ""
                columns[name + suffix] = labels[:, *at]
        return columns

    def _encode_variable(self, index: int, value: Any) -> Any:
        space, name = self.spaces[index], self.names[index]
        what = "x0" if isinstance(self._tree, int) else f"x0 for {name!r}"
        shape = space.point_shape
        try:
            if space.kind != "choice":
                value = as_floats(value, "it")
                _require_shape(value, shape)
            z = space.encode(value)
            _require_shape(z, shape)
        except ValueError as error:
            raise ValueError(f"{what} {str(error).removeprefix('it ').rstrip('.')}.") from None
        return z.reshape(-1, space.size)


def _require_shape(array: Any, shape: tuple[int, ...]) -> None:
    if array.size == 0 or shape not in (array.shape, array.shape[1:]):
        raise ValueError(f"must have shape {shape}, or a row for each guess; got {array.shape}")


def _parse(space: Any, name: str, found: list[tuple[str, Space]]) -> Branch | int:
    variable = _as_variable(space)
    if variable is not None:
        found.append((name, variable))
        return len(found) - 1
    node, names, children = _open(space)
    if node is not None and jax.tree_util.treedef_is_leaf(node) and node.num_leaves:
        raise TypeError(
            f"space{name and f' at {name!r}'} must be a space such as rs.Real(low, high), a list"
            f" of (low, high) pairs, SciPy's Bounds, or a dict or tuple of these; got {space!r}."
        )
    paths = [f"{name}.{key}" if name else str(key) if node is None else f"x.{key}" for key in names]
    parsed = (_parse(child, path, found) for child, path in zip(children, paths, strict=True))
    return Branch(node, names, tuple(parsed))


def _open(container: Any) -> tuple[Any, tuple[Any, ...], list[Any]]:
    if type(container) is dict:
        return None, tuple(container), list(container.values())
    pairs, node = jax.tree.flatten_with_path(container, lambda child: child is not container)
    names = tuple(jax.tree_util.keystr(path, simple=True) for path, _ in pairs)
    return node, names, [child for _, child in pairs]


def _as_variable(space: Any) -> Space | None:
    if isinstance(space, Space):
        return space
    if hasattr(space, "lb") and hasattr(space, "ub"):
        return Real(space.lb, space.ub)
    if isinstance(space, tuple) and _is_pair(space):
        return Real(*_pair(space))
    if isinstance(space, np.ndarray | jax.Array) and space.ndim == 2 and space.shape[1] == 2:
        return Real(space[:, 0], space[:, 1])
    if isinstance(space, list | tuple) and space and all(map(_is_pair, space)):
        low, high = zip(*map(_pair, space), strict=True)
        return Real(low, high)
    return None


def _is_pair(pair: Any) -> bool:
    if isinstance(pair, np.ndarray | jax.Array):
        return pair.shape == (2,)
    return isinstance(pair, list | tuple) and len(pair) == 2 and all(map(_is_bound, pair))


def _is_bound(bound: Any) -> bool:
    return bound is None or isinstance(bound, numbers.Real) or getattr(bound, "ndim", 1) == 0


def _pair(pair: Any) -> tuple[Any, Any]:
    return -np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]


def _renumber(tree: Branch | int, new_index: dict[int, int]) -> Branch | int:
    if isinstance(tree, int):
        return new_index[tree]
    return tree._replace(children=tuple(_renumber(child, new_index) for child in tree.children))


def _build(tree: Branch | int, variables: Sequence[Any]) -> Any:
    if isinstance(tree, int):
        return variables[tree]
    children: Iterator[Any] = (_build(child, variables) for child in tree.children)
    if tree.node is None:
        return dict(zip(tree.names, children, strict=True))
    return tree.node.unflatten(children)


def _lists_guesses(x0: Any, tree: Branch | int) -> bool:
    """Whether x0 is a list of whole points, rather than one point that is itself a sequence."""
    if isinstance(tree, int) or not isinstance(x0, list) or not x0:
        return False
    container = type(_build(tree._replace(children=(0,) * len(tree.children)), [0]))
    return container is not list and all(isinstance(guess, container) for guess in x0)


def _take_apart(tree: Branch | int, x0: Any, given: dict[int, Any]) -> None:
    if isinstance(tree, int):
        given[tree] = x0
        return
    _, names, children = _open(x0)
    if set(names) != set(tree.names):
        raise ValueError(
            f"x0 must have the structure of the space, with entries {list(tree.names)};"
            f" got {x0!r:.200}."
        )
    by_name = dict(zip(names, children, strict=True))
    for name, child in zip(tree.names, tree.children, strict=True):
        _take_apart(child, by_name[name], given)
