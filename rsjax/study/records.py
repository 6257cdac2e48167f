"""A study's data, parts of it, and its file."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from rsjax.storage import FilePath, Format
from rsjax.study.runs import MethodFacts, ProblemFacts, Runs, checked_target

_FILE = Format("study", 1)
_ARRAYS = ("spent", "counts", "evals", "errors")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Records:
    """Its arrays have the axes (problems, methods, chains), where each setting is a method."""

    problems: Sequence[ProblemFacts]
    methods: Sequence[MethodFacts]
    cells: Sequence[Sequence[Runs]]
    max_evals: int
    seed: int
    stop_at: float | None = None

    @property
    def chains(self) -> int:
        return len(self.cells[0][0].spent)

    @property
    def labels(self) -> list[str]:
        """Each method's name with its setting."""
        return [method.label for method in self.methods]

    @property
    def errors(self) -> np.ndarray:
        """Each run's final error; infinite if it saw nothing finite and feasible."""
        return np.array([[runs.final for runs in row] for row in self.cells])

    @property
    def nfev(self) -> np.ndarray:
        """The evaluations that each run made."""
        return np.array([[runs.spent for runs in row] for row in self.cells])

    def hitting_times(self, target: float) -> np.ndarray:
        """The evaluation at which each run's error first was `target` or less; else infinity."""
        target = self._measurable(target)
        return np.array([[runs.hitting_times(target) for runs in row] for row in self.cells])

    def errors_at(self, budgets: Any) -> np.ndarray:
        """Each run's best error within a number of evaluations. An array adds its axes."""
        given = np.asarray(budgets)
        if given.dtype.kind not in "iuf" or not np.all((given >= 0) & (given <= self.max_evals)):
            raise ValueError(f"budgets must lie from 0 to {self.max_evals:,}; got {budgets!r}.")
        flat = given.ravel().astype(np.int64)
        found = np.array([[runs.errors_at(flat) for runs in row] for row in self.cells])
        return found.reshape(found.shape[:3] + given.shape)

    def select(self, problems: Any = None, methods: Any = None) -> Self:
        """The study of some problems and methods, each one name or index or a list of them.

        A method's name selects all its settings, and a label one. A problem's name may be cut
        short after any word, so "f8" selects all instances of BBOB's f8.
        """
        rows = _indices(problems, [problem.name for problem in self.problems], "problem")
        columns = _indices(methods, self.labels, "method", [m.method for m in self.methods])
        return dataclasses.replace(
            self,
            problems=[self.problems[row] for row in rows],
            methods=[self.methods[column] for column in columns],
            cells=[[self.cells[row][column] for column in columns] for row in rows],
        )

    def save(self, path: FilePath) -> None:
        """Write one file, which `rs.Study.load` reads."""
        facts = {
            "problems": [problem._asdict() for problem in self.problems],
            "methods": [method._asdict() for method in self.methods],
            "max_evals": self.max_evals,
            "seed": self.seed,
            "stop_at": self.stop_at,
        }
        cells = list(itertools.chain(*self.cells))
        arrays = {name: np.concatenate([getattr(runs, name) for runs in cells]) for name in _ARRAYS}
        for name in ("spent", "counts"):
            arrays[name] = arrays[name].reshape(len(self.problems), len(self.methods), -1)
        _FILE.write(path, facts, arrays)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a saved study. A damaged file, or one of a newer format, raises `ValueError`."""
        facts, arrays = _FILE.read(path)
        try:
            problems = [ProblemFacts(**each) for each in facts.pop("problems")]
            methods = [MethodFacts(**each) for each in facts.pop("methods")]
            spent, counts, evals, errors = (arrays[name] for name in _ARRAYS)
            shape = len(problems), len(methods), spent.shape[-1]
            if not (
                spent.shape == counts.shape == shape and len(evals) == len(errors) == counts.sum()
            ):
                raise ValueError("its arrays do not fit each other")
            edges = np.cumsum(counts.sum(axis=2))[:-1]
            parts = zip(np.split(evals, edges), np.split(errors, edges), strict=True)
            cells = [
                [Runs(*cell, *next(parts)) for cell in zip(*row, strict=True)]
                for row in zip(spent, counts, strict=True)
            ]
            return cls(problems, methods, cells, **facts)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise _FILE.damaged(path, error) from error

    def _each_cell(self) -> Iterator[tuple[int, int]]:
        return itertools.product(range(len(self.problems)), range(len(self.methods)))

    def _measurable(self, target: Any) -> float:
        target = checked_target(target)
        if self.stop_at is not None and target < self.stop_at:
            raise ValueError(f"Runs stopped at stop_at={self.stop_at:g}, above target {target:g}.")
        for problem in self.problems:
            if 0 < target < problem.resolution:
                raise ValueError(
                    f"The values of {problem.name} near {problem.optimum:g} are blurred by"
                    f" rounding or noise of {problem.resolution:.1e}, so an error of {target:g}"
                    " cannot be told. Ask for a larger target. Against rounding, use float64 or"
                    " give the problem an error function without the offset."
                )
        return target


def _indices(
    wanted: Any, names: list[str], what: str, groups: list[str] | None = None
) -> list[int]:
    if wanted is None:
        return list(range(len(names)))
    chosen = []
    for key in [wanted] if isinstance(wanted, str | int | np.integer) else wanted:
        found = [i for i, name in enumerate(names) if key in (name, i, i - len(names))]
        if not found and groups is not None:
            found = [i for i, group in enumerate(groups) if key == group]
        elif not found:
            found = [i for i, name in enumerate(names) if name.startswith(f"{key} ")]
        if not found:
            raise ValueError(f"The study has no {what} {key!r}; it has {names!s:.400}.")
        chosen += found
    if not chosen:
        raise ValueError(f"Select at least one {what}.")
    return list(dict.fromkeys(chosen))
