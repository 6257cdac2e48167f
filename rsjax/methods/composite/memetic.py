"""A population method whose points are improved by a local search."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.composite.local_part import (
    carry_on,
    check_local,
    launch,
    prepare_local,
    prepared,
    strict,
)
from rsjax.methods.composite.parts import Attempt, Composite, cost
from rsjax.methods.discrete.descent import LocalSearch
from rsjax.methods.population.de import DE
from rsjax.methods.population.ga import GA
from rsjax.methods.trajectory.single_point import SimulatedAnnealing
from rsjax.operators.branching import choose, when
from rsjax.operators.ranking import best_index
from rsjax.protocols import CONTINUOUS, EVERY_KIND, LETTERS, Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.settings import strong


class Brood(NamedTuple):
    """One generation, as it is evaluated and then refined."""

    points: Array
    scores: Scores
    evaluated: Array  # how many of the points
    refined: Array
    member: Array  # whose local search is running, or ran last


class State(NamedTuple):
    population: Attempt
    brood: Brood
    search: Attempt
    searching: Array
    credit: Array  # above 0 while local searches have had less than their share


class Memetic(Composite):
    """Memetic search: a population method that breeds from locally optimal points.

    After each generation is evaluated, local searches start from its best points in turn, for as
    long as they have had less than their share of the evaluations. The population method is then
    told the improved points in place of its own. One that cannot adopt a point is told only the
    improved values.

    Args:
        population: Any method that needs no gradients. Default: `DE()`, or `GA()` for strings
            and for spaces with a permutation.
        local: Any method. Default: for real variables as in `Multistart`; for discrete ones
            `LocalSearch()`, which uses a problem's move costs; for a mix, annealing at
            temperature 0.
        local_evals: As for `Multistart`.
        share: The local searches' share of the evaluations. At 1, every point is refined.

    After Moscato (1989).
    """

    population: Method | None = None
    local: Method | None = None
    local_evals: float | None = None
    share: float = 0.5

    def check(self) -> None:
        if self.population is not None:
            self.check_type("population", Method)
        check_local(self)
        self.check_number("share", 0, 1)

    def parts(self) -> tuple[Method, ...]:
        return tuple(part for part in (self.population, self.local) if part is not None)

    @property
    def breeder(self) -> Method:
        return prepared(self.population)

    @property
    def kinds(self) -> frozenset[str]:  # type: ignore[override]
        given = (part.kinds for part in (self.population, self.local) if part is not None)
        return EVERY_KIND.intersection(*given)

    def prepare(self, task: Task) -> Method:
        kinds = task.domain.kinds
        usual = GA() if "permutation" in kinds or kinds <= LETTERS else DE()
        population = (self.population or usual).prepare(task)
        if population.needs_gradient:
            raise ValueError(
                "Memetic needs a population method without gradients;"
                f" pass {type(self.population).__name__} as local instead."
            )
        # Compiled steps compute their padding too, so a generation is spread over several narrow
        # ones. The slack for constraints and the recheck of noise both need a whole generation.
        size = population.batch_size
        if task.n_guesses > size:
            raise ValueError(f"x0 holds {task.n_guesses} guesses, but Memetic starts from {size}.")
        width = size if task.constrained or task.noisy else max(math.isqrt(size), task.n_guesses)
        local = prepare_local(self.local or _discrete_local(kinds), self.local_evals, task)
        return self.evolve(
            population=population, **local, _width=min(width, size), _guesses=task.n_guesses
        )

    @property
    def batch_size(self) -> int:
        return max(prepared(self.local).batch_size, vars(self)["_width"])

    def begin(self, points: Array, ctx: Context) -> State:
        first = jnp.resize(points, (self.breeder.batch_size, ctx.domain.dim))
        population = Attempt.launch(self.breeder, first, ctx, ctx.horizon, ctx.n_guesses)
        idle = Attempt.launch(prepared(self.local), points, strict(ctx), self.local_evals, 1)
        state = State(population, _brood(population, ctx), idle, jnp.array(False), idle.spent)
        return strong(state, points.dtype)

    def pending(self, state: State) -> Proposal:
        return choose(state.searching, self.padded(state.search.proposal), self._slice(state))

    def proceed(self, state: State, scores: Scores, rng: Stream, ctx: Context) -> State:
        if self.batch_size < self.breeder.batch_size:
            state = when(ctx.step == 1, lambda state: self._fill(state, rng, ctx), state)
        search, ended = carry_on(
            prepared(self.local), state.search, state.searching, scores, rng, ctx
        )
        own = cost(self._slice(state))
        credit = state.credit + self.share * own - (1 - self.share) * search.spent * ended
        brood = self._enter(state.brood, scores, search, ended, ctx)

        free = (brood.evaluated == len(brood.points)) & (ended | ~state.searching) & ctx.running
        rough = brood.scores.or_worst(~brood.refined)
        go = free & (credit > 0) & rough.valid.any()
        member = jnp.where(go, best_index(rough, ctx.rule), brood.member)
        search = when(
            go,
            lambda _: launch(
                prepared(self.local), brood.points[member], self.local_evals, rng, ctx
            ),
            search,
        )
        brood = brood._replace(member=member)

        def breed(old: tuple[Attempt, Brood]) -> tuple[Attempt, Brood]:
            population, brood = old
            if self.breeder.adopts:
                told = population.proposal._replace(points=brood.points)
                population = population._replace(proposal=told)
            # Its schedules follow the whole run's progress.
            spent = ctx.progress * population.allowance - cost(population.proposal)
            population = population._replace(spent=spent)
            population = population.advance(self.breeder, brood.scores, rng, ctx)
            return population, _brood(population, ctx)

        population, brood = when(free & ~go, breed, (state.population, brood))
        return State(population, brood, search, go | state.searching & ~ended, credit)

    def finished(self, state: State) -> Array:
        return state.population.converged

    def _fill(self, state: State, rng: Stream, ctx: Context) -> State:
        """Draw the rest of the first generation, for which `begin` had too few points."""
        tried = state.brood.points[: self.batch_size]
        points = ctx.domain.sample(rng, self.breeder.batch_size).at[: len(tried)].set(tried)
        guesses = vars(self)["_guesses"]
        population = Attempt.launch(self.breeder, points, ctx, ctx.horizon, guesses)
        points = population.proposal.points.at[: len(tried)].set(tried)
        return state._replace(population=population, brood=state.brood._replace(points=points))

    def _slice(self, state: State) -> Proposal:
        """The generation's next points; none is active once all are evaluated."""
        index = state.brood.evaluated + jnp.arange(self.batch_size)
        points = state.brood.points.at[index].get(mode="clip")
        active = state.population.proposal.active.at[index].get(mode="fill", fill_value=False)
        return self.padded(Proposal(points, active, False))

    def _enter(
        self, brood: Brood, scores: Scores, search: Attempt, ended: Array, ctx: Context
    ) -> Brood:
        size, index = len(brood.points), brood.evaluated + jnp.arange(self.batch_size)
        scores = jax.tree.map(
            lambda old, new: old.at[index].set(new, mode="drop"),
            brood.scores,
            scores.take(slice(self.batch_size)),
        )
        refined = ended & (jnp.arange(size) == brood.member)
        improved = refined & ctx.rule.better(search.best, scores)
        return Brood(
            jnp.where(improved[:, None], search.point, brood.points),
            search.best.where(improved, scores),
            jnp.minimum(brood.evaluated + self.batch_size, size),
            brood.refined | refined,
            brood.member,
        )


def _discrete_local(kinds: frozenset[str]) -> Method | None:
    """The default local part of a space that has discrete variables."""
    if kinds <= CONTINUOUS:
        return None
    return LocalSearch() if kinds <= LocalSearch.kinds else SimulatedAnnealing(schedule=0.0)


def _brood(population: Attempt, ctx: Context) -> Brood:
    points, zero = population.proposal.points, jnp.zeros((), np.int32)
    return Brood(points, ctx.unscored(len(points)), zero, jnp.zeros(len(points), bool), zero)
