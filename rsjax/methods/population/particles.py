"""The interacting-particle algorithm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.chords import along_chord
from rsjax.operators.draws import distinct_others, weighted_indices
from rsjax.operators.meta_control import MetaControl
from rsjax.operators.ranking import best_index, rows
from rsjax.operators.schedules import traced_schedule
from rsjax.protocols import Context, Method, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.settings import Settings
from rsjax.spaces.domain import Domain

_ACCEPTED_SHARE = 0.3  # what the length of local moves is steered toward


class Particles(NamedTuple):
    points: Array
    scores: Scores
    beta: Array  # the inverse temperature; 0 until the values have shown a scale
    first_spread: Array
    reach: Array  # the length of local moves, as a share of the space's width
    accepting: Array  # noise for the next update: one uniform a particle
    resampling: Array  # and one for all


class Noise(NamedTuple):
    directions: Array  # as shares of the width
    partners: list[Array]  # two other particles, and a coordinate
    uniforms: Array  # (5, particles)
    resampling: Array


class InteractingParticles(PopulationMethod):
    """Annealing with a population: Hit-and-Run moves, then Feynman-Kac selection.

    The particles follow the Boltzmann law exp(-f / T), and selection carries them from one
    temperature to the next, so those in poor basins are replaced by copies from better ones.

    Args:
        pop_size: Default: 100.
        temperature: An `rs.operators.MetaControl`, which both heats and cools; a number; or a
            function of the step, such as an Optax schedule.
        selection: "steady" accepts moves by Metropolis' rule, and resamples by
            exp(-(1/T' - 1/T) f). "classic" accepts every move from x to v, and resamples by
            exp(f(x)/T - f(v)/T'); its weights degenerate when T is low.
        local: The share of moves that are confined to a random stretch of the chord. Half of these
            follow a coordinate, and half the line between two other particles. With 0, all moves
            are plain Hit-and-Run, which cannot refine a point.

    The classic algorithm is that of Molvalioglu, Zabinsky and Kohn (2007, 2009), as recalled rather
    than checked against the papers. Our own formulation are the steady selection, the local moves,
    the weights across a change of temperature, and the controller.
    """

    adopts = True
    temperature: MetaControl | float | Callable[[Array], Any] = MetaControl()
    selection: str = "steady"
    local: float = 0.95

    def check(self) -> None:
        super().check()
        if isinstance(self.temperature, type | Settings):
            self.check_type("temperature", MetaControl)
        elif not callable(self.temperature):
            self.check_number("temperature", 0, above=True)
        self.check_option("selection", ("steady", "classic"))
        self.check_number("local", 0, 1)

    def least_size(self) -> tuple[int, str]:
        return 3, "(a particle and two that give its direction)"

    def default_size(self, task: Task) -> int:
        return 100

    def prepare(self, task: Task) -> Method:
        method = super().prepare(task)
        if not callable(self.temperature):
            return method
        return method.evolve(temperature=traced_schedule(self.temperature, task))

    def draw(self, rng: Stream, domain: Domain) -> Noise:
        size = self.batch_size
        return Noise(
            rng.normal((size, domain.dim)),
            [*distinct_others(rng, size, 2), rng.integers(domain.dim, size)],
            rng.uniform((5, size)),
            rng.uniform(),
        )

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Particles]:
        size, zero = len(points), jnp.zeros((), points.dtype)
        spread = jnp.sum(jnp.var(points / ctx.domain.unit - points[0] / ctx.domain.unit, axis=0))
        spread = jnp.where(spread > 0, spread, 1)
        halves = jnp.full(size, 0.5, points.dtype)
        state = Particles(points, ctx.unscored(size), zero, spread, zero + 1, halves, halves[0])
        return Proposal(points), state

    def update(self, state: Particles, points: Array, scores: Scores, ctx: Context) -> Particles:
        rise = ctx.rule.rise(scores, state.scores, points.dtype)
        height = jnp.where(jnp.isfinite(rise), state.beta * rise, rise)
        if self.selection == "steady":
            moved, log_weights = height < -jnp.log(state.accepting), jnp.zeros_like(height)
        else:
            moved, log_weights = rise < jnp.inf, jnp.where(jnp.isfinite(height), -height, 0)
        points = jnp.where(moved[:, None], points, state.points)
        scores = scores.where(moved, state.scores)

        gaps = ctx.rule.rise(scores, scores.take(best_index(scores, ctx.rule)), points.dtype)
        # An infeasible particle weighs as much as the worst feasible one, and goes on improving.
        gaps = jnp.minimum(gaps, jnp.max(jnp.where(gaps < jnp.inf, gaps, 0)))
        usable = scores.valid | ~scores.valid.any()
        beta = self._next_beta(state, points, gaps, usable, ctx)
        log_weights = jnp.where(usable, log_weights - _heights(beta - state.beta, gaps), -jnp.inf)
        size = len(points)
        evenly = (jnp.arange(size, dtype=points.dtype) + state.resampling) / size
        chosen = weighted_indices(jnp.exp(log_weights - log_weights.max()), evenly)

        reach = state.reach * jnp.exp(jnp.mean(moved, dtype=points.dtype) - _ACCEPTED_SHARE)
        reach = jnp.clip(reach, jnp.finfo(reach.dtype).eps ** 2, 1)
        return state._replace(
            points=rows(points, chosen), scores=scores.take(chosen), beta=beta, reach=reach
        )

    def _next_beta(
        self, state: Particles, points: Array, gaps: Array, usable: Array, ctx: Context
    ) -> Array:
        control, limits = self.temperature, jnp.finfo(points.dtype)
        if not isinstance(control, MetaControl):
            temperature = control(ctx.step.astype(np.int32) - 1) if callable(control) else control
            return 1 / jnp.clip(jnp.asarray(temperature, points.dtype), 4 * limits.tiny)
        snapped = ctx.domain.snap(points)
        positions = (snapped - snapped[0]) / (ctx.domain.unit * jnp.sqrt(state.first_spread))
        change = control.change(_heights(state.beta, gaps), positions, usable, ctx.progress)
        first = jnp.mean(gaps / len(gaps)) * len(gaps) if control.start is None else control.start
        beta = jnp.where(
            state.beta > 0, state.beta * (1 + change), jnp.where(first > 0, 1 / first, 0)
        )
        return jnp.minimum(beta, limits.max / 4)

    def generate(self, state: Particles, noise: Noise, ctx: Context) -> tuple[Proposal, Particles]:
        domain, points = ctx.domain, state.points
        kind, scale, along, placing, accepting = noise.uniforms
        one, other, coordinate = noise.partners
        plain, on_axis = kind >= self.local, kind < self.local / 2

        anywhere = noise.directions * domain.width / domain.dim**0.5
        axis = jnp.where(coordinate[:, None] == jnp.arange(domain.dim), domain.width, 0)
        between = rows(points, one) - rows(points, other) + 0.05 * state.reach * anywhere
        directions = jnp.where(plain[:, None], anywhere, jnp.where(on_axis[:, None], axis, between))

        whole = 8.0 if "unbounded" in domain.kinds else jnp.finfo(points.dtype).max
        length = jnp.where(on_axis, 2 * state.reach**scale, 6 * scale / domain.dim**0.5)
        moved = along_chord(
            domain, points, directions, along, (jnp.where(plain, whole, length), placing)
        )
        return Proposal(moved), state._replace(accepting=accepting, resampling=noise.resampling)


def _heights(beta: Array, gaps: Array) -> Array:
    """`beta * gaps`, held where its exponential would be 0 or infinite anyway."""
    return jnp.clip(beta * gaps, -1e6, 1e6)
