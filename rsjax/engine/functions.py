"""The wrappers that tell the engine how to call a user's function."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any


@dataclasses.dataclass(frozen=True)
class Host:
    """See `host`."""

    fun: Callable[..., Any]
    vectorized: bool = False
    executor: Executor | None = None

    def __call__(self, *args: Any) -> Any:
        return self.fun(*args)


@dataclasses.dataclass(frozen=True)
class Noisy:
    """See `noisy`."""

    fun: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.fun(*args)


def host(
    fun: Callable[..., Any], vectorized: bool = False, executor: Executor | None = None
) -> Any:
    """Mark an objective or a constraint as ordinary Python, to be called rather than traced.

    It gets NumPy points, in float64 by default, and is called exactly once an evaluation. If it
    raises, the exception reaches the caller with the best result so far as `partial_result`.

    Args:
        fun: The function, such as NumPy or SciPy code or a simulator.
        vectorized: Pass many points at once, in rows, and expect one result a row.
        executor: A `concurrent.futures` executor that runs the calls of each step in parallel.
    """
    require_callable(fun, "rs.host's fun")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures executor; got {executor!r}.")
    if isinstance(fun, Noisy):
        return Noisy(Host(fun.fun, vectorized, executor))
    return Host(fun, vectorized, executor)


def noisy(fun: Callable[..., Any]) -> Noisy:
    """Mark an objective as random: it is called as `fun(x, key, *args)` with a fresh key.

    A host objective gets a `numpy.random.Generator` in place of the key. The last tenth of the
    budget evaluates the best points again, and `fun` in the result is a mean of fresh draws.
    """
    require_callable(fun, "rs.noisy's fun")
    return Noisy(fun)


def require_callable(fun: Any, what: str) -> None:
    if not callable(fun):
        raise TypeError(f"{what} must be a function; got {fun!r:.200}.")
