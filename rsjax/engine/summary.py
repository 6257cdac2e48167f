"""From a run's state to its `Result`: with NumPy outside a transformation, else with JAX."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rsjax.engine.compiling import compiled
from rsjax.engine.history import AnyTrail, Trail, slot_of
from rsjax.engine.improvements import Improvements
from rsjax.engine.ledger import Ledger, Status, is_feasible
from rsjax.engine.plan import Plan
from rsjax.engine.result import Chains, History, LocalMinima, Result
from rsjax.engine.step import Run
from rsjax.engine.tracing import inside_transformation
from rsjax.operators.learners import pooled
from rsjax.operators.minima import merge
from rsjax.protocols import Minima, Policy, Scores
from rsjax.spaces.domain import Domain
from rsjax.spaces.layout import Layout

_AGREEMENT_ATOL, _AGREEMENT_RTOL = 1e-6, 1e-4

_decode = compiled(Domain.decode)


class Record(NamedTuple):
    """What a result needs of a run's state."""

    ledger: Ledger
    units: Any  # of each constraint
    value: Any  # to report; for a noisy objective, not the one that ranks the chain
    minima: list[Minima]
    policies: list[Policy]
    trail: AnyTrail
    step: Any


def record_of(plan: Plan, run: Run, estimate: Any = None) -> Record:
    ledger, relaxation = run.chains.ledger, run.chains.relaxation
    return Record(
        ledger._replace(latest=None),
        None if relaxation is None else relaxation.units,
        ledger.best.value if estimate is None else estimate,
        plan.method.minima(run.chains.state),
        plan.method.policies(run.chains.state),
        run.trail,
        run.step,
    )


def summarize(
    plan: Plan,
    layout: Layout,
    record: Record,
    seed: Any,
    *,
    batched: bool = False,
    unfinished: Status = Status.RUNNING,
) -> Result:
    """The result so far.

    Args:
        batched: Keep the axis of problems.
        unfinished: The status to report for chains that have not stopped.
    """
    xp = jnp if inside_transformation() else np
    trail, step = record.trail, record.step
    by_lane = record.ledger, _decode(plan.domain, record.ledger.point), record.units, record.value
    ledger, raw, units, value = jax.tree.map(
        lambda x: xp.array(x).reshape(plan.rows, plan.chains, *x.shape[1:]), by_lane
    )
    winner = xp.arange(plan.rows), _best_chains(ledger, units, xp)
    # Inside a transformation JAX may have no 64-bit integers, and a large total must not wrap.
    whole = np.int64 if xp is np else jax.dtypes.canonicalize_dtype(np.int64)
    total = whole if whole == np.int64 or not plan.many_evals else np.float32
    fraction = np.float64 if xp is np else jax.dtypes.canonicalize_dtype(np.float64)

    status = xp.where(ledger.status == Status.RUNNING, np.int32(unfinished), ledger.status)
    feasible, reached = is_feasible(ledger.best), status == Status.TARGET
    hit = ledger.nfev.astype(fraction) - (0 if ledger.past_target is None else ledger.past_target)
    fun, nfev = plan.orient(value), ledger.nfev.astype(total)
    chains = Chains(None, fun, nfev, status, feasible, xp.where(reached, hit, np.inf))
    fields = {
        "fun": fun[winner],
        "feasible": feasible[winner],
        "violation": xp.zeros((plan.rows, 0)) if units is None else ledger.excess[winner],
        "success": (feasible if plan.target is None else reached)[winner],
        "status": status[winner],
        "nfev": nfev.sum(axis=1),
        "n_invalid": ledger.n_invalid.astype(total).sum(axis=1),
        "agreement": xp.mean(feasible & _agrees(value, value[winner][:, None], xp), axis=1),
        "chains": chains,
        "history": None if trail is None else _history(plan, trail, step, total, xp),
        "minima": _minima(plan, record.minima, xp),
        "policy": _policy(plan, record.policies, xp),
        "_raw": ([x[winner] for x in raw], raw),
    }
    if not batched:
        fields = jax.tree.map(lambda x: x[0], fields)
    best_x, all_x = (layout.build(layout.values(variables)) for variables in fields["_raw"])
    fields["chains"] = fields["chains"]._replace(x=all_x)
    if (minima := fields["minima"]) is not None:
        fields["minima"] = minima._replace(x=layout.build(layout.values(minima.x)))
    method = jax.tree.map(lambda x: x if xp is jnp else np.asarray(x)[()], plan.method)
    return Result(x=best_x, seed=seed, method=method, _layout=layout, **fields)


def _best_chains(ledger: Ledger, units: Any, xp: Any) -> Any:
    """Each problem's best chain. Chains measure violations in their own units, so share one."""
    if units is None:
        return xp.argmin(ledger.best.value, axis=1)
    shared = xp.where(units.max(axis=1) > 0, units.max(axis=1), 1)[:, None]
    miss = xp.where(is_feasible(ledger.best), -1, xp.sum(ledger.excess / shared, axis=-1))
    return xp.lexsort((ledger.best.value, miss), axis=1)[:, 0]


def _minima(plan: Plan, found: list[Minima], xp: Any) -> LocalMinima | None:
    if not found:
        return None
    minima = jax.tree.map(xp.array, _merged_minima(plan, found))
    if xp is jnp:
        return minima
    longest = np.count_nonzero(minima.hits, axis=1).max()
    return jax.tree.map(lambda x: x[:, :longest], minima)


@compiled
def _merged_minima(plan: Plan, found: list[Minima]) -> LocalMinima:
    by_problem = jax.tree.map(lambda x: x.reshape(plan.rows, plan.chains, *x.shape[1:]), found)
    merged = jax.vmap(merge)(by_problem)
    return LocalMinima(
        plan.domain.decode(merged.points), plan.orient(merged.scores.value), merged.hits
    )


def _policy(plan: Plan, found: list[Policy], xp: Any) -> Policy | None:
    if not found:
        return None
    shape = (plan.rows, -1, *found[0].values.shape[-2:])
    return pooled(jax.tree.map(lambda x: xp.asarray(x).reshape(shape), found[0]))


def _agrees(values: Any, best: Any, xp: Any) -> Any:
    if not jnp.issubdtype(values.dtype, np.floating):
        return values == best
    return xp.isclose(values, best, rtol=_AGREEMENT_RTOL, atol=_AGREEMENT_ATOL)


def _history(plan: Plan, trail: Trail | Improvements, step: Any, total: Any, xp: Any) -> Any:
    if isinstance(trail, Improvements):
        return jax.tree.map(lambda x: xp.asarray(x).reshape(plan.rows, -1, *x.shape[1:]), trail)
    last = slot_of(xp.maximum(xp.asarray(step), 1) - 1, xp)
    # A traced shape cannot depend on the run, so there the last sample repeats.
    slots = np.arange(last + 1) if xp is np else jnp.minimum(jnp.arange(len(trail.value)), last)
    nfev, value = jax.tree.map(
        lambda x: xp.asarray(x)[slots].T.reshape(plan.rows, plan.chains, -1), trail
    )
    fun = plan.orient(value)
    if plan.value_dtype.kind != "f" and plan.n_constraints:
        fun = xp.where(Scores(value).valid, fun, -np.inf if plan.maximize else np.inf)
    return History(nfev.astype(total), fun)
