"""Tabu search, at a given tenure or at one that reacts to cycles."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.guided import refuse_dynasearch
from rsjax.methods.discrete.landscape import Walker, scrambled
from rsjax.methods.discrete.scanning import Scanning
from rsjax.methods.discrete.walking import State, aside, unit
from rsjax.operators.kernels import below, get, held, once, put
from rsjax.protocols import Method, Rule, Scores, Task
from rsjax.settings import whole_number

_LONGEST_TENURE = 2**24  # The clock may wrap, so a later time than this is a long past one.
_OFTEN, _CHAOTIC = 3, 3
_MOST_PATIENT = 32
_ONWARD = 0.05  # the chance that a worse round's point is kicked next


class Bans(NamedTuple):
    clock: Array  # moves made
    stamps: Array  # the last time at which each feature is banned, before `tenure` is added
    tenure: Array
    best: Scores
    own: Any


class Tabu(Scanning):
    """Takes the best move that does not bring back only features that were dropped of late."""

    aspiration: bool = True

    def check(self) -> None:
        super().check()
        self.check_type("aspiration", bool)
        refuse_dynasearch(self)

    @property
    def always_reacts(self) -> bool:
        return True

    def bans(self, land: Any, tenure: int, own: Any) -> Bans:
        stamps = jnp.zeros(land.slots, np.uint32)
        return Bans(jnp.uint32(_LONGEST_TENURE), stamps, jnp.float32(tenure), land.worst, own)

    def own_tenure(self, land: Any, state: State) -> tuple[Any, State]:
        """For how many moves one ban lasts beyond the shared tenure."""
        return np.uint32(0), state

    def bar(self, land: Any, state: State) -> Scores:
        return jax.tree.map(jnp.asarray, land.worst)

    def judge(self, land: Any, state: State, move: Any, scores: Scores) -> Scores:
        bans = state.lore
        now = bans.clock - bans.tenure.astype(np.uint32)
        added = land.added(state.walker, move)
        over = [get(bans.stamps, feature) - now >= _LONGEST_TENURE for feature in added]
        free = functools.reduce(operator.or_, over)
        if self.aspiration:
            free |= Rule().better(scores, _better(state.walker.scores, bans.best))
        return scores.or_worst(free)

    def note(self, land: Any, state: State, move: Any, scores: Scores) -> State:
        tenure, state = self.own_tenure(land, state)
        bans, stamps = state.lore, state.lore.stamps
        for feature in land.dropped(state.walker, move):
            stamps = put(stamps, feature, bans.clock + tenure)
        best = _better(state.walker.scores, bans.best)
        return state._replace(lore=bans._replace(clock=bans.clock + 1, stamps=stamps, best=best))


class Round(NamedTuple):
    """The search since the last kick."""

    best: Walker
    home: Walker  # where that kick started
    idle: Array  # moves since `best` improved
    number: Array


class TabuSearch(Tabu):
    """Always takes the best move, even uphill, except one that undoes a recent move.

    The best choice for assignments and for quadratic functions of bits. A flip may not give back
    a value that its variable left, a swap may not return both items to places that they left, and
    a move on a tour may not be chosen for an edge that was removed.

    Args:
        neighbourhood: As for `LocalSearch`.
        aspiration: Whether a banned move is allowed if it leads to a new best point.
        tenure: For how many moves a ban lasts, or a range (low, high) from which each is drawn.
            The default is a range that grows with the number of variables.
        patience: If given, after so many moves without improvement the search returns to a good
            point and kicks it, which makes it an iterated tabu search. Every second round waits
            twice as long, every fourth four times, and so on up to 32.

    After Glover (1989), with the random tenure of Taillard (1991).
    """

    tenure: int | tuple[int, int] | None = None
    patience: int | None = None

    def check(self) -> None:
        super().check()
        if self.patience is not None:
            self.check_count("patience")
        if self.tenure is None:
            return
        given = self.tenure if isinstance(self.tenure, tuple | list) else (self.tenure,) * 2
        ends = tuple(whole_number(end, "tenure", 0, "TabuSearch") for end in given)
        if len(ends) != 2 or not ends[0] <= ends[1] < _LONGEST_TENURE:
            raise ValueError(
                f"TabuSearch needs a number or a pair (low, high) as tenure; got {self.tenure}."
            )
        self._set("tenure", ends)

    def prepare(self, task: Task) -> Method:
        dim = task.domain.dim
        if "permutation" in task.domain.kinds:
            default = max(dim // 4, 1), dim
        else:
            default = 1 + dim // 50, min(dim // 2 + 1, 10 + dim // 10)
        return super().prepare(task).evolve(tenure=self.tenure or default)

    def first_lore(self, land: Any, walker: Walker) -> Bans:
        unseen = aside(walker)._replace(scores=land.worst)
        return self.bans(
            land, 0, self.patience and Round(unseen, unseen, jnp.int32(0), jnp.int32(1))
        )

    def own_tenure(self, land: Any, state: State) -> tuple[Any, State]:
        (low, high), (words, state) = vars(self)["tenure"], state.random()
        return (low + below(words[0], high - low + 1)).astype(np.uint32), state

    def react(self, land: Any, state: State, moved: Array) -> State:
        kicks: Any = (~moved).astype(np.int32)
        if self.patience:
            old, walker = state.lore.own, state.walker
            improved = Rule().better(walker.scores, old.best.scores)
            best = once(improved, lambda _: aside(walker), old.best)
            own = Round(best, old.home, jnp.where(improved, 0, old.idle + 1), old.number)
            words, state = state._replace(lore=state.lore._replace(own=own)).random()
            over = own.idle // jnp.minimum(own.number & -own.number, _MOST_PATIENT) >= self.patience
            state = once(over, lambda state: self._next_round(land, state, words[0]), state)
            most = max(land.domain.dim * 3 // 10, 2)
            kicks = jnp.where(over, 2 + below(words[1], most), kicks)
        return once(kicks > 0, lambda state: self.shake(land, state, kicks), state)

    def _next_round(self, land: Any, state: State, word: Array) -> State:
        """Go back to the better of the last two rounds' points, or now and then to the newer."""
        best, home, _, number = state.lore.own
        onward = ~Rule().better(home.scores, best.scores) | (unit(word) < _ONWARD)
        home = once(onward, lambda _: best, home)
        own = Round(
            best._replace(scores=land.worst), home, jnp.int32(0), number % _MOST_PATIENT + 1
        )
        return self.returned(land, state._replace(lore=state.lore._replace(own=own)), home)


class Visits(NamedTuple):
    table: Array  # for each hashed point: its hash, the time of its last visit, and their number
    cycle: Array  # the usual length of a cycle
    steady: Array  # moves since the tenure changed
    chaotic: Array  # points that were seen often


class ReactiveTabu(Tabu):
    """Tabu search that tunes its own tenure, so it has nothing to set.

    It keeps a hash of the points that it visited. Each short cycle raises the tenure by a tenth,
    and a spell without one lowers it. Once several points have recurred often, it escapes by a
    random walk. `neighbourhood` and `aspiration` are as for `TabuSearch`.

    After Battiti and Tecchiolli (1994), as recalled.
    """

    def first_lore(self, land: Any, walker: Walker) -> Bans:
        table = jnp.zeros((1 << min(64 * land.domain.dim, 2**16).bit_length(), 3), np.uint32)
        return self.bans(land, 1, Visits(table, jnp.float32(1), jnp.int32(0), jnp.int32(0)))

    def react(self, land: Any, state: State, moved: Array) -> State:
        bans, visits = state.lore, state.lore.own
        mark = scrambled(land.present(state.walker.x)).sum(dtype=np.uint32)
        slot = (mark & np.uint32(len(visits.table) - 1)).astype(np.int32)
        old = held(get(visits.table, slot))
        repeated = (old[0] == mark) & (old[1] > 0)
        entry = jnp.stack([mark, bans.clock, jnp.where(repeated, old[2] + 1, np.uint32(1))])
        length = (bans.clock - old[1]).astype(np.float32)
        cycling = repeated & (length < 2 * (land.size - 1))
        cycle = jnp.where(cycling, 0.1 * length + 0.9 * visits.cycle, visits.cycle)
        calm = (~cycling & (visits.steady > cycle)) | ~moved
        tenure = bans.tenure * jnp.where(calm, 0.9, jnp.where(cycling, 1.1, 1))
        tenure = jnp.clip(tenure, 1, min(max(land.size - 2, 1), _LONGEST_TENURE // 2))
        chaotic = visits.chaotic + (entry[2] == _OFTEN + 1)
        escape = chaotic > _CHAOTIC
        table = put(visits.table, slot, entry)
        table = once(escape, lambda table: table * np.array([[1, 1, 0]], np.uint32), table)
        visits = Visits(table, cycle, (visits.steady + 1) * ~(calm | cycling), chaotic * ~escape)
        words, state = state._replace(lore=bans._replace(tenure=tenure, own=visits)).random()
        walk = 1 + ((1 + unit(words[0])) * cycle / 2).astype(np.int32)
        kicks = jnp.where(escape, jnp.minimum(walk, land.domain.dim), ~moved)
        return once(kicks > 0, lambda state: self.shake(land, state, kicks), state)


def _better(a: Scores, b: Scores) -> Scores:
    return a.where(Rule().better(a, b), b)
