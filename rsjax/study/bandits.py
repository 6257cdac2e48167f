"""Sharing a budget among arms as their rewards come in (Streeter and Smith 2006)."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from rsjax.operators.learners import upper_bound
from rsjax.settings import whole_number
from rsjax.study.ranks import checked_confidence

Rule = Literal["interval", "threshold"]


class Pulls(NamedTuple):
    arms: np.ndarray  # in the order pulled
    rewards: np.ndarray


def share_budget(
    pull: Callable[[int], float],
    arms: int,
    pulls: int,
    rule: Rule = "interval",
    *,
    top: int = 100,
    confidence: float = 0.99,
    ranked: bool = False,
) -> Pulls:
    """Call `pull(arm)` `pulls` times, each time for the arm whose upper bound is highest.

    Args:
        pull: Gives a reward; higher is better.
        rule: "interval" estimation seeks the best mean reward, and needs rewards in [0, 1].
            "threshold" ascent seeks the best single reward, of any scale: it credits an arm for
            each of its rewards among the `top` best so far.
        confidence: That all the bounds hold, over the whole budget.
        ranked: For interval estimation on any scale: count each reward as the share of all the
            others that it beats.
    """
    from scipy import stats

    if rule not in ("interval", "threshold"):
        raise ValueError(f'rule must be "interval" or "threshold"; got {rule!r}.')
    arms, top = whole_number(arms, "arms", 1), whole_number(top, "top", 1)
    pulls = whole_number(pulls, "pulls", arms, why="(one for each arm)")
    caution = math.log(2 * pulls * arms / (1 - checked_confidence(confidence)))
    chosen, rewards = np.arange(pulls), np.empty(pulls)
    for made in range(pulls):
        if made >= arms:
            credit = rewards[:made]
            if rule == "threshold":
                credit = _among_the_best(credit, top)
            elif ranked:
                credit = (stats.rankdata(credit) - 0.5) / made
            counts = np.bincount(chosen[:made])
            means = np.bincount(chosen[:made], credit) / counts
            chosen[made] = upper_bound(means, counts, caution).argmax()
        rewards[made] = reward = pull(int(chosen[made]))
        if math.isnan(reward) or not (0 <= reward <= 1 or ranked or rule == "threshold"):
            raise ValueError(
                f"Arm {chosen[made]} gave {reward}. A reward must be a number, and for interval"
                " estimation lie in [0, 1] unless ranked=True."
            )
    return Pulls(chosen, rewards)


def _among_the_best(rewards: np.ndarray, top: int) -> np.ndarray:
    """1 for the `top` highest rewards. Those that tie for the last places share them."""
    top = min(top, len(rewards))
    last = np.partition(rewards, -top)[-top]
    above, level = rewards > last, rewards == last
    return above + level * (top - above.sum()) / level.sum()
