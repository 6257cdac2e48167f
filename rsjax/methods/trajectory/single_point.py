"""The search that keeps one point, and its classical forms."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.discrete.annealing import AnnealingByMoves
from rsjax.operators.acceptance import Acceptance, Improving, Metropolis
from rsjax.operators.hit_and_run import HitAndRun
from rsjax.operators.multiscale import MultiScale
from rsjax.operators.neighbours import Flip, Rearrange
from rsjax.operators.record_schedules import Adaptive
from rsjax.operators.schedules import Constant, Cooling, News, OfStep, Quenching, Schedule
from rsjax.operators.walks import Generator, Move, Walk
from rsjax.protocols import EVERY_KIND, Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.spaces.domain import Domain

Generators = Generator | tuple[Generator, ...]
Temperatures = Schedule | float | Callable[[Array], Any]


class Noise(NamedTuple):
    move: Move
    accepting: Any


class Position(NamedTuple):
    point: Array
    scores: Scores
    temperature: Array  # for the pending candidate
    cooling: Any  # the schedule's memory
    lessons: list[Any]  # each generator's memory
    pending: Noise  # what `update` needs of the pending candidate's noise


class Trajectory(Method):
    """A search that keeps one point: propose a candidate, then accept it or stay.

    The parts are in `rs.operators`, and each can be subclassed. The defaults are Hit-and-Run with
    Metropolis' rule at a falling temperature; `SimulatedAnnealing` refines far better.

    Args:
        generator: A `Generator`, or a tuple of them. Each variable goes to the first one that can
            move its kind.
        acceptance: An `Acceptance` rule.
        schedule: A `Schedule`; a constant temperature; or a function of the move's number, such
            as an Optax schedule.
    """

    kinds = EVERY_KIND
    adopts = True
    generator: Generators = (HitAndRun(), Flip(), Rearrange())
    acceptance: Acceptance = Metropolis()
    schedule: Temperatures = Quenching()

    def check(self) -> None:
        self.check_types("generator", Generator)
        self.check_type("acceptance", Acceptance)
        if isinstance(self.schedule, type):
            self.check_type("schedule", Schedule)
        if not (isinstance(self.schedule, Schedule) or callable(self.schedule)):
            self.check_number("schedule", 0)

    def prepare(self, task: Task) -> Method:
        schedule = self.schedule
        if not isinstance(schedule, Schedule):
            schedule = OfStep(schedule) if callable(schedule) else Constant(schedule)
        feasible = task.feasible if self._walk.tests_membership(task.domain) else None
        return self.evolve(schedule=schedule.prepare(task), _feasible=feasible)

    @property
    def batch_size(self) -> int:
        return 1

    @property
    def _walk(self) -> Walk:
        return Walk(vars(self)["generator"])

    @property
    def _schedule(self) -> Schedule:
        assert isinstance(self.schedule, Schedule), "call prepare() first"
        return self.schedule

    def draw(self, rng: Stream, domain: Domain) -> Noise:
        return Noise(self._walk.draw(rng, domain), self.acceptance.draw(rng))

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Position]:
        domain, words = ctx.domain, np.zeros(2, np.uint32)
        shapes = jax.eval_shape(
            lambda: self._kept(self.draw(Stream(words, 0, words, domain.dtype), domain), domain)
        )
        return Proposal(points), Position(
            points[0],
            ctx.worst,
            jnp.zeros((), domain.dtype),
            self._schedule.begin(ctx),
            self._walk.start(points[0], domain),
            jax.tree.map(jnp.zeros_like, shapes),
        )

    def update(self, state: Position, points: Array, scores: Scores, ctx: Context) -> Position:
        score = scores.take(0)
        rise = ctx.rule.rise(score, state.scores, points.dtype)
        # Until it finds a valid point, the chain wanders freely.
        rise = jnp.where(state.scores.valid, jnp.where(score.valid, rise, jnp.inf), -jnp.inf)
        verdict = self.acceptance(rise, state.temperature, state.pending.accepting)
        accepted = jnp.where(jnp.isfinite(rise), verdict, rise < 0)
        point = jnp.where(accepted, points[0], state.point)
        temperature, cooling = self._schedule.update(state.cooling, News(score, rise, ctx))
        progress = jnp.where(score.valid | state.scores.valid, rise, 0)
        return state._replace(
            point=point,
            scores=score.where(accepted, state.scores),
            temperature=jnp.asarray(temperature, points.dtype),
            cooling=cooling,
            lessons=self._walk.adapt(
                state.lessons, state.pending.move, ctx.domain, point, progress, accepted
            ),
        )

    def generate(self, state: Position, noise: Noise, ctx: Context) -> tuple[Proposal, Position]:
        feasible = vars(self)["_feasible"]
        contains = None if feasible is None else partial(feasible, ctx.domain)
        candidate = self._walk(state.point, noise.move, state.lessons, ctx.domain, contains)
        return Proposal(candidate[None]), state._replace(pending=self._kept(noise, ctx.domain))

    def _kept(self, noise: Noise, domain: Domain) -> Noise:
        return Noise(self._walk.note(noise.move, domain), noise.accepting)


class ImprovingHitAndRun(Trajectory):
    """Draws a uniform point on a random chord of the space, and keeps it only if it is better.

    It has no parameters, and on a bowl its cost grows only polynomially with the dimension. But
    chords do not shorten, so each further digit costs ten times the last. Bits, choices and
    permutations have no chords, and move to neighbours. The arguments are those of `Trajectory`.

    Zabinsky, Smith, McDonald, Romeijn and Kaufman (1993).
    """

    acceptance: Acceptance = Improving()
    schedule: Temperatures = 0.0


class HideAndSeek(Trajectory):
    """Annealing with Hit-and-Run candidates, at a temperature that is set at each record.

    Like `ImprovingHitAndRun`, it locates a basin rather than many digits. The arguments are those
    of `Trajectory`; if the best value is known, pass `schedule=Adaptive(optimum)`.

    Romeijn and Smith (1994).
    """

    schedule: Temperatures = Adaptive()


class SimulatedAnnealing(Trajectory):
    """Accepts a worse point with chance exp(-rise / T), and lowers T as the budget is spent.

    A good choice for rugged, discrete and mixed problems with cheap evaluations. By default the
    steps learn their length and the temperature follows the objective's own scale, so the run
    explores first and ends by refining. The arguments are those of `Trajectory`. On a problem
    with move costs, the default generator gives way to the problem's own moves.

    Kirkpatrick, Gelatt and Vecchi (1983); the default generator and schedule are ours.
    """

    generator: Generators = (MultiScale(), Flip(), Rearrange())

    def prepare(self, task: Task) -> Method:
        prepared: Any = super().prepare(task)
        # A chosen generator has moves of its own, and only a cooling curve needs no true values.
        usual = list(map(type, prepared.generator)) == [MultiScale, Flip, Rearrange]
        if (
            task.structure is None
            or not usual
            or not isinstance(prepared.schedule, Cooling | OfStep)
        ):
            return prepared
        return AnnealingByMoves(self.acceptance, prepared.schedule).prepare(task)
