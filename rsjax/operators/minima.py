"""Keeping a bounded list of distinct local minima, and merging such lists."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.operators.ranking import best_index
from rsjax.protocols import Context, Minima, Rule, Scores


class Entry(NamedTuple):
    """What became of a search's end."""

    slot: Array  # (slots,): a mask of the slot that holds it; empty if it was not kept
    new: Array  # whether it differs from every listed minimum


def no_minima(slots: int, point: Array, resolution: Any, ctx: Context) -> Minima:
    """An empty list. Reals are told apart beyond `resolution` widths, and levels exactly."""
    domain = ctx.domain
    reach = jnp.where(domain.discrete, 0, resolution * domain.width)
    for block, span in domain.spans():
        if block.kind == "permutation":
            reach = reach.at[span].set(0)
    points = jnp.broadcast_to(point, (slots, domain.dim))
    return Minima(points, ctx.unscored(slots), jnp.zeros(slots, np.int32), reach)


def record(minima: Minima, point: Array, score: Scores, found: Array) -> tuple[Minima, Entry]:
    """Enter a feasible minimum, if one was `found`. A full list drops its worst."""
    same = _same(minima, point)
    new, slots = found & ~same.any(), jnp.arange(len(same))
    index = jnp.where(new, jnp.argmax(minima.scores.value), jnp.argmax(same))
    better = found & (score.value < minima.scores.value[index])
    slot = (slots == index) & found & (better | ~new)
    listed = minima._replace(
        points=jnp.where((slot & better)[:, None], point, minima.points),
        scores=score.where(slot & better, minima.scores),
        hits=jnp.where(slot & new, 1, minima.hits + slot),
    )
    return listed, Entry(slot, new)


def merge(lists: list[Minima]) -> Minima:
    """One list, best first, as long as the longest of `lists`. They may have leading axes."""
    slots, dim = max(each.hits.shape[-1] for each in lists), lists[0].reach.shape[-1]
    pool = Minima(
        jnp.concatenate([each.points.reshape(-1, dim) for each in lists]),
        Scores(jnp.concatenate([each.scores.value.ravel() for each in lists])),
        jnp.concatenate([each.hits.ravel() for each in lists]),
        jnp.concatenate([each.reach.reshape(-1, dim) for each in lists]).max(axis=0),
    )

    def take_best(hits: Array, _: None) -> tuple[Array, tuple[Array, Scores, Array]]:
        left = pool.scores.or_worst(hits > 0)
        index = best_index(left, Rule())
        same = _same(pool._replace(hits=hits), pool.points[index])
        entry = pool.points[index], left.take(index), jnp.sum(hits * same, dtype=np.int32)
        return hits * ~same, entry

    return Minima(*lax.scan(take_best, pool.hits, length=slots)[1], pool.reach)


def keep_minima(old: Any, new: Any) -> Any:
    """The state `new` of a method that starts again, with the minima of its `old` state."""

    def is_list(node: Any) -> bool:
        return isinstance(node, Minima)

    return jax.tree.map(lambda a, b: a if is_list(a) else b, old, new, is_leaf=is_list)


def _same(minima: Minima, point: Array) -> Array:
    return (minima.hits > 0) & jnp.all(jnp.abs(minima.points - point) <= minima.reach, axis=1)
