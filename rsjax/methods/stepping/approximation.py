"""Stochastic approximation: descent along noisy slopes, with a gain that fades."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.stepping.single import anywhere, diagonal, first_proposal, maybe_cut
from rsjax.operators.branching import choose
from rsjax.operators.ranking import best_index, rows
from rsjax.protocols import Context, Method, Proposal, Rule, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_DELAY = 10  # steps before the gain starts to fade, and before old slopes start to outweigh new
_EXACT_PROBE, _NOISY_PROBE, _WIDEST_PROBE = 1e-3, 0.1, 0.1  # in widths
_NEAR_FACE = 1e-4  # in widths


class Descent(NamedTuple):
    point: Array
    anchor: Array  # the last point that gave a slope
    taken: Array  # (2,): the steps taken, and those among them that followed the violation
    typical: Array  # (2,): the usual size of the value's slope, and of the violation's
    widening: Array  # of the probes, while rounding hides their differences
    rough: Array  # (dim,): where the last slope was not finite
    late: Array  # whether the horizon has been reached
    optimizer: Any


class StochasticApproximation(Method):
    """Steps against a slope. A batch is the point itself, and then pairs of probes around it.

    The point is projected into the bounds. While a probe violates the constraints, the step
    follows the violation's slope instead of the value's. Where there is no slope, the point
    retreats halfway to the last one that had one, or starts anew if none had.
    """

    kinds: ClassVar[frozenset[str]] = frozenset({"real", "unbounded"})

    optimizer: Any = None
    step: float = 0.1
    decay: float = 1.0
    probe: float | None = None
    probe_decay: float = 1 / 6

    _pairs = 1
    _widens = False

    def check(self) -> None:
        self.check_optimizer("optimizer")
        self.check_number("step", 0, above=True)
        self.check_number("decay", 0, 1)
        self.check_number("probe_decay", 0, 1)
        if self.probe is not None:
            self.check_number("probe", 0, above=True)

    def prepare(self, task: Task) -> Method:
        if self.probe is not None:
            return self
        noisy = task.noisy and not self.needs_gradient
        return self.evolve(probe=_NOISY_PROBE if noisy else _EXACT_PROBE, _widens=not noisy)

    @property
    def batch_size(self) -> int:
        return 1 + 2 * self._pairs

    def pattern(self, noise: Array) -> Array:
        """(pairs, dim): the signs of each pair's offset. Each coordinate moves in one pair."""
        return jnp.where(noise < 0.5, -1, 1).astype(noise.dtype)[None][: self._pairs]

    def proposal(self, points: Array, ctx: Context) -> Proposal:
        """Which of the point and its probes to evaluate."""
        return Proposal(points)

    def stride(self, domain: Domain) -> Any:
        """How far the default rule's first step moves the steepest coordinate, in widths."""
        return self.step

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return rng.uniform(domain.dim)

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Descent]:
        point = points[0]
        return first_proposal(points, ctx), Descent(
            point=point,
            anchor=point,
            taken=jnp.zeros(2, np.uint32),
            typical=jnp.zeros(2, point.dtype),
            widening=jnp.ones((), point.dtype),
            rough=jnp.zeros(point.shape, bool),
            late=jnp.array(False),
            optimizer=None if self.optimizer is None else self.optimizer.init(point),
        )

    def update(self, state: Descent, points: Array, scores: Scores, ctx: Context) -> Descent:
        domain = ctx.domain
        slope = ctx.gradient
        if slope is None:
            slope = self._differences(points, scores.value, scores.valid)
        slopes, infeasible = jnp.stack([slope, slope]), jnp.array(False)
        if scores.violation is not None:
            infeasible = jnp.any(scores.valid & (ctx.rule.keys(scores)[0] > 0))
            slopes = slopes.at[1].set(self._differences(points, scores.violation, scores.valid))
        finite = jnp.isfinite(slopes)
        rough = ~jnp.where(infeasible, finite[1], finite[0])
        slopes = jnp.where(finite & (domain.width > 0), slopes, 0)
        flat = infeasible & jnp.all(slopes[1] == 0)
        usable = scores.valid[0] if self.needs_gradient else jnp.any(~rough & (domain.width > 0))
        usable &= ~flat & ~maybe_cut(scores, ctx) & (ctx.step > 1)

        moved = self._descend(state, slopes, infeasible, domain)
        moved = moved._replace(rough=rough, widening=self._widened(state, scores, ctx))
        first = rows(points, best_index(scores, ctx.rule))
        back = jnp.where(ctx.step == 1, first, 0.5 * (state.point + state.anchor))
        return choose(usable, moved, state._replace(point=back, rough=jnp.zeros_like(rough)))

    def generate(self, state: Descent, noise: Array, ctx: Context) -> tuple[Proposal, Descent]:
        domain = ctx.domain
        reach = self._probe(state, domain.dtype) * domain.width
        # A slope that is not finite, as of a square root at 0, must not hold the point for ever.
        nudge = reach
        if self.needs_gradient:
            nudge = 1e-6 * domain.width + 8 * np.finfo(domain.dtype).eps * jnp.abs(state.point)
        point = domain.reflect(state.point + jnp.where(state.rough, (2 * noise - 1) * nudge, 0))
        point = jnp.where((state.taken[0] == 0) & (ctx.step > 1), anywhere(noise, domain), point)
        # A noisy run picks its result from the proposal left over, where a probe could win by luck.
        late = ctx.progress >= 1
        offsets = jnp.where(late & ~state.late, 0, self.pattern(noise) * reach)
        points = domain.project(jnp.concatenate([point[None], point + offsets, point - offsets]))
        return self.proposal(points, ctx), state._replace(point=points[0], late=late)

    def _sides(self, array: Array) -> tuple[Array, Array]:
        return array[1 : 1 + self._pairs], array[1 + self._pairs :]

    def _differences(self, points: Array, values: Array, valid: Array) -> Array:
        """Difference quotients over the distances really probed; infinite where one is invalid."""
        plus, minus = self._sides(values)
        rise = Rule().rise(Scores(plus), Scores(minus), points.dtype)
        run = jnp.sum(jnp.subtract(*self._sides(points)), axis=0)
        slope = jnp.where(run == 0, 0, rise / run)
        return jnp.where(jnp.logical_and(*self._sides(valid)), slope, np.inf)

    def _descend(self, state: Descent, slopes: Array, infeasible: Array, domain: Domain) -> Descent:
        point, dtype = state.point, domain.dtype
        scaled = slopes * (domain.width / domain.unit.max())
        # A slope that only presses the point against a bound must not shorten the other steps.
        room = jnp.where(slopes > 0, point - domain.low, domain.high - point)
        sizes = jnp.max(jnp.where(room > _NEAR_FACE * domain.width, jnp.abs(scaled), 0), axis=1)
        counted = jnp.stack([True, infeasible])
        taken = state.taken + counted
        # The mean spans a growing share of the run, so it forgets the start, yet settles.
        weight = jnp.where(counted, _DELAY / (_DELAY - 1 + taken.astype(dtype)), 0)
        typical = state.typical + weight * (sizes - state.typical)
        unit = jnp.where(typical > 0, typical, 1)
        optimizer = state.optimizer
        if self.optimizer is None:
            fading = (_DELAY / (_DELAY + state.taken[0].astype(dtype))) ** self.decay
            descent = jnp.where(infeasible, scaled[1] / unit[1], scaled[0] / unit[0])
            move = -self.stride(domain) * fading * descent * domain.width
        else:
            slope = jnp.where(infeasible, slopes[1] / unit[1] * unit[0], slopes[0])
            move, optimizer = self.optimizer.update(slope, optimizer, point)
        moved = domain.project(point + jnp.where(jnp.isnan(move), 0, move))
        return state._replace(
            point=moved, anchor=point, taken=taken, typical=typical, optimizer=optimizer
        )

    def _probe(self, state: Descent, dtype: np.dtype) -> Array:
        assert self.probe is not None, "call prepare() first"
        return self.probe * state.widening / (1 + state.taken[0].astype(dtype)) ** self.probe_decay

    def _widened(self, state: Descent, scores: Scores, ctx: Context) -> Array:
        if not self._widens or self.needs_gradient:
            return state.widening
        plus, minus = self._sides(scores.value)
        hidden = plus == minus
        if jnp.issubdtype(plus.dtype, np.floating):
            hidden = jnp.abs(plus - minus) <= 4 * np.finfo(plus.dtype).eps * jnp.abs(plus)
        most = _WIDEST_PROBE / self._probe(state, ctx.domain.dtype)
        factor = jnp.where(hidden.all(), jnp.minimum(2, most), 0.7)
        return jnp.maximum(factor * state.widening, 1)


class RobbinsMonro(StochasticApproximation):
    """Stochastic gradient descent, for a smooth objective that JAX can differentiate.

    Each step costs 3 evaluations: the value, and 2 for its gradient. With `rs.noisy`, both come
    from one fresh draw. Constraints cost 2 more, for a pair of probes as in `SPSA`.

    Args:
        optimizer: Any Optax transformation that needs only gradients and parameters. It gets the
            point as one flat vector, in the variables' own units (or their logarithms), and the
            raw slope. The default rule needs no tuning to the objective's scale: it divides the
            slope, measured in widths, by its running mean size.
        step, decay: The default rule's step k is `step * (10 / (10 + k))**decay` widths long in
            its steepest coordinate, on average.
        probe, probe_decay: As in `SPSA`. They matter only with constraints.

    In the manner of Robbins and Monro (1951); the default rule is our own.
    """

    def prepare(self, task: Task) -> Method:
        return super().prepare(task).evolve(_pairs=int(task.constrained))

    @property
    def needs_gradient(self) -> bool:
        return True


class FiniteDifferences(StochasticApproximation):
    """Takes the slope from the probes alone, and evaluates the point itself now and then."""

    evaluate_every: int = 10

    def check(self) -> None:
        super().check()
        self.check_count("evaluate_every")

    def proposal(self, points: Array, ctx: Context) -> Proposal:
        due = ctx.step % self.evaluate_every == 0
        return Proposal(points, (jnp.arange(len(points)) > 0) | due)


class KieferWolfowitz(FiniteDifferences):
    """Descent along central differences, for a smooth, noisy objective of a few variables.

    Each step costs two evaluations a coordinate.

    Args:
        optimizer, step, decay: As in `RobbinsMonro`.
        probe, probe_decay, evaluate_every: As in `SPSA`.

    In the manner of Kiefer and Wolfowitz (1952); the default rule is our own.
    """

    def prepare(self, task: Task) -> Method:
        least = 2 * task.domain.dim + 1
        if task.horizon < least:
            raise ValueError(
                f"KieferWolfowitz needs {least} evaluations for one step, but max_evals leaves"
                f" {task.horizon}. Raise max_evals, or use SPSA."
            )
        return super().prepare(task).evolve(_pairs=task.domain.dim)

    def pattern(self, noise: Array) -> Array:
        return jnp.eye(len(noise), dtype=noise.dtype)


class SPSA(FiniteDifferences):
    """Simultaneous perturbation: descent on a noisy objective, at two evaluations a step.

    With independent signs e, the slope in coordinate i is `(f(x + c e) - f(x - c e)) / (2 c e_i)`.

    Args:
        optimizer, step, decay: As in `RobbinsMonro`. All coordinates move equally far, so `step`
            is divided by the square root of their number.
        probe, probe_decay: In step k, c is `probe / (k + 1)**probe_decay` widths. Default: 0.1
            for an `rs.noisy` objective; else 0.001, widened while rounding hides the difference.
        evaluate_every: Once in this many steps the point itself is evaluated too, since the
            result is always a point that was evaluated.

    In the manner of Spall (1992); the default rule is our own.
    """

    decay: float = 0.602
    probe_decay: float = 0.101

    def stride(self, domain: Domain) -> Array:
        return self.step / diagonal(domain)
