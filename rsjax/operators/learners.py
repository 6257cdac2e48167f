"""Rules that learn which option to take while a search runs, for `rs.Controlled`."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.protocols import Policy
from rsjax.settings import Settings

_LEVELS = (0.004, 0.015)  # of the reward, between a stalled, a slow and a quick search


def upper_bound(mean: Any, pulls: Any, caution: Any) -> Any:
    """Chernoff's bound V on a mean in [0, 1], where pulls (V - mean)^2 = 2 caution V."""
    return mean + (caution + (2 * pulls * mean * caution + caution**2) ** 0.5) / pulls


def pooled(policies: Policy) -> Policy:
    """One policy from those along the third axis from the end, with their mean experience."""
    values, visits = policies
    total = visits.sum(axis=-3)
    return Policy((values * visits).sum(axis=-3) / (total + (total == 0)), visits.mean(axis=-3))


class Signs(NamedTuple):
    """What a learner may know of the search."""

    rewards: Array  # each option's recent mean
    progress: Array  # the share of the budget that is spent


class Learner(Settings):
    """Keeps a `Policy`: a table with a row for each situation that it tells apart."""

    def situations(self, options: int) -> int:
        return 1

    def situation(self, signs: Signs) -> Array:
        """The row that applies now."""
        return jnp.zeros((), np.int32)

    def choose(self, policy: Policy, situation: Array, uniform: Array) -> Array:
        """The option to take, given a uniform random number."""
        raise NotImplementedError

    def learn(
        self, policy: Policy, situation: Array, option: Array, reward: Array, after: Array
    ) -> Policy:
        """The policy once `option` gave `reward` and led to the situation `after`."""
        raise NotImplementedError


class Bandit(Learner):
    """Takes the option whose mean reward has the highest upper bound, and forgets old rewards.

    Args:
        memory: About how many steps a reward is remembered.
        caution: How wide the bounds are; higher explores more.

    Interval estimation (Streeter and Smith 2006) on discounted counts.
    """

    memory: float = 30.0
    caution: float = 0.002

    def check(self) -> None:
        self.check_number("memory", 1, above=True)
        self.check_number("caution", 0, above=True)

    def choose(self, policy: Policy, situation: Array, uniform: Array) -> Array:
        return jnp.argmax(upper_bound(policy.values[0], policy.visits[0] + 1e-9, self.caution))

    def learn(
        self, policy: Policy, situation: Array, option: Array, reward: Array, after: Array
    ) -> Policy:
        taken = jnp.arange(policy.values.shape[1]) == option
        visits = (1 - 1 / self.memory) * policy.visits + taken
        return Policy(_moved(policy.values, taken, reward, 1 / visits), visits)


class QLearning(Learner):
    """Q-learning (Watkins 1989) with a table of situations.

    A situation is the option with the best recent rewards; whether those are low, middling or
    high; and the half of the budget. An option that is new in a situation is tried first.

    Args:
        discount: The weight of the next situation's value.
        exploration: The chance of a random option.
        rate: The least share by which a value moves toward what was seen. It starts at 1, and
            falls as the visits grow.
    """

    discount: float = 0.3
    exploration: float = 0.1
    rate: float = 0.02

    def check(self) -> None:
        self.check_number("discount", 0, 0.999)
        self.check_number("exploration", 0, 1)
        self.check_number("rate", 0, 1)

    def situations(self, options: int) -> int:
        return options * (len(_LEVELS) + 1) * 2

    def situation(self, signs: Signs) -> Array:
        level = sum(signs.rewards.max() > threshold for threshold in _LEVELS)
        row = (jnp.argmax(signs.rewards) * (len(_LEVELS) + 1) + level) * 2 + (signs.progress >= 0.5)
        return row.astype(np.int32)

    def choose(self, policy: Policy, situation: Array, uniform: Array) -> Array:
        values = jnp.where(policy.visits[situation] > 0, policy.values[situation], np.inf)
        anyhow = jnp.minimum(uniform / self.exploration * len(values), len(values) - 1)
        return jnp.where(uniform < self.exploration, anyhow.astype(np.int32), jnp.argmax(values))

    def learn(
        self, policy: Policy, situation: Array, option: Array, reward: Array, after: Array
    ) -> Policy:
        rows, columns = policy.values.shape
        taken = (jnp.arange(rows)[:, None] == situation) & (jnp.arange(columns) == option)
        visits, seen = policy.visits + taken, reward + self.discount * policy.values[after].max()
        return Policy(
            _moved(policy.values, taken, seen, jnp.maximum(1 / visits, self.rate)), visits
        )


def _moved(values: Array, taken: Array, toward: Array, rate: Array) -> Array:
    return jnp.where(taken, values + rate * (toward - values), values)
