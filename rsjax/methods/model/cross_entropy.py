"""The cross-entropy method."""

import jax.numpy as jnp
from jax import Array

from rsjax.operators.models import Categorical, Normal, Ordering, draw_sample, elite_weights
from rsjax.operators.walks import select
from rsjax.protocols import EVERY_KIND, Context, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain, Part

Model = Normal | Categorical | Ordering


class CrossEntropy(PopulationMethod):
    """The cross-entropy method: sample a model, and refit it to the best of the sample.

    It keeps no point from one step to the next, which makes it a good choice under noise. Numbers
    have a Gaussian model, mirrored at the bounds; bits and choices have independent chances; a
    permutation has tables of places and of successors.

    Fitted to its own elite, a Gaussian shrinks faster than it travels, and stalls on a slope. Two
    things prevent that here: the spread is smoothed more than the mean, and it is stretched along
    the mean's last shift. `stretch=0` with equal smoothings is the textbook method.

    Args:
        pop_size: Default: 40 and 6 more for each coordinate, up to 400.
        elite: The share of the sample that the model is fitted to.
        covariance: "diagonal", or "full" to learn correlations at a cost cubic in the dimension.
        smoothing: How far the Gaussian's mean moves toward the fit; 1 is all the way.
        spread_smoothing: The same for its covariance.
        stretch: The share of the mean's squared shift that is added to the fitted covariance.
        discrete_smoothing: How far the models of letters and permutations move toward the fit.

    Rubinstein and Kroese (2004). The stretch and the permutation model are our own choices.
    """

    kinds = EVERY_KIND
    adopts = True
    elite: float = 0.25
    covariance: str = "diagonal"
    smoothing: float = 1.0
    spread_smoothing: float = 0.3
    stretch: float = 1.0
    discrete_smoothing: float = 0.3

    def check(self) -> None:
        super().check()
        for name in ("elite", "smoothing", "spread_smoothing", "discrete_smoothing"):
            self.check_number(name, 0, 1, above=True)
        self.check_option("covariance", ("diagonal", "full"))
        self.check_number("stretch", 0)

    def default_size(self, task: Task) -> int:
        return min(40 + 6 * task.domain.dim, 400)

    def draw(self, rng: Stream, domain: Domain) -> list[Array]:
        return draw_sample(rng, self.batch_size, domain.parts())

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, list[Model]]:
        return Proposal(points), [self._first_model(part) for part in ctx.domain.parts()]

    def _first_model(self, part: Part) -> Model:
        if part.family == "numbers":
            return Normal.covering(part, full=self.covariance == "full")
        return (Categorical if part.family == "letters" else Ordering).covering(part)

    def update(
        self, state: list[Model], points: Array, scores: Scores, ctx: Context
    ) -> list[Model]:
        weights = elite_weights(scores, ctx.rule, self.elite, points.dtype)
        fitted: list[Model] = []
        for model, part in zip(state, ctx.domain.parts(), strict=True):
            sample = points[:, part.span]
            if isinstance(model, Normal):
                smoothing = self.smoothing, self.spread_smoothing
                fitted.append(model.refit(sample, weights, part, smoothing, self.stretch))
            else:
                fitted.append(model.refit(sample, weights, self.discrete_smoothing))
        return select(scores.valid.any(), fitted, state)

    def generate(
        self, state: list[Model], noise: list[Array], ctx: Context
    ) -> tuple[Proposal, list[Model]]:
        pieces = [
            model.sample(draws, part)
            for model, draws, part in zip(state, noise, ctx.domain.parts(), strict=True)
        ]
        return Proposal(jnp.concatenate(pieces, axis=1)), state
