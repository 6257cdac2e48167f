"""The forms that constraints take, each reduced to "by how much is it missed"."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from rsjax.engine.functions import Noisy, require_callable
from rsjax.spaces.base import namespace

EQUALITY_TOL = 1e-4


@dataclasses.dataclass(frozen=True)
class Equality:
    """The constraint `abs(fun(x, ...)) <= tol`, elementwise. `tol` may be an array."""

    fun: Callable[..., Any]
    tol: Any = EQUALITY_TOL

    def __post_init__(self) -> None:
        require_callable(self.fun, "Equality's fun")
        if namespace(self.tol) is np and not np.all(np.asarray(self.tol) >= 0):
            raise ValueError(f"Equality needs tol >= 0; got {self.tol!r}.")


@dataclasses.dataclass(frozen=True)
class Membership:
    """The constraint that `fun(x, ...)` is true.

    A yes or no cannot lead the search toward a small feasible set. Prefer an inequality, or give
    a feasible `x0`.
    """

    fun: Callable[..., Any]

    def __post_init__(self) -> None:
        require_callable(self.fun, "Membership's fun")


@dataclasses.dataclass(frozen=True)
class Constraint:
    """`low <= fun(x) <= high`, or `fun(x)` true when there are no bounds."""

    fun: Callable[..., Any]
    name: str
    bounds: tuple[Any, Any] | None
    takes_args: bool = True  # SciPy's constraints do not get the objective's arguments

    def excess(self, values: Any, xp: Any) -> Any:
        """By how much each of `values`, of shape (..., count), misses. NaN stays NaN."""
        if self.bounds is None:
            if values.dtype != bool:
                raise TypeError(f"{self.name} must return True or False; got {values.dtype}.")
            return xp.where(values, 0.0, 1.0)
        if values.dtype == bool:
            raise TypeError(
                f"{self.name} returned True or False, but must return numbers that are <= 0 where"
                " it is met. For a yes-or-no test, use rs.Membership(fun)."
            )
        low, high = (xp.ravel(xp.asarray(bound)) for bound in self.bounds)
        if {len(low), len(high)} - {1, values.shape[-1]}:
            raise ValueError(
                f"{self.name} returned {values.shape[-1]} values,"
                f" but has bounds for {max(len(low), len(high))}."
            )
        below, above = xp.where(values < low, low, 0), xp.where(values > high, high, 0)
        inside = (low <= values) & (values <= high)
        return xp.where(inside, 0, xp.abs(values - below - above))


def parse_constraints(constraints: Any) -> list[Constraint]:
    if constraints is None:
        return []
    if isinstance(constraints, list | tuple):
        return [_parse(each, f"constraints[{index}]") for index, each in enumerate(constraints)]
    return [_parse(constraints, "the constraint")]


def _parse(given: Any, name: str) -> Constraint:
    if isinstance(given, Equality):
        tol = namespace(given.tol).asarray(given.tol)
        constraint = Constraint(given.fun, name, (-tol, tol))
    elif isinstance(given, Membership):
        constraint = Constraint(given.fun, name, None)
    elif hasattr(given, "lb") and hasattr(given, "ub"):
        constraint = _from_scipy(given, name)
    elif callable(given):
        constraint = Constraint(given, name, (-np.inf, 0.0))
    else:
        raise TypeError(
            f"{name} must be a function that is <= 0 where it is met, rs.Equality, rs.Membership,"
            f" or SciPy's LinearConstraint or NonlinearConstraint; got {given!r:.200}."
        )
    if isinstance(constraint.fun, Noisy):
        raise TypeError(f"{name} cannot be noisy: only the objective can.")
    return constraint


def _from_scipy(given: Any, name: str) -> Constraint:
    low, high = np.broadcast_arrays(np.asarray(given.lb, float), np.asarray(given.ub, float))
    if not np.all(low <= high):
        raise ValueError(f"{name} needs lb <= ub; got lb={given.lb}, ub={given.ub}.")
    if np.any(given.keep_feasible):
        raise ValueError(
            f"{name} sets keep_feasible, but the objective is evaluated at infeasible points too."
            " To rule points out, make them the space: rs.Real or rs.Polytope."
        )
    tol = np.where(low == high, EQUALITY_TOL, 0)
    fun = _product(given.A, name) if hasattr(given, "A") else getattr(given, "fun", jnp.ravel)
    return Constraint(fun, name, (low - tol, high + tol), takes_args=False)


def _product(matrix: Any, name: str) -> Callable[[Any], Any]:
    matrix = np.array(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)

    def product(x: Any) -> Any:
        if getattr(x, "size", None) != matrix.shape[1]:
            raise ValueError(f"{name} needs a space that is one array of {matrix.shape[1]} values.")
        return jnp.matmul(matrix, x.ravel(), precision="highest")

    return product
