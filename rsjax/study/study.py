"""The outcome of `compare`, and its figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rsjax.plots import study as plots
from rsjax.plots.study import Curve
from rsjax.storage import FilePath
from rsjax.study.iohprofiler import write_iohprofiler
from rsjax.study.tables import Tables, quantiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BBOB_TARGETS = 10 ** (np.arange(10, -41, -1) / 5)
# For each measure of a sweep: the columns of the summary that give its line and its band.
_MEASURES = {
    "success": ("success_rate", "success_low", "success_high"),
    "ert": ("ert", "ert_low", "ert_high"),
}


class Study(Tables):
    """Every improvement of every run, so any target or budget can be asked about afterwards.

    A target is an error: a value less the problem's optimum. Plots return Matplotlib axes. Those
    that take `problem` draw a panel for each problem that it selects, and return an array if there
    are several.

    Attributes:
        problems: For each, its `name`, `dim` and `optimum`, and whether that was `known`.
        methods: For each method and setting, its `method`, `setting`, `label` and `parameters`.
        max_evals, chains, seed: As given to `compare`.
    """

    def plot_convergence(self, problem: Any = None, ax: Axes | None = None) -> Any:
        """The median error against evaluations, in a band from 10% to 90% of the runs."""
        study, grid = self.select(problem), self._budgets()

        def draw(index: int, ax: Axes) -> None:
            curves = {
                label: Curve(grid, *quantiles(runs.errors_at(grid), [0.5, 0.1, 0.9]))
                for label, runs in zip(study.labels, study.cells[index], strict=True)
            }
            name = "Error" if study.problems[index].known else "Gap to the best value found"
            plots.plot_curves(curves, ax, steps=True, ylabel=name, **self._budget_axis())

        return study._panels(draw, ax)

    def ecdf(self, budgets: Any, targets: Any = None) -> np.ndarray:
        """The share of all (problem, run, target) triples reached, as (methods, budgets).

        The default targets are BBOB's 51, from 1e2 to 1e-8, as far as the study can tell them.
        """
        if targets is None:
            floor = max(self.stop_at or 0, *(problem.resolution for problem in self.problems))
            targets = _BBOB_TARGETS[floor <= _BBOB_TARGETS]
        levels = np.sort([self._measurable(target) for target in np.ravel(targets)])
        if not len(levels):
            raise ValueError("ecdf needs at least one target.")
        missed = [
            np.searchsorted(levels, self.select(row).errors_at(budgets)[0]).mean(axis=1)
            for row in range(len(self.problems))
        ]
        return 1 - np.mean(missed, axis=0) / len(levels)

    def plot_ecdf(self, targets: Any = None, ax: Axes | None = None) -> Axes:
        """`ecdf` against evaluations."""
        grid = self._budgets()
        shares = zip(self.labels, self.ecdf(grid, targets), strict=True)
        return plots.plot_curves(
            {label: Curve(grid, share) for label, share in shares}, ax, steps=True,
            ylabel="Share of targets reached", yscale="linear", ylim=(0, 1), **self._budget_axis(),
        )  # fmt: skip

    def plot_run_lengths(self, target: float, problem: Any = None, ax: Axes | None = None) -> Any:
        """The share of runs that have reached `target`, against evaluations."""
        study = self.select(problem)
        times = np.sort(study.hitting_times(target))

        def draw(index: int, ax: Axes) -> None:
            curves = {}
            for label, row in zip(study.labels, times[index], strict=True):
                grid = np.unique([1, *row[np.isfinite(row)], self.max_evals])
                curves[label] = Curve(grid, np.searchsorted(row, grid, side="right") / len(row))
            # Under two decades, Matplotlib labels the minor ticks, and the labels collide.
            axis = self._budget_axis(min(times[index].min() / 2, self.max_evals / 100))
            plots.plot_curves(curves, ax, steps=True, ylabel=f"Share of runs at {target:g}",
                              yscale="linear", ylim=(0, 1.02), **axis)  # fmt: skip

        return study._panels(draw, ax)

    def plot_sweep(
        self,
        parameter: str,
        measure: Literal["error", "success", "ert"] = "error",
        target: float | None = None,
        problem: Any = None,
        ax: Axes | None = None,
    ) -> Any:
        """A measure against one swept setting, with a line for each choice of the others.

        The measure is the median final error with its quartiles; or, for a `target`, the success
        rate or the expected running time with its 95% interval.
        """
        study, values, name = self._swept([parameter], measure, target, problem)
        (ticks,) = study._ticks([parameter])
        numeric = not any(isinstance(tick, str) for tick in ticks)
        look: dict[str, Any] = {"xlabel": plots.literal(parameter), "ylabel": name}
        if not numeric:
            look["categories"] = ticks
        elif ticks[0] > 0 and ticks[-1] > 30 * ticks[0]:
            look["xscale"] = "log"
        if measure == "success":
            look |= {"yscale": "linear", "ylim": (-0.02, 1.02)}
        lines: dict[str, list[tuple[int, int]]] = {}
        several = len({entry.method for entry in study.methods}) > 1
        for column, entry in enumerate(study.methods):
            rest = {key: value for key, value in entry.parameters.items() if key != parameter}
            place = ticks.index(entry.parameters[parameter])
            line = entry._replace(parameters=rest)
            lines.setdefault(line.label if several else line.setting, []).append((place, column))

        def draw(index: int, ax: Axes) -> None:
            curves = {}
            for label, pairs in lines.items():
                places, columns = np.transpose(sorted(pairs))
                x = np.array(ticks)[places] if numeric else places
                curves[label] = Curve(x, *values[index, columns].T)
            plots.plot_curves(curves, ax, **look)

        return study._panels(draw, ax)

    def plot_heat_map(
        self,
        x: str,
        y: str,
        measure: Literal["error", "success", "ert"] = "error",
        target: float | None = None,
        problem: Any = None,
        ax: Axes | None = None,
    ) -> Any:
        """A measure, as in `plot_sweep`, against two swept settings of one method."""
        study, values, name = self._swept([x, y], measure, target, problem)
        xs, ys = study._ticks([x, y])
        places = [(xs.index(m.parameters[x]), ys.index(m.parameters[y])) for m in study.methods]
        if x == y or len(set(places)) < len(places):
            raise ValueError(
                f"A heat map needs two settings that tell the methods apart; {x} and {y} do not."
                " Narrow the study with select(methods=...)."
            )

        def draw(index: int, ax: Axes) -> None:
            table = np.full((len(xs), len(ys)), np.inf)
            table[*np.transpose(places)] = values[index, :, 0]
            plots.plot_heat_map(table, {x: xs, y: ys}, name, ax, share=measure == "success")

        return study._panels(draw, ax)

    def plot_ranks(self, target: float | None = None, ax: Axes | None = None) -> Axes:
        """The mean ranks of `friedman`, with its critical difference at 95%."""
        test = self.friedman(target)
        return plots.plot_ranks(test.ranks.to_dict(), test.critical_difference, ax)

    def to_iohprofiler(self, folder: FilePath) -> None:
        """Write the errors to a new or empty folder, for IOHanalyzer and `iohinspector`."""
        write_iohprofiler(self, folder)

    def __repr__(self) -> str:
        return (
            f"Study of {len(self.problems)} problems x {len(self.methods)} methods x"
            f" {self.chains:,} chains, {self.max_evals:,} evaluations each, seed {self.seed}"
        )

    def _budgets(self) -> np.ndarray:
        spaced = np.geomspace(1, self.max_evals, 300), np.linspace(1, self.max_evals, 100)
        return np.unique(np.round(np.concatenate(spaced)).astype(np.int64))

    def _budget_axis(self, first: float = 1) -> dict[str, Any]:
        limits = max(first, 1), max(self.max_evals, 2)
        return {"xlabel": "Evaluations", "xscale": "log", "xlim": limits}

    def _panels(self, draw: Any, ax: Axes | None) -> Any:
        return plots.panels([problem.name for problem in self.problems], draw, ax)

    def _ticks(self, parameters: list[str]) -> list[list[Any]]:
        """The values of each swept setting; numbers are in order."""
        found = [list(dict.fromkeys(m.parameters[p] for m in self.methods)) for p in parameters]
        return [each if any(isinstance(x, str) for x in each) else sorted(each) for each in found]

    def _swept(
        self, parameters: list[str], measure: str, target: float | None, problem: Any
    ) -> tuple[Study, np.ndarray, str]:
        """The methods that sweep these, a measure as (problems, methods, 3), and its name."""
        columns = [i for i, m in enumerate(self.methods) if set(parameters) <= set(m.parameters)]
        if not columns:
            known = sorted({name for entry in self.methods for name in entry.parameters})
            raise ValueError(f"No method sweeps {' and '.join(parameters)}; swept are {known}.")
        if measure not in (["error"] if target is None else _MEASURES):
            raise ValueError(
                'measure must be "error" without a target, or "success" or "ert" with one;'
                f" got {measure!r} and target={target!r}."
            )
        study = self.select(problem, columns)
        if target is None:
            values = np.moveaxis(quantiles(study.errors, [0.5, 0.25, 0.75], axis=2), 0, 2)
            return study, values, "Median final error"
        values = study.summary(target)[list(_MEASURES[measure])].to_numpy()
        name = "Success rate at" if measure == "success" else "Expected evaluations to"
        return study, values.reshape(len(study.problems), -1, 3), f"{name} {target:g}"
