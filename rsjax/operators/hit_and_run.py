"""The Hit-and-Run family of generators. All are symmetric."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.operators.chords import chord_ends, on_chord
from rsjax.operators.walks import NUMBERS, Generator, Site, is_inside, stream_at
from rsjax.protocols import LETTERS, VECTORS
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_OPEN_WINDOW = 8.0  # how much of an endless chord is used, in widths of the starting region


class Line(NamedTuple):
    direction: Array
    along: Array  # a uniform for the place on the line
    jitter: Array | None  # spreads each level over the interval that rounds to it
    placing: Array | None  # a uniform for where the window lies on an endless chord
    words: Array | None  # for further tries


class _OnLine(Generator):
    """Draws on a line through the point, again and again if the draw is infeasible."""

    tries: int = 1

    def check(self) -> None:
        self.check_count("tries")

    @property
    def tests_membership(self) -> bool:
        return self.tries > 1

    def direction(self, rng: Stream, domain: Domain) -> Array:
        raise NotImplementedError

    def draw(self, rng: Stream, domain: Domain) -> Line:
        return Line(
            self.direction(rng, domain),
            rng.uniform(),
            _jitter(rng, domain),
            rng.uniform() if "unbounded" in domain.kinds else None,
            rng.bits(2) if self.tests_membership else None,
        )

    def search(
        self, at: Callable[[Array], Array], line: Line, site: Site, home: Array | None = None
    ) -> Array:
        """The first feasible `at(uniform)`, or the last tried. Misses close in on `home`."""
        contains, words, dtype = site.contains, line.words, line.along.dtype
        if contains is None or words is None:
            return at(line.along)

        def again(state: tuple[Array, ...]) -> tuple[Array, ...]:
            tried, _, share, low, high = state
            if home is not None:
                low, high = (
                    jnp.where(share < home, share, low),
                    jnp.where(share < home, high, share),
                )
            share = low + (high - low) * stream_at(words, tried, dtype).uniform()
            return tried + 1, contains(at(share)), share, low, high

        zero = jnp.zeros((), dtype)
        first: Any = np.int32(1), contains(at(line.along)), line.along, zero, zero + 1
        return at(lax.while_loop(lambda s: (s[0] < self.tries) & ~s[1], again, first)[2])


class HitAndRun(_OnLine):
    """A uniform point on the whole chord through the current one, in a random direction.

    Directions are uniform once the space is scaled to be round: a box to a cube, a polytope by its
    inner ellipsoid. An unbounded variable has no chord, so a random window on the line is used.

    Args:
        tries: For a set given by constraints: draw on the chord up to this often, until the
            point is feasible. The tests are not counted as evaluations. They need constraints that
            JAX traces, and no `batch_args`; otherwise there is one try.
        shrink: After each miss, cut the chord there (Neal 2003). On a convex set the law is the
            same and needs far fewer tries. On another, gaps are crossed less often.

    Smith (1984).
    """

    shrink: bool = False

    def direction(self, rng: Stream, domain: Domain) -> Array:
        normal = _normals(rng, domain.dim)
        direction = normal * domain.width
        for block, span in domain.spans():
            if block.kind == "polytope":
                direction = direction.at[span].set(2 * normal[span] @ vars(block)["_axes"])
        return direction / domain.dim**0.5

    def __call__(self, point: Array, noise: Line, site: Site) -> Array:
        domain, window = site.domain, None
        origin = point if noise.jitter is None else point + noise.jitter
        if noise.placing is not None:
            window = jnp.asarray(_OPEN_WINDOW, point.dtype), noise.placing
        back, forth = chord_ends(domain, origin, noise.direction, window)

        def at(share: Array) -> Array:
            return domain.snap(on_chord(domain, origin, noise.direction, back, forth, share))

        return self.search(at, noise, site, back / (back - forth) if self.shrink else None)


class CoordinateWalk(HitAndRun):
    """Hit-and-Run along one random coordinate: that coordinate is drawn afresh."""

    kinds = VECTORS

    def direction(self, rng: Stream, domain: Domain) -> Array:
        return jnp.where(rng.integers(domain.dim) == jnp.arange(domain.dim), domain.width, 0)


class PatternHitAndRun(_OnLine):
    """For integers and reals together: a uniform point among x + j s, for whole numbers j.

    Args:
        tries: As for `HitAndRun`.
        pattern: "sphere" makes the step s a uniform direction times a uniform length; "box" draws
            each coordinate of s on its own, and suits only a few dimensions.
        scale: The longest step, as a share of each coordinate's width. For an integer, at least 1.

    The idea is from Mete, Shen, Zabinsky, Kiatsupaibul and Smith (2011); this construction is ours.
    """

    kinds = NUMBERS - {"unbounded"} | LETTERS
    pattern: str = "sphere"
    scale: float = 1.0

    def check(self) -> None:
        super().check()
        self.check_option("pattern", ("sphere", "box"))
        self.check_number("scale", 0, above=True)

    def direction(self, rng: Stream, domain: Domain) -> Array:
        if self.pattern == "box":
            shares = 2 * rng.uniform(domain.dim) - 1
        else:
            shares = _unit_vector(rng, domain.dim) * rng.uniform()
        longest = self.scale * domain.width
        whole = jnp.round(shares * jnp.maximum(longest, 1))
        return jnp.where(
            domain.discrete & (domain.width > 1), whole, shares * longest * ~domain.discrete
        )

    def __call__(self, point: Array, noise: Line, site: Site) -> Array:
        domain = site.domain
        back, forth = domain.chord(point, noise.direction)
        first, last = jnp.ceil(back), jnp.floor(forth)

        def at(share: Array) -> Array:
            count = jnp.minimum(first + jnp.floor(share * (last - first + 1)), last)
            moved = point + jnp.where(jnp.isfinite(count), count, 0) * noise.direction
            return jnp.clip(moved, domain.low, domain.high)

        return self.search(at, noise, site)


class DiscreteHitAndRun(Generator):
    """For any subset of an integer box: a uniform feasible visit of two random walks.

    Both walks leave the current point by unit steps and end at the edge of the box. They may pass
    through infeasible points, so isolated ones are reached. A move costs about as many steps as
    the square of the narrowest side; `PatternHitAndRun` is far cheaper on wide ranges.

    Args:
        max_length: Stay put if the two walks together are longer than this.

    After Baumert, Ghate, Kiatsupaibul, Shen, Smith and Zabinsky (2009), as recalled rather than
    checked against the paper.
    """

    kinds = LETTERS | {"integer"}
    max_length: int = 10_000

    def check(self) -> None:
        self.check_count("max_length")

    @property
    def tests_membership(self) -> bool:
        return True

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return rng.bits(2)

    def __call__(self, point: Array, noise: Array, site: Site) -> Array:
        domain = site.domain
        # A fixed coordinate would end every walk that picks it, and only shorten them.
        free = domain.width > 1

        def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
            steps, ended, here, listed, kept = state
            rng = stream_at(noise, steps, point.dtype)
            axis = (rng.integers(domain.dim) == jnp.arange(domain.dim)) & free
            there = here + axis * (2 * rng.integers(2) - 1).astype(point.dtype)
            left = ~is_inside(domain, there) | ~free.any()
            counts = ~left & axis.any()
            if site.contains is not None:
                counts &= site.contains(there)
            listed += counts
            kept = jnp.where(counts & (rng.integers(listed) == 0), there, kept)  # a reservoir
            return steps + 1, ended + left, jnp.where(left, point, there), listed, kept

        def walking(state: tuple[Array, ...]) -> Array:
            return (state[1] < 2) & (state[0] < self.max_length + 2)

        first: Any = np.int32(0), np.int32(0), point, np.int32(1), point
        _, ended, _, _, kept = lax.while_loop(walking, advance, first)
        return jnp.where(ended == 2, kept, point)


class _Stepping(Generator):
    """Adds a random step of at most `scale` to the point."""

    scale: float = 1.0

    def check(self) -> None:
        self.check_number("scale", 0, above=True)

    def length(self, rng: Stream, dim: int) -> Array:
        raise NotImplementedError

    def draw(self, rng: Stream, domain: Domain) -> Array:
        length = self.scale * self.length(rng, domain.dim)
        step, jitter = length * _unit_vector(rng, domain.dim) * domain.width, _jitter(rng, domain)
        return step if jitter is None else step + jitter


class Reflection(_Stepping):
    """Travels in a random direction and bounces off the walls of a box, so corners do not jam it.

    The length is uniform up to `scale` diameters, with the box scaled to a cube. The idea is from
    Romeijn, Zabinsky, Graesser and Neogi (1999); this form for boxes is ours.
    """

    kinds = frozenset({"real", "integer"})

    def length(self, rng: Stream, dim: int) -> Array:
        return rng.uniform() * dim**0.5

    def __call__(self, point: Array, noise: Array, site: Site) -> Array:
        domain = site.domain
        folded = jnp.mod(point + noise - domain.low, 2 * domain.unit)
        moved = domain.low + domain.unit - jnp.abs(folded - domain.unit)
        return domain.snap(jnp.clip(moved, domain.low, domain.high))


class BallWalk(_Stepping):
    """A uniform point of a ball around the current one; it stays put if that is outside.

    `scale` is the radius, as a share of each coordinate's width.
    """

    scale: float = 0.1

    def length(self, rng: Stream, dim: int) -> Array:
        return rng.uniform() ** (1 / dim)

    def __call__(self, point: Array, noise: Array, site: Site) -> Array:
        moved = point + noise
        return jnp.where(is_inside(site.domain, moved), site.domain.snap(moved), point)


def _normals(rng: Stream, count: int) -> Array:
    """`count` normals, in rows of lengths that XLA vectorises: others are ten times slower."""
    sizes = [count - count % 16, *(count & bit for bit in (8, 4, 2, 1))]
    return jnp.concatenate([rng.normal(size) for size in sizes if size])


def _unit_vector(rng: Stream, dim: int) -> Array:
    normal = _normals(rng, dim)
    return normal / jnp.linalg.norm(normal)


def _jitter(rng: Stream, domain: Domain) -> Array | None:
    if not domain.discrete.any():
        return None
    return jnp.where(domain.discrete, rng.uniform(domain.dim) - 0.5, 0)
