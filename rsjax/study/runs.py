"""What a study keeps of its runs."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np


class ProblemFacts(NamedTuple):
    name: str
    dim: int
    optimum: float  # what errors are measured from
    known: bool  # False if that is only the best value that the study found
    resolution: float  # errors below this are rounding or noise


class MethodFacts(NamedTuple):
    method: str
    parameters: dict[str, Any]  # the swept settings, as numbers or text

    @property
    def setting(self) -> str:
        return ", ".join(
            f"{name}={value:{'.12g' if isinstance(value, float) else ''}}"
            for name, value in self.parameters.items()
        )

    @property
    def label(self) -> str:
        return f"{self.method} {self.setting}".strip()


@dataclasses.dataclass(frozen=True, eq=False)
class Runs:
    """The runs of one method on one problem: every improvement, run after run."""

    spent: np.ndarray  # evaluations of each run
    counts: np.ndarray  # improvements of each run
    evals: np.ndarray  # the evaluation that made each improvement, from 1
    errors: np.ndarray

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The run of each improvement."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)

    @property
    def final(self) -> np.ndarray:
        """Each run's last error; infinite if it saw nothing finite and feasible."""
        return self._pick(self.errors, np.cumsum(self.counts) - 1, self.counts > 0)

    def hitting_times(self, target: float) -> np.ndarray:
        """The first evaluation with an error of `target` or less; infinite if there is none."""
        hits = np.bincount(self.owners[self.errors <= target], minlength=len(self.counts))
        return self._pick(self.evals, np.cumsum(self.counts) - hits, hits > 0)

    def errors_at(self, budgets: np.ndarray) -> np.ndarray:
        """The best error within each budget, as (runs, budgets)."""
        runs = np.arange(len(self.counts))[:, None]
        keys = (self.owners.astype(np.int64) << 32) + self.evals
        ends = np.searchsorted(keys, (runs << 32) + budgets, side="right")
        starts = np.cumsum(self.counts) - self.counts
        return self._pick(self.errors, ends - 1, ends > starts[:, None])

    @staticmethod
    def _pick(values: np.ndarray, index: np.ndarray, present: np.ndarray) -> np.ndarray:
        picked = np.full(index.shape, np.inf)
        picked[present] = values[index[present]]
        return picked


def checked_target(target: Any, name: str = "target") -> float:
    number = np.asarray(target)
    if number.ndim or number.dtype.kind not in "iuf" or not np.isfinite(number):
        raise ValueError(f"{name} must be one finite number; got {target!r}.")
    return float(target)


def measured(
    subject: Any, row: list[Runs], value_type: np.dtype
) -> tuple[ProblemFacts, list[Runs]]:
    """A problem's facts, and its runs with errors from the optimum or else the best value found."""
    optimum, offset = subject.optimum, subject.offset
    if optimum is None:
        best = min(float(runs.final.min()) for runs in row)
        optimum = offset = best if np.isfinite(best) else 0.0
        row = [dataclasses.replace(runs, errors=runs.errors - offset) for runs in row]
    rounds = value_type.kind == "f" and offset != 0
    resolution = float(np.spacing(value_type.type(abs(offset)))) if rounds else 0.0
    known = subject.optimum is not None
    if value_type.kind == "f":
        resolution = max(resolution, _undershoot(subject, row, value_type))
    return ProblemFacts(subject.name, subject.dim, optimum, known, resolution), row


def _undershoot(subject: Any, row: list[Runs], value_type: np.dtype) -> float:
    """How far noise, or rounding inside the objective, took a run below the optimum."""
    errors = np.concatenate([runs.errors for runs in row])
    depth = -float(errors.min(initial=0))
    if depth <= 0 or subject.noisy:
        return abs(depth)
    firsts = np.concatenate([runs.errors[runs.evals == 1] for runs in row])
    size = abs(subject.offset) + (np.median(np.abs(firsts)) if len(firsts) else 0)
    # Anything deeper has really beaten a best known value.
    return depth if depth <= 16 * np.finfo(value_type).eps * size else 0.0
