"""Local searches that go by another score than the problem's own."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.descent import Descent
from rsjax.methods.discrete.landscape import Walker
from rsjax.methods.discrete.tour_search import Cost
from rsjax.methods.discrete.tours import Tours
from rsjax.methods.discrete.walking import Feedback, State
from rsjax.methods.discrete.walksat import require_clauses
from rsjax.operators.clauses import Clauses
from rsjax.operators.kernels import get, once, put, repeat
from rsjax.operators.neighbourhoods import Dynasearch
from rsjax.protocols import Method, Rule, Scores, Task

_ROUNDING = 1e-5  # of a guiding score's unit


class Guide(NamedTuple):
    penalties: Array
    weight: Array  # of one penalty; 0 until the first local optimum
    moves: Array  # made until then, and the sum of their changes in size
    travel: Array


class GuidedLocalSearch(Descent):
    """Descends on the value plus penalties, and at each local optimum penalises a costly feature.

    It picks the present features with the highest cost / (1 + penalty). On a `TSP` they are edges,
    which cost their length. On a `MaxSAT` they are the unsatisfied clauses, so this is clause
    weighting. Elsewhere they are the variables' values, and cost alike.

    Args:
        neighbourhood, improvement: As for `LocalSearch`.
        strength: One penalty over the mean cost of a feature in the first local optimum. Where
            features have no cost, over the mean change in the moves that led there.

    After Voudouris and Tsang (1999).
    """

    strength: float = 0.3

    def check(self) -> None:
        super().check()
        self.check_number("strength", 0, above=True)
        refuse_dynasearch(self)

    def first_lore(self, land: Any, walker: Walker) -> Guide:
        zero = jnp.zeros((), land.domain.dtype)
        slots = land.costs.count if _on_clauses(land) else land.slots
        return Guide(jnp.zeros(slots, np.int32), zero, zero, zero)

    def judge(self, land: Any, state: State, move: Any, scores: Scores) -> Scores:
        walker, guide = state.walker, state.lore
        if _on_clauses(land):
            penalty = land.costs.weighed(
                walker.memory, move, lambda c, k: (k == 1) * get(guide.penalties, c), np.int32(0)
            )
        else:
            penalty = land.penalty_change(walker, move, guide.penalties)
        rise = Rule().rise(Scores(scores.value), Scores(walker.scores.value), land.domain.dtype)
        return Scores(rise + guide.weight * penalty.astype(rise.dtype), scores.violation)

    def bar(self, land: Any, state: State) -> Scores:
        return Scores(-_ROUNDING * state.lore.weight, state.walker.scores.violation)

    def edge_cost(self, land: Tours, state: State) -> Cost:
        def cost(a: Array, b: Array) -> Array:
            length, penalty = land.distance(a, b), get(state.lore.penalties, land.edge(a, b))
            return length.astype(weight.dtype) + weight * penalty.astype(weight.dtype)

        weight = state.lore.weight
        return cost

    def note(self, land: Any, state: State, move: Any, scores: Scores) -> State:
        guide = state.lore
        size = abs(Rule().rise(scores, state.walker.scores, land.domain.dtype))
        counts = (guide.weight == 0) & (size > 0) & (size < math.inf)
        travel = guide.travel + jnp.where(counts, size, 0)
        return state._replace(lore=guide._replace(moves=guide.moves + counts, travel=travel))

    def react(self, land: Any, state: State, moved: Array) -> State:
        walker, guide, dtype = state.walker, state.lore, land.domain.dtype
        if isinstance(land, Tours):
            edges = walker.x, jnp.roll(walker.x, -1)
            features, costs = land.present(walker.x), land.distance(*edges).astype(dtype)
            costs -= jnp.minimum(costs.min(), 0)
            usual = costs.mean()
        elif _on_clauses(land):
            features = jnp.arange(len(walker.memory), dtype=np.int32)
            costs, usual = (walker.memory == 0).astype(dtype), 1
        else:
            features, costs = land.present(walker.x), jnp.ones(len(walker.x), dtype)
            usual = guide.travel / jnp.maximum(guide.moves, 1)
        weight = jnp.where(guide.weight > 0, guide.weight, self.strength * usual)
        chosen = most_useful(costs, get(guide.penalties, features)) & (weight > 0)

        def visit(at: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
            def penalise(carry: tuple[Array, Any]) -> tuple[Array, Any]:
                (penalties, agenda), feature = carry, get(features, at)
                if agenda is not None:
                    agenda = agenda.push(jnp.stack([get(cities, at) for cities in edges]))
                return put(penalties, feature, get(penalties, feature) + 1), agenda

            return once(get(chosen, at), penalise, carry)

        if land.priced:  # A scatter cannot be part of a single kernel.
            penalties, agenda = repeat(0, len(features), visit, (guide.penalties, walker.agenda))
        else:
            penalties, agenda = guide.penalties.at[features].add(chosen.astype(np.int32)), None
        state = state._replace(
            walker=walker._replace(agenda=agenda),
            lore=guide._replace(penalties=penalties, weight=weight),
        )
        # Finding the features is charged as one move cost for every eight.
        state = state.charged(jnp.minimum(len(features) // 8, state.allowed))
        # With no scale for penalties yet, or nowhere to go, only a jump helps.
        lost = (weight == 0) | ~walker.scores.valid
        return once(lost, lambda state: self.shake(land, state, 3), state)


class NonObliviousSearch(Descent):
    """A local search for `MaxSAT` that also rewards clauses for spare true literals.

    With k variables in each clause, its local optima satisfy at least 1 - 2 ** -k of the clauses,
    where those of the plain count may satisfy only k / (k + 1). It then descends on the plain count
    and stops. `improvement` is as for `LocalSearch`.

    After Khanna, Motwani, Sudan and Vazirani (1994) and Battiti and Protasi (1997), as recalled.
    """

    kinds = frozenset({"binary"})
    needs_clauses = True

    def prepare(self, task: Task) -> Method:
        clauses = require_clauses(self, task)
        prepared = super().prepare(task)
        lengths, which = np.unique(np.diff(clauses.clause_starts), return_inverse=True)
        rows = (np.cumsum(lengths) - lengths - 1)[which].astype(np.int32)
        worths = np.concatenate([literal_worths(length) for length in lengths])
        return prepared.evolve(_rows=rows, _worths=worths)

    def first_lore(self, land: Any, walker: Walker) -> Array:
        return jnp.array(False)  # whether it goes by the plain count

    def judge(self, land: Any, state: State, move: Any, scores: Scores) -> Scores:
        def worth(clause: Array, k: Array) -> Array:
            spare = get(vars(self)["_worths"], get(vars(self)["_rows"], clause) + k)
            return jnp.where(state.lore, k == 1, spare)

        zero = jnp.zeros((), land.domain.dtype)
        return Scores(land.costs.weighed(state.walker.memory, move, worth, zero))

    def bar(self, land: Any, state: State) -> Scores:
        return Scores(jnp.asarray(-_ROUNDING, land.domain.dtype))

    def react(self, land: Any, state: State, moved: Array) -> State:
        return state._replace(lore=True, finished=state.lore)

    def converged(self, state: Feedback) -> Array:
        return state.state.finished


def most_useful(costs: Array, penalties: Array) -> Array:
    """Which features to penalise. An absent one costs nothing."""
    utility = costs / (1 + penalties).astype(costs.dtype)
    return (utility == utility.max()) & (costs > 0)


def literal_worths(k: int) -> np.ndarray:
    """What each further true literal adds to a clause of k, as a share of what the first does."""
    from scipy.special import bdtr, betaln

    i = np.arange(1, k + 1)
    worths = bdtr(k - i, k, 0.5) * np.exp(betaln(i, k - i + 1))
    return worths / worths[0]


def refuse_dynasearch(method: Any) -> None:
    if any(isinstance(moves, Dynasearch) for moves in method.neighbourhood):
        raise ValueError(f"{type(method).__name__} judges single moves, so not Dynasearch's.")


def _on_clauses(land: Any) -> bool:
    return land.priced and isinstance(land.costs, Clauses)
