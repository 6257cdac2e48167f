"""Pure random search."""

from typing import ClassVar

from jax import Array

from rsjax.protocols import EVERY_KIND, Context, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain


class BlindSearch(PopulationMethod):
    """A method that ignores every value, so that `pop_size` only sets how it batches its points."""

    def least_size(self) -> tuple[int, str]:
        return 1, ""

    def default_size(self, task: Task) -> int:
        return 64


class PureRandomSearch(BlindSearch):
    """Independent uniform points: the baseline that any other method has to beat.

    If a share p of the space meets the target, k evaluations all miss it with chance
    `(1 - p)**k`, and the first hit takes 1 / p on average. A log-scaled variable is uniform in its
    logarithm, and one with `start` and `scale` is drawn from `start ± scale` alone.

    Args:
        pop_size: Points evaluated at once. It changes the speed, and no law. Default: 64.

    Brooks (1958).
    """

    kinds: ClassVar[frozenset[str]] = EVERY_KIND

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return domain.sample(rng, self.batch_size)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, None]:
        return Proposal(points), None

    def update(self, state: None, points: Array, scores: Scores, ctx: Context) -> None:
        return None

    def generate(self, state: None, noise: Array, ctx: Context) -> tuple[Proposal, None]:
        return Proposal(noise), None
