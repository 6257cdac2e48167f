"""One whole run, block after block: search, recheck if the objective is noisy, and summarize.

A block is the tiles that run at one time, one on each device. Most runs are a single tile.
"""

import contextlib
import copy
import math
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from rsjax.engine import recheck, step
from rsjax.engine.compiling import compiled
from rsjax.engine.devices import MeshSite
from rsjax.engine.drivers import Driver, MeshDriver, begin
from rsjax.engine.host import HostDriver
from rsjax.engine.job import Job, Oversight
from rsjax.engine.keeper import RECHECK, SEARCH, Keeper
from rsjax.engine.ledger import Status, is_feasible
from rsjax.engine.memory import arrange
from rsjax.engine.plan import Plan
from rsjax.engine.result import Result
from rsjax.engine.step import Run
from rsjax.engine.summary import Record, record_of, summarize
from rsjax.engine.tracing import inside_transformation


def solve(job: Job, oversight: Oversight) -> Result:
    """Run to the end. An exception leaves with the result so far, which is also saved."""
    if inside_transformation():
        return _solve_traced(job)
    solver = _Solver(job, oversight)
    with solver.rescuing(), solver.site.interruptible():
        return solver.run()


def _solve_traced(job: Job) -> Result:
    search = Driver(job.plan, job.programs, begin(job.plan, job.words))
    search.drive()
    record = record_of(job.plan, search.run)
    if job.objective.noisy:
        plan = recheck.plan_recheck(job.plan, job.spare)
        programs = job.programs.evolve(gradient=None)
        check = Driver(plan, programs, compiled(recheck.begin_recheck)(plan, search.run))
        check.drive()
        record = _concluded(job.plan, search.run, check.run)
    return _result(job, record, Status.MAX_TIME)


def _concluded(plan: Plan, search: Run, check: Run) -> Record:
    return record_of(plan, *recheck.conclude(search, check))


def _result(job: Job, record: Record, unfinished: Status) -> Result:
    batched = bool(jax.tree.leaves(job.objective.batch_args))
    return summarize(job.plan, job.layout, record, job.seed, batched=batched, unfinished=unfinished)


class _Solver:
    def __init__(self, job: Job, oversight: Oversight) -> None:
        self._job, self._oversight, self._started = job, oversight, time.monotonic()
        checkpoint = oversight.checkpoint
        self._keeper = keeper = None if checkpoint is None else Keeper(checkpoint, job)
        self._tiling, self.site, self._programs = arrange(
            job.plan, job.programs, oversight.devices, job.objective.uses_host,
            keeper.tile if keeper else None,
        )  # fmt: skip
        self._plan = self._tiling.plan(job.plan)
        if keeper is not None:
            keeper.place(self._tiling, self.site)
            self._plan = self._plan.evolve(n_constraints=keeper.n_constraints)
        if self.site.many_hosts and not self.site.unanimous(job.words):
            raise ValueError("The hosts share one run, so each must pass the same seed.")
        self._records: dict[int, Record] = {}
        self._search: tuple[range, Driver] | None = None  # the block under way
        self._blank: Record | None = None
        self._stopped = False

    def run(self) -> Result:
        width, keeper = self.site.width, self._keeper
        blocks = [range(first, first + width) for first in range(0, self._tiling.total, width)]
        for block in blocks[1:]:
            if keeper is not None and keeper.holds(block):
                self._enter(block, self.site.each(record_of, *self._opening(block)))
        for index, block in enumerate(blocks):
            now = time.monotonic()
            self._run_block(block, now + (self._oversight.deadline - now) / (len(blocks) - index))
            if self._stopped:
                break
            if keeper is not None and block is not blocks[-1]:
                keeper.put_away(block)
        result = self._result(Status.INTERRUPTED if self._stopped else Status.MAX_TIME)
        if keeper is not None:
            keeper.finish(result)
        if self.site.leads and self._oversight.bar.due(ending=True):
            self._draw(self._record())
        return result

    @contextlib.contextmanager
    def rescuing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # Hosts can gather a result only if all have stopped, as they do for Ctrl-C.
            if self.site.stops_together:
                self._rescue(error)
            raise

    def _rescue(self, error: BaseException) -> None:
        try:
            if self._search is None and not self._records:
                return
            result = self._result(Status.INTERRUPTED)
        except jax.errors.JaxRuntimeError:  # The slice itself failed, so its state is lost.
            return
        if not np.any(result.nfev):
            return
        with contextlib.suppress(AttributeError):  # A few exception types take no attributes.
            error.partial_result = result  # type: ignore[attr-defined]
            error.add_note("rsjax: the best result so far is this exception's partial_result.")
        file, keeper = self._oversight.checkpoint, self._keeper
        if file is not None and keeper is not None and keeper.has_news:
            with file.despite(error):
                keeper.save(lambda: self._result(Status.RUNNING))
            self.site.poll(False)  # No host goes on before the file is there.

    def _run_block(self, block: range, deadline: float) -> None:
        (plan,), (run,) = self._opening(block)
        search = self._driver(block, SEARCH, plan, run)
        del run  # Or the first state would stay in memory to the end.
        self._search = block, search
        noisy, keeper = self._job.objective.noisy, self._keeper
        if keeper is not None and keeper.is_behind(block, search.run):
            # Stopping short of the saved state would give up results that the file held.
            self._drive(block, SEARCH, search, math.inf, catching_up=True)
        now = time.monotonic()
        if not (self._stopped or (keeper is not None and self._has_ended(search))):
            if keeper is not None:
                keeper.forget_recheck(block)
            self._drive(block, SEARCH, search, now + 0.9 * (deadline - now) if noisy else deadline)
        self._plan = self._plan.evolve(n_constraints=search.plan.n_constraints)
        if noisy:
            record = self._recheck(block, search, cut=self._stopped or deadline < math.inf)
        else:
            record = self.site.each(record_of, (search.plan,), (search.run,))
        self._enter(block, record)
        self._search = None

    def _recheck(self, block: range, search: Driver, cut: bool) -> Record:
        site, spare = self.site, self._job.spare
        if cut:
            counts = site.collect(search.run.chains.ledger.nfev)
            spent = int(max(count.astype(float).max() for count in counts))
            spare = min(spare, recheck.reserve(spent))
        plan = site.share(recheck.plan_recheck(self._plan, spare))
        run = site.call(recheck.begin_recheck, (plan,), (search.run,))
        # A recheck that follows a cut search is of no use to the call that goes on with it.
        stage = RECHECK if self._keeper and self._has_ended(search) else None
        if self._keeper is not None and stage is not None:
            stage = f"{RECHECK}{spare}"
            self._keeper.shelve()
            run = self._keeper.restore(block, stage, run)
        check = self._driver(block, stage, plan, run)
        if not (stage and self._has_ended(check)):
            self._drive(block, stage, check, math.inf)
        return site.each(_concluded, (search.plan,), (search.run, check.run))

    def _opening(self, block: range) -> tuple[tuple[Plan], tuple[Run]]:
        """The plan, and the block's first state in this call."""
        plan = self.site.share(self._plan)
        run = self._begin(plan, block)
        if self._keeper is not None:
            run = self._keeper.restore(block, SEARCH, run)
        return (plan,), (run,)

    def _begin(self, plan: Plan, block: range) -> Run:
        if plan.grid is None and not isinstance(self.site, MeshSite):
            return begin(plan, self._job.words)
        corners = self.site.deal([self._tiling.corner(index) for index in block])
        return self.site.call(step.begin, (plan, self.site.share(self._job.words)), (corners,))

    def _driver(self, block: range, stage: str | None, plan: Plan, run: Run) -> Driver:
        site, programs, objective = self.site, self._programs, self._job.objective
        if stage != SEARCH:
            programs = programs.evolve(gradient=None)
        if self._tiling.total > 1 or isinstance(site, MeshSite):
            batch = site.deal([self._tiling.rows_of(index, programs.batch) for index in block])
            programs = site.share(programs.evolve(batch=())).evolve(batch=batch)
        if isinstance(site, MeshSite):
            return MeshDriver(plan, programs, run, site)
        if not objective.uses_host:
            return Driver(plan, programs, run)
        objective = copy.copy(objective)
        objective.batch_args = self._tiling.rows_of(block[0], objective.batch_args)
        journal = None
        if self._keeper is not None and stage is not None:
            journal = self._keeper.journal(block[0], stage, self._pulse)
        return HostDriver(plan, programs, run, objective, self._job.layout, journal)

    def _drive(
        self,
        block: range,
        stage: str | None,
        driver: Driver,
        deadline: float,
        catching_up: bool = False,
    ) -> None:
        bar, keeper = self._oversight.bar, self._keeper
        callback = self._oversight.callback if stage == SEARCH else None

        def watch() -> bool:
            if keeper is not None and stage is not None and driver.whole:
                keeper.note(block, stage, driver.run)
            wishes = self._save_is_due(), self.site.leads and bar.due(), callback is not None
            save, draw, call = map(any, self.site.poll(wishes).T)
            if save and keeper is not None:
                keeper.save(lambda: self._result(Status.RUNNING))
            if not (draw or call):
                return False
            record = self._record()
            if draw and self.site.leads:
                self._draw(record)
            if call:
                stop = callback is not None and callback(_result(self._job, record, Status.RUNNING))
                self._stopped = bool(self.site.poll(bool(stop)).any())
            return bool(call) and self._stopped

        def caught_up() -> bool:
            return watch() or keeper is None or not keeper.is_behind(block, driver.run)

        driver.drive(deadline, caught_up if catching_up else watch, gradual=callback is not None)

    def _save_is_due(self) -> bool:
        return self._oversight.checkpoint is not None and self._oversight.checkpoint.due()

    def _pulse(self) -> None:
        if self._keeper is not None and self._save_is_due():
            self._keeper.save(lambda: self._result(Status.RUNNING))

    def _has_ended(self, driver: Driver) -> bool:
        statuses = self.site.collect(driver.run.chains.ledger.status)
        return driver.whole and not np.any(np.array(statuses) == Status.RUNNING)

    def _enter(self, block: range, record: Any) -> None:
        self._records.update(zip(block, self.site.collect(record), strict=True))

    def _record(self) -> Record:
        """All lanes, those that have not begun included."""
        plan = self._plan
        if self._search is not None:
            block, search = self._search
            plan = plan.evolve(n_constraints=search.plan.n_constraints)
            self._enter(block, self.site.each(record_of, (search.plan,), (search.run,)))
        indices = range(self._tiling.total)
        if all(index in self._records for index in indices):
            return self._tiling.join([self._records[index] for index in indices])
        if self._blank is None or plan.n_constraints:
            plan = self.site.share(plan)
            run = self._begin(plan, range(self.site.width))
            blank = self.site.collect(self.site.each(record_of, (plan,), (run,)))[0]
            self._blank = blank
        return self._tiling.join([self._records.get(index, self._blank) for index in indices])

    def _result(self, unfinished: Status) -> Result:
        return _result(self._job, self._record(), unfinished)

    def _draw(self, record: Record) -> None:
        ledger, plan = record.ledger, self._job.plan
        spent = ledger.nfev.astype(float)
        shares = np.where(ledger.status == Status.RUNNING, spent / plan.budget.astype(float), 1)
        waited = (time.monotonic() - self._started) / (self._oversight.deadline - self._started)
        values = ledger.best.value[is_feasible(ledger.best)]
        best = plan.orient(values.min()) if len(values) else math.inf
        self._oversight.bar.draw(max(shares.mean(), waited), best, spent.sum())
