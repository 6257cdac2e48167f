"""Parts so simple that what a composite does with them can be read from its points."""

import jax.numpy as jnp

import rsjax as rs
from rsjax.protocols import EVERY_KIND, Proposal


class Hold(rs.Method):
    """Proposes its best point for ever."""

    kinds = EVERY_KIND
    adopts = True
    batch_size = property(lambda self: 1)

    def draw(self, rng, domain):
        return None

    def start(self, points, ctx):
        return Proposal(points), (points, ctx.unscored(1), ctx.step)

    def update(self, state, points, scores, ctx):
        better = ctx.rule.better(scores, state[1])
        return jnp.where(better, points, state[0]), scores.where(better, state[1]), ctx.step

    def generate(self, state, noise, ctx):
        return Proposal(state[0]), state


class Stubborn(Hold):
    adopts = False


class Stay(Hold):
    """Evaluates its start and converges, so a search shows as a repeated point."""

    def converged(self, state):
        return state[2] >= 1


class Roll(Hold):
    """Evaluates its start, then the middle of its unit cell, and converges."""

    def generate(self, state, noise, ctx):
        return Proposal(jnp.floor(state[0]) + 0.5), state

    def converged(self, state):
        return state[2] >= 2
