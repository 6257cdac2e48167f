"""Scatter search, with filters that choose which of its trials start a local search."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.composite.linkage import distances
from rsjax.methods.composite.multistart import Ending, Scouting, TwoPhase
from rsjax.methods.stepping.single import diagonal
from rsjax.operators.branching import choose, when
from rsjax.operators.ranking import best_index, order, worst_index
from rsjax.protocols import CONTINUOUS, Context, Method, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_UNIFORM, _DIVERSE, _COMBINING = map(np.int32, range(3))
_UNIFORM_TRIALS = 5  # for each member, before the first set is chosen
_CANDIDATES = 16  # uniform points, of which the most remote becomes a diverse member
_CROWDED = 0.1  # of the diagonal: a trial this close to a member competes with that member alone


class References(NamedTuple):
    points: Array
    scores: Scores
    entered: Array  # members that are new since `parents` was taken
    parents: Array  # the members when this generation began
    due: Array  # (3 * pairs,): this generation's trials
    stage: Array
    cursor: Array  # the pending trial: its number, its slot, or its place in `due`


class Filters(NamedTuple):
    waiting: Array  # trials left before the first search
    threshold: Scores  # as floats
    failures: Array
    radii: Array  # for each slot of the minima
    inside: Array  # trials in a row that fell within each


class Memory(NamedTuple):
    references: References
    filters: Filters
    point: Array
    chosen: Array


class ScatterSearch(TwoPhase):
    """Combines good and diverse points along lines, and searches from the promising trials.

    For each new pair a, b of reference points, with h = (b - a) / 2 and uniforms U, it tries
    a - U h, a + U h and b + U h, shortened to stay inside. Better trials enter the set; one close
    to a member can only replace that member. When none enters, the set's worse half is replaced by
    points far from the rest.

    The first search starts from the best of `first_trials` trials, whose value becomes the
    threshold t. A later trial starts one if it passes two filters. Merit: its value is below t,
    and then becomes t; after `wait` failures in a row t rises by `relax * (1 + |t|)`. Distance: it
    lies beyond `basin` times the longest way that a search has come to each known minimum; that
    radius shrinks by `relax` after `wait` trials in a row within it. `Result.minima` lists where
    the searches ended.

    Args:
        local, local_evals, resolution, max_minima: As for `Multistart`.
        set_size: The number of reference points.
        first_trials: Default: 200, within a tenth of the budget.
        wait, relax, basin: The filters' settings, as above.

    After Glover (1998), and Ugray, Lasdon, Plummer, Glover, Kelly and Marti (2007).
    """

    spaces = CONTINUOUS | {"integer"}
    set_size: int = 10
    first_trials: int | None = None
    wait: int = 20
    relax: float = 0.2
    basin: float = 0.75

    def check(self) -> None:
        super().check()
        self.check_count("set_size", 2)
        if self.set_size > 256:
            raise ValueError(f"ScatterSearch needs set_size <= 256; got {self.set_size}.")
        if self.first_trials is not None:
            self.check_count("first_trials")
        self.check_count("wait")
        self.check_number("relax", 0, 1)
        self.check_number("basin", 0)

    def prepare(self, task: Task) -> Method:
        first_trials = self.first_trials or task.affordable(200, 1)
        return super().prepare(task).evolve(first_trials=first_trials)

    @property
    def _pairs(self) -> np.ndarray:
        """The two parents of each trial in a full generation."""
        return np.repeat(np.transpose(np.triu_indices(self.set_size, 1)), 3, axis=0)

    def first_memory(self, point: Array, ctx: Context) -> Memory:
        size, zero = self.set_size, jnp.zeros((), np.int32)
        points, due = jnp.tile(point, (size, 1)), jnp.zeros(len(self._pairs), bool)
        references = References(
            points, ctx.unscored(size), jnp.ones(size, bool), points, due, zero + _UNIFORM, zero
        )
        radii, inside = (jnp.zeros(self.max_minima, dtype) for dtype in (point.dtype, np.int32))
        waiting = jnp.asarray(self.first_trials, np.int32)
        filters = Filters(waiting, _as_floats(ctx.worst, ctx), zero, radii, inside)
        return Memory(references, filters, point, jnp.array(False))

    def trials(self, memory: Memory, rng: Stream, domain: Domain) -> Array:
        references = memory.references
        cursor, candidates = references.cursor, domain.sample(rng, _CANDIDATES)
        apart = distances(candidates[:, None], references.points, domain)
        gaps = jnp.where(jnp.arange(self.set_size) < cursor, apart, jnp.inf).min(axis=1)
        drawn = candidates[jnp.where(references.stage == _DIVERSE, jnp.argmax(gaps), 0)]
        a, b = references.parents[jnp.asarray(self._pairs)[cursor]]
        base = jnp.where(cursor % 3 == 2, b, a)
        step = jnp.where(cursor % 3 == 0, a - b, b - a) / 2
        length = rng.uniform() * jnp.minimum(domain.chord(base, step)[1], 1)
        combined = domain.project(base + length * step)
        return jnp.where(references.stage == _COMBINING, combined, drawn)[None]

    def observe(self, now: Scouting, scores: Scores, rng: Stream, ctx: Context) -> Memory:
        point, score, filters = now.trials[0], scores.take(0), now.memory.filters
        references = self._next(self._enter(now.memory.references, point, score, ctx), ctx)
        apart = distances(now.minima.points, point, ctx.domain)
        later, passed = self._filter(filters, _as_floats(score, ctx), apart, now, ctx)
        index = best_index(references.scores, ctx.rule)
        best = references.scores.take(index)
        early = filters._replace(waiting=filters.waiting - 1, threshold=_as_floats(best, ctx))
        return choose(
            filters.waiting > 0,
            Memory(references, early, references.points[index], (early.waiting == 0) & best.valid),
            Memory(references, later, point, passed & score.valid),
        )

    def pick(self, memory: Memory, ctx: Context) -> tuple[Memory, Array, Array]:
        return memory._replace(chosen=jnp.array(False)), memory.chosen, memory.point

    def learn(self, memory: Memory, ending: Ending, ctx: Context) -> Memory:
        filters, way = memory.filters, distances(ending.start, ending.point, ctx.domain)
        longest = jnp.where(ending.entry.new, way, jnp.maximum(filters.radii, way))
        radii = jnp.where(ending.entry.slot, longest, filters.radii)
        return memory._replace(filters=filters._replace(radii=radii))

    def _enter(self, old: References, point: Array, score: Scores, ctx: Context) -> References:
        """The set after a trial, which takes the place of the worst member if it is better."""
        apart = distances(old.points, point, ctx.domain)
        near = old.scores.valid & (apart < _CROWDED * diagonal(ctx.domain))
        diverse = old.stage == _DIVERSE
        rival = jnp.where(near.any(), jnp.argmax(near), worst_index(old.scores, ctx.rule))
        slot = jnp.arange(self.set_size) == jnp.where(diverse, old.cursor, rival)
        slot &= diverse | ctx.rule.better(score, old.scores)
        return old._replace(
            points=jnp.where(slot[:, None], point, old.points),
            scores=score.where(slot, old.scores),
            entered=old.entered | slot & (diverse | ~near.any()),
        )

    def _next(self, references: References, ctx: Context) -> References:
        """Move on to the next trial, and to the next stage when this one is through."""
        size, stage, cursor = self.set_size, references.stage, references.cursor
        ahead = references.due & (jnp.arange(len(references.due)) > cursor)
        length = jnp.where(stage == _UNIFORM, _UNIFORM_TRIALS * size, size)
        through = jnp.where(stage == _COMBINING, ~ahead.any(), cursor + 1 >= length)
        cursor = jnp.where(stage == _COMBINING, jnp.argmax(ahead).astype(np.int32), cursor + 1)

        def turn(old: References) -> References:
            by_merit = order(old.scores, ctx.rule)
            points, scores = old.points[by_merit], old.scores.take(by_merit)
            due = old.entered[by_merit][self._pairs].any(axis=1)
            refill = (stage == _UNIFORM) | ~due.any()
            return References(
                points,
                scores,
                old.entered & refill,  # all at first, else none
                points,
                due,
                jnp.where(refill, _DIVERSE, _COMBINING),
                jnp.where(refill, size // 2, jnp.argmax(due)),
            )

        return when(through, turn, references._replace(cursor=cursor))

    def _filter(
        self, old: Filters, score: Scores, apart: Array, now: Scouting, ctx: Context
    ) -> tuple[Filters, Array]:
        merit = ctx.rule.better(score, old.threshold)
        failures = jnp.where(merit, 0, old.failures + 1)
        value, violation = old.threshold
        raised = Scores(
            value + self.relax * (1 + jnp.abs(value)),
            None if violation is None else violation * (1 + self.relax),
        )
        threshold = score.where(merit, raised.where(failures >= self.wait, old.threshold))
        within = (now.minima.hits > 0) & (apart <= self.basin * old.radii)
        inside = jnp.where(within, old.inside + 1, 0)
        radii = jnp.where(inside >= self.wait, (1 - self.relax) * old.radii, old.radii)
        filters = Filters(old.waiting, threshold, failures % self.wait, radii, inside % self.wait)
        return filters, merit & ~within.any()


def _as_floats(scores: Scores, ctx: Context) -> Any:
    return jax.tree.map(lambda field: field.astype(ctx.domain.dtype), scores).or_worst(scores.valid)
