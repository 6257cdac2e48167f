"""Limited-memory BFGS inside a box."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.stepping.single import first_proposal
from rsjax.operators.branching import choose, when
from rsjax.operators.differences import Differences
from rsjax.operators.ranking import leader
from rsjax.protocols import BOXES, GRADIENT_COST, Context, Method, Proposal, Rule, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

_MOST_PROBES, _MOST_TRIES, _MOST_BLIND = 32, 16, 8
_GROWTH = 5.0  # of one step over the last
_CLOSER, _CLOSEST = 2.0**-4, 2.0**-8  # shares of the reach of central differences
_FLATTER = 2.0  # an unexplored direction, than the flattest step so far
_HOPELESS = 1e-4  # a step's gain, over the gap to the chain's best


class Line(NamedTuple):
    """A line search. Lengths are in widths, and slopes per width."""

    origin: Array
    score: Scores
    slopes: Array
    direction: Array
    length: Array  # of the pending trial, in directions
    taken: Array  # of the best trial
    tries: Array
    steepest: Array  # whether the direction owes nothing to the memory


class Descent(NamedTuple):
    point: Array
    score: Scores
    line: Line
    memory: Any  # Optax's state, with slopes in units of the line's steepest
    differences: Differences
    probing: Array
    gain: Array  # of a recent step
    stopped: Array
    blind: Array  # steps since the last gain, taken on the gradient's word


class QuasiNewton(Method):
    """Limited-memory BFGS: the fastest way to the bottom of a smooth basin.

    Each variable is measured in its width, and steps are projected into the box. Directions come
    from `optax.scale_by_lbfgs` with Powell's damping; the line search fits parabolas. It uses
    JAX's gradient where that exists and is finite, charged as 2 evaluations beside the value.
    Elsewhere it takes forward differences, and central ones near the end. It converges when no
    step downhill is left at the precision of the float type. In float32 that can be well short of
    the bottom of a very narrow valley.

    From an infeasible start it first descends the violation. It stops where it meets a
    constraint, and does not slide along one.

    Args:
        step: The length of the first trial, in widths.
        memory: How many past steps shape the direction. Default: by the dimension, 10 to 40.
        gradient: False always takes differences, and True requires JAX's gradient.

    Liu and Nocedal (1989).
    """

    kinds = BOXES
    step: float = 0.1
    memory: int | None = None
    gradient: bool | None = None

    def check(self) -> None:
        self.check_number("step", 0, above=True)
        if self.memory is not None:
            self.check_count("memory")
        if self.gradient not in (None, True, False):
            raise ValueError(
                f"QuasiNewton needs True, False or None as gradient; got {self.gradient!r}."
            )

    def prepare(self, task: Task) -> Method:
        dim, exact = task.domain.dim, self.gradient
        if exact is None:
            exact = task.horizon > GRADIENT_COST and task.has_gradient()
        size = 1 if exact else min(dim, _MOST_PROBES, task.horizon)
        memory = self.memory or (max(4 * dim, 10) if dim <= 10 else 40 if dim <= 30 else 10)
        return self.evolve(gradient=exact, memory=memory, _size=max(size, task.n_guesses))

    @property
    def batch_size(self) -> int:
        return vars(self)["_size"]

    @property
    def needs_gradient(self) -> bool:
        return bool(self.gradient)

    def draw(self, rng: Stream, domain: Domain) -> Array:
        return domain.sample(rng, 1)[0]

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Descent]:
        point, zero, no = points[0], jnp.zeros((), points.dtype), jnp.array(False)
        zeros, tries = jnp.zeros_like(point), jnp.zeros((), np.int32)
        line = Line(point, ctx.worst, zeros, zeros, zero, zero, tries, no)
        memory = self._lbfgs().init(zeros)
        memory = memory._replace(weights_memory=memory.weights_memory.astype(points.dtype))
        differences = Differences.blank(ctx.domain, no, zero + 1)
        state = Descent(point, ctx.worst, line, memory, differences, no, zero + np.inf, no, tries)
        return first_proposal(points, ctx)._replace(gradient=ctx.n_guesses <= 1), state

    def update(self, state: Descent, points: Array, scores: Scores, ctx: Context) -> Descent:
        domain, line, probing = ctx.domain, state.line, state.probing
        trial, score = leader(points, scores, ctx.rule)
        improved = ~probing & ctx.rule.better(score, state.score)
        point, best = choose(improved, (trial, score), (state.point, state.score))
        rise, hidden = self._rise_to(trial, score, state, ctx)
        blind = hidden & ~improved & (rise < 0)
        point = jnp.where(blind, trial, point)
        state = state._replace(blind=jnp.where(improved, 0, state.blind + blind))
        moved = ctx.rule.better(best, line.score) | blind
        searched, going_on = self._search(line, trial, rise, hidden, improved | blind, moved, ctx)
        over = ~probing & ~going_on & best.valid

        exact, slopes = jnp.array(False), line.slopes
        if self.gradient:
            assert ctx.gradient is not None
            slopes = jnp.where(moved, ctx.gradient * domain.width, slopes)
            exact = jnp.isfinite(slopes).all() & ~_infeasible(best, ctx.rule)
        # After a failure, try central differences, steepest descent, closer probes; then give up.
        failed, central, scale = over & ~moved, state.differences.central, state.differences.scale
        closer = failed & central & ~exact & line.steepest & (scale > _CLOSEST)
        closer &= state.differences.lopsided
        sharp = exact | central & ~closer
        short = jnp.abs(point - line.origin) <= 100 * state.differences.reach(point, domain)
        central |= over & ~exact & line.score.valid & short.all()
        must_probe = over & ~exact & (moved | ~sharp)
        blank = Differences.blank(domain, central, jnp.where(closer, _CLOSER * scale, scale))
        differences = choose(
            probing,
            state.differences.record(point, points, _rise(scores, best, ctx)),
            choose(must_probe, blank, state.differences),
        )
        measured = probing & differences.complete
        slopes = jnp.where(
            measured, differences.slopes(domain), jnp.where(moved, slopes, line.slopes)
        )
        state = state._replace(
            point=point,
            score=best,
            line=choose(probing, line, searched),
            differences=differences,
            probing=(probing & ~measured) | must_probe,
            stopped=state.stopped | (failed & sharp & line.steepest & (ctx.rule.slack == 0)),
        )
        turning = measured | (over & ~must_probe)
        return when(turning, lambda state: self._turn(state, slopes, failed, ctx), state)

    def _rise_to(
        self, trial: Array, score: Scores, state: Descent, ctx: Context
    ) -> tuple[Array, Array]:
        """The rise along the line, and whether rounding hid it so that the slopes had to tell."""
        line, domain = state.line, ctx.domain
        rise = _rise(score, line.score, ctx)
        if not self.gradient:
            return rise, jnp.array(False)
        mean_slopes = 0.5 * (line.slopes + ctx.gradient * domain.width)
        told = jnp.sum(mean_slopes * ((trial - line.origin) / domain.unit))
        rounding = 4 * np.finfo(domain.dtype).eps * jnp.abs(line.score.value)
        hidden = (jnp.maximum(jnp.abs(rise), jnp.abs(told)) < rounding) & ~state.probing
        hidden &= ~_infeasible(score, ctx.rule) & (state.blind < _MOST_BLIND)
        return jnp.where(hidden, told, rise), hidden

    def _search(
        self, line: Line, trial: Array, rise: Array, hidden: Array, improved: Array, moved: Array,
        ctx: Context,
    ) -> tuple[Line, Array]:  # fmt: skip
        """The line with its next length, and whether to try that."""
        eps = np.finfo(ctx.domain.dtype).eps
        offset = trial - line.origin
        expected = -jnp.sum(line.slopes * (offset / ctx.domain.unit))
        bend = rise + expected
        vertex = jnp.where(bend > 0, 0.5 * expected / bend, jnp.where(improved, _GROWTH, 0.5))
        vertex = jnp.clip(jnp.nan_to_num(vertex), 0.1, jnp.where(improved, _GROWTH, 0.5))
        least = eps * jnp.maximum(jnp.abs(line.origin), eps * ctx.domain.width)
        level = jnp.where(_infeasible(line.score, ctx.rule) | hidden, 0, jnp.abs(line.score.value))
        visible = jnp.any(jnp.abs(offset) > least) & (jnp.abs(expected) > 0.5 * eps * level)
        # With differences a gradient is dear, so it pays to get nearer the bottom of the line.
        refine = improved & ((vertex < 0.8) | (vertex > 1.3)) & (not self.gradient)
        going_on = line.score.valid & visible & (line.tries < _MOST_TRIES) & (refine | ~moved)
        taken = jnp.where(improved, line.length, line.taken)
        return line._replace(
            length=line.length * vertex, taken=taken, tries=line.tries + 1
        ), going_on

    def _turn(self, state: Descent, slopes: Array, forget: Array, ctx: Context) -> Descent:
        """Learn from the last line, and begin the next at the current point."""
        domain, line, point, memory = ctx.domain, state.line, state.point, state.memory
        slopes = jnp.where(jnp.isfinite(slopes), slopes, 0)
        held = jnp.where(slopes > 0, point <= domain.low, point >= domain.high)
        slopes, former = (jnp.where(held, 0, each) for each in (slopes, line.slopes))
        # Slopes are kept in units of the steepest one, so that no square overflows.
        unit, former_unit = _largest(slopes), _largest(line.slopes)
        step = jnp.where(held, 0, (point - line.origin) / domain.unit)
        change = _damped(step, (slopes - former) / unit, -line.taken * former / unit)
        forget |= ~line.score.valid
        forget |= _infeasible(line.score, ctx.rule) != _infeasible(state.score, ctx.rule)
        learnt = jnp.sum(step * change) > 0
        # With nothing new to learn, the latest pair is entered again.
        latest = (memory.count - 2) % len(memory.weights_memory)
        changes = memory.diff_updates_memory * (former_unit / unit)
        step = jnp.where(learnt, step, memory.diff_params_memory[latest])
        change = jnp.where(learnt, change, changes[latest])
        given = memory._replace(
            count=jnp.where(forget, 0, memory.count - ~learnt),
            params=-step,
            updates=slopes / unit - change,
            diff_params_memory=jnp.where(forget, 0, memory.diff_params_memory),
            diff_updates_memory=jnp.where(forget, 0, changes),
            weights_memory=jnp.where(forget, 0, memory.weights_memory * (unit / former_unit)),
        )
        uphill, memory = self._uphill(slopes / unit, given)
        direction = jnp.where(held, 0, -uphill)
        steepest = (given.count <= 0) | ~jnp.isfinite(direction).all()
        last = _largest((point - line.origin) / domain.unit)
        direction = jnp.where(steepest, -slopes / unit * self.step, direction)
        length = jnp.minimum(jnp.maximum(self.step, _GROWTH * last) / _largest(direction), 1)
        gain = -_rise(state.score, line.score, ctx)
        zero = jnp.zeros_like(length)
        return state._replace(
            line=Line(
                point, state.score, slopes, direction, length, zero, 0 * line.tries, steepest
            ),
            memory=memory,
            gain=jnp.where(jnp.isfinite(state.gain), jnp.maximum(gain, 0.5 * state.gain), gain),
        )

    def generate(self, state: Descent, noise: Array, ctx: Context) -> tuple[Proposal, Descent]:
        domain, line = ctx.domain, state.line
        trial = domain.project(line.origin + line.length * line.direction * domain.width)
        trial = jnp.where(state.score.valid, trial, noise)
        probes, needed = state.differences.probes(state.point, domain, self.batch_size)
        points = jnp.where(state.probing, probes, trial)
        active = jnp.where(state.probing, needed, jnp.arange(self.batch_size) == 0)
        return Proposal(points, active, ~state.probing), state

    def converged(self, state: Descent) -> Array:
        return state.stopped

    def settled(self, state: Descent, ctx: Context) -> Array:
        gap = ctx.rule.rise(state.score, ctx.best, state.gain.dtype)
        return jnp.isfinite(gap) & (state.gain < _HOPELESS * gap)

    def _uphill(self, slopes: Array, memory: Any) -> tuple[Array, Any]:
        """The slopes times the inverse curvature, and the memory with the latest pair entered.

        L-BFGS takes unexplored directions to be as curved as the last step, which is mostly a steep
        one. It mends too long a step at once but too short a one slowly, which in a narrow valley
        costs many gradients. Where those are dear, it is better to guess flat.
        """
        origin = jnp.zeros_like(slopes)
        if self.gradient or len(slopes) > len(memory.weights_memory):
            return self._lbfgs().update(slopes, memory, origin)
        step, change = -memory.params, slopes - memory.updates
        former = jnp.sum(memory.diff_params_memory**2, axis=1) * memory.weights_memory
        bend = jnp.sum(step * change)
        flattest = jnp.maximum(former.max(), jnp.where(bend > 0, jnp.sum(step**2) / bend, 0))
        scale = jnp.where((flattest > 0) & (memory.count > 0), _FLATTER * flattest, 1)
        # Optax starts from the identity, which stands for `scale` in these units of slope.
        plain = self._lbfgs(scale_init_precond=False)
        uphill, memory = plain.update(scale * slopes, _rescaled(memory, scale), origin)
        return uphill, _rescaled(memory, 1 / scale)

    def _lbfgs(self, **options: Any) -> Any:
        import optax

        return optax.scale_by_lbfgs(self.memory, **options)


def _rescaled(memory: Any, scale: Array) -> Any:
    return memory._replace(
        updates=memory.updates * scale,
        diff_updates_memory=memory.diff_updates_memory * scale,
        weights_memory=memory.weights_memory / scale,
    )


def _infeasible(score: Scores, rule: Rule) -> Array:
    return jnp.array(False) if score.violation is None else score.violation > rule.slack


def _rise(new: Scores, old: Scores, ctx: Context) -> Array:
    """The change in what is being descended at `old`: the violation, or else the value."""
    rise = Rule().rise(Scores(new.value), Scores(old.value), ctx.domain.dtype)
    if new.violation is not None and old.violation is not None:
        rise = jnp.where(_infeasible(old, ctx.rule), new.violation - old.violation, rise)
    return jnp.where(new.valid, jnp.where(old.valid, rise, -jnp.inf), jnp.inf)


def _largest(vector: Array) -> Array:
    return jnp.maximum(jnp.max(jnp.abs(vector)), np.finfo(vector.dtype).tiny)


def _damped(step: Array, change: Array, expected: Array) -> Array:
    """The change in slope, mixed with the one expected so that the curvature stays positive."""
    seen, model = jnp.sum(step * change), jnp.sum(step * expected)
    trust = jnp.where(seen < 0.02 * model, 0.8 * model / (model - seen), 1)
    return trust * change + (1 - trust) * expected
