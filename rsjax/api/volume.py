"""`volume`: a multiphase Monte Carlo estimate for a convex body."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.api import arguments
from rsjax.api.sampling import MOST_COUNT, SHRINKS, Law, chain_stream, first_points, law_of
from rsjax.engine.compiling import compiled
from rsjax.operators.chords import on_chord
from rsjax.operators.hit_and_run import HitAndRun, Line
from rsjax.operators.supply import apart
from rsjax.operators.walks import Site, is_inside
from rsjax.protocols import CONTINUOUS
from rsjax.randomness import fresh_seed, seed_words
from rsjax.settings import whole_number
from rsjax.spaces.convex import Ball

MOST_DIMENSIONS = 100
_MOST_ROUNDINGS = 30
_ROUND_ENOUGH = 1.5  # the most that another round may still stretch an axis
_ENOUGH_INSIDE = 0.25  # the share of a ball that the body must fill to be measured against it
_BALL_DRAWS = 16  # for each chain
_SEARCH = HitAndRun(SHRINKS)


class Volume(NamedTuple):
    """An estimated volume."""

    value: float
    log_value: float  # natural; finite where `value` would underflow
    relative_error: float  # one standard error, roughly: chains are taken as independent
    phases: int


class Frame(NamedTuple):
    """Coordinates in which the body is round: point = centre + position @ axes."""

    centre: Any
    axes: Any
    inverse: Any

    def position(self, points: Any) -> Any:
        return jnp.matmul(points - self.centre, self.inverse, precision="highest")

    def vector(self, position: Array) -> Array:
        return jnp.matmul(position, self.axes, precision="highest")


def volume(
    space: Any,
    *,
    constraints: Any = None,
    x0: Any = None,
    chains: int = 4096,
    steps: int | None = None,
    args: Any = (),
    seed: Any = None,
    dtype: Any = None,
) -> Volume:
    """The volume of the part of a continuous `space` that meets `constraints`. It must be convex.

    Hit-and-Run chains first find coordinates in which the body is round. Then a ball around its
    centre shrinks in phases that each keep about half of what is left, until the body fills much
    of the ball. The ball's volume, that share and the phases' ratios give the answer.

    Args:
        space: Bounded reals on a linear scale, balls and polytopes: at most 100 coordinates.
        constraints, args, seed, dtype: As for `minimize`; JAX must trace the constraints.
        x0: A point well inside, for a body that uniform points of the space would miss.
        chains: The error falls as their square root.
        steps: Moves in each phase. Default: 40 + 10 * dim.
    """
    with law_of("volume", space, None, constraints, args, dtype) as (layout, law):
        domain, dim = law.domain, law.domain.dim
        logged = any(getattr(block, "log", False) for block in domain.blocks)
        if logged or not domain.kinds <= CONTINUOUS - {"unbounded"}:
            raise ValueError("volume needs bounded reals on a linear scale, balls or polytopes.")
        if dim > MOST_DIMENSIONS:
            raise ValueError(f"volume takes at most {MOST_DIMENSIONS} coordinates; got {dim}.")
        chains = arguments.count_argument(chains, "chains", MOST_COUNT)
        whole_number(chains, "chains", 40 * dim, "volume", "(40 for each coordinate)")
        steps = arguments.count_argument(40 + 10 * dim if steps is None else steps, "steps", 2**30)
        if np.any(domain.width == 0):
            return Volume(0.0, -math.inf, 0.0, 0)
        key = seed_words(fresh_seed() if seed is None else seed)
        points = np.resize(first_points(law, layout, x0, key, chains), (chains, dim))
        return _Estimator(law, key, points, steps).run()


class _Estimator:
    def __init__(self, law: Law, key: Any, points: np.ndarray, steps: int) -> None:
        self.law, self.key, self.points, self.steps = law, key, points, np.uint32(steps)
        self.uses = 0  # each walk and each test of a ball has its own random stream

    def run(self) -> Volume:
        frame, dim = self.round(), self.law.domain.dim
        radius, log_value, variance, phases = math.inf, 0.0, 0.0, 0
        while True:
            phases += 1
            inner = float(np.median(_distances(self.points, frame)))
            kept = self.walk(frame, radius, inner)
            log_value, variance = log_value - math.log(kept.mean()), variance + _variance(kept)
            radius, survivors = inner, self.points[_distances(self.points, frame) <= inner]
            self.points = np.resize(survivors, self.points.shape)
            filled = np.asarray(_filled(self.law, self.points, *self.inputs(frame, radius)), float)
            if filled.mean() >= _ENOUGH_INSIDE:
                break
            if phases > 20 + dim * 10:
                raise ValueError("The set holds no ball around its own mean: it is not convex.")
        # The draws that ended the loop were chosen for being high, so measure with fresh ones.
        filled = np.asarray(_filled(self.law, self.points, *self.inputs(frame, radius)), float)
        log_value += math.log(filled.mean()) + np.linalg.slogdet(frame.axes.astype(float))[1]
        log_value += dim * math.log(radius * math.sqrt(math.pi)) - math.lgamma(dim / 2 + 1)
        with np.errstate(over="ignore"):
            value = float(np.exp(log_value))
        return Volume(value, float(log_value), math.sqrt(variance + _variance(filled)), phases)

    def round(self) -> Frame:
        """Walk until the chains' spread, which shapes the directions, has stopped changing."""
        dtype, dim = self.law.domain.dtype, self.law.domain.dim
        width = self.law.domain.width
        frame = Frame(self.points[0], np.diag(width), np.diag(1 / width))
        for turn in range(_MOST_ROUNDINGS):
            for _ in range(1 + dim // 10):
                self.walk(frame, math.inf, math.inf)
            centre = self.points.mean(axis=0, dtype=float)
            positions = (self.points - centre) @ frame.inverse / math.sqrt(len(self.points))
            _, spreads, turns = np.linalg.svd(positions, full_matrices=False)
            if spreads.min() <= 1e-9 * spreads.max():
                break
            axes = spreads[:, None] * turns @ frame.axes
            frame = Frame(*(x.astype(dtype) for x in (centre, axes, np.linalg.inv(axes))))
            if turn and np.abs(np.log(spreads)).max() < math.log(_ROUND_ENOUGH):
                return frame
        raise ValueError(
            f"The chains could not spread through the set: it has no interior, or is too thin for"
            f" {dtype}, or x0 lies in a corner."
        )

    def walk(self, frame: Frame, radius: float, inner: float) -> np.ndarray:
        """Move the chains within `radius`; each one's share of its time within `inner`."""
        inputs = self.inputs(frame, radius, inner)
        self.points, kept = jax.device_get(_walk(self.law, self.points, self.steps, *inputs))
        return kept.astype(float)

    def inputs(self, frame: Frame, *radii: float) -> tuple[Any, ...]:
        self.uses += 1
        return self.key, np.uint32(self.uses), frame, *np.asarray(radii, self.law.domain.dtype)


def _distances(points: np.ndarray, frame: Frame) -> np.ndarray:
    return np.linalg.norm((points - frame.centre) @ frame.inverse, axis=1)


def _variance(shares: np.ndarray) -> float:
    """Of the logarithm of their mean."""
    return float(shares.var() / len(shares) / shares.mean() ** 2)


@compiled
def _walk(
    law: Law, points: Array, steps: Array, key: Array, use: Array, frame: Frame, *radii: Array
) -> tuple[Array, Array]:
    domain, chains = law.domain, jnp.arange(len(points), dtype=np.uint32)
    radius, inner = radii
    ball = Ball(domain.dim).evolve(radius=radius)
    contains = None if law.feasible is None else functools.partial(law.feasible, domain)

    def draw(step: Array, chain: Array) -> Any:
        rng = chain_stream(key, step, use, chain, domain.dtype)
        return Line(rng.normal(domain.dim), rng.uniform(), None, None, rng.bits(2))

    def move(point: Array, line: Line) -> Array:
        direction, position = frame.vector(line.direction), frame.position(point)
        back, forth = domain.chord(point, direction)
        back = jnp.maximum(back, -ball.reach(position, -line.direction))
        forth = jnp.minimum(forth, ball.reach(position, line.direction))
        at = functools.partial(on_chord, domain, point, direction, back, forth)
        moved = _SEARCH.search(at, line, Site(domain, None, contains), back / (back - forth))
        return moved if contains is None else jnp.where(contains(moved), moved, point)

    def advance(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        lines: Any = apart(lambda: jax.vmap(functools.partial(draw, step))(chains), step)
        moved = jax.vmap(move)(state[0], lines)
        return moved, state[1] + (jnp.linalg.norm(frame.position(moved), axis=1) <= inner)

    start = points, jnp.zeros(len(points), np.int32)
    points, kept = lax.fori_loop(np.uint32(0), steps, advance, start)
    return points, kept.astype(domain.dtype) / steps.astype(domain.dtype)


@compiled
def _filled(law: Law, points: Array, key: Array, use: Array, frame: Frame, radius: Array) -> Array:
    """For each chain, the share of some uniform points of the ball that lie in the body."""
    domain = law.domain

    def share(chain: Array) -> Array:
        rng = chain_stream(key, 0, use, chain, domain.dtype)
        drawn = frame.centre + frame.vector(radius * Ball(domain.dim).sample(rng, _BALL_DRAWS))
        return jax.vmap(lambda x: is_inside(domain, x) & (law.energy(x) == 0))(drawn).mean()

    return jax.vmap(share)(jnp.arange(len(points), dtype=np.uint32))
