"""What a run gives back."""

from __future__ import annotations

import dataclasses
import html
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import jax
import numpy as np

from rsjax.engine.ledger import Status
from rsjax.plots.run import plot_convergence, plot_final_values
from rsjax.protocols import Policy
from rsjax.spaces.base import is_traced
from rsjax.spaces.layout import Layout

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_REASONS = {
    Status.RUNNING: "Still running.",
    Status.MAX_EVALS: "Spent the budget of evaluations.",
    Status.TARGET: "Reached the target.",
    Status.PATIENCE: "Stopped improving.",
    Status.CONVERGED: "Met the method's stopping rule.",
    Status.MAX_TIME: "Reached the time limit.",
    Status.INTERRUPTED: "Interrupted.",
}


class Chains(NamedTuple):
    """Each chain's own result, with an axis of chains after any axis of problems."""

    x: Any
    fun: Any  # infinite if the chain saw no finite value
    nfev: Any
    status: Any
    feasible: Any
    evals_to_target: Any  # exact to the evaluation; infinite when missed


class History(NamedTuple):
    """The best feasible value against evaluations, as arrays of shape (chains, samples)."""

    nfev: Any
    fun: Any


class LocalMinima(NamedTuple):
    """The distinct feasible local minima that all chains found, best first. Maxima in `maximize`.

    With `batch_args` or under `jit` the list is padded at its end: there `hits` is 0 and `fun` is
    the worst possible value.
    """

    x: Any  # in the structure of the space, with an axis of minima after any axis of problems
    fun: Any
    hits: Any  # how many local searches ended there


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The outcome of a search. With `batch_args`, each field gains a leading axis of problems.

    Attributes:
        x: The best point evaluated by any chain, in the structure of the space.
        fun: The objective's value there.
        feasible: Whether `x` gave a finite value and meets every constraint.
        violation: By how much `x` misses each constraint value.
        success: False if nothing finite and feasible was seen, or a target was missed. It never
            claims that `x` is the global optimum.
        status: Why the best chain stopped: a `Status` code. `message` says it in words.
        nfev: Evaluations by all chains.
        n_invalid: How many of them gave NaN or infinity.
        agreement: The share of chains that ended feasible and within 1e-6 + 1e-4 * abs(fun) of
            `fun`; exactly at it, for integer values.
        chains: The same for each chain.
        history: The best value over time, if `history=True` was passed.
        minima: The distinct local minima, from methods that list them such as `MLSL`; else None.
        policy: What `Controlled` learned, pooled over the chains; else None.
        seed: The seed that repeats this run.
        method: The method that ran, with the settings chosen for it.
    """

    x: Any
    fun: Any
    feasible: Any
    violation: Any
    success: Any
    status: Any
    nfev: Any
    n_invalid: Any
    agreement: Any
    chains: Chains
    history: History | None
    minima: LocalMinima | None
    policy: Policy | None
    seed: Any
    method: Any
    _raw: tuple[list[Any], list[Any]]  # the decoded variables of `x` and of `chains.x`
    _layout: Layout = dataclasses.field(metadata={"static": True})

    @property
    def message(self) -> Any:
        """What happened, in words; an array of them for a batch."""
        explain = np.vectorize(_explain, otypes=[object])
        return explain(self.status, self.fun, self.feasible, self.success, self.nfev)[()]

    def to_frame(self, per: Literal["chain", "problem"] | None = None) -> pd.DataFrame:
        """A table with a row for each problem of a batch, or else for each chain."""
        import pandas as pd

        if per not in (None, "chain", "problem"):
            raise ValueError(f'per must be "chain" or "problem"; got {per!r}.')
        by_chain = per == "chain" or (per is None and np.ndim(self.fun) == 0)
        source: Any = self.chains if by_chain else self
        shape = np.shape(source.fun)
        names = ["fun", "feasible", "nfev"]
        names += ["evals_to_target"] if by_chain else ["success", "n_invalid", "agreement"]
        facts: dict[str, Any] = {name: np.ravel(getattr(source, name)) for name in names}
        facts["status"] = [Status(code).name.lower() for code in np.ravel(source.status)]
        raw = [np.reshape(np.asarray(x), (-1, *x.shape[len(shape) :])) for x in self._raw[by_chain]]
        variables = {
            f"x.{name}" if name in facts else name: column
            for name, column in self._layout.columns(raw).items()
        }
        frame = pd.DataFrame(variables | facts).rename_axis("chain" if by_chain else "problem")
        if len(shape) > 1:
            levels = ["problem"] * np.ndim(self.fun) + ["chain"] * by_chain
            frame.index = pd.MultiIndex.from_product(list(map(range, shape)), names=levels)
        return frame

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the convergence, or without a history the spread of the chains' final values."""
        if self.history is None:
            values = np.where(self.chains.feasible, self.chains.fun, np.inf)
            return plot_final_values(values.ravel(), ax)
        nfev, fun = (np.reshape(x, (-1, np.shape(x)[-1])) for x in self.history)
        return plot_convergence(nfev, fun, ax)

    def __repr__(self) -> str:
        if is_traced(self.fun) or not hasattr(self.fun, "shape"):
            return f"Result(fun={self.fun!r})"
        lines = self._summary().items()
        return "\n".join(
            f"{name:>10}: {text}".replace("\n", "\n" + " " * 12) for name, text in lines
        )

    def _repr_html_(self) -> str:
        cell = '<tr><th>{}</th><td style="text-align:left;white-space:pre-wrap">{}</td></tr>'
        cells = (cell.format(*map(html.escape, line)) for line in self._summary().items())
        return f"<table>{''.join(cells)}</table>"

    def _summary(self) -> dict[str, str]:
        chains = np.shape(self.chains.fun)[-1]
        with np.printoptions(precision=6, threshold=12, linewidth=88, legacy="1.25"):
            if np.ndim(self.fun):
                lines = {
                    "success": f"{np.sum(self.success)} of {np.size(self.success)} problems",
                    "fun": str(self.fun),
                }
                if not np.all(self.success):
                    lines["message"] = " ".join(np.unique(self.message[~np.asarray(self.success)]))
            else:
                lines = {"success": str(self.success), "message": self.message}
                lines |= {"fun": str(self.fun), "x": _describe(self._layout.shown(self._raw[0]))}
                if np.any(self.violation):
                    lines["violation"] = str(self.violation)
        invalid = int(np.sum(self.n_invalid))
        lines["nfev"] = f"{int(np.sum(self.nfev)):,}" + (
            f" ({invalid:,} invalid)" if invalid else ""
        )
        if self.minima is not None and not np.ndim(self.fun):
            lines["minima"] = f"{np.count_nonzero(self.minima.hits)} listed"
        if chains > 1:
            lines["agreement"] = f"{np.mean(self.agreement):.1%} of {chains:,} chains"
        return lines | {"method": self.method.name, "seed": str(self.seed)}


def _describe(variables: dict[str, Any]) -> str:
    if list(variables) == ["x"]:
        return str(variables["x"])
    return "\n".join(f"{name} = {value!s}" for name, value in variables.items())


def _explain(status: int, fun: Any, feasible: bool, success: bool, nfev: int) -> str:
    reason = _REASONS[Status(status)]
    if success or nfev == 0:
        return reason
    if not np.isfinite(fun):
        return f"Every evaluation gave NaN or infinity. {reason}"
    if not feasible:
        return f"No feasible point was found; x is the least violating. {reason}"
    return f"The target was missed. {reason}"
