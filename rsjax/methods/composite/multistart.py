"""Two-phase search: try points all over the space, and search locally from some of them."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.composite.local_part import (
    carry_on,
    check_local,
    launch,
    local_kinds,
    prepare_local,
    prepared,
    stops_itself,
    strict,
)
from rsjax.methods.composite.parts import Attempt, Composite
from rsjax.operators.branching import choose, when
from rsjax.operators.minima import Entry, no_minima, record
from rsjax.protocols import CONTINUOUS, EVERY_KIND, Context, Method, Minima, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.settings import strong
from rsjax.spaces.domain import Domain

_NUDGE = 1e-3  # of the way to a uniform point


class Ending(NamedTuple):
    """A local search that is over."""

    start: Array
    point: Array
    found: Array  # whether `point` is a feasible minimum
    entry: Entry
    guessed: Array  # whether it began at one of the user's guesses


class Scouting(NamedTuple):
    """What changes only between local searches."""

    searching: Array
    trials: Array  # pending, unless searching
    start: Array  # of the latest search
    guessed: Array  # whether that was a guess
    nudged: Array  # whether the search is a second try, from beside the first
    waiting: Array  # a mask of the guesses that have not started a search
    opening: Array  # whether the guesses are pending, in place of the trials
    minima: Minima
    memory: Any


class Phases(NamedTuple):
    search: Attempt
    scouting: Scouting
    guesses: Array


class TwoPhase(Composite):
    """Alternates trials of its own with local searches, and lists where those end.

    A subclass says which trials to make and which of them start a search. The user's guesses are
    evaluated first, and each starts a search.
    """

    spaces: ClassVar[frozenset[str]] = EVERY_KIND
    """The kinds of space that the global phase can handle."""

    local: Method | None = None
    local_evals: float | None = None
    resolution: float = 1e-3
    max_minima: int = 64

    def check(self) -> None:
        check_local(self)
        self.check_number("resolution", 0, 1)
        self.check_count("max_minima")

    @property
    def trial_count(self) -> int:
        """Trials in one step."""
        return 1

    def first_memory(self, point: Array, ctx: Context) -> Any:
        """What the global phase knows before any trial."""
        raise NotImplementedError

    def trials(self, memory: Any, rng: Stream, domain: Domain) -> Array:
        """The next trials. The first ones are always uniform."""
        return domain.sample(rng, self.trial_count)

    def observe(self, now: Scouting, scores: Scores, rng: Stream, ctx: Context) -> Any:
        """The memory after `now.trials` got `scores`."""
        raise NotImplementedError

    def pick(self, memory: Any, ctx: Context) -> tuple[Any, Array, Array]:
        """The memory, whether to search now, and from where."""
        raise NotImplementedError

    def learn(self, memory: Any, ending: Ending, ctx: Context) -> Any:
        """The memory after a local search."""
        return memory

    def parts(self) -> tuple[Method, ...]:
        return () if self.local is None else (self.local,)

    @property
    def kinds(self) -> frozenset[str]:  # type: ignore[override]
        return self.spaces & local_kinds(self.local)

    @property
    def batch_size(self) -> int:
        return max(prepared(self.local).batch_size, vars(self)["_guesses"])

    def prepare(self, task: Task) -> Method:
        local = prepare_local(self.local, self.local_evals, task)
        return self.evolve(**local, _guesses=task.n_guesses)

    def begin(self, points: Array, ctx: Context) -> Phases:
        guesses = points[: vars(self)["_guesses"]]
        waiting = jnp.arange(len(guesses)) < ctx.n_guesses
        scouting = Scouting(
            searching=jnp.array(False),
            trials=points[: self.trial_count],
            start=points[0],
            guessed=jnp.array(False),
            nudged=jnp.array(False),
            waiting=waiting,
            opening=waiting.any(),
            minima=no_minima(self.max_minima, points[0], self.resolution, ctx),
            memory=self.first_memory(points[0], ctx),
        )
        idle = Attempt.launch(prepared(self.local), points, strict(ctx), self.local_evals, 1)
        return strong(Phases(idle, scouting, guesses), points.dtype)

    def pending(self, state: Phases) -> Proposal:
        proposal = self.padded(Proposal(state.scouting.trials, gradient=False))
        if len(state.guesses):
            guesses = self.padded(Proposal(state.guesses, state.scouting.waiting, False))
            proposal = choose(state.scouting.opening, guesses, proposal)
        return choose(state.scouting.searching, self.padded(state.search.proposal), proposal)

    def proceed(self, state: Phases, scores: Scores, rng: Stream, ctx: Context) -> Phases:
        # A search that knew of a better minimum might give up before reaching its own.
        ctx, (search, now, guesses) = strict(ctx)._replace(best=ctx.worst), state
        if (finished := self.finished(state)) is not None:
            ctx = ctx._replace(running=ctx.running & ~finished)
        search, ended = carry_on(prepared(self.local), search, now.searching, scores, rng, ctx)
        # A start that nothing beat may be a peak or a plateau, so it gets a second try close by.
        stuck = ended & self._unmoved(search, now.start, ctx.domain)
        again = stuck & ~now.nudged
        idle, ended = ~now.searching & ctx.running, ended & ~again
        tried, scores = idle & ~now.opening, scores.take(slice(self.trial_count))

        def scout(now: Scouting) -> Scouting:
            now = when(ended, lambda now: self._conclude(now, search, stuck, ctx), now)
            memory = when(tried, lambda _: self.observe(now, scores, rng, ctx), now.memory)
            after, go, start = self.pick(memory, ctx)
            guessed, waiting = now.waiting.any(), now.waiting
            if len(guesses):
                index = jnp.argmax(waiting)
                after, go, start = choose(
                    guessed, (memory, True, guesses[index]), (after, go, start)
                )
                waiting = waiting.at[index].set(False)
            trials, no = self.trials(after, rng, ctx.domain), jnp.array(False)
            return Scouting(go, trials, start, guessed, no, waiting, no, now.minima, after)

        def nudge(now: Scouting) -> Scouting:
            way = (ctx.domain.sample(rng, 1)[0] - now.start) * _reals(ctx.domain)
            start = now.start + jnp.minimum(self.resolution, _NUDGE) * way
            return now._replace(start=start, nudged=jnp.array(True))

        new = when(again, nudge, when(ended | idle, scout, now))
        search = when(
            (ended | idle | again) & new.searching,
            lambda _: launch(prepared(self.local), new.start, self.local_evals, rng, ctx),
            search,
        )
        return Phases(search, new, guesses)

    def _unmoved(self, search: Attempt, start: Array, domain: Domain) -> Array:
        """Whether a search among reals looked around, and settled where it began."""
        rounding = 4 * np.finfo(domain.dtype).eps * jnp.maximum(jnp.abs(start), domain.width)
        stayed = jnp.all(jnp.abs(search.point - start) <= rounding)
        return stayed & search.settled & (search.step > 1) & _reals(domain).any()

    def _conclude(self, now: Scouting, search: Attempt, flat: Array, ctx: Context) -> Scouting:
        # A search that the cap cut short of its own stopping rule has not shown a minimum.
        found = search.best.valid & (search.settled | (not stops_itself(prepared(self.local))))
        found &= ~flat
        if search.best.violation is not None:
            found &= search.best.violation == 0
        point = ctx.domain.snap(ctx.domain.project(search.point))
        minima, entry = record(now.minima, point, search.best, found)
        ending = Ending(now.start, point, found, entry, now.guessed)
        return now._replace(minima=minima, memory=self.learn(now.memory, ending, ctx))


def _reals(domain: Domain) -> Array:
    """A mask of the coordinates that can move by any amount."""
    flags = [block.kind in CONTINUOUS for block in domain.blocks]
    return (domain.width > 0) & np.repeat(flags, [block.size for block in domain.blocks])


class Tally(NamedTuple):
    point: Array  # the last trial
    usable: Array
    searches: Array  # from uniform starts, that found a minimum
    distinct: Array


class Multistart(TwoPhase):
    """Local searches from independent uniform starts. `Result.minima` lists where they ended.

    After N searches have found w distinct minima, the expected number of minima in all is
    w (N - 1) / (N - w - 2). The run stops once that is below w + 1/2, which is when
    N >= 2 w^2 + 3 w + 3. The rule knows nothing of small basins: with one minimum it stops at 8.

    Args:
        local: Any method. Default: `QuasiNewton()`, or with constraints, balls or polytopes
            `NelderMead()`.
        local_evals: A search ends once it has spent this many evaluations. Default, for each
            coordinate: 2,000 if `local` has a stopping rule, which a search must meet for its end
            to be listed; else 200, within a fifth of the budget.
        resolution: Searches that end within this share of every coordinate's width have found
            the same minimum. Discrete variables must be equal.
        max_minima: How many minima are kept; the best stay. Any other counts as new every time.
        stop: Whether to use the stopping rule.

    The stopping rule is from Boender and Rinnooy Kan (1987).
    """

    stop: bool = True

    def check(self) -> None:
        super().check()
        self.check_type("stop", bool)

    def first_memory(self, point: Array, ctx: Context) -> Tally:
        zero = jnp.zeros((), point.dtype)
        return Tally(point, jnp.array(False), zero, zero)

    def observe(self, now: Scouting, scores: Scores, rng: Stream, ctx: Context) -> Tally:
        return now.memory._replace(point=now.trials[0], usable=scores.valid[0])

    def pick(self, memory: Tally, ctx: Context) -> tuple[Tally, Array, Array]:
        return memory._replace(usable=jnp.array(False)), memory.usable, memory.point

    def learn(self, memory: Tally, ending: Ending, ctx: Context) -> Tally:
        return memory._replace(
            searches=memory.searches + (ending.found & ~ending.guessed),
            distinct=memory.distinct + ending.entry.new,
        )

    def finished(self, state: Phases) -> Array | None:
        if not self.stop:
            return None
        tally = state.scouting.memory
        w = jnp.maximum(tally.distinct, jnp.sum(state.scouting.minima.hits > 0, dtype=np.int32))
        return tally.searches >= 2 * w**2 + 3 * w + 3
