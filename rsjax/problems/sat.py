"""Satisfiability, and DIMACS CNF files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from rsjax.operators.clauses import Clauses
from rsjax.problems.exact import Combinatorial, require_size
from rsjax.problems.text import PathLike, Text
from rsjax.settings import whole_number
from rsjax.spaces.discrete import Binary

MOST_VARIABLES, MOST_CLAUSES = 1_000_000, 10_000_000


class MaxSAT(Combinatorial):
    """Leave as few clauses unsatisfied as possible. The value is their number.

    Args:
        clauses: Lists of literals as in DIMACS: 3 is true if x[2] is 1, and -3 if it is 0.
        variables: Default: the highest that occurs.
    """

    def __init__(
        self,
        clauses: Iterable[Any],
        variables: int | None = None,
        *,
        name: str = "MaxSAT",
        optimum: float | None = None,
    ) -> None:
        self.clauses = [tuple(c.tolist() if hasattr(c, "tolist") else c) for c in clauses]
        require_size(len(self.clauses), MOST_CLAUSES, "clauses")
        signed = np.array([literal for clause in self.clauses for literal in clause])
        if signed.size and (signed.dtype.kind != "i" or not signed.all()):
            raise ValueError("MaxSAT needs literals that are whole numbers other than 0.")
        highest = int(np.abs(signed).max(initial=1))
        n = whole_number(highest if variables is None else variables, "variables", highest, name)
        require_size(n, MOST_VARIABLES, "variables")
        self._empty = self.clauses.count(())
        distinct = map(dict.fromkeys, self.clauses)
        open_ = [list(c) for c in distinct if c and not any(-literal in c for literal in c)]
        # Arrays cannot be empty, so a formula with nothing to decide gets a clause that holds.
        self._index = _indexed(open_ or [[1, -1]], n)
        super().__init__(name, Binary(n), self._index, False, optimum)

    @classmethod
    def read(cls, path: PathLike, **options: Any) -> MaxSAT:
        """A DIMACS CNF file."""
        text = Text(path)
        lines = (line.lower().split() for line in text if line[0] not in "cC")
        header = next(lines, [])
        if len(header) != 4 or header[:2] != ["p", "cnf"]:
            text.fail(f'expected "p cnf VARIABLES CLAUSES"; got {" ".join(header)!r:.40}.')
        n = text.whole(header[2], "the number of variables", 1, MOST_VARIABLES)
        count = text.whole(header[3], "the number of clauses", 0, MOST_CLAUSES)
        clauses: list[list[int]] = []
        clause: list[int] = []
        for words in lines:
            if words[0] in ("%", "eof"):
                break
            for word in words:
                if len(clauses) == count:
                    text.fail(f"there are more than the {count:,} clauses that the header states.")
                if literal := text.whole(word, "a literal", -n, n):
                    clause.append(literal)
                else:
                    clauses.append(clause)
                    clause = []
        if clause:
            text.fail("the last clause does not end with 0, so the file may be cut short.")
        if len(clauses) < count:
            text.fail(f"the file ends after {len(clauses):,} of {count:,} clauses.")
        options.setdefault("name", text.path.stem)
        return cls(clauses, n, **options)

    @classmethod
    def random(cls, n: int, *, ratio: float = 4.26, k: int = 3, seed: int = 0) -> MaxSAT:
        """`ratio * n` uniform clauses of `k` distinct variables. It may be unsatisfiable."""
        k = whole_number(k, "k", 1, "MaxSAT.random")
        n = whole_number(n, "n", k, "MaxSAT.random")
        if not 0 < ratio < np.inf:
            raise ValueError(f"MaxSAT.random needs a ratio above 0; got {ratio!r}.")
        count, rng = round(ratio * n), np.random.default_rng(seed)
        require_size(count, MOST_CLAUSES, "clauses")
        chosen = np.zeros((count, k), int)
        for place, top in enumerate(range(n - k + 1, n + 1)):  # Floyd's sampling, row by row
            pick = rng.integers(1, top + 1, count)
            chosen[:, place] = np.where((chosen == pick[:, None]).any(axis=1), top, pick)
        signed = chosen * rng.choice([-1, 1], chosen.shape)
        return cls(signed, n, name=f"{k}-SAT {n} ratio {ratio:g} seed {seed}")

    def value(self, x: Any, xp: Any) -> Any:
        index = self._index
        true = x[index.literals >> 1] == index.literals & 1
        if len(index.literals) == index.count * index.longest:
            met = true.reshape(index.count, index.longest).any(axis=1)
        else:
            met = xp.diff(xp.cumsum(xp.pad(true, (1, 0)))[index.clause_starts]) > 0
        return self._empty + xp.sum(~met)


def _indexed(clauses: list[list[int]], variables: int) -> Clauses:
    signed = np.array([literal for clause in clauses for literal in clause])
    literals, lengths = 2 * (np.abs(signed) - 1) + (signed > 0), [len(c) for c in clauses]
    owners = np.repeat(np.arange(len(clauses)), lengths)
    arrays = (
        literals,
        owners,
        np.cumsum([0, *lengths]),
        owners[np.argsort(literals, kind="stable")],
        np.cumsum([0, *np.bincount(literals, minlength=2 * variables)]),
    )
    fields: list[Any] = [*(array.astype(np.int32) for array in arrays), max(lengths)]
    return Clauses(*fields)
