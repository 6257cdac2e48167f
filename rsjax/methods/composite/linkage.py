"""Two-phase methods that search only from samples with no better sample close by."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from rsjax.methods.composite.multistart import Ending, Scouting, TwoPhase
from rsjax.operators.branching import when
from rsjax.operators.ranking import best_index, ranks, worst_index
from rsjax.protocols import CONTINUOUS, Context, Method, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain


def distances(points: Array, others: Array, domain: Domain) -> Array:
    """Euclidean distances in widths, between arrays of points that broadcast."""
    return jnp.linalg.norm((points - others) / domain.unit, axis=-1)


class Sample(NamedTuple):
    """The best of the uniform points. Whatever is better than one of them is among them too."""

    points: Array
    scores: Scores
    gaps: Array  # to the nearest better point; of equals, the earlier is better
    used: Array  # whether a search has started there
    drawn: Array  # how many points, kept or not

    @staticmethod
    def empty(size: int, point: Array, ctx: Context) -> "Sample":
        gaps, used = jnp.zeros(size, point.dtype), jnp.zeros(size, bool)
        count = jnp.zeros((), np.int32)
        return Sample(jnp.tile(point, (size, 1)), ctx.unscored(size), gaps, used, count)

    def add(self, point: Array, score: Scores, ctx: Context) -> tuple["Sample", Array]:
        """The sample with one more point, and that point's gap: 0 if it is too poor to be kept."""
        apart, beaten = (
            distances(self.points, point, ctx.domain),
            ctx.rule.better(score, self.scores),
        )
        slot = beaten & (jnp.arange(len(beaten)) == worst_index(self.scores, ctx.rule))
        gap = jnp.min(jnp.where(beaten, jnp.inf, apart))
        return Sample(
            jnp.where(slot[:, None], point, self.points),
            score.where(slot, self.scores),
            jnp.where(slot, gap, jnp.where(beaten, jnp.minimum(self.gaps, apart), self.gaps)),
            self.used & ~slot,
            jnp.minimum(self.drawn + 1, 2**30),
        ), jnp.where(beaten.any(), gap, 0)


class Linkage(TwoPhase):
    """A two-phase method with a critical distance that shrinks as the sample grows."""

    spaces = CONTINUOUS | {"integer"}
    sigma: float = 2.0
    max_samples: int = 256

    def check(self) -> None:
        super().check()
        self.check_number("sigma", 0)
        self.check_count("max_samples")
        if self.max_samples > 4096:
            name = type(self).__name__
            raise ValueError(f"{name} needs max_samples <= 4096; got {self.max_samples}.")

    def critical_distance(self, count: Any, dim: Any) -> Array:
        """The radius of a ball of volume sigma ln(count) / count, in `dim` dimensions."""
        log_volume = jnp.log(self.sigma * jnp.log(count) / count)
        return jnp.exp((gammaln(1 + dim / 2) + log_volume) / dim) / math.sqrt(math.pi)

    def _radius(self, sample: Sample, domain: Domain) -> Array:
        free = jnp.maximum(jnp.sum(domain.width > 0, dtype=domain.dtype), 1)
        return self.critical_distance(jnp.maximum(sample.drawn, 2).astype(domain.dtype), free)


class Round(NamedTuple):
    sample: Sample
    deciding: Array  # whether the round's points are all in, and searches may start
    clusters: Any = None


class MLSL(Linkage):
    """Multi-level single linkage: about one local search for each good basin.

    Each round adds uniform points, N in all so far. Among the best share of them, a search starts
    from every unused point that has no better one within the radius of a ball that fills
    sigma ln(N) / N of the space. Old points are judged again as that radius shrinks.
    `Result.minima` lists where the searches ended. It runs until a limit stops it.

    Args:
        local, local_evals, resolution, max_minima: As for `Multistart`.
        sigma: A larger value starts fewer searches.
        max_samples: Only this many of the best points are kept, so in a long run the share that
            may start a search falls to max_samples / N.
        sample_size: The points in a round: its steps, in fact, of which local searches may have
            taken some. Default: 100, within a tenth of the budget.
        share: The share of the sample that may start a search.

    After Rinnooy Kan and Timmer (1987).
    """

    sample_size: int | None = None
    share: float = 0.3

    def check(self) -> None:
        super().check()
        if self.sample_size is not None:
            self.check_count("sample_size")
        self.check_number("share", 0, 1, above=True)

    def prepare(self, task: Task) -> Method:
        return super().prepare(task).evolve(sample_size=self.sample_size or task.affordable(100, 1))

    @property
    def trial_count(self) -> int:
        assert self.sample_size is not None, "call prepare() first"
        return min(self.parts()[0].batch_size, self.sample_size)

    def first_memory(self, point: Array, ctx: Context) -> Round:
        return Round(Sample.empty(self.max_samples, point, ctx), jnp.array(False))

    def observe(self, now: Scouting, scores: Scores, rng: Stream, ctx: Context) -> Round:
        assert self.sample_size is not None
        sample, _ = lax.scan(
            lambda sample, trial: sample.add(*trial, ctx), now.memory.sample, (now.trials, scores)
        )
        # Rounds end on the shared step count, so that all chains pay for a decision at once.
        steps = math.ceil(self.sample_size / self.trial_count)
        return now.memory._replace(sample=sample, deciding=ctx.step % steps == 0)

    def pick(self, memory: Round, ctx: Context) -> tuple[Round, Array, Array]:
        sample = memory.sample
        free = sample.scores.or_worst(self._unlinked(memory, ctx) & ~sample.used)
        index = best_index(free, ctx.rule)
        ahead = jnp.sum(ctx.rule.better(sample.scores, free.take(index)), dtype=np.int32)
        go = memory.deciding & free.valid[index] & self._retained(ahead, sample)
        sample = sample._replace(used=sample.used.at[index].max(go))
        return memory._replace(sample=sample, deciding=go), go, sample.points[index]

    def _unlinked(self, memory: Round, ctx: Context) -> Array:
        return memory.sample.gaps > self._radius(memory.sample, ctx.domain)

    def _retained(self, place: Array, sample: Sample) -> Array:
        # The margin keeps a product such as 0.3 * 100 from admitting one point more.
        return place < self.share * sample.drawn * (1 - 1e-6)


class Clusters(NamedTuple):
    labels: Array  # the same for linked points
    open: Array  # retained, and in a cluster that holds no minimum and has started no search


class SingleLinkage(MLSL):
    """Single-linkage clustering: one local search for each cluster of good sample points.

    Points in the best share of the sample are linked if they lie within the critical distance of
    `MLSL`. A search starts from the best point of each cluster that is not yet linked to a known
    minimum. Links also run uphill, so it searches less than `MLSL`, and may take two basins with a
    low pass between them for one. The arguments are those of `MLSL`; a smaller `share` keeps more
    basins apart.

    After Rinnooy Kan and Timmer (1987).
    """

    share: float = 0.1

    def first_memory(self, point: Array, ctx: Context) -> Round:
        size = self.max_samples
        clusters = Clusters(jnp.arange(size, dtype=np.int32), jnp.zeros(size, bool))
        return super().first_memory(point, ctx)._replace(clusters=clusters)

    def observe(self, now: Scouting, scores: Scores, rng: Stream, ctx: Context) -> Round:
        memory, domain = super().observe(now, scores, rng, ctx), ctx.domain
        sample, minima = memory.sample, now.minima

        def cluster(_: Clusters) -> Clusters:
            points, radius = sample.points[:, None], self._radius(sample, domain)
            kept = sample.scores.valid & self._retained(ranks(sample.scores, ctx.rule), sample)
            links = (distances(points, sample.points, domain) <= radius) & kept & kept[:, None]
            near = (distances(points, minima.points, domain) <= radius) & (minima.hits > 0)
            return _close(Clusters(_components(links), kept), near.any(axis=1) | sample.used)

        return memory._replace(clusters=when(memory.deciding, cluster, memory.clusters))

    def learn(self, memory: Round, ending: Ending, ctx: Context) -> Round:
        sample = memory.sample
        near = distances(sample.points, ending.point, ctx.domain) <= self._radius(
            sample, ctx.domain
        )
        return memory._replace(clusters=_close(memory.clusters, near & ending.found | sample.used))

    def _unlinked(self, memory: Round, ctx: Context) -> Array:
        return memory.clusters.open


def _close(clusters: Clusters, seeds: Array) -> Clusters:
    seeded = jnp.zeros_like(seeds).at[clusters.labels].max(seeds)
    return clusters._replace(open=clusters.open & ~seeded[clusters.labels])


def _components(links: Array) -> Array:
    """The lowest index in each point's connected component."""

    def spread(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        labels = jnp.min(jnp.where(links, carry[0][:, None], carry[0]), axis=0)
        return labels[labels], jnp.any(labels != carry[0])

    first = jnp.arange(len(links), dtype=np.int32), jnp.array(True)
    return lax.while_loop(lambda carry: carry[1], spread, first)[0]


class Verdict(NamedTuple):
    sample: Sample
    point: Array
    chosen: Array


class RandomLinkage(Linkage):
    """Draws one uniform point at a time, and decides at once whether to search from it.

    The decision rests on the point's gap: its distance, in widths, to the nearest better earlier
    point, or infinity for a record. By default a search starts if the gap exceeds the critical
    distance of `MLSL`. Searches begin at once, which suits small budgets, but no point gets a
    second chance. `Result.minima` lists where they ended.

    Args:
        local, local_evals, resolution, max_minima: As for `Multistart`.
        sigma: As for `MLSL`.
        max_samples: Only this many of the best points are kept. Any worse one has a gap of 0.
        chance: `chance(gap, critical_distance)`, written with JAX, gives the probability of a
            search.

    After Locatelli and Schoen (1999).
    """

    chance: Callable[[Array, Array], Any] | None = None

    def check(self) -> None:
        super().check()
        if self.chance is not None and not callable(self.chance):
            raise TypeError(f"RandomLinkage needs a function as chance; got {self.chance!r}.")

    def prepare(self, task: Task) -> Method:
        if self.chance is None:
            return super().prepare(task)
        number = jax.ShapeDtypeStruct((), task.domain.dtype)
        return super().prepare(task).evolve(chance=task.trace(self.chance, number, number))

    def first_memory(self, point: Array, ctx: Context) -> Verdict:
        return Verdict(Sample.empty(self.max_samples, point, ctx), point, jnp.array(False))

    def observe(self, now: Scouting, scores: Scores, rng: Stream, ctx: Context) -> Verdict:
        sample, gap = now.memory.sample.add(now.trials[0], scores.take(0), ctx)
        radius = self._radius(sample, ctx.domain)
        chosen = gap > radius if self.chance is None else rng.uniform() < self.chance(gap, radius)
        return Verdict(sample, now.trials[0], chosen & scores.valid[0])

    def pick(self, memory: Verdict, ctx: Context) -> tuple[Verdict, Array, Array]:
        return memory._replace(chosen=jnp.array(False)), memory.chosen, memory.point
