"""What a generator of candidates is, and how several share the variables of one point."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.protocols import CONTINUOUS, UnsupportedSpace
from rsjax.randomness import Stream
from rsjax.settings import Settings
from rsjax.spaces.domain import Domain

NUMBERS = CONTINUOUS | {"integer"}
_JOINT_CHANCE = 0.1  # that all stretches move at once, for variables that only help together

Membership = Callable[[Array], Array]


class Site(NamedTuple):
    """Where a generator moves."""

    domain: Domain  # of its own coordinates alone
    memory: Any = None  # from its `start` and `adapt`
    contains: Membership | None = None  # whether a candidate is feasible, if that can be told


class Generator(Settings):
    """Proposes a candidate from the current point. Subclass this to move in your own way.

    Points are encoded: flat floats, with discrete variables as levels 0, 1, ... Annealing and
    sampling follow the Boltzmann law if a move and its reverse are equally likely.
    """

    kinds: ClassVar[frozenset[str]] = NUMBERS
    """The kinds of variable that it can move."""

    symmetric: ClassVar[bool] = True
    """Whether a move and its reverse are equally likely. `rs.sample` refuses any other."""

    @property
    def tests_membership(self) -> bool:
        """Whether it wants `Site.contains`."""
        return False

    def draw(self, rng: Stream, domain: Domain) -> Any:
        """The noise for one move: by default, a standard normal for each coordinate."""
        return rng.normal(domain.dim)

    def __call__(self, point: Array, noise: Any, site: Site) -> Array:
        """The candidate. To stay put, return `point`."""
        raise NotImplementedError

    def start(self, point: Array, domain: Domain) -> Any:
        """The first memory of a generator that learns."""
        return None

    def note(self, noise: Any) -> Any:
        """What `adapt` must know of a move's noise."""
        return None

    def adapt(self, site: Site, note: Any, point: Array, rise: Array, accepted: Array) -> Any:
        """The memory after a move that changed the value by `rise`, with the chain at `point`."""
        return site.memory


class Stretch(NamedTuple):
    """Consecutive coordinates that one generator moves."""

    generator: Generator
    span: slice
    domain: Domain


class Move(NamedTuple):
    noises: list[Any]
    chosen: Array | None  # the stretch that moves, or -1 for all; None if there is only one


class Walk(Settings):
    """Gives each variable to the first generator that can move it, and moves one stretch a step."""

    generators: tuple[Generator, ...]

    def stretches(self, domain: Domain) -> list[Stretch]:
        def owner(placed: tuple[Any, slice]) -> tuple[int, int]:
            kind = placed[0].kind
            for index, generator in enumerate(self.generators):
                if kind in generator.kinds:
                    return index, placed[1].start if kind == "permutation" else 0
            names = " or ".join(type(generator).__name__ for generator in self.generators)
            raise UnsupportedSpace(
                f"{names or 'An empty generator'} cannot move {kind} variables. Pass a tuple of"
                " generators with one that can, or leave generator at its default."
            )

        return [
            Stretch(self.generators[index], *domain.section(group))
            for (index, _), group in itertools.groupby(domain.spans(), owner)
        ]

    def tests_membership(self, domain: Domain) -> bool:
        return any(stretch.generator.tests_membership for stretch in self.stretches(domain))

    def start(self, point: Array, domain: Domain) -> list[Any]:
        return [each.start(point[span], own) for each, span, own in self.stretches(domain)]

    def draw(self, rng: Stream, domain: Domain) -> Move:
        stretches = self.stretches(domain)
        noises = [generator.draw(rng, own) for generator, _, own in stretches]
        if len(stretches) == 1:
            return Move(noises, None)
        ends = np.array([stretch.span.stop for stretch in stretches], np.int32)
        chosen = jnp.sum(rng.integers(domain.dim) >= ends, dtype=np.int32)
        if self.tests_membership(domain):  # A test holds the other stretches still.
            return Move(noises, chosen)
        return Move(noises, jnp.where(rng.bernoulli(_JOINT_CHANCE), -1, chosen))

    def __call__(
        self, point: Array, move: Move, memories: list[Any], domain: Domain, contains: Any = None
    ) -> Array:
        pieces = []
        for index, (generator, span, own) in enumerate(self.stretches(domain)):

            def holds(piece: Array, span: slice = span) -> Array:
                return contains(point.at[span].set(piece))

            site = Site(own, memories[index], None if contains is None else holds)
            piece = generator(point[span], move.noises[index], site).astype(point.dtype)
            if move.chosen is not None:
                piece = jnp.where((move.chosen == index) | (move.chosen < 0), piece, point[span])
            pieces.append(piece)
        return jnp.concatenate(pieces)

    def note(self, move: Move, domain: Domain) -> Move:
        pairs = zip(self.stretches(domain), move.noises, strict=True)
        return Move([stretch.generator.note(noise) for stretch, noise in pairs], move.chosen)

    def adapt(
        self, memories: list[Any], notes: Move, domain: Domain, point: Array, *outcome: Array
    ) -> list[Any]:
        """Each generator learns only from the moves that it made alone."""
        learnt = []
        for index, (generator, span, own) in enumerate(self.stretches(domain)):
            old = memories[index]
            new = generator.adapt(Site(own, old), notes.noises[index], point[span], *outcome)
            learnt.append(new if notes.chosen is None else select(notes.chosen == index, new, old))
        return learnt


def select(condition: Array, new: Any, old: Any) -> Any:
    """The pytree `new` if `condition` holds, else `old`."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


def stream_at(words: Array, step: Any, dtype: Any) -> Stream:
    """Draws for one round of a loop inside a move, from two words of its noise."""
    return Stream(words, step, np.zeros(2, np.uint32), dtype)


def is_inside(domain: Domain, point: Array) -> Array:
    """Whether a point lies in the space itself, whatever the constraints say."""
    inside = jnp.all((domain.low <= point) & (point <= domain.high))
    for block, span in domain.spans():
        if block.kind in ("ball", "polytope"):
            inside &= block.reach(block.centre, point[span] - block.centre) >= 1
    return inside
