"""A study's statistics, as tables."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rsjax.settings import whole_number
from rsjax.study import ranks, runtimes
from rsjax.study.records import Records
from rsjax.study.runs import checked_target

if TYPE_CHECKING:
    import pandas as pd

_QUANTILES = {"min": 0, "q25": 0.25, "median": 0.5, "q75": 0.75, "max": 1}


class Tables(Records):
    def summary(self, target: float = 1e-8, confidence: float = 0.95) -> pd.DataFrame:
        """A row for each problem, method and setting.

        It has the share of runs whose error reached `target`, with Wilson's interval; the expected
        running time `ert`, with a bootstrap interval; and quantiles of the final error. `ert` is
        the evaluations of all runs, up to their hit or their end, over the number of hits.
        """
        confidence = ranks.checked_confidence(confidence)
        times, spent, errors = self.hitting_times(target), self.nfev, self.errors
        rows = []
        for cell in self._each_cell():
            successes = int(np.isfinite(times[cell]).sum())
            rate = runtimes.wilson_interval(successes, self.chains, confidence)
            rng = np.random.default_rng(self.seed)
            longest = spent[cell].max() if self.stop_at is None else self.max_evals
            ert = runtimes.running_time_interval(times[cell], spent[cell], longest, confidence, rng)
            spread = quantiles(errors[cell], list(_QUANTILES.values()))
            rows.append({
                "runs": self.chains,
                "successes": successes,
                "success_rate": successes / self.chains,
                "success_low": rate[0],
                "success_high": rate[1],
                "ert": runtimes.expected_running_time(times[cell], spent[cell]),
                "ert_low": ert[0],
                "ert_high": ert[1],
                **{f"error_{name}": x for name, x in zip(_QUANTILES, spread, strict=True)},
            })  # fmt: skip
        return self._table(rows)

    def to_frame(self, target: float | None = None, *, history: bool = False) -> pd.DataFrame:
        """A row for each run, with `evals_to_target` if a target is given.

        With `history`, a row for each improvement of each run, where `nfev` says when it came.
        """
        cells = list(itertools.chain(*self.cells))
        columns: dict[str, Any]
        if history:
            sizes = [len(runs.evals) for runs in cells]
            fields = {"chain": "owners", "nfev": "evals", "error": "errors"}
        else:
            sizes = [self.chains] * len(cells)
            fields = {"nfev": "spent", "error": "final"}
        columns = {} if history else {"chain": np.tile(np.arange(self.chains), len(cells))}
        for name, field in fields.items():
            columns[name] = np.concatenate([getattr(runs, field) for runs in cells])
        owner = np.repeat(np.arange(len(cells)), sizes)
        optima = np.repeat([problem.optimum for problem in self.problems], len(self.methods))
        columns["fun"] = columns["error"] + optima[owner]
        if target is not None:
            times = self.hitting_times(target).reshape(len(cells), -1)
            columns["evals_to_target"] = times[owner, columns["chain"]]
        return self._table(columns, owner)

    def run_lengths(self, target: float) -> pd.DataFrame:
        """The run-length distribution: the share of all runs `solved` within `nfev` evaluations."""
        times = self.hitting_times(target).reshape(-1, self.chains)
        steps = [np.unique(row[np.isfinite(row)], return_counts=True) for row in times]
        columns = {
            "nfev": np.concatenate([at for at, _ in steps]).astype(np.int64),
            "solved": np.concatenate([np.cumsum(hits) for _, hits in steps]) / self.chains,
        }
        return self._table(columns, np.repeat(range(len(steps)), [len(at) for at, _ in steps]))

    def restarts(self, target: float, least_successes: int = 10) -> pd.DataFrame:
        """The best time to restart, the `ert` with and without that, and their ratio `gain`.

        A cutoff must have `least_successes` runs behind it, so that one lucky run cannot set it.
        It is judged on the runs that chose it, so a gain near 1 may be chance.
        """
        least = whole_number(least_successes, "least_successes", 1, "restarts")
        times, spent, rows = self.hitting_times(target), self.nfev, []
        for cell in self._each_cell():
            plain = runtimes.expected_running_time(times[cell], spent[cell])
            cutoff, cost = runtimes.best_restart(times[cell], spent[cell], least)
            rows.append(
                {"cutoff": cutoff, "ert": plain, "ert_restarted": cost, "gain": plain / cost}
            )
        return self._table(rows)

    def portfolio(self, target: float, members: Any = None) -> pd.DataFrame:
        """For each problem, the `ert` of methods that share a processor, and its `gain`.

        Args:
            members: Labels, which may repeat, or a dict from label to share. Default: all, equally.

        The gain is over the best member alone. A portfolio stops when any member succeeds.
        """
        import pandas as pd

        members = self.labels if members is None else members
        labels = [members] if isinstance(members, str) else list(members)
        if not labels or not set(labels) <= set(self.labels):
            raise ValueError(f"members must be among {self.labels}; got {labels}.")
        given = members.values() if isinstance(members, Mapping) else [1] * len(labels)
        shares = [checked_target(share, "A share") for share in given]
        if min(shares) <= 0:
            raise ValueError(f"Shares must be above 0; got {shares}.")
        columns, rows = list(map(self.labels.index, labels)), []
        for problem, *data in zip(
            self.problems, self.hitting_times(target), self.nfev, strict=True
        ):
            runs = [(data[0][column], data[1][column]) for column in columns]
            alone = [runtimes.expected_running_time(*member) for member in runs]
            best, ert = int(np.argmin(alone)), runtimes.portfolio_running_time(runs, shares)
            name = labels[best] if np.isfinite(alone[best]) else None
            rows.append((problem.name, ert, name, alone[best], alone[best] / ert))
        return pd.DataFrame(rows, columns=["problem", "ert", "best_member", "best_ert", "gain"])

    def pairwise(self, target: float | None = None, confidence: float = 0.95) -> pd.DataFrame:
        """Mann-Whitney tests of each pair on each problem, with Holm's correction over them all.

        Runs are ordered by final error; with a target, by hitting time, and the misses after them
        by error. `a12` is Vargha and Delaney's effect size: the chance that a run of `a` beats one
        of `b`, with ties counting half. `winner` is missing unless the difference is significant.
        """
        import pandas as pd

        level, labels = 1 - ranks.checked_confidence(confidence), self.labels
        frame = pd.DataFrame(
            [
                (problem.name, labels[a], labels[b], *ranks.mann_whitney(places[a], places[b]))
                for problem, places in zip(self.problems, self._standings(target), strict=True)
                for a, b in itertools.combinations(range(len(labels)), 2)
            ],
            columns=["problem", "a", "b", "a12", "pvalue"],
        )
        frame["pvalue_holm"] = ranks.holm(frame["pvalue"].to_numpy())
        ahead = frame["a"].where(frame["a12"] > 0.5, frame["b"])
        return frame.assign(winner=ahead.where(frame["pvalue_holm"] < level))

    def friedman(self, target: float | None = None, confidence: float = 0.95) -> ranks.Friedman:
        """Mean ranks over the problems, and Friedman's test of them.

        On each problem, methods are ranked by their median final error; with a target, by their
        median run in the order of `pairwise`.
        """
        import pandas as pd

        confidence, places = ranks.checked_confidence(confidence), self._standings(target)
        medians = quantiles(self._judged_errors() if target is None else places, 0.5, axis=2)
        ranked, statistic, pvalue = ranks.friedman(medians)
        means = pd.Series(ranked.mean(axis=0), self.labels, name="mean rank")
        gap = ranks.critical_difference(len(self.problems), len(self.methods), confidence)
        return ranks.Friedman(means.sort_values(kind="stable"), statistic, pvalue, gap)

    def _judged_errors(self) -> np.ndarray:
        """Final errors, where neither lucky rounding nor overshooting `stop_at` is a merit."""
        errors, blur = self.errors, np.array([problem.resolution for problem in self.problems])
        errors = np.where(np.abs(errors) <= blur[:, None, None], 0, errors)
        return errors if self.stop_at is None else np.maximum(errors, self.stop_at)

    def _standings(self, target: float | None) -> np.ndarray:
        if len(self.methods) < 2:
            raise ValueError("A comparison needs at least two methods or settings.")
        errors = self._judged_errors()
        times = [None] * len(errors) if target is None else self.hitting_times(target)
        return np.array(list(map(ranks.standings, errors, times)))

    def _table(self, data: Any, owner: np.ndarray | None = None) -> pd.DataFrame:
        """`data` beside the names of its cells: one row a cell, unless `owner` places them."""
        import pandas as pd

        body = pd.DataFrame(data)
        taken = {"problem", "method", "setting", *body.columns}
        keys = pd.DataFrame(
            {"problem": problem.name, "method": entry.method, "setting": entry.setting}
            | {f"setting.{k}" if k in taken else k: v for k, v in entry.parameters.items()}
            for problem, entry in itertools.product(self.problems, self.methods)
        )
        keys = keys if owner is None else keys.iloc[owner].reset_index(drop=True)
        return pd.concat([keys, body], axis=1)


def quantiles(values: np.ndarray, levels: Any, axis: int = 0) -> np.ndarray:
    """NumPy's quantiles, for values that may be infinite."""
    with np.errstate(invalid="ignore"):
        usual = np.quantile(values, levels, axis=axis)
    return np.where(np.isnan(usual), np.quantile(values, levels, axis=axis, method="higher"), usual)
