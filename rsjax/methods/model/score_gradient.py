"""Stochastic gradient search on the parameters of a sampling model."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rsjax.operators.models import (
    Categorical,
    Normal,
    draw_sample,
    finite_gaps,
    usable_deviation,
)
from rsjax.operators.ranking import mean_ranks
from rsjax.protocols import Context, Method, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain, Part

Model = Normal | Categorical


class State(NamedTuple):
    models: list[Model]
    draws: list[Array]  # behind the pending sample: standard normals, or letters
    optimizer: Any


class ScoreGradientSearch(PopulationMethod):
    """Stochastic gradient descent on the mean of the objective under a sampling model.

    The gradient of `E f` in the model's parameters is `E[(f - baseline) * grad log density]`, so
    a sample estimates it and `f` need not be differentiable. Every point counts, which suits
    noisy objectives and many dimensions. Numbers have independent Gaussians (a mean and a log
    deviation), mirrored at the bounds. Letters have independent chances (logits).

    Each parameter is measured in units of its own Fisher information: a mean, for one, in
    deviations. A plain step is then a natural-gradient step, and one learning rate serves from the
    first sample to the last digit.

    Args:
        pop_size: Default: 20 and 2 more for each coordinate, up to 200.
        optimizer: Any Optax transformation. Default: `optax.sgd(0.5)`.
        shaping: "rank" replaces values by their standardised ranks, so that scale and outliers
            do not matter. "value" gives the unbiased gradient, in the objective's units.

    The estimator is that of Williams (1992); ranks and natural steps follow Wierstra, Schaul,
    Glasmachers, Sun, Peters and Schmidhuber (2014). The combination and defaults are our own.
    """

    optimizer: Any = None
    shaping: str = "rank"

    def check(self) -> None:
        super().check()
        self.check_option("shaping", ("rank", "value"))
        self.check_optimizer("optimizer")

    def default_size(self, task: Task) -> int:
        return min(20 + 2 * task.domain.dim, 200)

    def prepare(self, task: Task) -> Method:
        return super().prepare(task).evolve(optimizer=self.optimizer or _default_optimizer())

    def draw(self, rng: Stream, domain: Domain) -> list[Array]:
        return draw_sample(rng, self.batch_size, domain.parts())

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, State]:
        models: list[Model] = []
        draws = []
        for part in ctx.domain.parts():
            sample = points[:, part.span]
            if part.family == "numbers":
                # The uniform first sample has this Gaussian's moments, and stands in for its own.
                # A guess may lie far outside an unbounded space's starting box.
                first = Normal.covering(part, full=False)
                models.append(first)
                draws.append(jnp.clip((sample - first.mean) / first.deviation, -3, 3))
            else:
                models.append(Categorical.covering(part))
                draws.append(sample)
        parameters = list(map(_parameters, models, ctx.domain.parts()))
        return Proposal(points), State(models, draws, self.optimizer.init(parameters))

    def update(self, state: State, points: Array, scores: Scores, ctx: Context) -> State:
        parts, weights = ctx.domain.parts(), self._weights(scores, ctx)
        gradient = [
            jnp.sum(weights[:, None, None] * _score(model, draws), axis=0)
            for model, draws in zip(state.models, state.draws, strict=True)
        ]
        parameters = list(map(_parameters, state.models, parts))
        steps, optimizer = self.optimizer.update(gradient, state.optimizer, parameters)
        steps = [jnp.nan_to_num(step.astype(points.dtype)) for step in steps]
        return State(list(map(_moved, state.models, steps, parts)), state.draws, optimizer)

    def _weights(self, scores: Scores, ctx: Context) -> Array:
        """Each point's factor on its score. They sum to 0, and are all 0 when all values tie."""
        size, dtype = self.batch_size, ctx.domain.dtype
        if self.shaping == "rank":
            places = mean_ranks(scores, ctx.rule).astype(dtype) / (size - 1) - 1
            return places * (3**0.5 / size)
        gaps = finite_gaps(scores, ctx.rule, dtype)
        # The baseline includes the point itself; dividing by size - 1 removes that bias.
        return (gaps - gaps.mean()) / (size - 1)

    def generate(self, state: State, noise: list[Array], ctx: Context) -> tuple[Proposal, State]:
        pieces, draws = [], []
        for model, draw, part in zip(state.models, noise, ctx.domain.parts(), strict=True):
            if isinstance(model, Normal):
                pieces.append(model.sample(draw, part))
                draws.append(draw)
            else:
                pieces.append(model.exact_sample(draw, part))
                draws.append(pieces[-1])
        return Proposal(jnp.concatenate(pieces, axis=1)), state._replace(draws=draws)


@functools.cache
def _default_optimizer() -> Any:
    """Always the same object, since a new one would compile the loop again."""
    import optax

    return optax.sgd(0.5)


def _parameters(model: Model, part: Part) -> Array:
    """The model's distance from the first one in natural units, for the likes of weight decay."""
    if isinstance(model, Categorical):
        ratio = jnp.where(model.chances > 0, model.chances * part.domain.width, 1)
        return jnp.log(ratio) * jnp.sqrt(model.chances)
    first = Normal.covering(part, full=False)
    shift = jnp.clip((model.mean - first.mean) / model.deviation, -1e15, 1e15)
    return jnp.stack([shift, 2**0.5 * (jnp.log(model.deviation) - jnp.log(first.deviation))])


def _score(model: Model, draws: Array) -> Array:
    """(points, parameters, coordinates): the gradient of the log density, in natural units."""
    if isinstance(model, Categorical):
        return (model.indicators(draws) - model.chances) * _logit_unit(model)
    return jnp.stack([draws, (draws**2 - 1) / 2**0.5], axis=1)


def _moved(model: Model, step: Array, part: Part) -> Model:
    if isinstance(model, Categorical):
        logits = jnp.log(model.chances) + jnp.clip(step * _logit_unit(model), -1e6, 1e6)
        return Categorical(jax.nn.softmax(logits, axis=0)).clamped(part)
    mean = part.domain.project(model.mean + step[0] * model.deviation)
    deviation = usable_deviation(model.deviation * jnp.exp(step[1] / 2**0.5), mean, part)
    return Normal(mean, deviation, None)


def _logit_unit(model: Categorical) -> Array:
    return jnp.where(model.chances > 0, jax.lax.rsqrt(model.chances), 0)
