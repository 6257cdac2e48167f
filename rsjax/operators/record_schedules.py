"""Schedules that set the temperature at each record, from its distance to the optimum."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.ranking import rows
from rsjax.operators.schedules import News, Schedule
from rsjax.protocols import CONTINUOUS, Context, Scores, Task
from rsjax.spaces.domain import Domain

_CONFIDENCE = 0.1  # the g in the estimate of an unknown optimum
_LOG_ODDS = np.linspace(-14, 18, 2049)  # the grid of ln(ln odds) on which Analytic is tabulated


class Record(NamedTuple):
    best: Scores
    temperature: Array


class _AtRecords(Schedule):
    optimum: float | None = None
    alpha: float = 0.01

    def check(self) -> None:
        if self.optimum is not None:
            self.check_number("optimum")
        self.check_number("alpha", 0, 0.9999, above=True)

    def temperature(self, distance: Array, domain: Domain) -> Array:
        """T for a record that is `distance` above the optimum."""
        raise NotImplementedError

    def begin(self, ctx: Context) -> Record:
        return Record(ctx.worst, jnp.zeros((), ctx.domain.dtype))

    def update(self, memory: Record, news: News) -> tuple[Array, Record]:
        domain, rule, value = news.ctx.domain, news.ctx.rule, news.scores.value
        record = rule.better(news.scores, memory.best)
        if self.optimum is None:
            gain = rule.rise(memory.best, news.scores, domain.dtype)
            spread = math.expm1(min(-domain.dim / 2 * math.log1p(-_CONFIDENCE), 80))
            distance = jnp.where(memory.best.valid, gain / spread, jnp.inf)
        elif vars(self)["_maximize"]:
            turned = -value if jnp.issubdtype(value.dtype, jnp.floating) else ~value
            distance = self.optimum - turned.astype(domain.dtype)
        else:
            distance = value.astype(domain.dtype) - self.optimum
        fresh = jnp.where(distance > 0, self.temperature(distance, domain), 0)
        temperature = jnp.where(record & (distance < jnp.inf), fresh, memory.temperature)
        return temperature, Record(news.scores.where(record, memory.best), temperature)


class Adaptive(_AtRecords):
    """At each record y, T = 2 (y - optimum) / q, with q a quantile of the chi-square law.

    On a quadratic, a Boltzmann draw then beats the record with chance 1 - `alpha`. Without an
    `optimum`, it is estimated from the two best values, and T is 0 until the second record.

    After Romeijn and Smith (1994), as recalled rather than checked against the paper.
    """

    def prepare(self, task: Task) -> Schedule:
        from scipy.special import chdtri

        quantile = chdtri(task.domain.dim, float(self.alpha))
        return self.evolve(_maximize=task.maximize, _quantile=quantile)

    def temperature(self, distance: Array, domain: Domain) -> Array:
        return 2 * distance / vars(self)["_quantile"]


class Analytic(_AtRecords):
    """At each record, the highest T at which a Boltzmann draw improves with chance 1 - `alpha`.

    On a continuous space that holds for every function with the given `lipschitz` constant (in the
    logarithm of a log-scaled variable). On a finite space it holds for every function whose other
    values are no better than the record, and `lipschitz` is not needed. `optimum` is as for
    `Adaptive`, and the guarantee needs it.

    The aim is that of Shen, Kiatsupaibul, Zabinsky and Smith (2007); the equations are ours.
    """

    alpha: float = 0.1
    lipschitz: float | None = None

    def check(self) -> None:
        super().check()
        if self.lipschitz is not None:
            self.check_number("lipschitz", 0, above=True)

    def prepare(self, task: Task) -> Schedule:
        kinds = task.domain.kinds
        finite = not kinds & CONTINUOUS
        if not finite and (self.lipschitz is None or not kinds <= CONTINUOUS - {"unbounded"}):
            raise ValueError(
                "Analytic needs a finite space, or a bounded continuous one and a lipschitz"
                " constant. Adaptive needs neither."
            )
        table = None if finite else _log_depths(task.domain.dim)
        return self.evolve(_maximize=task.maximize, _table=table)

    def temperature(self, distance: Array, domain: Domain) -> Array:
        table, wanted = vars(self)["_table"], jnp.log((1 - self.alpha) / self.alpha)
        if table is None:
            log_size = _log_size(domain)
            return distance / jnp.maximum(wanted + log_size + _log_complement(-log_size), 0)
        assert self.lipschitz is not None
        log_share = jnp.minimum(
            domain.dim * jnp.log(distance / self.lipschitz / _diameter(domain)), 0
        )
        log_odds = wanted + _log_complement(log_share) - log_share
        first, spacing = float(_LOG_ODDS[0]), float(_LOG_ODDS[1] - _LOG_ODDS[0])
        place = (jnp.log(jnp.fmax(log_odds, 1e-30)) - first) / spacing
        index = jnp.clip(place, 0, len(table) - 2).astype(np.int32)
        below, above = rows(table, index), rows(table, index + 1)
        log_depth = below + (place - index) * (above - below)
        return jnp.where(log_odds > 0, distance * jnp.exp(-log_depth), jnp.inf)


def _log_depths(dim: int) -> np.ndarray:
    """For each point of the grid, the ln u at which 1F1(1; dim + 1; u) equals those odds.

    With u = distance / T, that function is the worst case of the Boltzmann odds of improving over
    the uniform ones. It depends on nothing else, so no step has to solve for T.
    """
    from scipy.special import gammainc, gammaln, hyp1f1

    depths = np.geomspace(1e-7, 1e9, 16_385)
    small, large = depths[depths < dim], depths[depths >= dim]
    beyond = large - dim * np.log(large) + gammaln(dim + 1) + np.log(gammainc(dim, large))
    log_odds = np.concatenate([np.log(hyp1f1(1, dim + 1, small)), beyond])
    return np.interp(_LOG_ODDS, np.log(log_odds), np.log(depths))


def _log_complement(log_share: Array) -> Array:
    return jnp.log(-jnp.expm1(log_share))


def _log_size(domain: Domain) -> Any:
    return sum(
        math.lgamma(block.size + 1)
        if block.kind == "permutation"
        else jnp.log(domain.width[span]).sum()
        for block, span in domain.spans()
    )


def _diameter(domain: Domain) -> Array:
    """Exact for boxes and balls; for a polytope, that of its bounding box."""
    widths = [domain.width[span][: 1 if b.kind == "ball" else None] for b, span in domain.spans()]
    longest = domain.unit.max()
    return longest * jnp.linalg.norm(jnp.concatenate(widths) / longest)
