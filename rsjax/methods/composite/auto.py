"""The default method."""

import jax.numpy as jnp
from jax import Array

from rsjax.methods.composite.restarts import Restarts
from rsjax.methods.composite.turns import Portfolio, Table
from rsjax.methods.discrete.choice import for_discrete
from rsjax.methods.learning.surrogate import Surrogate
from rsjax.methods.local.coordinate import CoordinateSearch
from rsjax.methods.local.quasi_newton import QuasiNewton
from rsjax.methods.model.cmaes import CMAES
from rsjax.methods.model.cross_entropy import CrossEntropy
from rsjax.methods.population.de import DE
from rsjax.operators.regression import MOST_FOR_INTERACTIONS
from rsjax.protocols import BOXES, EVERY_KIND, LETTERS, Context, Method, Task

_CONFIRMATIONS = 3
_MODELLED = range(10, 151)  # evaluations a coordinate; with fewer, a descent gets further


class Auto(Method):
    """Chooses methods from the space, the constraints and the budget. `Result.method` tells which.

    In a box without constraints, three searches share the budget, and the one with the best point
    gets three times its share: quasi-Newton descents, from anywhere and from near the best point;
    CMA-ES with growing populations; and global line searches along the coordinates, for as long
    as they lead. With constraints, other kinds of number, or a large batch of small problems, it
    restarts differential evolution. With a small budget and no gradient, CMA-ES guided by a
    quadratic model takes the place of either evolution. Noise gets cross-entropy, and permutations
    and strings get a discrete search. If no limit was given, it stops once three independent runs
    have ended at the best point.
    """

    kinds = EVERY_KIND

    def prepare(self, task: Task) -> Method:
        kinds = task.domain.kinds
        if task.noisy:
            return CrossEntropy().prepare(task)
        if "permutation" in kinds or kinds <= LETTERS or task.structure is not None:
            return for_discrete(task)
        confirmations = _CONFIRMATIONS if task.open_ended else None
        if task.constrained or not kinds <= BOXES:
            part = Surrogate() if _wants_model(task) else DE()
            return Restarts(part, confirmations=confirmations).prepare(task)
        if _is_small_batch_job(task):
            # A batch pays for every branch of the portfolio that any chain takes; DE has none.
            # Three runs or more, since one in a thousand creeps along a plateau for ever.
            greedy = DE(32, "current-to-pbest/1/bin", weight=(0.5, 1.0), crossover=0.95)
            runs = Restarts(greedy, task.horizon // 3, patience=1000, confirmations=confirmations)
            return runs.prepare(task)
        return _for_boxes(task, confirmations).prepare(task)


def _is_small_batch_job(task: Task) -> bool:
    """Many traced problems of a few variables, where DE's default budget is ample."""
    return task.open_ended and task.rows >= 32 and task.domain.dim <= 5 and task.has_gradient()


def _wants_model(task: Task) -> bool:
    """Few evaluations, and reals with no gradient: the marks of a costly simulation."""
    kinds, dim = task.domain.kinds, task.domain.dim
    fits = bool(kinds & BOXES) and kinds <= BOXES | {"integer"} and dim <= MOST_FOR_INTERACTIONS
    few = task.horizon // dim in _MODELLED
    return fits and few and not task.pays_for_padding and not task.has_gradient()


def _for_boxes(task: Task, confirmations: int | None) -> Method:
    per_coordinate = task.horizon // task.domain.dim
    # The descents take care of smooth objectives, so CMA-ES can afford to be sized for rugged ones.
    size = CMAES().default_size(task) * min(max(per_coordinate // 500, 1), 3)
    size = task.affordable(size, CMAES().least_size()[0])
    evolution = Restarts(CMAES(size), growth="bipop", confirmations=confirmations)
    if task.pays_for_padding:
        return evolution
    descents = Restarts(QuasiNewton(), hop=0.75)
    if _wants_model(task):
        opening = max(0.15 * task.horizon, 6.0 * task.domain.dim)
        return _Frugal((Surrogate(), descents), (1, 2), 10.0, True, opening=opening)
    if task.horizon < 40:
        return descents
    count = 3 if per_coordinate >= 400 else 2
    # By differences, one descent takes about a hundred evaluations a coordinate.
    first = min(max(1200 / max(per_coordinate, 1), 1), 6)
    if task.has_gradient():  # It is worth an evaluation for each coordinate, and costs two in all.
        first = min(max((task.domain.dim / 10) ** 2, 1), 24)
    parts, shares = (descents, evolution, CoordinateSearch()), (first, 6, 3)
    return _Hedge(parts[:count], shares[:count], 3.0, True, least=task.horizon / 10)


class _Variant(Portfolio):
    @property
    def name(self) -> str:
        return super().name.replace(type(self).__name__, "Portfolio")


class _Frugal(_Variant):
    """Gives the `opening` evaluations to its first part."""

    opening: float = 0.0

    def next_turn(self, state: Table, ctx: Context) -> Array:
        first = state.attempts[0]
        opens = (first.spent < self.opening) & ~first.settled
        return jnp.where(opens, 0, super().next_turn(state, ctx))


class _Hedge(_Variant):
    """Ends with its second part, but not before `least` evaluations."""

    least: float = 0.0

    def finished(self, state: Table) -> Array:
        return state.attempts[1].converged & (state.each("spent").sum() >= self.least)
