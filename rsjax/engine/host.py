"""Driving a run whose objective or constraints are ordinary Python."""

import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rsjax.engine import step
from rsjax.engine.compiling import compiled
from rsjax.engine.constraints import Constraint
from rsjax.engine.drivers import SLICE_SECONDS, Driver
from rsjax.engine.functions import Host
from rsjax.engine.journal import Journal
from rsjax.engine.objective import Objective, Programs, flat_numbers, one_number
from rsjax.engine.parcel import Parcel
from rsjax.engine.plan import Plan
from rsjax.engine.step import Outcome, Run
from rsjax.settings import Settings
from rsjax.spaces.layout import Layout


class Request(NamedTuple):
    """The pending points, and what traced functions say of them. Axes: (lanes, points)."""

    raw: list[Any]
    active: Any
    words: Any
    running: Any
    step: Any
    traced: Outcome


class Call(NamedTuple):
    """One call of a host function: for one point, or for a run of them in rows."""

    points: slice  # among the active ones
    arguments: tuple[Any, ...]


class Setup(Settings):
    """What stays the same in every step."""

    plan: Plan
    programs: Programs
    noisy: bool


def _request(setup: Setup, run: Run) -> Parcel:
    plan, proposal = setup.plan, run.chains.proposal
    raw, traced = plan.domain.decode(proposal.points), setup.programs.evaluate(plan, run)
    words = step.objective_words(plan, run) if setup.noisy else None
    return Parcel.of(Request(raw, proposal.active, words, run.running, run.step, traced))


@compiled
def _first_request(setup: Parcel, run: Parcel) -> Parcel:
    return _request(setup.open(), run.open())


@compiled
def _answer(setup: Parcel, run: Parcel, outcome: Outcome) -> tuple[Parcel, Parcel]:
    fixed = setup.open()
    following = step.tell(fixed.plan, run.open(), outcome)
    return Parcel.of(following), _request(fixed, following)


class HostDriver(Driver):
    """Takes the same steps as the compiled loop, one at a time, calling Python in between."""

    def __init__(
        self,
        plan: Plan,
        programs: Programs,
        run: Run,
        objective: Objective,
        layout: Layout,
        journal: Journal | None = None,
    ) -> None:
        super().__init__(plan, programs, run)
        self._objective, self._layout, self._journal = objective, layout, journal

    @property
    def run(self) -> Run:
        return self._run.open()

    @run.setter
    def run(self, run: Run) -> None:
        self._run = Parcel.of(run)

    def drive(
        self, deadline: float = math.inf, watch: Callable[[], bool] = bool, gradual: bool = False
    ) -> None:
        self._deadline = deadline
        self._pack_setup()
        self._request = _first_request(self._setup, self._run).open()
        super().drive(deadline, watch, gradual)

    def _advance(self, steps: int) -> Any:
        end = min(self._deadline, time.monotonic() + SLICE_SECONDS)
        while self._request.running and steps:
            self._request = self._serve(self._request).open()
            steps = steps - 1 if time.monotonic() < end else 0
        return self._request.running

    def _pack_setup(self) -> None:
        setup = Setup(self.plan, self.programs, self._objective.noisy)
        self._setup = jax.device_put(Parcel.of(setup))

    def _serve(self, request: Request) -> Parcel:
        """Evaluate and enter one batch. What was evaluated is entered even if a call raises."""
        active, fun = request.active.nonzero(), self._objective.fun
        excess, values = self._excess(request, active), request.traced.values
        try:
            if isinstance(fun, Host):
                values = np.zeros(request.active.shape)
                self._evaluate(fun, request, active, values)
        finally:
            outcome = Outcome(values, excess, request.traced.gradient)
            self._run, following = _answer(self._setup, self._run, outcome)
        return following

    def _evaluate(self, fun: Host, request: Request, active: Any, values: np.ndarray) -> None:
        """Fill in `values`, by calls or from the journal."""
        journal, page, asked = self._journal, None, request
        if journal is not None:
            page = journal.page(int(request.step), request.raw, request.active)
            if page.known.any():
                values[page.known] = page.values[page.known]
                asked = request._replace(active=request.active & ~page.known)
                active = asked.active.nonzero()
        found, called = np.full(len(active[0]), np.nan), np.zeros(len(active[0]), bool)
        answered = np.zeros_like(called)
        if page is not None:
            page.follow(active, found, answered, request.words)
        try:
            calls = self._calls(fun, asked, active, True, self._objective.noisy)
            for points, result in _execute(fun, calls, called, self._deadline):
                found[points] = _values(result, fun, points)
                if journal is not None:
                    answered[points] = True
                    journal.pulse()
        finally:
            values[active] = found
            if not called.all():
                self._count_only(request.active & ~_spread(~called, active, request.active))

    def _count_only(self, done: np.ndarray) -> None:
        run, self.whole = self.run, False
        proposal = run.chains.proposal._replace(active=done)
        self.run = run._replace(chains=run.chains._replace(proposal=proposal))

    def _excess(self, request: Request, active: Any) -> np.ndarray | None:
        """Every constraint's misses, in the order given."""
        if self.plan.n_constraints and not request.active.any():
            return np.zeros((*request.active.shape, self.plan.n_constraints))
        columns, taken = [], 0
        programs = iter(self.programs.constraints)
        for constraint in self._objective.constraints:
            if isinstance(constraint.fun, Host):
                misses = self._host_excess(constraint, constraint.fun, request, active)
                columns.append(_spread(misses, active, request.active))
            else:
                assert request.traced.excess is not None
                count = next(programs).output.size
                columns.append(np.asarray(request.traced.excess[..., taken : taken + count]))
                taken += count
        if not columns:
            return None
        excess = np.concatenate(columns, axis=-1)
        if excess.shape[-1] != self.plan.n_constraints:
            self._learn_constraint_count(excess.shape[-1])
        return excess

    def _host_excess(
        self, constraint: Constraint, fun: Host, request: Request, active: Any
    ) -> np.ndarray:
        calls = self._calls(fun, request, active, constraint.takes_args, noisy=False)
        blocks = [
            _rows(result, constraint.name, points)
            if fun.vectorized
            else flat_numbers(result, constraint.name, np)[None]
            for points, result in _execute(fun, calls, np.zeros(len(active[0]), bool), math.inf)
        ]
        if len({block.shape[1] for block in blocks}) > 1:
            raise ValueError(f"{constraint.name} must return the same number of values each time.")
        return constraint.excess(np.concatenate(blocks), np)

    def _learn_constraint_count(self, count: int) -> None:
        """How many values a host constraint returns is known only after its first call."""
        if self.run.step > 0:
            raise ValueError("A constraint must return the same number of values each time.")
        chains = self.run.chains
        assert chains.relaxation is not None
        units = jnp.zeros((self.plan.lanes, count), self.plan.domain.dtype)
        chains = chains._replace(
            relaxation=chains.relaxation._replace(units=units),
            ledger=chains.ledger._replace(excess=units + np.inf),
        )
        self.plan, self.run = (
            self.plan.evolve(n_constraints=count),
            self.run._replace(chains=chains),
        )
        self._pack_setup()

    def _calls(
        self, fun: Host, request: Request, active: Any, with_data: bool, noisy: bool
    ) -> Iterator[Call]:
        # Indexing copies, so a function that writes to its point harms nothing.
        variables = self._layout.values([array[active] for array in request.raw])
        batch_args, build = self._objective.batch_args, self._layout.build
        words, start = request.words[active] if noisy else None, 0
        for row, count in enumerate(request.active.reshape(self.plan.rows, -1).sum(1).tolist()):
            data = self._objective.args if with_data else ()
            if with_data and batch_args and count:
                data += jax.tree.map(lambda x, row=row: x[row], batch_args)
            for points in _split(start, start + count, fun) if count else ():
                at = points if fun.vectorized else points.start
                rng = () if words is None else (np.random.default_rng(words[points.start]),)
                yield Call(points, (build([x[at] for x in variables]), *rng, *data))
            start += count


def _split(start: int, stop: int, fun: Host) -> Iterator[slice]:
    size = 1
    if fun.vectorized:
        size = math.ceil((stop - start) / (1 if fun.executor is None else os.cpu_count() or 1))
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def _execute(
    fun: Host, calls: Iterator[Call], called: np.ndarray, deadline: float
) -> Iterator[tuple[slice, Any]]:
    """Make the calls, marking each in `called`. None but the first starts past the deadline."""
    if fun.executor is not None:
        yield from _execute_in_parallel(fun.fun, fun.executor, calls, called, deadline)
        return
    for points, arguments in calls:
        called[points] = True
        yield points, fun.fun(*arguments)
        if time.monotonic() >= deadline:
            return


def _execute_in_parallel(
    fun: Callable[..., Any],
    executor: futures.Executor,
    calls: Iterator[Call],
    called: np.ndarray,
    deadline: float,
) -> Iterator[tuple[slice, Any]]:
    jobs = [(points, executor.submit(fun, *arguments)) for points, arguments in calls]
    first = jobs[:1]
    failure: BaseException | None = None
    try:
        # Results are handed over as they come, so that a checkpoint can hold them.
        while jobs and (left := deadline - time.monotonic()) > 0:
            timeout = min(left, SLICE_SECONDS)
            done, _ = futures.wait([job for _, job in jobs], timeout, futures.FIRST_EXCEPTION)
            if any(job.exception() for job in done):
                break
            for points, job in jobs:
                if job in done:
                    called[points] = True
                    yield points, job.result()
            jobs = [(points, job) for points, job in jobs if job not in done]
    except KeyboardInterrupt as interrupt:
        failure = interrupt
    finally:
        started = [job for job in jobs if job in first or not job[1].cancel()]
    if failure is not None:
        started = [(points, job) for points, job in started if job.done()]
    for points, job in started:
        called[points] = True
        if job.exception() is None:
            yield points, job.result()
        failure = failure or job.exception()
    if failure is not None:
        raise failure


def _values(result: Any, fun: Host, points: slice) -> Any:
    if not fun.vectorized:
        return result if isinstance(result, float) else one_number(result, np)
    values = _rows(result, "The objective", points)
    if values.shape[1] != 1:
        raise ValueError(f"The objective must return one number a point; got {values.shape[1]}.")
    return values[:, 0]


def _rows(result: Any, name: str, points: slice) -> np.ndarray:
    count = points.stop - points.start
    if np.shape(result)[:1] != (count,):
        raise ValueError(
            f"{name} is vectorized, so it must return one row for each of its {count} points;"
            f" got shape {np.shape(result)}."
        )
    return flat_numbers(np.asarray(result), name, np).reshape(count, -1)


def _spread(compact: np.ndarray, active: Any, like: np.ndarray) -> np.ndarray:
    """Rows for the active points, placed among zeros for all."""
    full = np.zeros(like.shape + compact.shape[1:], compact.dtype)
    full[active] = compact
    return full
