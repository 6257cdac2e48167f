"""Choosing among methods and settings, without running the poor ones for long."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rsjax.engine.result import Result
from rsjax.protocols import Method
from rsjax.settings import whole_number
from rsjax.study import ranks
from rsjax.study.bandits import share_budget
from rsjax.study.compare import Protocol, derived_seed, require_optima, run_cell, whole_seed
from rsjax.study.entries import Contender, Subject, contenders_of, subjects_of

if TYPE_CHECKING:
    import pandas as pd

FIRST_TEST = 5  # rounds before anything is dropped
_RUNS_EACH, _LEAST_RUNS = 12, 100


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Race:
    """The outcome of `race`.

    Attributes:
        best: The leading method, ready for `rs.minimize`.
        survivors: The methods still in the race by label, best first. A bandit drops none.
        table: A row for each method and setting, best first: its `runs`, whether it `survived`,
            and its `mean_rank` when it last ran.
        result: With one problem, the best single run.
        nfev: The evaluations of all runs.
        seed: The seed that repeats the race.
    """

    best: Method
    survivors: dict[str, Method]
    table: pd.DataFrame
    result: Result | None
    nfev: int
    seed: int

    def __repr__(self) -> str:
        return (
            f"Race of {len(self.table)} methods in {self.nfev:,} evaluations:"
            f" {len(self.survivors)} left, led by {next(iter(self.survivors))}"
        )


def race(
    problems: Any,
    methods: Any,
    *,
    max_evals: int,
    total_evals: int | None = None,
    rule: Literal["friedman", "interval", "threshold"] = "friedman",
    target: float | None = None,
    confidence: float = 0.95,
    seed: Any = None,
    dtype: Any = None,
) -> Race:
    """Find the best of many methods or settings.

    F-race (Birattari, Stützle, Paquete and Varrentrapp 2002) runs all survivors once on one
    problem after another. From the fifth round on, it drops those that Friedman's test, or for two
    Wilcoxon's, shows to be worse than the leader.

    Args:
        problems, methods, max_evals, seed, dtype: As for `compare`. Problems come in a random
            order, again and again with new seeds.
        total_evals: The most to spend on all runs. Default: 12 runs for each method and setting,
            and at least 100 runs.
        rule: "friedman" for F-race. On one problem, a bandit can instead pick the method for each
            next run: "interval" estimation for the best typical run, or "threshold" ascent for the
            best single run.
        target: Judge runs by how soon they reach this error, and stop them there. Otherwise, and
            among those that miss it, by final error.
        confidence: Of each test or bound.
    """
    if rule not in ("friedman", "interval", "threshold"):
        raise ValueError(f'rule must be "friedman", "interval" or "threshold"; got {rule!r}.')
    confidence, subjects = ranks.checked_confidence(confidence), subjects_of(problems)
    if rule != "friedman" and len(subjects) > 1:
        raise ValueError(f'rule="{rule}" shares a budget on one problem; got {len(subjects)}.')
    if target is not None:
        require_optima(subjects, "target")
    contenders = contenders_of(methods, subjects)
    track = _Track(contenders, Protocol.checked(1, max_evals, dtype, target), whole_seed(seed))
    count, each = len(contenders), track.protocol.max_evals
    if total_evals is None:
        total_evals = max(_RUNS_EACH * count, _LEAST_RUNS) * each
    least = FIRST_TEST if rule == "friedman" else 1
    why = f"({least} x {count} methods x max_evals)"
    total = whole_number(total_evals, "total_evals", least * count * each, "race", why)
    if rule == "friedman":
        order, alive, places = _f_race(track, subjects, total, confidence)
    else:
        order, alive, places = _bandit(track, subjects[0], total // each, rule, confidence)
    survivors = {contenders[i].facts.label: contenders[i].method for i in order if alive[i]}
    result = track.best if len(subjects) == 1 else None
    table = track.table(alive, places).iloc[order].reset_index(drop=True)
    return Race(contenders[order[0]].method, survivors, table, result, track.nfev, track.seed)


class _Track:
    """Makes single runs, and keeps their books."""

    def __init__(self, contenders: list[Contender], protocol: Protocol, seed: int) -> None:
        self.contenders, self.protocol, self.seed = contenders, protocol, seed
        self.runs, self.nfev = np.zeros(len(contenders), int), 0
        self.best: Result | None = None
        self._lowest = np.inf

    def cost(self, index: int, subject: Subject, turn: int) -> float:
        """One run's final error; with a target, a number that is lower the sooner it was met."""
        (method, facts), target = self.contenders[index], self.protocol.stop_at
        seed = derived_seed(self.seed, turn)
        runs, result = run_cell(subject, method, self.protocol, seed, facts.label)
        self.runs[index] += 1
        self.nfev += int(runs.spent[0])
        error = float(runs.final[0])
        if self.best is None or error < self._lowest:
            self.best, self._lowest = _with_raw_values(result, subject), error
        if target is None:
            return error
        if error > target:
            return error - target
        return float(runs.hitting_times(target)[0]) / self.protocol.max_evals - 1

    def table(self, alive: np.ndarray, places: np.ndarray) -> pd.DataFrame:
        import pandas as pd

        names = [(each.facts.method, each.facts.setting) for each in self.contenders]
        frame = pd.DataFrame(names, columns=["method", "setting"])
        return frame.assign(runs=self.runs, survived=alive, mean_rank=places)


def _f_race(track: _Track, subjects: list[Subject], total: int, confidence: float) -> Any:
    count, rng = len(track.contenders), np.random.default_rng(track.seed)
    left, places = np.arange(count), np.ones(count)
    costs, waiting = np.empty((0, count)), list[int]()
    while len(left) > 1 and track.nfev + len(left) * track.protocol.max_evals <= total:
        waiting = waiting or rng.permutation(len(subjects)).tolist()
        subject = subjects[waiting.pop()]
        costs = np.vstack([costs, [track.cost(i, subject, len(costs)) for i in left.tolist()]])
        places[left] = ranks.friedman(costs)[0].mean(axis=0)
        if len(costs) >= FIRST_TEST:
            kept = ranks.survivors(costs, confidence)
            left, costs = left[kept], costs[:, kept]
    alive = np.isin(np.arange(count), left)
    if len(costs):
        places[left] = ranks.friedman(costs)[0].mean(axis=0)
    return np.lexsort((places, -track.runs, ~alive)), alive, places


def _bandit(track: _Track, subject: Subject, pulls: int, rule: Any, confidence: float) -> Any:
    count = len(track.contenders)
    arms, rewards = share_budget(
        lambda arm: -track.cost(arm, subject, int(track.runs.sum())), count, pulls, rule,
        top=min(max(pulls // 5, 1), 100), confidence=confidence, ranked=True,
    )  # fmt: skip
    standings = ranks.standings(-rewards, None)
    places = np.bincount(arms, standings) / track.runs
    luckiest = [standings[arms == arm].min() for arm in range(count)]
    order = np.lexsort((places, luckiest if rule == "threshold" else places))
    return order, np.ones(count, bool), places


def _with_raw_values(result: Result, subject: Subject) -> Result:
    """The result of a run on a problem's error function, as one on the problem itself."""
    gap = (subject.optimum or 0.0) - subject.offset
    if not gap:
        return result
    chains = result.chains._replace(fun=result.chains.fun + gap)
    return dataclasses.replace(result, fun=result.fun + gap, chains=chains)
