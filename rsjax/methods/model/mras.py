"""Model reference adaptive search."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.models import Categorical, Normal, draw_sample, elite_count, finite_gaps
from rsjax.operators.ranking import ranks
from rsjax.operators.walks import select
from rsjax.protocols import Context, Method, PopulationMethod, Proposal, Rule, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain, Part

Model = Normal | Categorical


class Reference(NamedTuple):
    """What defines the distribution that the model is fitted to."""

    threshold: Scores  # gamma
    elite: Array  # rho
    size: Array  # N
    rounds: Array  # k
    rate: Array  # r; 0 until values have differed


class State(NamedTuple):
    models: list[Model]
    reference: Reference
    drawn: Array  # the sample before mirroring, whose density is known exactly
    log_density: Array


class MRAS(PopulationMethod):
    """Model reference adaptive search: fit a model to an ever sharper reference distribution.

    Step k samples the mixture h of the model and the first model. The model then moves toward
    the fit with weights `exp(-rate * k * f) / h` on the points with `f <= threshold`. Dividing by
    h makes the target independent of where the model happens to be, unlike in `CrossEntropy`.
    In more than a few dimensions one weight would dwarf the rest, so the `least_elites` largest are
    lowered to the least of them. That bias vanishes as the sample grows.

    The threshold never rises. It becomes the sample's `elite` quantile if that is lower; else the
    highest quantile that is lower and leaves `least_elites` points, whose share is then kept;
    else it stays, and the sample grows. A lucky value would hold it down, so under noise prefer
    `CrossEntropy`. Numbers have a Gaussian model, and letters independent chances.

    Args:
        pop_size: The largest sample. Default: 100 and 20 more for each coordinate, up to 1,000.
        first_size: The first sample. Default: three quarters of `pop_size`.
        growth: The factor on the sample's size when the threshold cannot fall.
        elite: The first quantile.
        least_elites: Default: 5 for each coordinate, but at most half of the first elite. With 1,
            no weight is lowered.
        epsilon: The threshold falls by at least half of this, in the objective's units.
        rate: In the inverse of the objective's units. Default: a hundredth over the mean gap to
            the best value, in the first sample where values differ.
        exploration: The share of the mixture that is the first model.
        covariance: "diagonal", or "full" to learn correlations at a cost cubic in the dimension.
        smoothing: How far the model moves toward the fit; 1 is all the way.
        stretch: As for `CrossEntropy`; 0 gives the plain weighted covariance.

    After Hu, Fu and Marcus (2007). The cap on weights, the stretch and the defaults are our own.
    """

    first_size: int | None = None
    growth: float = 1.1
    elite: float = 0.1
    least_elites: int | None = None
    epsilon: float = 0.0
    rate: float | None = None
    exploration: float = 0.01
    covariance: str = "diagonal"
    smoothing: float = 0.5
    stretch: float = 1.0

    def check(self) -> None:
        for name in ("first_size", "least_elites"):
            if getattr(self, name) is not None:
                self.check_count(name)
        super().check()
        self.check_number("growth", 1)
        self.check_number("exploration", 0, 1)
        for name in ("elite", "smoothing"):
            self.check_number(name, 0, 1, above=True)
        for name in ("epsilon", "stretch") + ("rate",) * (self.rate is not None):
            self.check_number(name, 0)
        self.check_option("covariance", ("diagonal", "full"))

    def least_size(self) -> tuple[int, str]:
        return (2, "") if self.first_size is None else (max(self.first_size, 2), "for first_size")

    def default_size(self, task: Task) -> int:
        return min(100 + 20 * task.domain.dim, 1000)

    def prepare(self, task: Task) -> Method:
        method = super().prepare(task)
        first = self.first_size or method.batch_size - method.batch_size // 4
        return method.evolve(first_size=max(first, task.n_guesses))

    def draw(self, rng: Stream, domain: Domain) -> tuple[list[Array], Array]:
        size = self.batch_size
        return draw_sample(rng, size, domain.parts()), rng.bernoulli(self.exploration, (size, 1))

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, State]:
        rate = 0.0 if self.rate is None else self.rate
        numbers = (jnp.asarray(x, points.dtype) for x in (self.elite, self.first_size, 0, rate))
        reference = Reference(ctx.worst, *numbers)
        models = [self._first_model(part, self.covariance == "full") for part in ctx.domain.parts()]
        state = State(models, reference, points, jnp.zeros(len(points), points.dtype))
        return Proposal(points, jnp.arange(len(points)) < reference.size), state

    @staticmethod
    def _first_model(part: Part, full: bool = False) -> Model:
        is_numbers = part.family == "numbers"
        return Normal.covering(part, full) if is_numbers else Categorical.covering(part)

    def update(self, state: State, points: Array, scores: Scores, ctx: Context) -> State:
        reference = self._sharpen(state.reference, scores, ctx)
        elite = scores.valid & ~ctx.rule.better(reference.threshold, scores)
        gaps = finite_gaps(scores, ctx.rule, points.dtype)
        if self.rate is None:
            lead = jnp.sum(jnp.where(scores.valid, gaps, 0) / scores.valid.sum(dtype=gaps.dtype))
            fresh = (reference.rate == 0) & (lead > jnp.finfo(gaps.dtype).tiny)
            reference = reference._replace(rate=jnp.where(fresh, 0.01 / lead, reference.rate))
        tilt = jnp.minimum(reference.rate * gaps, 1e20) * state.reference.rounds
        log_weights = jnp.where(elite, -tilt - state.log_density, -jnp.inf)
        weights = jax.nn.softmax(_capped(log_weights, self._least_elites(ctx)))
        fitted = [
            self._refit(model, state.drawn[:, part.span], weights, part)
            for model, part in zip(state.models, ctx.domain.parts(), strict=True)
        ]
        models = select(elite.any(), fitted, state.models)
        return state._replace(models=models, reference=reference)

    def _sharpen(self, old: Reference, scores: Scores, ctx: Context) -> Reference:
        """The next threshold, quantile and size."""
        dtype = old.elite.dtype
        fall = -ctx.rule.rise(scores, old.threshold, dtype)
        passes = ctx.rule.better(scores, old.threshold)
        passes &= (fall >= self.epsilon / 2) | ~old.threshold.valid
        passing, wanted = passes.sum(dtype=np.int32), elite_count(old.elite, old.size)
        least = jnp.minimum(wanted, self._least_elites(ctx))
        # The first threshold is always taken, and few valid values are no reason to narrow.
        falls = passing >= jnp.where(old.threshold.valid, least, 1)
        narrows = falls & (passing < wanted) & old.threshold.valid
        quantile = jnp.argmax(ranks(scores, ctx.rule) == jnp.minimum(wanted, passing) - 1)
        grown = jnp.minimum(elite_count(self.growth, old.size), self.batch_size).astype(dtype)
        return Reference(
            scores.take(quantile).where(falls, old.threshold),
            jnp.where(narrows, passing.astype(dtype) / old.size, old.elite),
            jnp.where(falls, old.size, grown),
            old.rounds + 1,
            old.rate,
        )

    def _least_elites(self, ctx: Context) -> Any:
        if self.least_elites is not None:
            return self.least_elites
        return jnp.clip(elite_count(self.elite, self.first_size) // 2, 1, 5 * ctx.domain.dim)

    def _refit(self, model: Model, drawn: Array, weights: Array, part: Part) -> Model:
        if isinstance(model, Categorical):
            return model.refit(drawn, weights, self.smoothing).clamped(part)
        # An explorer can lie so many deviations from a narrow model that its square overflows.
        reach = 1e15 * model.deviation
        drawn = jnp.clip(drawn, model.mean - reach, model.mean + reach)
        return model.refit(drawn, weights, part, (self.smoothing, self.smoothing), self.stretch)

    def generate(
        self, state: State, noise: tuple[list[Array], Array], ctx: Context
    ) -> tuple[Proposal, State]:
        draws, explores = noise
        pieces = []
        now, at_first = jnp.log1p(-self.exploration), jnp.log(self.exploration)
        for model, draw, part in zip(state.models, draws, ctx.domain.parts(), strict=True):
            first = self._first_model(part)
            piece = jnp.where(explores, _unfolded(first, draw, part), _unfolded(model, draw, part))
            pieces.append(piece)
            now += model.log_density(piece, part)
            at_first += first.log_density(piece, part)
        drawn = jnp.concatenate(pieces, axis=1)
        active = jnp.arange(len(drawn)) < state.reference.size
        state = state._replace(drawn=drawn, log_density=jnp.logaddexp(now, at_first))
        return Proposal(ctx.domain.reflect(drawn), active), state


def _capped(log_weights: Array, count: Any) -> Array:
    """Lower the `count` largest weights to the least of them that is not 0."""
    leading = (ranks(Scores(-log_weights), Rule()) < count) & (log_weights > -jnp.inf)
    return jnp.minimum(log_weights, jnp.min(jnp.where(leading, log_weights, jnp.inf)))


def _unfolded(model: Model, draws: Array, part: Part) -> Array:
    if isinstance(model, Categorical):
        return model.exact_sample(draws, part)
    # Beyond the space's mirror image nothing changes, so the model must not drift there.
    low, high = part.domain.low, part.domain.high
    return jnp.clip(model.unfolded(draws), 2 * low - high, 2 * high - low)
