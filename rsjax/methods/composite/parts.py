"""Running one method inside another."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators.ranking import leader
from rsjax.operators.supply import drawn
from rsjax.protocols import GRADIENT_COST, Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.settings import strong
from rsjax.spaces.domain import Domain


class Attempt(NamedTuple):
    """One run of a part. Its steps and its progress count from its launch."""

    proposal: Proposal  # pending, with explicit masks
    state: Any
    point: Array  # its best so far
    best: Scores
    spent: Array  # evaluations, as a float
    unrounded: Array  # what rounding has left out of `spent`, which in float32 would stall at 2**24
    step: Array
    allowance: Array  # the evaluations that its schedules stretch over
    converged: Array  # by its own stopping rule
    settled: Array  # converged, or with no more to gain than a fresh start would

    @staticmethod
    def launch(part: Method, points: Array, ctx: Context, allowance: Any, guesses: int) -> Attempt:
        """Start `part` from uniform `points`, of which the first `guesses` were chosen."""
        zero, no = jnp.zeros((), points.dtype), jnp.array(False)
        step = jnp.zeros((), np.uint32)
        own = ctx._replace(progress=zero, step=step, horizon=zero + allowance, n_guesses=guesses)
        proposal, state = part.start(points[: part.batch_size], own)
        proposal = explicit(part, proposal)
        attempt = Attempt(
            proposal, state, points[0], ctx.worst, zero, zero, step, own.horizon, no, no
        )
        return strong(attempt, points.dtype)

    def advance(self, part: Method, scores: Scores, rng: Stream, ctx: Context) -> Attempt:
        """Enter the scores of the pending proposal, which may be padded, and make the next."""
        points, scores = self.proposal.points, scores.take(slice(part.batch_size))
        point, score = leader(points, scores, ctx.rule)
        improved = ctx.rule.better(score, self.best)
        owed = cost(self.proposal) + self.unrounded
        spent, step = self.spent + owed, self.step + 1
        progress = jnp.minimum(spent / self.allowance, 1)
        own = ctx._replace(progress=progress, step=step, horizon=self.allowance)
        state = part.update(self.state, points, scores, own)
        converged = self.converged | as_flag(part.converged(state))
        settled = self.settled | converged | as_flag(part.settled(state, own))
        noise = drawn(lambda rng: part.draw(rng, ctx.domain), rng.spawn())
        proposal, state = part.generate(state, noise, own._replace(gradient=None))
        attempt = Attempt(
            explicit(part, proposal),
            state,
            jnp.where(improved, point, self.point),
            score.where(improved, self.best),
            spent,
            owed - (spent - self.spent),
            step,
            self.allowance,
            converged,
            settled,
        )
        return strong(attempt, points.dtype)


class Feedback(NamedTuple):
    state: Any
    scores: Scores
    gradient: Array | None


class Composite(Method):
    """A method that runs other methods as its parts.

    A subclass gives `parts`, `begin`, `proceed`, `pending` and perhaps `finished`. All its work is
    in `proceed`, so one branch covers a part's update and its next proposal, and a part's noise is
    drawn only when it runs. The engine learns of the end after one step that evaluates nothing.
    """

    def parts(self) -> tuple[Method, ...]:
        raise NotImplementedError

    def begin(self, points: Array, ctx: Context) -> Any:
        """The first state, from `batch_size` uniform points led by the guesses."""
        raise NotImplementedError

    def proceed(self, state: Any, scores: Scores, rng: Stream, ctx: Context) -> Any:
        """The state after the pending proposal got `scores`."""
        raise NotImplementedError

    def pending(self, state: Any) -> Proposal:
        """The proposal that `state` waits on. It may be shorter than `batch_size`."""
        raise NotImplementedError

    def finished(self, state: Any) -> Array | None:
        """Whether a stopping rule holds; None if there is none."""
        return None

    @property
    def kinds(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset.intersection(*(part.kinds for part in self.parts()))

    @property
    def name(self) -> str:
        return f"{super().name}({', '.join(part.name for part in self.parts())})"

    @property
    def batch_size(self) -> int:
        return max(part.batch_size for part in self.parts())

    @property
    def needs_gradient(self) -> bool:
        return any(part.needs_gradient for part in self.parts())

    @property
    def uses_structure(self) -> bool:
        return any(part.uses_structure for part in self.parts())

    def draw(self, rng: Stream, domain: Domain) -> Stream:
        return rng.spawn()

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Any]:
        state = self.begin(points, ctx)
        return self.padded(self.pending(state)), state

    def update(self, state: Any, points: Array, scores: Scores, ctx: Context) -> Feedback:
        return Feedback(state, scores, ctx.gradient)

    def converged(self, state: Feedback) -> Array | None:
        return self.finished(state.state)

    def generate(self, state: Feedback, noise: Stream, ctx: Context) -> tuple[Proposal, Any]:
        new = self.proceed(state.state, state.scores, noise, ctx._replace(gradient=state.gradient))
        proposal, running = self.padded(self.pending(new)), ~as_flag(self.finished(new))
        active, gradient = proposal.active & running, proposal.gradient & running
        extra = None if proposal.extra is None else proposal.extra * running
        return Proposal(proposal.points, active, gradient, extra), new

    def padded(self, proposal: Proposal) -> Proposal:
        """`proposal` with explicit masks, filled up with inactive copies of its last point."""
        points, active, *charges = explicit(self, proposal)
        missing = self.batch_size - len(points)
        filler = jnp.broadcast_to(points[-1], (missing, points.shape[1]))
        return Proposal(jnp.concatenate([points, filler]), jnp.pad(active, (0, missing)), *charges)


def explicit(method: Method, proposal: Proposal) -> Proposal:
    """`proposal` with arrays for both masks."""
    points, active, gradient, extra = proposal
    active = jnp.ones(len(points), bool) if active is None else active
    wanted = method.needs_gradient and (True if gradient is None else gradient)
    if extra is None and method.uses_structure:
        extra = jnp.zeros((), np.int32)
    return Proposal(points, active, wanted & active[0], extra)


def cost(proposal: Proposal) -> Array:
    """The evaluations that an explicit proposal is charged, as a float."""
    dtype = proposal.points.dtype
    spent = proposal.active.sum(dtype=dtype) + proposal.gradient.astype(dtype) * GRADIENT_COST
    return spent if proposal.extra is None else spent + proposal.extra.astype(dtype)


def from_point(part: Method, point: Array, rng: Stream, domain: Domain) -> Array:
    """A first batch for `part`: `point`, then uniform ones."""
    return domain.sample(rng, part.batch_size).at[0].set(point)


def as_part(task: Task, evaluations: float, led: bool = False) -> Task:
    """`task` for a part that gets about so many evaluations, and with `led` a chosen start."""
    horizon, guesses = max(int(evaluations), 1), max(task.n_guesses, int(led))
    return task._replace(horizon=horizon, n_guesses=guesses, nested=True)


def as_flag(condition: Array | None) -> Array:
    return jnp.array(False) if condition is None else condition
