"""WalkSAT."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.landscape import Walker, scrambled
from rsjax.methods.discrete.walking import Feedback, State, Walking, unit
from rsjax.operators.clauses import Clauses
from rsjax.operators.kernels import below, get, held, once, put, repeat
from rsjax.protocols import Method, Scores, Task


class Unsatisfied(NamedTuple):
    """A list of clauses, and each one's place in it."""

    clauses: Array
    places: Array
    size: Array

    def plus(self, clause: Array) -> Unsatisfied:
        clauses = put(self.clauses, self.size, clause)
        return Unsatisfied(clauses, put(self.places, clause, self.size), self.size + 1)

    def filled(self, place: Array, last: Array) -> Unsatisfied:
        """The list with its last clause moved to a place that has become free."""
        clauses, places = put(self.clauses, place, last), put(self.places, last, place)
        return Unsatisfied(clauses, places, self.size - 1)


class Noise(NamedTuple):
    chance: Array
    reference: Array  # unsatisfied clauses when it last changed
    idle: Array  # flips since

    def adapted(self, unsatisfied: Array, clauses: int) -> Noise:
        improved, stalled = unsatisfied < self.reference, self.idle >= clauses // 6
        raised = jnp.where(stalled, self.chance + 0.2 * (1 - self.chance), self.chance)
        return Noise(
            jnp.where(improved, 0.9 * self.chance, raised),
            jnp.where(improved | stalled, unsatisfied, self.reference),
            jnp.where(improved | stalled, 0, self.idle + 1),
        )


class WalkSAT(Walking):
    """Flips a variable of a random unsatisfied clause of a `MaxSAT`, until all are satisfied.

    It takes a variable that breaks no other clause, if there is one. Otherwise it takes a random
    one with chance `noise`, and else one that breaks fewest.

    Args:
        noise: By default it starts at 0, rises while the search stagnates and falls when it
            improves. About 0.57 suits hard random 3-SAT.

    After Selman, Kautz and Cohen (1994), as recalled, with the adaptive noise of Hoos (2002).
    """

    kinds = frozenset({"binary"})
    needs_clauses = True
    noise: float | None = None

    def check(self) -> None:
        if self.noise is not None:
            self.check_number("noise", 0, 1)

    def prepare(self, task: Task) -> Method:
        require_clauses(self, task)
        return self.ready(task, (Clauses.neighbourhood,))

    def converged(self, state: Feedback) -> Array:
        return state.state.finished

    def first_lore(self, land: Any, walker: Walker) -> tuple[Unsatisfied, Noise]:
        broken = walker.memory == 0
        places, count = jnp.cumsum(broken, dtype=np.int32) - 1, broken.sum(dtype=np.int32)
        clauses = jnp.nonzero(broken, size=len(broken))[0].astype(np.int32)
        return Unsatisfied(clauses, places, count), Noise(jnp.float32(0), count, 0 * count)

    def tick(self, land: Any, state: State) -> State:
        state = once(state.lore[0].size > 0, lambda state: self._flip(land.costs, state), state)
        return state._replace(finished=state.lore[0].size == 0)

    def _flip(self, formula: Clauses, state: State) -> State:
        words, state = state.random()
        (unsatisfied, noise), counts = state.lore, state.walker.memory
        clause = held(get(unsatisfied.clauses, below(words[0], unsatisfied.size)))
        start = get(formula.clause_starts, clause)
        length = jnp.minimum(get(formula.clause_starts, clause + 1) - start, state.allowed)

        def consider(at: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            literal = get(formula.literals, at)
            breaks = formula.over_clauses(
                literal ^ 1, lambda c, total: total + (get(counts, c) == 1), np.int32(0)
            )
            lot = scrambled(words[1] + at.astype(np.uint32)) >> 25
            key = breaks << 7 | lot.astype(np.int32)
            return jnp.minimum(key, best[0]), jnp.where(key < best[0], literal, best[1])

        key, literal = repeat(start, start + length, consider, (jnp.int32(2**31 - 1), jnp.int32(0)))
        harmful = key >> 7 > 0
        chance = noise.chance if self.noise is None else self.noise
        any_one = get(formula.literals, start + below(words[2], length))
        literal = jnp.where(harmful & (unit(words[3]) < chance), any_one, literal)
        state = state.noted(harmful).charged(length, 8)
        literal = held(literal, state.burst and state.burst.work)

        def gain(clause: Array, carry: tuple[Array, Unsatisfied]) -> tuple[Array, Unsatisfied]:
            counts, listed = put(carry[0], clause, get(carry[0], clause) + 1), carry[1]
            place = get(listed.places, clause)
            last = get(listed.clauses, jnp.maximum(listed.size - 1, 0))
            return counts, once(get(counts, clause) == 1, lambda u: u.filled(place, last), listed)

        def lose(clause: Array, carry: tuple[Array, Unsatisfied]) -> tuple[Array, Unsatisfied]:
            counts = put(carry[0], clause, get(carry[0], clause) - 1)
            return counts, once(get(counts, clause) == 0, lambda u: u.plus(clause), carry[1])

        carry = formula.over_clauses(literal, gain, (counts, unsatisfied))
        counts, listed = formula.over_clauses(literal ^ 1, lose, carry)
        scores = Scores(state.walker.scores.value + listed.size - unsatisfied.size)
        walker = Walker(put(state.walker.x, literal >> 1, literal & 1), counts, scores)
        return state._replace(walker=walker, lore=(listed, noise.adapted(listed.size, len(counts))))


def require_clauses(method: Method, task: Task) -> Clauses:
    if not isinstance(task.structure, Clauses):
        raise ValueError(
            f"{type(method).__name__} needs clauses: pass an rs.problems.MaxSAT to rs.minimize,"
            " with no other space, arguments or constraints. TabuSearch needs no clauses."
        )
    return task.structure
