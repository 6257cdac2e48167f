"""The state of a run, and the one step that every driver takes.

The state always holds the next proposal. Carrying it from step to step makes XLA compute it once;
inside one step it would be recomputed in every kernel that reads it, and the point that is stored
could differ by a rounding from the one evaluated.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.engine.history import AnyTrail, start_trail
from rsjax.engine.ledger import Ledger, Status
from rsjax.engine.plan import Plan
from rsjax.engine.relaxation import Relaxation
from rsjax.operators.supply import Supply, apart, replay, stock
from rsjax.protocols import Context, Proposal, Rule, Scores, worst_value
from rsjax.randomness import Stream
from rsjax.settings import strong

# Each use of randomness has a key of its own.
_START, _METHOD, _OBJECTIVE = range(3)
_USES = np.array(
    [[0x243F6A88, 0x85A308D3], [0x13198A2E, 0x03707344], [0xA4093822, 0x299F31D0]], np.uint32
)


class Chain(NamedTuple):
    place: Array  # (2,): the problem's row and the chain's index, which name its random stream
    proposal: Proposal
    state: Any
    ledger: Ledger
    relaxation: Relaxation | None


class Run(NamedTuple):
    keys: Array  # (uses, 2)
    step: Array
    chains: Chain  # with a leading axis of lanes
    trail: AnyTrail

    @property
    def running(self) -> Array:
        return jnp.any(self.chains.ledger.status == Status.RUNNING)


class Outcome(NamedTuple):
    """The evaluation of a proposal. Inactive points may hold anything."""

    values: Any  # (lanes, points)
    excess: Any = None  # (lanes, points, constraints)
    gradient: Array | None = None  # (lanes, dim)


def begin(plan: Plan, seed: Array, corner: Any = 0, points: Array | None = None) -> Run:
    """The state before any evaluation.

    `corner` is the first lane's place, and `points` replaces each lane's uniform first batch.
    """
    keys = seed ^ _USES
    places = jnp.stack(divmod(jnp.arange(plan.lanes, dtype=np.uint32), plan.chains), axis=1)
    chains = _over_lanes(plan, partial(_begin_chain, plan, keys), places + corner, points)
    trail = start_trail(plan, chains.ledger)
    return Run(keys, jnp.zeros((), np.uint32), chains, trail)


def tell(plan: Plan, run: Run, outcome: Outcome) -> Run:
    """Enter the outcome of the pending proposals, and make the next ones."""

    def stock_lane(place: Array) -> Supply:
        rng = Stream(run.keys[_METHOD], run.step, place, plan.domain.dtype)
        return stock(_draw(plan), rng, run.step)

    supply = jax.vmap(stock_lane)(run.chains.place)
    chains = _over_lanes(plan, partial(_step_chain, plan, run), run.chains, outcome, supply)
    trail = None if run.trail is None else run.trail.record(chains.ledger, run.step)
    return Run(run.keys, run.step + 1, chains, trail)


def objective_words(plan: Plan, run: Run) -> Array:
    """Two fresh words for each pending point, for a noisy objective."""

    def draw(place: Array) -> Array:
        rng = Stream(run.keys[_OBJECTIVE], run.step, place, plan.domain.dtype)
        return rng.bits((plan.method.batch_size, 2))

    return jax.vmap(draw)(run.chains.place)


def _begin_chain(plan: Plan, keys: Array, place: Array, points: Array | None) -> Chain:
    domain, dtype = plan.domain, plan.domain.dtype

    def uniform() -> Array:
        return domain.sample(Stream(keys[_START], 0, place, dtype), plan.method.batch_size)

    if points is None:
        points = apart(uniform, keys[_START, 0] >> 1)
    ctx = _context(plan, Rule(), jnp.zeros((), dtype), jnp.zeros((), np.uint32))
    if plan.guesses is not None:
        points = points.at[: len(plan.guesses)].set(domain.project(plan.guesses))
        ctx = ctx._replace(n_guesses=len(plan.guesses))
    proposal, state = plan.method.start(points, ctx)
    ledger = Ledger.blank(plan, proposal.points[0], ctx.worst)
    if plan.grid is not None:  # The lanes that only fill a tile never run.
        idle = jnp.any(place >= plan.grid)
        ledger = ledger._replace(status=jnp.where(idle, np.int32(Status.CONVERGED), ledger.status))
    relaxation = None
    if plan.n_constraints:
        relaxation = Relaxation(jnp.zeros(plan.n_constraints, dtype), jnp.zeros((), dtype))
    return strong(Chain(place, ledger.admit(plan, proposal), state, ledger, relaxation), dtype)


def _step_chain(plan: Plan, run: Run, chain: Chain, outcome: Outcome, supply: Supply) -> Chain:
    method, dtype = plan.method, plan.domain.dtype
    scores, excess, relaxation = _score(plan, chain, outcome)
    ledger = chain.ledger.record(plan, chain.proposal, scores, excess)
    progress = jnp.minimum(ledger.nfev.astype(dtype) / plan.horizon, 1)
    rule = Rule()
    if relaxation is not None and scores.violation is not None:
        relaxation = relaxation.tighten(scores.violation, run.step, progress, plan.domain.dim)
        rule = Rule(relaxation.slack(progress))
    ctx = _context(plan, rule, progress, run.step + 1)
    ctx = ctx._replace(best=ledger.best, best_point=ledger.point)
    gradient = None
    if outcome.gradient is not None:
        usable = chain.proposal.gradient & scores.valid[0] & jnp.isfinite(outcome.gradient)
        gradient = jnp.where(
            usable, -outcome.gradient if plan.maximize else outcome.gradient, np.inf
        )
    state = method.update(
        chain.state, chain.proposal.points, scores, ctx._replace(gradient=gradient)
    )
    ledger = ledger.review(plan, method.converged(state), rule)
    if plan.structure is not None:
        ctx = ctx._replace(left=ledger.left(plan))
    noise = replay(_draw(plan), supply, chain.place, dtype)
    running = ledger.status == Status.RUNNING
    proposal, state = method.generate(state, noise, ctx._replace(running=running))
    proposal = ledger.admit(plan, proposal)
    if plan.noisy:  # The recheck reads these, so they must not depend on how long others run on.
        live = chain.ledger.status == Status.RUNNING
        proposal = proposal._replace(points=jnp.where(live, proposal.points, chain.proposal.points))
    return strong(Chain(chain.place, proposal, state, ledger, relaxation), dtype)


def _score(
    plan: Plan, chain: Chain, outcome: Outcome
) -> tuple[Scores, Array | None, Relaxation | None]:
    values = plan.orient(outcome.values.astype(plan.value_dtype))
    usable = chain.proposal.active & jnp.isfinite(values)
    if outcome.excess is None or chain.relaxation is None:
        return Scores(values).or_worst(usable), None, None
    excess = outcome.excess.astype(plan.domain.dtype)
    usable &= ~jnp.isnan(excess).any(axis=1)
    relaxation, violation = chain.relaxation.measure(excess, usable)
    return Scores(values, violation).or_worst(usable), excess, relaxation


def _draw(plan: Plan) -> Callable[[Stream], Any]:
    return lambda rng: plan.method.draw(rng, plan.domain)


def _context(plan: Plan, rule: Rule, progress: Array, step: Array) -> Context:
    violation = jnp.asarray(np.inf, plan.domain.dtype) if plan.n_constraints else None
    worst = Scores(jnp.asarray(worst_value(plan.value_dtype)), violation)
    ctx = Context(plan.domain, rule, worst, progress, step, plan.horizon, worst)
    return ctx._replace(structure=plan.structure)


def _over_lanes(plan: Plan, fun: Callable[..., Any], *lanes: Any) -> Any:
    """`vmap`, except for a lone chain: its branches and inner loops then stay real ones."""
    if plan.lanes > 1:
        return jax.vmap(fun)(*lanes)
    return jax.tree.map(lambda x: x[None], fun(*jax.tree.map(lambda x: x[0], lanes)))
