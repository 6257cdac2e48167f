"""From a run's state to its `Result`: with NumPy outside a transformation, else with JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rsjax.engine.compiling import compiled
from rsjax.engine.history import Trail, slot_of
from rsjax.engine.improvements import Improvements
from rsjax.engine.ledger import Ledger, Status, is_feasible
from rsjax.engine.plan import Plan
from rsjax.engine.result import Chains, History, LocalMinima, Result
from rsjax.engine.step import Run
from rsjax.engine.tracing import inside_transformation
from rsjax.operators.learners import pooled
from rsjax.operators.minima import merge
from rsjax.protocols import Policy, Scores
from rsjax.spaces.domain import Domain
from rsjax.spaces.layout import Layout

_AGREEMENT_ATOL, _AGREEMENT_RTOL = 1e-6, 1e-4

_decode = compiled(Domain.decode)


def summarize(
    plan: Plan,
    layout: Layout,
    run: Run,
    seed: Any,
    *,
    batched: bool = False,
    unfinished: Status = Status.RUNNING,
    estimate: Any = None,
) -> Result:
    """The result so far.

    Args:
        batched: Keep the axis of problems.
        unfinished: The status to report for chains that have not stopped.
        estimate: Each lane's value to report, in place of the one that ranks it.
    """
    xp = jnp if inside_transformation() else np
    relaxation = run.chains.relaxation
    by_lane = (
        run.chains.ledger,
        _decode(plan.domain, run.chains.ledger.point),
        None if relaxation is None else relaxation.units,
        run.chains.ledger.best.value if estimate is None else estimate,
    )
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
        "history": None if run.trail is None else _history(plan, run.trail, run.step, total, xp),
        "minima": _minima(plan, run.chains.state, xp),
        "policy": _policy(plan, run.chains.state, xp),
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


def _minima(plan: Plan, states: Any, xp: Any) -> LocalMinima | None:
    if not plan.method.minima(states):
        return None
    minima = jax.tree.map(xp.array, _merged_minima(plan, states))
    if xp is jnp:
        return minima
    longest = np.count_nonzero(minima.hits, axis=1).max()
    return jax.tree.map(lambda x: x[:, :longest], minima)


@compiled
def _merged_minima(plan: Plan, states: Any) -> LocalMinima:
    by_problem = jax.tree.map(
        lambda x: x.reshape(plan.rows, plan.chains, *x.shape[1:]), plan.method.minima(states)
    )
    merged = jax.vmap(merge)(by_problem)
    return LocalMinima(
        plan.domain.decode(merged.points), plan.orient(merged.scores.value), merged.hits
    )


def _policy(plan: Plan, states: Any, xp: Any) -> Policy | None:
    for policy in plan.method.policies(states):
        shape = (plan.rows, -1, *policy.values.shape[-2:])
        return pooled(jax.tree.map(lambda x, shape=shape: xp.asarray(x).reshape(shape), policy))
    return None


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
