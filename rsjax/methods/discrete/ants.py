"""Ant colony optimization."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.methods.discrete.descent import LocalSearch
from rsjax.methods.discrete.walking import DISCRETE
from rsjax.operators.branching import choose
from rsjax.operators.distances import Distances
from rsjax.operators.ranking import best_index, mean_ranks
from rsjax.protocols import (
    Context,
    Method,
    PopulationMethod,
    Proposal,
    Scores,
    Task,
    moves_per_evaluation,
)
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain, Part

_MOST_ITEMS = 2048
_BLOCK = 32
_BINS = 32  # trails of one integer
_BEST_EVERY = 5  # generations between the deposits of the best point
_REBUILD_CHANCE = 0.05  # that an ant repeats the best point once the trails have converged
_PATIENCE = 250  # generations without improvement before MAX-MIN's trails are reset
_DESCENT_WORK = 2**22  # for a whole generation


class Colony(NamedTuple):
    trails: list[Array]  # for each part of the space; 1 at the start
    point: Array  # the best since then
    best: Scores
    idle: Array


class AntColony(PopulationMethod):
    """Ants build points choice by choice, and good points lay trails that draw later ants.

    A choice is taken in proportion to trail ** alpha. On a `TSP` it is the next city, and is also
    weighted by distance ** -beta. Otherwise it is the item at a place, or a variable's value.

    Args:
        pop_size: The ants. Default: 25.
        variant: In "max-min" only the best ant lays a trail, and trails stay between limits and are
            reset after a long stall. In "ant-system" every ant does, by 1 / length on a tour and
            otherwise by rank.
        evaporation: The share of each trail that a generation replaces.
        local: A `LocalSearch` that improves each ant. It needs a problem with move costs.

    After Dorigo and Stutzle (2004), with trails scaled to at most 1.
    """

    kinds = DISCRETE
    variant: str = "max-min"
    alpha: float = 1.0
    beta: float = 2.0
    evaporation: float = 0.1
    local: LocalSearch | None = None

    def check(self) -> None:
        super().check()
        self.check_option("variant", ("max-min", "ant-system"))
        self.check_number("alpha", 0, 20)
        self.check_number("beta", 0, 20)
        self.check_number("evaporation", 0, 1, above=True)
        if self.local is not None:
            self.check_type("local", LocalSearch)

    def default_size(self, task: Task) -> int:
        return 25

    def prepare(self, task: Task) -> Method:
        if any(b.kind == "permutation" and b.size > _MOST_ITEMS for b in task.domain.blocks):
            raise ValueError(f"AntColony takes permutations of at most {_MOST_ITEMS:,} items.")
        local = self.local and self.local.prepare(task._replace(n_guesses=0))
        if local and not local.uses_structure:
            raise ValueError(
                "AntColony's local search needs a problem that gives the costs of its moves."
                " On any other, use Memetic(AntColony(), LocalSearch())."
            )
        on_tour = isinstance(task.structure, Distances)
        return super().prepare(task).evolve(local=local, _on_tour=on_tour)

    @property
    def uses_structure(self) -> bool:
        return self.local is not None or vars(self)["_on_tour"]

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array, Array]:
        return rng.uniform((2, self.batch_size, domain.dim)), rng.bits((self.batch_size, 2))

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Colony]:
        shapes = [(part.domain.dim, _options(part)) for part in ctx.domain.parts()]
        trails = [jnp.ones(shape, points.dtype) for shape in shapes]
        return Proposal(points), Colony(trails, points[0], ctx.worst, jnp.zeros((), np.int32))

    def update(self, state: Colony, points: Array, scores: Scores, ctx: Context) -> Colony:
        at = best_index(scores, ctx.rule)
        improved = ctx.rule.better(scores.take(at), state.best)
        point, best = choose(improved, (points[at], scores.take(at)), (state.point, state.best))
        idle = jnp.where(improved, 0, state.idle + 1)
        reset = (idle >= _PATIENCE) & (self.variant == "max-min")
        if self.variant == "max-min":
            points = jnp.where(ctx.step % _BEST_EVERY == 0, point, points[at])[None]
            shares = scores.valid.any().astype(points.dtype)[None]
        else:
            shares = self._shares(scores, ctx)
        trails = []
        for part, trail in zip(ctx.domain.parts(), state.trails, strict=True):
            laid = self._laid(part, points[:, part.span], shares, ctx)
            trail += self.evaporation * (laid - trail)
            least = _least_trail(part) if self.variant == "max-min" else 1e-20
            trails.append(jnp.where(reset, 1, jnp.maximum(trail, least)))
        return Colony(trails, point, best.or_worst(~reset), idle * ~reset)

    def generate(self, state: Colony, noise: Any, ctx: Context) -> tuple[Proposal, Colony]:
        (uniforms, keys), pieces = noise, []
        for part, trail in zip(ctx.domain.parts(), state.trails, strict=True):
            draws, within = uniforms[..., part.span]
            appeal = self.alpha * jnp.log(trail)
            if part.family == "permutation":
                pieces.append(self._orders(appeal, draws, ctx))
                continue
            levels, options = part.domain.width, trail.shape[1]
            bins = jnp.minimum(levels, options)
            weights = jnp.where(jnp.arange(options)[None] < bins[:, None], _weights(appeal), 0)
            chosen = jax.vmap(_roulette, (None, 0))(weights, draws)
            low, high = (jnp.ceil(edge * levels / bins) for edge in (chosen, chosen + 1))
            pieces.append(jnp.floor(low + within * (high - low)))
        points = ctx.domain.snap(jnp.concatenate(pieces, axis=1).astype(ctx.domain.dtype))
        return (
            Proposal(points) if self.local is None else self._improved(points, keys, ctx)
        ), state

    def _orders(self, appeal: Array, uniforms: Array, ctx: Context) -> Array:
        ants, n = uniforms.shape
        if on_tour := vars(self)["_on_tour"]:
            lengths = ctx.structure.matrix[:n, :n].astype(appeal.dtype)
            lengths -= lengths.min()
            # Cities that coincide count as half as far apart as the nearest that do not.
            least = jnp.where(lengths > 0, lengths, lengths.max() + 1).min() / 2
            appeal -= self.beta * jnp.log(jnp.maximum(lengths, least))
        weights = _weights(appeal)

        def extend(carry: tuple[Array, Array], turn: tuple[Array, Array]) -> tuple[Any, Array]:
            (last, free), (place, uniform) = carry, turn
            row = jnp.where(place == 0, 1, weights[last]) if on_tour else weights[place][None]
            item = _roulette(jnp.where(free, row, 0), uniform)
            return (item, free & (jnp.arange(n)[None] != item[:, None])), item

        first = jnp.zeros(ants, np.int32), jnp.ones((ants, n), bool)
        return lax.scan(extend, first, (jnp.arange(n), uniforms.T))[1].T

    def _improved(self, points: Array, keys: Array, ctx: Context) -> Proposal:
        local, ants, rate = self.local, len(points), moves_per_evaluation(ctx.domain.dim)
        assert local is not None
        limit = jnp.clip(ctx.left - ants, 0, 2**24) // ants * rate

        def descend(point: Array, key: Array) -> tuple[Array, Array]:
            state = local.entered(local.landscape(ctx), point, ctx.worst)._replace(key=key)
            return local.run(state, ctx, limit, np.int32(_DESCENT_WORK // ants))[:2]

        used, points = jax.vmap(descend)(points, keys)
        return Proposal(points, extra=-(-used.sum(dtype=np.int32) // rate))

    def _shares(self, scores: Scores, ctx: Context) -> Array:
        """Each ant's part of a generation's deposit."""
        dtype = ctx.domain.dtype
        shares = 1 / (2 + mean_ranks(scores, ctx.rule).astype(dtype))
        if vars(self)["_on_tour"]:
            lengths = scores.value.astype(dtype)
            shares = jnp.where(lengths.min() > 0, lengths.min() / lengths, shares)
        shares = jnp.where(scores.valid, shares, 0)
        return shares / jnp.maximum(shares.sum(), 1e-30)

    def _laid(self, part: Part, points: Array, shares: Array, ctx: Context) -> Array:
        """The sum of the shares of the points that made each choice."""
        dim, options, levels = part.domain.dim, _options(part), part.domain.width[None]
        if part.family == "numbers":
            points = jnp.floor(points * jnp.minimum(levels, options) / levels)
        chosen = points.astype(np.int32)
        rows = jnp.broadcast_to(jnp.arange(dim, dtype=np.int32), chosen.shape)
        if vars(self)["_on_tour"]:
            rows, chosen = chosen, jnp.roll(chosen, -1, axis=1)
            if not ctx.structure.closed:
                rows, chosen = rows[:, :-1], chosen[:, :-1]
        laid = jnp.zeros((dim, options), points.dtype).at[rows, chosen].add(shares[:, None])
        return laid + laid.T if vars(self)["_on_tour"] and ctx.structure.symmetric else laid


def _options(part: Part) -> int:
    blocks: Any = part.domain.blocks
    if part.family == "letters":
        return max(block.top for block in blocks) + 1
    return _BINS if part.family == "numbers" else part.domain.dim


def _least_trail(part: Part) -> float:
    keep = _REBUILD_CHANCE ** (1 / part.point_size)
    return min((1 - keep) / (keep * max(_options(part) / 2 - 1, 1)), 0.5)


def _weights(appeal: Array) -> Array:
    """Above 0 everywhere, so that an ant with only bad choices left still makes one."""
    return jnp.maximum(jnp.exp(appeal - appeal.max(axis=-1, keepdims=True)), 1e-30)


def _roulette(weights: Array, uniforms: Array) -> Array:
    """For each row an index, in proportion to its weight.

    Running sums are slow, so a long row is drawn from in two turns: a block, then a place in it.
    """
    rows, size = weights.shape
    if size <= _BLOCK:
        return _spin(weights, uniforms)[0]
    blocks = jnp.pad(weights, ((0, 0), (0, -size % _BLOCK))).reshape(rows, -1, _BLOCK)
    block, rest = _spin(blocks.sum(axis=2), uniforms)
    return block * _BLOCK + _spin(blocks[jnp.arange(rows), block], rest)[0]


def _spin(weights: Array, uniforms: Array) -> tuple[Array, Array]:
    """The index that each uniform falls on, and how far into it. No weight of 0 is chosen."""
    indices = jnp.arange(weights.shape[1], dtype=np.int32)[None]
    before = jnp.matmul(weights, (indices > indices.T).astype(weights.dtype), precision="highest")
    mark = uniforms[:, None] * (before[:, -1:] + weights[:, -1:])
    index = jnp.where((weights > 0) & (before <= mark), indices, 0).max(axis=1, keepdims=True)
    share = jnp.take_along_axis((mark - before) / weights, index, axis=1)
    return index[:, 0], share[:, 0]
