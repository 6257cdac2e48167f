"""Following searches step by step, to see the points that they visit."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from rsjax.api.search import Search
from rsjax.engine.functions import Host, Noisy
from rsjax.study.entries import as_problem

Evaluator = Callable[[Any], np.ndarray]


class Step(NamedTuple):
    """Arrays whose leading axes are (chains, points)."""

    points: Any
    values: np.ndarray  # infinite for a point that is invalid or does not count
    active: np.ndarray


def plain_problem(given: Any) -> tuple[Any, Evaluator]:
    """A problem's space, and its values at points with the leading axes (chains, points)."""
    problem = as_problem(given)
    fun = getattr(problem, "fun", None)
    if isinstance(fun, Noisy) or getattr(problem, "constraints", None):
        raise ValueError("A landscape needs a problem without noise and without constraints.")
    traced = jax.jit(jax.vmap(jax.vmap(lambda x: problem(x))))

    def evaluate(points: Any) -> np.ndarray:
        shape = jax.tree.leaves(points)[0].shape[:2]
        if not isinstance(fun, Host):
            return np.asarray(traced(points), float).reshape(shape)
        rows = jax.tree.map(lambda x: np.array(x).reshape(-1, *x.shape[2:]), points)
        if fun.vectorized:
            return np.asarray(fun(rows), float).reshape(shape)
        each = [fun(jax.tree.map(lambda x, i=i: x[i], rows)) for i in range(np.prod(shape))]
        return np.asarray(each, float).reshape(shape)

    return problem.space, evaluate


def follow(
    space: Any,
    method: Any,
    evaluate: Evaluator,
    steps: int,
    chains: int,
    seed: int,
    starts: Any = None,
) -> Iterator[Step]:
    """The first `steps` proposals of some chains, whose schedules span just those steps."""
    size = Search(space, method).batch_size
    if getattr(method, "pop_size", 0) is None:  # Left open, it would shrink to suit the budget.
        method = method.evolve(pop_size=size)

    def search(start: Any) -> Search:
        return Search(space, method, max_evals=size * steps, x0=start)

    def ask(start: Any, state: Any) -> Any:
        return search(start).ask(state)[0], search(start).active(state)

    init = jax.jit(jax.vmap(lambda start, key: search(start).init(key)))
    tell = jax.jit(jax.vmap(lambda start, state, values: search(start).tell(state, values)))
    ask_all = jax.jit(jax.vmap(ask))
    state = init(starts, np.random.default_rng(seed).integers(2**31, size=chains))
    for _ in range(steps):
        points, active = jax.tree.map(np.asarray, ask_all(starts, state))
        values = evaluate(points)
        yield Step(points, np.where(active & np.isfinite(values), values, np.inf), active)
        state = tell(starts, state, values)
