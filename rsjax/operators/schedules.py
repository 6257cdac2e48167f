"""Cooling schedules that scale a first temperature."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.protocols import Context, Scores, Task
from rsjax.settings import Settings
from rsjax.spaces.base import namespace

_UPHILL_SAMPLE = 32  # the uphill changes that set the first temperature
_FREE_STREAK = 16  # uphill changes in a row below T, that show it to be needlessly high


class News(NamedTuple):
    """What a schedule learns from one evaluation."""

    scores: Scores  # of the candidate
    rise: Array  # over the current point; infinite where the two cannot be compared
    ctx: Context

    @property
    def step(self) -> Array:
        """The number of the next move, from 0."""
        return (self.ctx.step - 1).astype(self.rise.dtype)

    @property
    def uphill(self) -> Array:
        return (self.rise > 0) & (self.rise < jnp.inf)


class Schedule(Settings):
    """Gives each move its temperature. For a plain curve, subclass `Cooling` instead."""

    def prepare(self, task: Task) -> "Schedule":
        """The schedule to run on `task`. Runs on the host."""
        return self

    def begin(self, ctx: Context) -> Any:
        """The first memory."""
        return None

    def update(self, memory: Any, news: News) -> tuple[Any, Any]:
        """The next move's temperature, and the memory, after each evaluation."""
        raise NotImplementedError


class Scale(NamedTuple):
    first: Array  # the first temperature; 0 until the objective has shown a scale
    seen: Array  # uphill changes so far


class Cooling(Schedule):
    """A first temperature times a `factor`. Subclass this to cool along your own curve.

    Args:
        start: The first temperature. By default each chain takes the one that accepts the mean of
            its first 32 uphill changes with chance `accept`, so offset and scale do not matter.
        accept: That chance.
    """

    start: float | None = None
    accept: float = 0.8

    def check(self) -> None:
        if self.start is not None:
            self.check_number("start", 0)
        self.check_number("accept", 0, 0.9999, above=True)

    def factor(self, step: Array, progress: Array) -> Any:
        """T over the first T at move number `step`, with `progress` of the budget spent."""
        raise NotImplementedError

    def begin(self, ctx: Context) -> Any:
        zero = jnp.zeros((), ctx.domain.dtype)
        return Scale(zero, zero) if self.start is None else None

    def measure(self, scale: Scale | None, news: News) -> tuple[Any, Scale | None]:
        """The first temperature, as far as it is known."""
        if scale is None:
            return self.start, None
        counts = news.uphill & (scale.seen < _UPHILL_SAMPLE)
        sample = jnp.minimum(news.rise / -jnp.log(self.accept), jnp.finfo(news.rise.dtype).max)
        first = scale.first + jnp.where(counts, (sample - scale.first) / (scale.seen + 1), 0)
        return first, Scale(first, scale.seen + counts)

    def update(self, memory: Any, news: News) -> tuple[Any, Any]:
        first, memory = self.measure(memory, news)
        return first * self.factor(news.step, news.ctx.progress), memory


class Constant(Cooling):
    """T stays at `start`. See `Cooling` for the default."""

    def factor(self, step: Array, progress: Array) -> float:
        return 1.0


class Geometric(Cooling):
    """T = start * rate^k at move k (Kirkpatrick, Gelatt and Vecchi 1983).

    Without a `rate`, T falls to `final` times `start` over the budget. See `Cooling` for `start`.
    """

    final: float = 1e-4
    rate: float | None = None

    def check(self) -> None:
        super().check()
        self.check_number("final", 1e-37, 1)
        if self.rate is not None:
            self.check_number("rate", 0, 1, above=True)

    def prepare(self, task: Task) -> Schedule:
        return self if self.rate is None else self.evolve(_log_rate=_log(self.rate))

    def factor(self, step: Array, progress: Array) -> Array:
        if self.rate is None:
            return jnp.exp(progress * jnp.log(self.final))
        return jnp.exp(step * vars(self)["_log_rate"])


class Logarithmic(Cooling):
    """T = c / ln(k + 2) at move k, where c = start * ln 2. See `Cooling` for `start`.

    With c at least the depth of every local minimum, a finite search converges in probability
    (Hajek 1988, as recalled). That is far too slow for practice.
    """

    def factor(self, step: Array, progress: Array) -> Array:
        return math.log(2) / jnp.log(step + 2)


class Streak(NamedTuple):
    scale: Scale | None
    length: Array
    largest: Array


class Quenching(Cooling):
    """Cools geometrically at first and ever faster later, so a run ends by refining its point.

    With a share p of the budget spent, T = start * slow^p * fast^(p^4). A measured `start` is
    lowered whenever 16 uphill changes in a row are all below T, so a few huge values cannot keep
    the search hot. This schedule is ours, and is annealing's default.
    """

    accept: float = 0.2
    slow: float = 1e-3
    fast: float = 1e-14

    def check(self) -> None:
        super().check()
        self.check_number("slow", 1e-37, 1)
        self.check_number("fast", 1e-37, 1)

    def factor(self, step: Array, progress: Array) -> Array:
        return jnp.exp(progress * jnp.log(self.slow) + progress**4 * jnp.log(self.fast))

    def begin(self, ctx: Context) -> Streak:
        zero = jnp.zeros((), ctx.domain.dtype)
        return Streak(super().begin(ctx), zero, zero)

    def update(self, memory: Streak, news: News) -> tuple[Any, Streak]:
        first, scale = self.measure(memory.scale, news)
        factor = self.factor(news.step, news.ctx.progress)
        if scale is None:
            return first * factor, memory
        free = news.uphill & (news.rise < first * factor)
        full = memory.length >= _FREE_STREAK
        first = jnp.where(full, jnp.minimum(first, memory.largest / factor), first)
        ends = full | (news.uphill & ~free)
        length = jnp.where(ends, 0, memory.length + free)
        largest = jnp.where(ends, 0, jnp.maximum(memory.largest, jnp.where(free, news.rise, 0)))
        return first * factor, Streak(scale._replace(first=first), length, largest)


class Heat(NamedTuple):
    scale: Scale | None
    best: Scores
    level: Array  # ln(T / start)
    record_level: Array
    waited: Array


class Reheating(Cooling):
    """Cools geometrically, and heats again when the search has stalled.

    After `patience` moves without a record, T becomes the larger of 2 T and its value at the last
    record, but no more than `start`. This form is ours, after Osman (1993).

    Args:
        start, accept: See `Cooling`.
        patience: Default: 100 for each coordinate.
        rate: The factor on T at each move. By default T falls tenfold in `patience` moves.
    """

    patience: int | None = None
    rate: float | None = None

    def check(self) -> None:
        super().check()
        if self.patience is not None:
            self.check_count("patience")
        if self.rate is not None:
            self.check_number("rate", 0, 1, above=True)

    def prepare(self, task: Task) -> Schedule:
        patience = self.patience or 100 * task.domain.dim
        log_rate = math.log(0.1) / patience if self.rate is None else _log(self.rate)
        return self.evolve(patience=patience, _log_rate=log_rate)

    def begin(self, ctx: Context) -> Heat:
        level = -jnp.asarray(vars(self)["_log_rate"], ctx.domain.dtype)
        return Heat(super().begin(ctx), ctx.worst, level, 0 * level, jnp.zeros((), np.int32))

    def update(self, memory: Heat, news: News) -> tuple[Any, Heat]:
        first, scale = self.measure(memory.scale, news)
        record = news.ctx.rule.better(news.scores, memory.best)
        waited = jnp.where(record, 0, memory.waited + 1)
        stalled = waited >= vars(self)["patience"]
        level = memory.level + vars(self)["_log_rate"]
        heated = jnp.minimum(jnp.maximum(level + math.log(2), memory.record_level), 0)
        level = jnp.where(stalled, heated, level)
        return first * jnp.exp(level), Heat(
            scale,
            news.scores.where(record, memory.best),
            level,
            jnp.where(record, level, memory.record_level),
            jnp.where(stalled, 0, waited),
        )


class OfStep(Schedule):
    """The temperature as any function of the move's number, such as an Optax schedule."""

    function: Callable[[Array], Any]

    def prepare(self, task: Task) -> Schedule:
        return OfStep(traced_schedule(self.function, task))

    def update(self, memory: None, news: News) -> tuple[Any, None]:
        step = jnp.minimum(news.ctx.step - 1, 2**31 - 1).astype(np.int32)
        return jnp.fmax(self.function(step), 0), None


def traced_schedule(function: Callable[[Array], Any], task: Task) -> Callable[[Array], Array]:
    """A user's function of the step, read afresh for this run."""

    def temperature(step: Array) -> Array:
        value = jnp.asarray(function(step), task.domain.dtype)
        if value.size != 1:
            raise ValueError(f"A schedule must give one number; got shape {value.shape}.")
        return value.reshape(())

    return task.trace(temperature, jax.ShapeDtypeStruct((), np.int32))


def _log(rate: Any) -> Any:
    """Taken before the rate is rounded to float32, which blurs one close to 1."""
    return namespace(rate).log(rate)
