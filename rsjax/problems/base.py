"""An objective that brings its own space."""

import dataclasses
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """`rs.minimize(problem)` needs nothing more, and calling it on a point gives its value."""

    name: str
    fun: Callable[..., Any] = dataclasses.field(repr=False)
    space: Any = dataclasses.field(repr=False)
    constraints: tuple[Any, ...] = dataclasses.field(default=(), repr=False)
    optimum: float | None = None  # the best known value
    solution: Any = dataclasses.field(default=None, repr=False)  # a point that has that value
    # `fun - optimum`, for a problem that can compute it without the rounding of that subtraction.
    error: Callable[..., Any] | None = dataclasses.field(default=None, repr=False)
    # An `rs.operators.MoveCosts` for `fun` under `constraints`, to speed up local searches.
    structure: Any = dataclasses.field(default=None, repr=False, kw_only=True)

    def __call__(self, x: Any, *args: Any) -> Any:
        return self.fun(x, *args)
