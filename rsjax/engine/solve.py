"""One whole run: search, recheck if the objective is noisy, and summarize."""

import contextlib
import math
import time
from typing import Any

import jax
import numpy as np

from rsjax.engine import recheck
from rsjax.engine.drivers import Driver, begin
from rsjax.engine.host import HostDriver
from rsjax.engine.ledger import Status
from rsjax.engine.objective import Objective, Programs
from rsjax.engine.plan import Plan
from rsjax.engine.result import Result
from rsjax.engine.step import Run
from rsjax.engine.summary import summarize
from rsjax.engine.tracing import inside_transformation
from rsjax.spaces.layout import Layout


def solve(
    plan: Plan,
    programs: Programs,
    objective: Objective,
    layout: Layout,
    seed: Any,
    seed_words: Any,
    deadline: float,
    spare: int,
) -> Result:
    """Run to the end. `spare` evaluations a chain, beyond the plan's, go to the recheck."""

    def driver_for(plan: Plan, programs: Programs, run: Run) -> Driver:
        if objective.uses_host:
            return HostDriver(plan, programs, run, objective, layout)
        return Driver(plan, programs, run)

    def result(run: Run, unfinished: Status, estimate: Any = None) -> Result:
        batched = bool(jax.tree.leaves(objective.batch_args))
        return summarize(
            search.plan,
            layout,
            run,
            seed,
            batched=batched,
            unfinished=unfinished,
            estimate=estimate,
        )

    search = driver_for(plan, programs, begin(plan, seed_words))
    try:
        if not objective.noisy:
            search.drive(deadline)
            return result(search.run, Status.MAX_TIME)
        now = time.monotonic()
        search.drive(now + 0.9 * (deadline - now))
        if deadline < math.inf:
            spent = int(np.max(np.asarray(search.run.chains.ledger.nfev.astype(float))))
            spare = min(spare, recheck.reserve(spent))
        second = recheck.plan_recheck(search.plan, spare)
        first_state = recheck.begin_recheck(second, search.run)
        check = driver_for(second, programs.evolve(gradient=None), first_state)
        check.drive()
        run, estimate = recheck.conclude(search.run, check.run)
        return result(run, Status.MAX_TIME, estimate)
    except BaseException as error:
        if not inside_transformation() and _has_evaluated(search.run):
            with contextlib.suppress(AttributeError):  # A few exception types take no attributes.
                error.partial_result = result(search.run, Status.INTERRUPTED)  # type: ignore[attr-defined]
                error.add_note("rsjax: the best result so far is this exception's partial_result.")
        raise


def _has_evaluated(run: Run) -> bool:
    try:
        return bool(run.step > 0)
    except jax.errors.JaxRuntimeError:  # The slice itself failed, so its state is lost.
        return False
