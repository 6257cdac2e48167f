"""The end of a noisy run: find which good point is really best, and measure it without bias.

The lowest value seen is mostly luck. So each chain's finalists (its luckiest point and its last
proposal) are evaluated repeatedly, in three equal rounds. The first picks the chain's point, the
second ranks the chains, and the third gives the value reported, on which nothing was selected.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.engine import step
from rsjax.engine.compiling import compiled
from rsjax.engine.counts import Count
from rsjax.engine.plan import Plan
from rsjax.engine.step import Run
from rsjax.operators.ranking import best_index
from rsjax.protocols import Context, Method, Proposal, Rule, Scores

LEAST_BUDGET = 30
_ROUNDS, _MOST_FINALISTS, _MOST_EVALS = 3, 8, 12_000


def reserve(budget: int) -> int:
    """The evaluations kept back from a budget."""
    return min(max(budget // 10, _ROUNDS), _MOST_EVALS)


class Tally(NamedTuple):
    finalists: Array
    violation: Array | None
    means: Array  # (rounds, finalists)
    counts: Array
    round: Array


class Recheck(Method):
    """Evaluates all finalists in the first round, and only the best of them afterwards."""

    size: int
    steps: Any  # in each round

    @property
    def batch_size(self) -> int:
        return self.size

    def draw(self, rng: Any, domain: Any) -> None:
        return None

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Tally]:
        means = jnp.zeros((_ROUNDS, self.size), points.dtype)
        first = jnp.zeros((), np.int32)
        return Proposal(points), Tally(
            points, ctx.unscored(self.size).violation, means, means, first
        )

    def update(self, state: Tally, points: Array, scores: Scores, ctx: Context) -> Tally:
        counted = (jnp.arange(_ROUNDS) == state.round)[:, None] & scores.valid
        counts = state.counts + counted
        change = (scores.value.astype(points.dtype) - state.means) / counts
        violation = state.violation
        if violation is not None and scores.violation is not None:
            violation = jnp.where(counted[0], scores.violation, violation)
        means = jnp.where(counted, state.means + change, state.means)
        return Tally(
            state.finalists, violation, means, counts, ctx.step.astype(np.int32) // self.steps
        )

    def generate(self, state: Tally, noise: None, ctx: Context) -> tuple[Proposal, Tally]:
        chosen = state.finalists[_chosen(state)]
        return Proposal(jnp.where(state.round == 0, state.finalists, chosen)), state


def plan_recheck(plan: Plan, evaluations: int) -> Plan:
    """A plan that spends at most `evaluations` a chain."""
    size = min(_MOST_FINALISTS, plan.method.batch_size + 1, evaluations // _ROUNDS)
    steps = evaluations // (_ROUNDS * size)
    return plan.evolve(
        method=Recheck(size, np.asarray(steps, np.int32)),
        budget=Count.of(_ROUNDS * steps * size),
        guesses=None,
        patience=None,
        history=False,
    )


def begin_recheck(plan: Plan, search: Run) -> Run:
    luckiest, recent = search.chains.ledger.point[:, None], search.chains.proposal.points
    finalists = jnp.concatenate([luckiest, recent], axis=1)
    # Another seed gives draws that the search has not seen.
    corner = search.chains.place[0]
    return step.begin(plan, ~search.keys[0], corner, finalists[:, : plan.method.batch_size])


@compiled
def conclude(search: Run, recheck: Run) -> tuple[Run, Array]:
    """The search with each chain's best replaced by its rechecked point, and the values."""

    def conclude_chain(searched: step.Chain, rechecked: step.Chain) -> tuple[step.Chain, Array]:
        tally, old, new = rechecked.state, searched.ledger, rechecked.ledger
        index, total = _chosen(tally), tally.counts.sum(axis=1)
        means = jnp.where(total > 0, jnp.sum(tally.means * tally.counts, axis=1) / total, np.inf)
        violation = None if tally.violation is None else tally.violation[index]
        ledger = old._replace(
            nfev=old.nfev.plus(new.nfev.low),
            n_invalid=old.n_invalid.plus(new.n_invalid.low),
            point=tally.finalists[index],
            best=Scores(means[1], violation).or_worst(jnp.isfinite(means).all()),
            excess=new.excess,
        )
        return searched._replace(ledger=ledger), means[2]

    chains, estimate = jax.vmap(conclude_chain)(search.chains, recheck.chains)
    return search._replace(chains=chains), estimate


def _chosen(tally: Tally) -> Array:
    return best_index(Scores(tally.means[0], tally.violation).or_worst(tally.counts[0] > 0), Rule())
