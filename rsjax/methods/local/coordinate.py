"""A global line search along each coordinate in turn."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.methods.stepping.single import first_proposal
from rsjax.operators.branching import choose
from rsjax.operators.ranking import leader, ranks, rows
from rsjax.protocols import BOXES, LETTERS, Context, Method, Proposal, Rule, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_BATCH = 8


class Sweep(NamedTuple):
    point: Array
    score: Scores
    base: Scores  # where this line began
    places: Array  # the coordinate's values that were tried, ascending; then infinite
    rises: Array  # over `base`
    round: Array  # on this line
    lines: Array  # finished
    idle: Array  # lines in a row that gained nothing


class CoordinateSearch(Method):
    """Searches the whole range of one coordinate at a time, with the others held.

    If the objective is a sum of terms in one variable each, one sweep finds its global minimum,
    however many wells there are. Where variables interact it is slow. Each round splits the
    intervals where the least curvature would hide a record, and tries the vertex of any parabola
    that promises one. It converges after a sweep that gains nothing. With infinite bounds, a line
    reaches one starting width each way.

    Args:
        line_evals: Evaluations on each line, rounded up to whole batches of 8.
        sweeps: The most passes over all coordinates.

    A batched form of our own of STEP (Langerman, Seront and Bersini 1994) with parabolic steps
    (Baudis and Posik 2015).
    """

    kinds = BOXES | LETTERS | {"integer"}
    line_evals: int = 96
    sweeps: int | None = None

    def check(self) -> None:
        self.check_count("line_evals", 2 * _BATCH)
        if self.sweeps is not None:
            self.check_count("sweeps")

    def prepare(self, task: Task) -> Method:
        return self.evolve(_size=max(_BATCH, task.n_guesses))

    @property
    def batch_size(self) -> int:
        return vars(self)["_size"]

    @property
    def _rounds(self) -> int:
        return -(-self.line_evals // self.batch_size)

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array, Array]:
        return rng.uniform(self.batch_size), domain.sample(rng, 1)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Sweep]:
        empty = jnp.full(self._rounds * self.batch_size + 1, np.inf, points.dtype)
        zero = jnp.zeros((), np.int32)
        state = Sweep(points[0], ctx.worst, ctx.worst, empty, empty, zero, zero, zero)
        return first_proposal(points, ctx), state

    def update(self, state: Sweep, points: Array, scores: Scores, ctx: Context) -> Sweep:
        dim, size, begun = ctx.domain.dim, self.batch_size, state.base.valid
        trial, score = leader(points, scores, ctx.rule)
        improved = ctx.rule.better(score, state.score)
        point, best = choose(improved, (trial, score), (state.point, state.score))
        tried, column = state.lines % dim, points.T
        places = rows(column, tried)
        places = jnp.where(places == rows(state.point, tried), np.inf, places)  # padding
        rises = jnp.where(scores.valid, ctx.rule.rise(scores, state.base, points.dtype), np.inf)
        merged = _merging(state.places[:-size], places)
        places = rows(jnp.concatenate([state.places[:-size], places]), merged)
        rises = rows(jnp.concatenate([state.rises[:-size], rises]), merged)
        ended = begun & (state.round + 1 >= self._rounds)
        lines = state.lines + ended
        gained = ctx.rule.better(best, state.base) | (ctx.rule.slack > 0)
        idle = jnp.where(gained, 0, state.idle + ended)
        going = Sweep(point, best, state.base, places, rises, state.round + 1, lines, idle)
        alone = jnp.where(jnp.arange(len(places)) == 0, rows(point, lines % dim), np.inf)
        fresh = going._replace(
            base=best, places=alone, rises=jnp.zeros_like(rises), round=0 * lines
        )
        return choose(ended | ~begun, fresh, going)

    def generate(
        self, state: Sweep, noise: tuple[Array, Array], ctx: Context
    ) -> tuple[Proposal, Sweep]:
        domain, size, (jitter, anywhere) = ctx.domain, self.batch_size, noise
        along = jnp.arange(domain.dim) == state.lines % domain.dim
        low = jnp.maximum(domain.low, state.point - domain.width)
        high = jnp.minimum(domain.high, state.point + domain.width)
        # The first round has both ends, and a point in each stratum between them.
        share = jnp.clip((jnp.arange(size) - 1 + jitter) / (size - 2), 0, 1)[:, None]
        discrete = jnp.any(along & domain.discrete)
        places, open_ = _splits(state.places, state.rises, discrete, size)
        opening = state.round == 0
        places = jnp.where(opening, low * (1 - share) + high * share, places[:, None])
        moved = along & (opening | open_[:, None])
        points = domain.snap(domain.project(jnp.where(moved, places, state.point)))
        active = jnp.any(points != state.point, axis=1)
        valid = state.score.valid
        first = jnp.arange(size) == 0
        return Proposal(jnp.where(valid, points, anywhere), jnp.where(valid, active, first)), state

    def converged(self, state: Sweep) -> Array:
        dim = len(state.point)
        over = state.idle >= dim
        return over if self.sweeps is None else over | (state.lines >= self.sweeps * dim)

    def settled(self, state: Sweep, ctx: Context) -> Array:
        """Whether a whole sweep has left it behind another part."""
        swept = (state.lines > 0) & (state.lines % ctx.domain.dim == 0) & (state.round == 0)
        return swept & ctx.rule.better(ctx.best, state.score)


def _splits(places: Array, rises: Array, discrete: Array, count: int) -> tuple[Array, Array]:
    """A new place in each of the `count` most promising intervals, and which of them exist."""
    known = jnp.isfinite(places) & jnp.isfinite(rises)
    lowest, highest = (extreme(jnp.where(known, rises, 0)) for extreme in (jnp.min, jnp.max))
    spread = jnp.where(highest > lowest, highest - lowest, 1)
    height = (jnp.clip(rises, lowest, highest) - lowest) / spread
    width = jnp.diff(places)
    gap = width / jnp.max(jnp.where(jnp.isfinite(width), width, 0))
    slope = jnp.diff(height) / gap

    # The parabola through each point and its neighbours, where that point is lowest of the three.
    bend = jnp.diff(slope) / (gap[:-1] + gap[1:])
    shift = -0.5 * (slope[:-1] / bend + gap[:-1])
    depth = height[1:-1] - bend * shift**2
    promising = (slope[:-1] < 0) & (slope[1:] > 0) & (depth < 0) & jnp.isfinite(gap[1:])
    to_right = jnp.pad(jnp.where(promising & (shift > 0), shift, 0), (1, 0))
    to_left = jnp.pad(jnp.where(promising & (shift < 0), shift, 0), (0, 1))
    share = jnp.where(to_right > 0, to_right / gap, jnp.where(to_left < 0, 1 + to_left / gap, 0.5))
    vertex, middle = places[:-1] + share * width, places[:-1] + 0.5 * width

    def inside(place: Array) -> Array:
        place = jnp.where(discrete, jnp.round(place), place)
        return (places[:-1] < place) & (place < places[1:]) & jnp.isfinite(width)

    aimed = (share != 0.5) & inside(vertex)
    # A record must be lower by a margin, or the search would never leave the best well.
    margin = 1e-6 * jnp.min(jnp.where(known & (height > 0), jnp.maximum(height, 1e-6), 1))
    root = jnp.sqrt(height + margin)
    lowest_here = jnp.arange(len(places)) == jnp.argmin(jnp.where(known, rises, np.inf))
    urgent = aimed | lowest_here[:-1] | lowest_here[1:]
    difficulty = jnp.where(urgent, 0, (root[:-1] + root[1:]) / gap)
    # XLA has a quick `top_k` for float32 alone.
    ease = jnp.where(aimed | inside(middle), -difficulty, -np.inf).astype(np.float32)
    ease, index = lax.top_k(ease, count)
    return rows(jnp.where(aimed, vertex, middle), index), ease > -np.inf


def _merging(ascending: Array, few: Array) -> Array:
    """The indices that sort the two vectors joined, at a fraction of the cost of a sort."""
    slots = jnp.sum(ascending[:, None] <= few, axis=0) + ranks(Scores(few), Rule())
    slot = jnp.arange(len(ascending) + len(few))
    landed = jnp.sum((slots[:, None] == slot) * slot[len(ascending) :, None], axis=0)
    return jnp.where(landed > 0, landed, slot - jnp.sum(slots[:, None] < slot, axis=0))
