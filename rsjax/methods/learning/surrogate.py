"""Spending evaluations only on the candidates that a model favours."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.composite.parts import Composite, Feedback, as_flag, explicit
from rsjax.methods.learning.archive import Archive, Surface
from rsjax.methods.model.cmaes import CMAES, Strategy
from rsjax.operators.branching import choose, when
from rsjax.operators.folding import unfold
from rsjax.operators.ranking import best_index, order, ranks
from rsjax.operators.regression import Quadratic, Regressor
from rsjax.operators.supply import drawn
from rsjax.protocols import VECTORS, Context, Method, PopulationMethod, Proposal, Rule, Scores, Task
from rsjax.randomness import Stream
from rsjax.settings import strong
from rsjax.spaces.domain import Domain

MOST_COORDINATES = 200


class Generation(NamedTuple):
    state: Any  # of the method
    points: Array
    active: Array  # which the method wants evaluated
    waiting: Array  # which of those have not been evaluated
    scores: Scores
    age: Array  # the generations before this one
    converged: Array
    settled: Array

    def record(self, chosen: Array, active: Array, points: Array, scores: Scores) -> Generation:
        """Enter the scores of `points`, where they are the `chosen` candidates."""
        same = active & jnp.all(self.points[chosen] == points, axis=1)
        place = jnp.where(same, chosen, len(self.points))
        waiting, scores = jax.tree.map(
            lambda old, new: old.at[place].set(new, mode="drop"),
            (self.waiting, self.scores),
            (False, scores),
        )
        return self._replace(waiting=waiting, scores=scores)


class Screening(NamedTuple):
    generation: Generation
    archive: Archive
    surface: Surface
    forecasts: Array  # for the candidates, as rises over the surface's floor
    chosen: Array  # the candidates being evaluated
    active: Array
    stale: Array  # evaluations since one was the best in the archive


class Surrogate(Composite):
    """For costly objectives: evaluates only those of a method's candidates that a model favours.

    Each step evaluates the candidates with the best forecasts, and fits the model again to the
    latest points. How much of a generation is evaluated depends on how well recent forecasts,
    each made before its evaluation, ranked the real values: from all of it, down to one batch.
    A generation with an invalid or infeasible point is evaluated in full. The lowest point of a
    quadratic model takes the place of one candidate.

    `CMAES` then learns from the model's ranking of the whole generation. Any other method gets
    real values alone, for at least a quarter of its candidates, and ranks the rest last.
    A result never holds a forecast. The space may have up to 200 coordinates.

    Args:
        method: A population method. Default: `CMAES()`.
        model: From `rs.operators`: `Quadratic()`, the default, `Linear()`, `LocallyWeighted()`,
            `NeighbourMean()`, `Perceptron()`, or your own `Regressor`.
        batch: Evaluations in each step. Raise it to keep several workers busy. A default
            `pop_size` that is smaller becomes twice the batch.
        trust: The rank correlation, Kendall's tau, from which the least is evaluated.

    After the lq-CMA-ES of Hansen (2019); the rule of trust is ours.
    """

    method: Method = CMAES()
    model: Regressor = Quadratic()
    batch: int = 1
    trust: float = 0.7

    def check(self) -> None:
        self.check_type("method", PopulationMethod)
        self.check_type("model", Regressor)
        self.check_count("batch")
        self.check_number("trust", 0, 1, above=True)

    def parts(self) -> tuple[Method, ...]:
        return (self.method,)

    @property
    def kinds(self) -> frozenset[str]:  # type: ignore[override]
        return self.method.kinds & VECTORS

    def prepare(self, task: Task) -> Method:
        if task.domain.dim > MOST_COORDINATES:
            raise ValueError(
                f"Surrogate models at most {MOST_COORDINATES} coordinates; got {task.domain.dim:,}."
            )
        # Moves priced by a problem's structure would not be charged here.
        task = task._replace(structure=None)
        method = self.method.prepare(task)
        if self.batch > method.batch_size and vars(self.method)["pop_size"] is None:
            method = self.method.evolve(pop_size=max(2 * self.batch, task.n_guesses)).prepare(task)
        if task.n_guesses > method.batch_size:
            raise ValueError(
                f"x0 holds {task.n_guesses} guesses, but Surrogate starts from {method.batch_size}."
            )
        if self.batch > method.batch_size:
            raise ValueError(
                f"Surrogate needs batch <= pop_size, which is {method.batch_size};"
                f" got {self.batch}."
            )
        return self.evolve(method=method, _guesses=task.n_guesses)

    @property
    def batch_size(self) -> int:
        return max(self.batch, vars(self)["_guesses"])

    def begin(self, points: Array, ctx: Context) -> Screening:
        # These points are too few for the method, which really starts after the first step.
        population = jnp.resize(points, (self.method.batch_size, ctx.domain.dim))
        archive = Archive.blank(self.model.slots(ctx.domain.dim), points[0], ctx)
        surface = Surface.blank(self.model, archive)
        chosen = jnp.arange(len(points), dtype=np.int32)
        unknown = jnp.full(len(population), np.nan, points.dtype)
        generation = self._launch(population, ctx)._replace(points=population)
        return Screening(generation, archive, surface, unknown, chosen, chosen >= 0, 0 * chosen[0])

    def pending(self, state: Screening) -> Proposal:
        return Proposal(state.generation.points[state.chosen], state.active)

    def proceed(self, state: Screening, scores: Scores, rng: Stream, ctx: Context) -> Screening:
        domain, size, points = ctx.domain, self.method.batch_size, self.pending(state).points
        rises = Rule().rise(Scores(scores.value), Scores(state.surface.floor), points.dtype)
        archive = state.archive.add(
            domain.snap(points), scores, state.forecasts[state.chosen] - rises
        )
        surface = Surface.of(self.model, archive, state.surface.fitted)
        stale = jnp.where(jnp.any(rises < 0), 0, state.stale + state.active.sum(dtype=np.int32))
        fresh, later = rng.spawn(), rng.spawn()

        def launch(_: Generation) -> Generation:
            population = drawn(lambda rng: domain.sample(rng, size), fresh)
            return self._launch(population.at[: len(points)].set(points), ctx)

        def forecast(generation: Generation) -> Array:
            return surface.predict(self.model, domain.snap(generation.points))

        generation = when(ctx.step == 1, launch, state.generation)
        generation = generation.record(state.chosen, state.active, points, scores)
        forecasts, faith = forecast(generation), archive.concordance() / self.trust

        def move_on(old: tuple[Generation, Array]) -> tuple[Generation, Array]:
            new = self._next(*old, later, ctx)
            if (lowest := surface.lowest(self.model)) is not None:
                new = choose(
                    jnp.isfinite(lowest).all() & (faith > 0), self._with(new, lowest, ctx), new
                )
            return new, forecast(new)

        enough = self._enough(generation, forecasts, faith)
        generation, forecasts = when(enough, move_on, (generation, forecasts))
        ranked = Scores(jnp.nan_to_num(forecasts)).or_worst(generation.waiting)
        chosen = order(ranked, Rule(), self.batch_size)
        active = generation.waiting[chosen] & (jnp.arange(self.batch_size) < self.batch)
        return Screening(generation, archive, surface, forecasts, chosen, active, stale)

    def finished(self, state: Screening) -> Array:
        return state.generation.converged

    def settled(self, state: Feedback, ctx: Context) -> Array:
        if type(self.method).settled is not Method.settled:
            return state.state.generation.settled
        return state.state.stale >= 100 * ctx.domain.dim

    def _launch(self, points: Array, ctx: Context) -> Generation:
        count, no = jnp.zeros((), np.uint32), jnp.array(False)
        own = ctx._replace(step=count, n_guesses=vars(self)["_guesses"], gradient=None)
        proposal, state = self.method.start(points, own)
        points, active, *_ = explicit(self.method, proposal)
        scores = ctx.unscored(len(points))
        return strong(
            Generation(state, points, active, active, scores, count, no, no), points.dtype
        )

    def _enough(self, generation: Generation, forecasts: Array, faith: Array) -> Array:
        """Whether the rest of the generation can do without evaluations."""
        scores, done = generation.scores, generation.active & ~generation.waiting
        sound = scores.valid if scores.violation is None else scores.violation == 0
        least = 0 if isinstance(self.method, CMAES) else 0.25
        share = jnp.maximum(1 - faith, least)
        enough = done.sum() >= jnp.maximum(share * generation.active.sum(), 1)
        reliable = jnp.all(sound | ~done) & jnp.isfinite(forecasts).all() & (generation.age > 0)
        return (enough & reliable) | ~generation.waiting.any()

    def _next(self, old: Generation, forecasts: Array, rng: Stream, ctx: Context) -> Generation:
        method, scores = self.method, old.scores
        own = ctx._replace(step=old.age + 1, gradient=None)
        if isinstance(method, CMAES):
            best = scores.take(best_index(scores, ctx.rule))
            scores = choose(old.waiting.any(), _as_scores(forecasts, best), scores)
        state = method.update(old.state, old.points, scores, own)
        converged = old.converged | as_flag(method.converged(state))
        settled = old.settled | as_flag(method.settled(state, own))
        noise = drawn(lambda rng: method.draw(rng, ctx.domain), rng)
        proposal, state = method.generate(state, noise, own)
        points, active, *_ = explicit(method, proposal)
        scores = ctx.unscored(len(points))
        return Generation(state, points, active, active, scores, own.step, converged, settled)

    def _with(self, generation: Generation, point: Array, ctx: Context) -> Generation:
        """`generation` with `point` as its last candidate, if the method can learn from that."""
        state = generation.state
        if isinstance(self.method, CMAES):
            normals = _normals_toward(state, point, ctx.domain)
            state = state._replace(normals=state.normals.at[-1].set(normals))
            point = state.model.sample(normals, ctx.domain)
        elif not self.method.adopts:
            return generation
        points = generation.points.at[-1].set(ctx.domain.project(point))
        return generation._replace(state=state, points=points)


def _as_scores(forecasts: Array, best: Scores) -> Scores:
    """Scores in the order of `forecasts`, of which the lowest is `best`."""
    rises, dtype = forecasts - forecasts.min(), best.value.dtype
    if jnp.issubdtype(dtype, np.integer):
        rises = ranks(Scores(forecasts), Rule())
    scores = jax.tree.map(lambda field: jnp.broadcast_to(field, forecasts.shape), best)
    return scores._replace(value=best.value + rises.astype(dtype))


def _normals_toward(state: Strategy, point: Array, domain: Domain) -> Array:
    """The normals that would give `point`, cut to a likely length (Hansen 2011)."""
    model = state.model
    normals = (unfold(domain, domain.project(point)) - model.mean) / model.deviation
    if model.factor is not None:
        normals = jnp.linalg.solve(model.factor, normals)
    longest = domain.dim**0.5 + 2 * domain.dim / (domain.dim + 2)
    normals *= jnp.minimum(longest / jnp.linalg.norm(normals), 1)
    return jnp.where(jnp.isfinite(normals).all(), normals, state.normals[-1])
