"""Choosing among a method's settings while it runs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.methods.composite.parts import explicit
from rsjax.methods.population.de import DE
from rsjax.operators.branching import choose
from rsjax.operators.learners import Bandit, Learner, Signs, pooled
from rsjax.operators.ranking import order
from rsjax.protocols import Context, Method, Policy, PopulationMethod, Proposal, Scores, Task
from rsjax.randomness import Stream
from rsjax.settings import strong
from rsjax.spaces.base import is_traced
from rsjax.spaces.domain import Domain

_MOST_JUDGED = 100  # points of a generation, as each is compared with the whole elite
_RECENT = 0.2  # the weight of an option's latest reward in its recent mean


class Steering(NamedTuple):
    state: Any  # which all options share
    policy: Policy
    option: Array  # behind the pending points
    situation: Array
    elite: Scores  # the best so far, as many as a population
    places: Array  # their points
    rewards: Array  # each option's recent mean


class Controlled(Method):
    """Learns which of several settings or operators works best, and switches as the search goes.

    The options share one population, and the learner picks one for each generation. A new point
    earns a reward if it ranks among the best `pop_size` so far: its squared distance to the nearest
    of those, over their usual one. Success alone would favour timid steps. Neither the objective's
    scale nor a variable's matters. `Result.policy` holds what was learned.

    Args:
        options: Variants of one population method, with one `pop_size`. Default: `DE` with
            crossover rates of 0.1 and 0.9.
        learner: `Bandit()`, the default, or `QLearning()`, from `rs.operators`.
        policy: The `policy` of an earlier result with the same options and learner. Learning goes
            on from there. Those of a batch of problems are pooled.
    """

    options: Sequence[Method] = (DE(crossover=0.1), DE(crossover=0.9))
    learner: Learner = Bandit()
    policy: Policy | None = None

    def check(self) -> None:
        self.check_types("options", PopulationMethod)
        self.check_type("learner", Learner)
        if len(self.options) < 2 or len(set(map(type, self.options))) > 1:
            names = ", ".join(type(option).__name__ for option in self.options)
            raise ValueError(f"Controlled needs two or more variants of one method; got ({names}).")
        if self.policy is not None:
            self._set("policy", self._checked(self.policy))

    def _checked(self, policy: Any) -> Policy:
        shapes = [np.shape(field) for field in policy] if isinstance(policy, tuple | list) else []
        if len(shapes) != 2 or shapes[0] != shapes[1] or shapes[0][-2:] != self._shape:
            raise ValueError(
                f"Controlled needs a result's policy, of two arrays of shape {self._shape} for"
                f" these options and this learner; got {shapes or type(policy).__name__}."
            )
        xp = jnp if is_traced(policy) else np
        values, visits = (xp.asarray(field, float).reshape(-1, *self._shape) for field in policy)
        if xp is np and not (np.isfinite([values, visits]).all() and np.all(visits >= 0)):
            raise ValueError("Controlled needs a finite policy, with no visits below 0.")
        return pooled(Policy(values, visits))

    @property
    def _shape(self) -> tuple[int, int]:
        return self.learner.situations(len(self.options)), len(self.options)

    @property
    def kinds(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset.intersection(*(option.kinds for option in self.options))

    @property
    def name(self) -> str:
        return f"{super().name}({self.options[0].name})"

    def prepare(self, task: Task) -> Method:
        options = tuple(option.prepare(task) for option in self.options)
        if len(set(sizes := [option.batch_size for option in options])) > 1:
            raise ValueError(f"Controlled needs the same pop_size in all options; got {sizes}.")
        return self.evolve(options=options)

    @property
    def batch_size(self) -> int:
        return self.options[0].batch_size

    @property
    def uses_structure(self) -> bool:
        return any(option.uses_structure for option in self.options)

    def draw(self, rng: Stream, domain: Domain) -> tuple[Array, list[Any]]:
        return rng.uniform(), [option.draw(rng, domain) for option in self.options]

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Steering]:
        starts = [option.start(points, ctx) for option in self.options]
        if len({str(jax.tree.map(jnp.shape, state)) for _, state in starts}) > 1:
            raise ValueError("Controlled needs options that keep the same kind of state.")
        (proposal, state), zero = starts[0], jnp.zeros((), np.int32)
        blank = np.zeros(self._shape)
        policy = Policy(*(jnp.asarray(x, points.dtype) for x in self.policy or (blank, blank)))
        rewards = jnp.full(len(self.options), np.nan, points.dtype)
        elite = ctx.unscored(len(points))
        return proposal, Steering(state, policy, zero, zero, elite, points, rewards)

    def update(self, state: Steering, points: Array, scores: Scores, ctx: Context) -> Steering:
        def update(option: Method) -> Any:
            return strong(option.update(state.state, points, scores, ctx), points.dtype)

        inner = lax.switch(state.option, [partial(update, option) for option in self.options])
        everyone = state.elite.join(scores)
        best = order(everyone, ctx.rule, len(points))
        entered = jnp.zeros(2 * len(points), bool).at[best].set(True)[len(points) :]
        judged = slice(None, None, -(-len(points) // _MOST_JUDGED))
        reward = jnp.mean(entered[judged] * _novelty(points[judged], state.places))
        places = jnp.concatenate([state.places, points])[best]
        # The first population is nobody's merit, and a stopped chain's scores are void.
        counts = (ctx.step > 1) & scores.valid.any()
        taken, recent = jnp.arange(len(self.options)) == state.option, state.rewards
        moved = jnp.where(jnp.isnan(recent), reward, recent + _RECENT * (reward - recent))
        rewards = jnp.where(taken & counts, moved, recent)
        after = self.learner.situation(Signs(jnp.nan_to_num(rewards, nan=1), ctx.progress))
        policy = self.learner.learn(state.policy, state.situation, state.option, reward, after)
        policy = choose(counts, policy, state.policy)
        return Steering(inner, policy, state.option, after, everyone.take(best), places, rewards)

    def generate(self, state: Steering, noise: Any, ctx: Context) -> tuple[Proposal, Steering]:
        def generate(option: Method, noise: Any) -> tuple[Proposal, Any]:
            proposal, inner = option.generate(state.state, noise, ctx)
            return strong((explicit(option, proposal), inner), ctx.domain.dtype)

        uniform, noises = noise
        chosen = self.learner.choose(state.policy, state.situation, uniform).astype(np.int32)
        branches = [partial(generate, *pair) for pair in zip(self.options, noises, strict=True)]
        proposal, inner = lax.switch(chosen, branches)
        return proposal, state._replace(state=inner, option=chosen)

    def converged(self, state: Steering) -> Array | None:
        return self.options[0].converged(state.state)


def _novelty(points: Array, known: Array) -> Array:
    """Each point's squared distance to the nearest known one, over the usual among those; to 1."""
    extent = jnp.ptp(known, axis=0)
    points, known = ((x - known[0]) / jnp.where(extent > 0, extent, 1) for x in (points, known))
    products = jnp.matmul(points, known.T, precision="highest")
    nearest = jnp.sum(points**2, axis=1) + jnp.min(jnp.sum(known**2, axis=1) - 2 * products, axis=1)
    return jnp.nan_to_num(jnp.clip(nearest / (2 * jnp.var(known, axis=0).sum()), 0, 1))
