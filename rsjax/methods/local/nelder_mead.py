"""The Nelder-Mead simplex search."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.folding import fold, unfold
from rsjax.operators.ranking import ranks
from rsjax.protocols import CONTINUOUS, Context, Method, Proposal, Scores
from rsjax.randomness import Stream
from rsjax.spaces.base import Body
from rsjax.spaces.domain import Domain

# What the pending point is: a vertex of a new or shrunken simplex, or one of the four moves.
_VERTEX, _REFLECTED, _EXPANDED, _OUTSIDE, _INSIDE = map(np.int32, range(5))
_CHECKING_STEP = 1e-3  # in widths: the size of the simplex that checks a collapsed one


class Simplex(NamedTuple):
    vertices: Array  # (dim + 1, dim), in free coordinates
    scores: Scores
    phase: Array
    cursor: Array  # the vertex that the pending point would replace
    trial: Array  # the pending point, in free coordinates
    reflected: Array  # the reflection that an expansion or an outside contraction must beat
    reflected_score: Scores
    collapse: Array  # where the simplex last collapsed
    collapse_score: Scores
    stopped: Array


class NelderMead(Method):
    """The simplex search: a local method that only compares values, so it copes with kinks.

    The worst of n + 1 points is reflected through the centre of the others. The move is then
    stretched by 1 + 2/n if it gave a new best, or cut to 3/4 - 1/(2n) if it gave little. If that
    fails too, the simplex shrinks by 1 - 1/n toward its best point. It suits up to about 20 reals.

    The simplex moves in coordinates that fold back at the boundary, so it never flattens against a
    face. Once it has collapsed, to `tolerance` or to equal values, a small new one is built around
    its best point. The search has converged when that collapses to the same place.

    Args:
        step: The first simplex's edges, as a share of each coordinate's width.
        tolerance: The size of a collapsed simplex, in the same units.

    Nelder and Mead (1965), with the coefficients of Gao and Han (2012).
    """

    kinds = CONTINUOUS
    step: float = 0.05
    tolerance: float = 1e-8

    def check(self) -> None:
        self.check_number("step", 0, 1, above=True)
        self.check_number("tolerance", 0)

    @property
    def batch_size(self) -> int:
        return 1

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return rng.uniform(domain.dim)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Simplex]:
        free, size = _with_bodies(unfold, ctx.domain, points[0]), ctx.domain.dim + 1
        return Proposal(points), Simplex(
            vertices=jnp.tile(free, (size, 1)),
            scores=ctx.unscored(size),
            phase=jnp.asarray(_VERTEX),
            cursor=jnp.zeros((), np.int32),
            trial=free,
            reflected=free,
            reflected_score=ctx.worst,
            collapse=free,
            collapse_score=ctx.worst,
            stopped=jnp.array(False),
        )

    def update(self, state: Simplex, points: Array, scores: Scores, ctx: Context) -> Simplex:
        score, better, dim = scores.take(0), ctx.rule.better, ctx.domain.dim
        beaten = better(score, state.scores)
        count, beats_worst = beaten.sum(dtype=np.int32), beaten[state.cursor]
        reflected, expanded = state.phase == _REFLECTED, state.phase == _EXPANDED
        follow_up = jnp.where(count > dim, _EXPANDED, jnp.where(beats_worst, _OUTSIDE, _INSIDE))
        undecided = reflected & ((count > dim) | (count < 2))
        failed = ((state.phase == _INSIDE) & ~beats_worst) | (
            (state.phase == _OUTSIDE) & better(state.reflected_score, score)
        )
        fall_back = expanded & ~better(score, state.reflected_score)

        replaced = (jnp.arange(dim + 1) == state.cursor) & ~undecided & ~failed
        entering = jnp.where(fall_back, state.reflected, state.trial)
        filling = (state.phase == _VERTEX) & (state.cursor < dim)
        first = filling & (state.cursor == 0)
        state = state._replace(
            vertices=jnp.where(replaced[:, None], entering, state.vertices),
            scores=state.reflected_score.where(fall_back, score).where(replaced, state.scores),
            phase=jnp.where(undecided, follow_up, jnp.where(filling, _VERTEX, _REFLECTED)),
            cursor=state.cursor + (filling & (score.valid | ~first)),
            reflected=state.trial,
            reflected_score=score,
        )
        return self._reshaped(state, first, failed, ctx)

    def _reshaped(self, state: Simplex, first: Array, shrink: Array, ctx: Context) -> Simplex:
        """Shrink the simplex, or build one around the first point or a collapse, as needed."""
        domain, rule, index = ctx.domain, ctx.rule, jnp.arange(ctx.domain.dim + 1)
        place = ranks(state.scores, rule)
        leader, last = jnp.argmin(place), jnp.argmax(place).astype(np.int32)
        best, score = state.vertices[leader], state.scores.take(leader)
        # Rounding stops a shrinking simplex some units of the last digit short of a point.
        rounding = (domain.dim + 2) * jnp.finfo(domain.dtype).eps * jnp.abs(best)
        small = jnp.maximum(self.tolerance * domain.width, rounding)
        level = ~rule.better(score, state.scores.take(last))
        tiny = jnp.all(jnp.abs(state.vertices - best) <= small)
        collapsed = (state.phase == _REFLECTED) & (level | tiny)
        # Far beyond a fold the coordinates are degenerate, so a new simplex is built on this side.
        home = _with_bodies(unfold, domain, _with_bodies(fold, domain, best))
        moved = jnp.any(jnp.abs(home - state.collapse) > 10 * small) | ~state.collapse_score.valid
        confirmed = ~(moved & rule.better(score, state.collapse_score))

        step = jnp.where(first, self.step, jnp.minimum(self.step, _CHECKING_STEP)) * domain.width
        inward = jnp.where(home > domain.origin + domain.width / 2, -step, step)
        built = home + jnp.eye(domain.dim + 1, domain.dim, -1, dtype=domain.dtype) * inward
        # The best vertex goes to the front, where it is not evaluated again.
        others = jnp.where((index == leader)[:, None], state.vertices[0], state.vertices)
        shrunk = best + (1 - 1 / _size(domain)) * (others - best) * (index > 0)[:, None]
        again, anew = collapsed | shrink, collapsed | first
        return state._replace(
            vertices=jnp.where(anew, built, jnp.where(shrink, shrunk, state.vertices)),
            scores=score.or_worst(index == 0).where(again, state.scores),
            phase=jnp.where(again, _VERTEX, state.phase),
            cursor=jnp.where(again, 1, jnp.where(state.phase == _REFLECTED, last, state.cursor)),
            collapse=jnp.where(collapsed, home, state.collapse),
            collapse_score=score.where(collapsed, state.collapse_score),
            # While constraints are relaxed the optimum still moves.
            stopped=collapsed & confirmed & (rule.slack == 0),
        )

    def generate(self, state: Simplex, noise: Array, ctx: Context) -> tuple[Proposal, Simplex]:
        domain, size = ctx.domain, _size(ctx.domain)
        worst = state.vertices[state.cursor]
        to_centre = jnp.sum(state.vertices - worst, axis=0) / domain.dim
        cut = 0.75 - 0.5 / size
        reach = jnp.array([0, 2, 2 + 2 / size, 1 + cut, 1 - cut], domain.dtype)[state.phase]
        # Until one is valid, the first vertex is drawn anew.
        lost = (state.phase == _VERTEX) & (state.cursor == 0)
        anywhere = domain.origin + noise * domain.width
        trial = jnp.where(lost, anywhere, worst + jnp.where(reach > 0, reach * to_centre, 0))
        trial = jnp.clip(trial, domain.low - domain.width, domain.high + domain.width)
        point = domain.project(_with_bodies(fold, domain, trial))
        return Proposal(point[None]), state._replace(trial=trial)

    def converged(self, state: Simplex) -> Array:
        return state.stopped


def _with_bodies(change: Callable[[Domain, Array], Array], domain: Domain, point: Array) -> Array:
    """`fold` or `unfold`, which for a ball or a polytope acts along the ray from its centre."""
    changed, one = change(domain, point), jnp.ones((), domain.dtype)
    for block, span in domain.spans():
        if isinstance(block, Body):
            ray = point[span] - block.centre
            height = 1 / block.reach(block.centre, ray)  # 0 at the centre, 1 on the surface
            moved = jnp.maximum(change(Domain((), -one, one, -one, 2 * one), height), 0)
            along = jnp.where(moved == height, point[span], block.centre + ray * moved / height)
            changed = changed.at[span].set(along)
    return changed


def _size(domain: Domain) -> int:
    return max(domain.dim, 2)  # In one dimension the rule would shrink to a point at once.
