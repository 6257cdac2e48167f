"""Idealised adaptive searches, over many chains at once.

They run in NumPy: they need float64, and their chains stop at very different times.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from rsjax.protocols import Task
from rsjax.randomness import fresh_seed, seed_words
from rsjax.settings import whole_number
from rsjax.spaces.layout import Layout
from rsjax.theory.checks import chance, finite, one, within
from rsjax.theory.formulas import grover_success
from rsjax.theory.landscapes import Draws, Finite, Landscape

_MOST_COUNT = 2**53


class Runs(NamedTuple):
    """Each chain's outcome, along the first axis.

    Attributes:
        x, fun: The best point and its value. `fun` is infinite if no point was ever accepted.
        reached: Whether the target was met. Otherwise a limit cut the chain's counts short.
        iterations: The first draw included; for Grover's search, measurements.
        evaluations: One for an exact draw, every try of a rejection, and Grover's queries.
        n_records: How often the best value improved, the first value included.
        records: (chains, keep_records): the first records; NaN past a chain's last.
        seed: Repeats the call.
    """

    x: Any
    fun: Any
    reached: Any
    iterations: Any
    evaluations: Any
    n_records: Any
    records: Any
    seed: Any


class _Chains:
    """The books of a search. `live` indexes the chains that still run."""

    def __init__(
        self,
        landscape: Landscape,
        *,
        target: float | None = None,
        chains: int = 1000,
        max_iterations: int | None = None,
        max_evals: int = 100_000,
        keep_records: int = 0,
        seed: Any = None,
    ) -> None:
        if not isinstance(landscape, Landscape):
            raise TypeError(
                f"landscape must be a Cone, Quadratic, Finite or Rejection; got {landscape!r}."
            )
        if target is None and max_iterations is None and not landscape.attained:
            raise ValueError("This search would never stop: give a target or max_iterations.")
        self.landscape, self.goal = landscape, _goal(landscape, target)
        self.max_evals = _count(max_evals, "max_evals")
        self.max_iterations = (
            _MOST_COUNT if max_iterations is None else _count(max_iterations, "max_iterations")
        )
        self.seed = fresh_seed() if seed is None else seed
        self.rng = np.random.default_rng(np.asarray(seed_words(self.seed)))
        self.live = np.arange(count := _count(chains, "chains"))
        self.levels = np.full(count, np.inf)
        self.marks: Any = None
        self.iterations, self.evaluations, self.n_records = np.zeros((3, count), np.int64)
        self.records = np.full((count, whole_number(keep_records, "keep_records", 0)), np.nan)

    @property
    def values(self) -> Any:
        return self.landscape.value(self.levels[self.live])

    @property
    def tries_left(self) -> Any:
        return self.max_evals - self.evaluations[self.live]

    def improve(self, strict: bool = True) -> Draws:
        return self.landscape.below(self.rng, self.levels[self.live], self.tries_left, strict)

    def enter(self, draws: Draws) -> None:
        """Count one iteration of each live chain."""
        self.evaluations[self.live] += draws.tries
        self.iterations[self.live] += ~np.isnan(draws.levels)
        if self.marks is None:
            self.marks = draws.marks.copy()
        improved = draws.levels < self.levels[self.live]
        at = self.live[improved]
        self.levels[at], self.marks[at] = draws.levels[improved], draws.marks[improved]
        kept = at[self.n_records[at] < self.records.shape[1]]
        self.records[kept, self.n_records[kept]] = self.landscape.value(self.levels[kept])
        self.n_records[at] += 1
        self.retire()

    def retire(self) -> None:
        going = (self.levels[self.live] > self.goal) & (self.tries_left > 0)
        self.live = self.live[going & (self.iterations[self.live] < self.max_iterations)]

    def result(self) -> Runs:
        return Runs(
            self.landscape.points(self.rng, self.levels, self.marks),
            self.landscape.value(self.levels),
            self.levels <= self.goal,
            self.iterations,
            self.evaluations,
            self.n_records,
            self.records,
            self.seed,
        )


def pure_adaptive_search(landscape: Landscape, *, strict: bool = True, **options: Any) -> Runs:
    """Draw each point uniformly from those better than the last. See `adaptive_law`.

    Args:
        landscape: A `Cone`, `Quadratic`, `Finite` or `Rejection`.
        strict: False also admits points that tie with the last.
        target: Stop a chain at this value or below. On a `Finite`, the default is the minimum.
        chains: Independent runs. Default: 1,000.
        max_iterations, max_evals: Limits for each chain. `max_evals` is 100,000 by default.
        keep_records: How many of each chain's first records to return.
        seed: An integer or a JAX key. None draws a fresh one.

    Patel, Smith and Zabinsky (1988); Zabinsky and Smith (1992).
    """
    chains = _Chains(landscape, **options)
    while len(chains.live):
        chains.enter(chains.improve(strict))
    return chains.result()


def hesitant_adaptive_search(
    landscape: Landscape, bettering: float | Callable[[Any], Any], **options: Any
) -> Runs:
    """Take a step of pure adaptive search with the chance `bettering`, and otherwise stay.

    `bettering` is a number, or a function of an array of current values. Staying counts as an
    iteration, but not as an evaluation. See `hesitant_law`; the options are those of
    `pure_adaptive_search`.

    Bulger and Wood (1998).
    """
    chance_at = _per_chain(bettering, lambda b: within(b, "bettering", 0, 1), "bettering")
    if not callable(bettering):
        chance(bettering, "bettering")
    chains = _Chains(landscape, **options)
    chains.enter(chains.improve())
    while len(live := chains.live):
        # A whole geometric wait is drawn at once, so a tiny chance costs no time.
        with np.errstate(divide="ignore", over="ignore"):
            rates = np.abs(np.log1p(-chance_at(chains.values)))
            stays = chains.rng.standard_exponential(len(live)) / rates
        left = chains.max_iterations - chains.iterations[live]
        chains.iterations[live] += np.minimum(stays, left).astype(np.int64)
        chains.retire()
        if len(chains.live):
            chains.enter(chains.improve())
    return chains.result()


def annealing_adaptive_search(landscape: Landscape, temperature: Any, **options: Any) -> Runs:
    """Draw each point from the Boltzmann law on the whole space, and keep the records.

    The records are stochastically at least as good as those of pure adaptive search. See
    `annealing_bound`; the options are those of `pure_adaptive_search`.

    Args:
        temperature: A number, a function of an array of record values, or a schedule that cools
            at records (`rs.operators.Adaptive` or `Analytic`), whose optimum is by default the
            landscape's minimum. Unless it is a number, the first draw is uniform.

    Romeijn and Smith (1994).
    """
    chains = _Chains(landscape, **options)
    if callable(getattr(temperature, "temperature", None)):
        temperature = _at_records(temperature, landscape, len(chains.live))
    heat_at = _per_chain(temperature, lambda t: within(t, "temperature", 0, np.inf), "temperature")
    if callable(temperature):
        chains.enter(chains.improve())
    while len(chains.live):
        chains.enter(landscape.boltzmann(chains.rng, heat_at(chains.values), chains.tries_left))
    return chains.result()


def grover_adaptive_search(
    landscape: Finite, *, growth: float = 8 / 7, rotations: int | None = None, **options: Any
) -> Runs:
    """A classical simulation of the quantum search for a point better than the record.

    A round of r rotations costs r + 1 queries, and measures a better point with the chance
    `grover_success`. Queries to the optimum grow like the root of `landscape.size`, but the
    simulation itself needs all `landscape.size` values. The options are those of
    `pure_adaptive_search`; `max_evals` limits the queries, and cuts a last round short.

    Args:
        growth: r is uniform on the integers in [0, m). m starts at 1, is multiplied by `growth`
            after a failure, up to the root of the size, and returns to 1 after a success.
        rotations: A fixed r instead.

    After Durr and Hoyer (1996), and Bulger, Baritompa and Wood (2003).
    """
    if not isinstance(landscape, Finite):
        raise TypeError(f"Grover's search needs a Finite landscape; got {landscape!r}.")
    growth = one(within(growth, "growth", 1, np.inf, "[)"), "growth")
    fixed = None if rotations is None else whole_number(rotations, "rotations", 0)
    chains = _Chains(landscape, **options)
    reach = np.ones(len(chains.live))
    chains.enter(chains.improve())
    while len(live := chains.live):
        turns = chains.rng.integers(np.ceil(reach[live]).astype(int)) if fixed is None else fixed
        turns = np.minimum(turns, chains.tries_left - 1)
        better = landscape.share(chains.values, strict=True)
        found = chains.rng.random(len(live)) < grover_success(better, turns)
        reach[live] = np.where(found, 1, np.minimum(growth * reach[live], landscape.size**0.5))
        draws = chains.improve()
        chains.enter(Draws(np.where(found, draws.levels, np.inf), draws.marks, turns + 1))
    return chains.result()


def _goal(landscape: Landscape, target: float | None) -> float:
    """The level at which a chain stops."""
    least = landscape.minimum
    if target is None:
        return least if landscape.attained else -np.inf
    target = one(finite(target, "target"), "target")
    with np.errstate(divide="ignore", invalid="ignore"):
        goal = landscape.level(target)
    if target < least or goal == -np.inf:
        raise ValueError(f"No draw can reach the target {target:g}: the minimum is {least:g}.")
    return goal


def _at_records(schedule: Any, landscape: Landscape, chains: int) -> Callable[[Any], Any]:
    """A schedule's temperature as a function of record values."""
    optimum = landscape.minimum if schedule.optimum is None else schedule.optimum
    with jax.enable_x64(True):
        domain = Layout(landscape.space).domain(np.dtype(np.float64))
        prepared = schedule.prepare(Task(domain, horizon=1))

    def temperatures(values: Any) -> Any:
        # One shape, however many chains still run, so that nothing compiles again.
        distances = np.resize(np.maximum(values - optimum, 0), chains)
        with jax.enable_x64(True):
            heat = np.asarray(_temperature(prepared, distances, domain))
        return np.where(distances > 0, heat, 0)[: len(values)]

    return temperatures


@jax.jit
def _temperature(schedule: Any, distances: Any, domain: Any) -> Any:
    return schedule.temperature(distances, domain)


def _count(value: Any, name: str) -> int:
    return int(within(whole_number(value, name, 1), name, 1, _MOST_COUNT))


def _per_chain(given: Any, check: Callable[[Any], Any], name: str) -> Callable[[Any], Any]:
    """A number or a function of the chains' values, as a function with one result for each."""
    if callable(given):
        return lambda values: np.broadcast_to(check(given(values)), values.shape)
    number = one(check(given), name)
    return lambda values: np.full(len(values), number)
