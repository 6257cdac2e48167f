"""The structure of a formula in conjunctive normal form."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.kernels import get, put, repeat
from rsjax.operators.neighbourhoods import Flips, MoveCosts


class Clauses(MoveCosts):
    """Lists of the literals in each clause and of the clauses with each literal.

    Literal 2 i + v is true when variable i is v. No clause is empty or names a variable twice. The
    memory is each clause's number of true literals.
    """

    neighbourhood = Flips()
    literals: Any
    owners: Any  # the clause of each entry of `literals`
    clause_starts: Any
    occurrences: Any  # clauses, literal after literal
    literal_starts: Any
    longest: int

    @property
    def count(self) -> int:
        return len(self.clause_starts) - 1

    def remember(self, x: Array) -> Array:
        true = get(x, self.literals >> 1) == self.literals & 1
        return jnp.zeros(self.count, np.int32).at[self.owners].add(true.astype(np.int32))

    def over_clauses(self, literal: Array, body: Callable[[Array, Any], Any], state: Any) -> Any:
        """`state = body(clause, state)` for each clause that holds `literal`."""
        start, stop = get(self.literal_starts, literal), get(self.literal_starts, literal + 1)
        return repeat(start, stop, lambda at, state: body(get(self.occurrences, at), state), state)

    def weighed(
        self, counts: Array, move: Any, worth: Callable[[Array, Array], Any], zero: Any
    ) -> Array:
        """A flip's cost, if a clause's k-th true literal is worth `worth(clause, k)`."""
        literal = 2 * move[0] + move[1]
        lost = self.over_clauses(literal ^ 1, lambda c, sum_: sum_ + worth(c, get(counts, c)), zero)
        return self.over_clauses(literal, lambda c, sum_: sum_ - worth(c, get(counts, c) + 1), lost)

    def change(self, x: Array, memory: Array, *move: Any) -> Array:
        return self.weighed(memory, move, lambda _, k: k == 1, np.int32(0))

    def update(self, x: Array, memory: Array, *move: Any) -> Array:
        literal = 2 * move[0] + move[1]
        memory = self.over_clauses(literal, lambda c, n: put(n, c, get(n, c) + 1), memory)
        return self.over_clauses(literal ^ 1, lambda c, n: put(n, c, get(n, c) - 1), memory)
