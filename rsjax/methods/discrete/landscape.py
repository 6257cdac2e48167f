"""A discrete space with its moves, as a search sees it: with or without their costs."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.clauses import Clauses
from rsjax.operators.kernels import get
from rsjax.operators.neighbourhoods import Flips, Neighbourhood
from rsjax.protocols import Context, Scores, worst_value

_GOLDEN = np.uint32(0x9E3779B1)


class Walker(NamedTuple):
    x: Array
    memory: Any  # what makes the costs at x cheap
    scores: Scores  # with move costs, a running sum that only steers
    agenda: Any = None  # on a tour, the cities that are worth another look


class Landscape:
    """Numbers the moves of all parts of a space. The engine evaluates where they lead.

    A feature is a place with its content. Features are numbered for tables of `slots` entries.
    """

    priced = False

    def __init__(self, neighbourhoods: tuple[Neighbourhood, ...], ctx: Context) -> None:
        self.ctx, self.domain, self.worst = ctx, ctx.domain, ctx.worst
        pairs = itertools.product(self.domain.parts(), neighbourhoods)
        self._pieces = [
            (part, moves, size)
            for part, moves in pairs
            if part.domain.kinds <= moves.kinds and (size := moves.size(part.domain))
        ]
        self.size = max(sum(size for *_, size in self._pieces), 1)
        self.changes_only_ends = all(moves.changes_only_ends for moves in neighbourhoods)
        self._number_features(self.domain.dim, max(map(_levels, self.domain.blocks)))

    def enter(self, point: Array, scores: Scores) -> Walker:
        return Walker(self.domain.snap(point).astype(np.int32), None, scores)

    def point(self, x: Array) -> Array:
        return x.astype(self.domain.dtype)

    def move(self, walker: Walker, index: Array) -> tuple[Any, Array]:
        """The move with this number, and whether it can be made."""
        return index, self._ask(walker, index, False, lambda *_, valid, **__: valid)

    def apply(self, walker: Walker, move: Any) -> Walker:
        def moved(moves: Neighbourhood, x: Array, own: Any, span: slice, **_: Any) -> Array:
            # Not `.at[span].set`: JAX 0.10 would write in place what it has yet to read.
            pieces = walker.x[: span.start], moves.apply(x, *own), walker.x[span.stop :]
            return jnp.concatenate(pieces)

        return walker._replace(x=self._ask(walker, move, walker.x, moved))

    def ends(self, walker: Walker, move: Any) -> list[tuple[Array, Array]]:
        """The first and the last place that a move changes, each with its new content."""

        def placed(moves: Neighbourhood, x: Array, own: Any, span: slice, **_: Any) -> Any:
            ends = [(place + span.start, new) for place, new in moves.ends(x, *own)]
            return [ends[0], ends[-1]]

        return self._ask(walker, move, [(np.int32(0), np.int32(0))] * 2, placed)

    def added(self, walker: Walker, move: Any) -> list[Array]:
        """The features that a move is known by."""
        return [self.feature(*end) for end in self.ends(walker, move)]

    def dropped(self, walker: Walker, move: Any) -> list[Array]:
        return [self.feature(place, get(walker.x, place)) for place, _ in self.ends(walker, move)]

    def present(self, x: Array) -> Array:
        return self.feature(jnp.arange(len(x), dtype=np.int32), x)

    def penalty_change(self, walker: Walker, move: Any, penalties: Array) -> Array:
        """What a move adds to the sum of the present features' penalties."""
        after = self.present(self.apply(walker, move).x)
        return jnp.sum(get(penalties, after) - get(penalties, self.present(walker.x)))

    def feature(self, first: Array, second: Array) -> Array:
        if self._levels is not None:
            return first * self._levels + second
        word = scrambled(scrambled(first) + second.astype(np.uint32))
        return (word & np.uint32(self.slots - 1)).astype(np.int32)

    def _number_features(self, places: int, levels: float) -> None:
        """Where there are too many, some share a number."""
        room = 1 << min(256 * places, 2**20).bit_length()
        self._levels = int(levels) if places * levels <= max(room, 2 * places) else None
        self.slots = room if self._levels is None else places * self._levels

    def _ask(self, walker: Walker, index: Array, answer: Any, question: Any) -> Any:
        """The answer from the neighbourhood that a move belongs to."""
        first = 0
        for part, moves, size in self._pieces:
            x = walker.x[part.span]
            own, valid = moves.move(x, jnp.clip(index - first, 0, size - 1), part.domain)
            found = question(moves, x, own, span=part.span, valid=valid)
            answer = jax.tree.map(lambda a, b, i=first: jnp.where(index >= i, a, b), found, answer)
            first += size
        return jax.tree.map(jnp.asarray, answer)


class Priced(Landscape):
    """A landscape whose problem gives the cost of each move."""

    priced = True

    def __init__(self, ctx: Context) -> None:
        self.costs = ctx.structure
        self.moves = self.costs.neighbourhood
        super().__init__((self.moves,), ctx)
        x = jax.ShapeDtypeStruct((self.domain.dim,), np.int32)
        memory, change = jax.eval_shape(self._sample_change, x)
        if change.shape or change.dtype.kind not in "if":
            raise TypeError(f"{type(self.costs).__name__}.change must give one signed number.")
        self.worst = Scores(worst_value(jnp.promote_types(change.dtype, np.int32)))
        self.drifts = any(leaf.dtype.kind == "f" for leaf in jax.tree.leaves(memory))
        # In units of a move cost's time, as far as sizes can tell it.
        self.copy_work = 1 + sum(leaf.size for leaf in jax.tree.leaves((x, memory))) // 64
        self.move_work = 4 if isinstance(self.costs, Clauses) else 4 * self.copy_work
        data = max((leaf.size for leaf in jax.tree.leaves(self.costs)), default=0)
        self.evaluation_work = data // 32

    def enter(self, point: Array, scores: Scores) -> Walker:
        x = super().enter(point, scores).x
        return Walker(x, self.costs.remember(x), self.height(scores))

    def height(self, scores: Scores) -> Scores:
        """Where a running sum starts."""
        return Scores(jnp.where(scores.valid, scores.value, 0).astype(self.worst.value.dtype))

    def move(self, walker: Walker, index: Array) -> tuple[Any, Array]:
        move, valid = self.moves.move(walker.x, index, self.domain)
        return move, jnp.asarray(valid) & bool(self._pieces)

    def change(self, walker: Walker, move: Any) -> Array:
        return self.costs.change(walker.x, walker.memory, *move)

    def after(self, walker: Walker, move: Any) -> Scores:
        """The scores that a move leads to."""
        return Scores(walker.scores.value + self.change(walker, move))

    def apply(self, walker: Walker, move: Any) -> Walker:
        apply = self.moves.apply_in_place if isinstance(self.moves, Flips) else self.moves.apply
        memory = self.costs.update(walker.x, walker.memory, *move)
        return walker._replace(x=apply(walker.x, *move), memory=memory)

    def ends(self, walker: Walker, move: Any) -> list[tuple[Array, Array]]:
        return self.moves.ends(walker.x, *move)

    def penalty_change(self, walker: Walker, move: Any, penalties: Array) -> Array:
        if not self.changes_only_ends:
            return super().penalty_change(walker, move, penalties)
        pairs = zip(self.added(walker, move), self.dropped(walker, move), strict=True)
        return jnp.asarray(sum(get(penalties, new) - get(penalties, old) for new, old in pairs))

    def _sample_change(self, x: Array) -> Any:
        memory = self.costs.remember(x)
        move, _ = self.moves.move(x, jnp.zeros((), np.int32), self.domain)
        return memory, self.costs.change(x, memory, *move)


def scrambled(number: Array) -> Array:
    """A word that depends on every bit of a 32-bit number."""
    word = (number.astype(np.uint32) + np.uint32(1)) * _GOLDEN
    word = (word ^ (word >> 15)) * _GOLDEN
    return word ^ (word >> 16)


def _levels(block: Any) -> float:
    if block.kind == "integer":
        return np.inf
    return block.size if block.kind == "permutation" else block.top + 1
