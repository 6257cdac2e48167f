"""Several runs of one method that pass their best points to each other."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.methods.composite.local_part import stops_itself
from rsjax.methods.composite.parts import Attempt, Composite, as_part
from rsjax.methods.population.de import DE
from rsjax.operators.branching import choose, when
from rsjax.operators.minima import keep_minima
from rsjax.operators.ranking import best_index, ranks
from rsjax.protocols import Context, Method, Proposal, Scores, Task
from rsjax.randomness import Stream


class State(NamedTuple):
    current: Attempt
    members: Attempt  # along a leading axis; the current one's entry is out of date
    turn: Array
    steps: Array  # in this turn
    mail: Array  # (size, dim): the point that each member was sent
    mail_scores: Scores


class Team(Composite):
    """Islands or gossip: runs of one method that share a budget and trade their best points.

    The members take turns of `interval` steps. After each round, every member sends its best point
    to one other, which adopts it if it beats its own. A method that can adopt a point learns of it
    in place of the worst of its next batch. Any other starts again from it; if it has a stopping
    rule, only once it has converged or stagnated. The team has converged when all members have.

    Args:
        method: Any method. The guesses go to the first member.
        size: The number of members.
        interval: The steps that each takes between exchanges.
        links: Whom a member sends to: "ring" (the next one: the island model), "gossip" (a random
            other), or "none".
    """

    method: Method = DE()
    size: int = 4
    interval: int = 20
    links: str = "ring"

    def check(self) -> None:
        self.check_type("method", Method)
        self.check_count("size", 2)
        self.check_count("interval")
        self.check_option("links", ("ring", "gossip", "none"))

    def parts(self) -> tuple[Method, ...]:
        return (self.method,)

    def prepare(self, task: Task) -> Method:
        own = as_part(task, task.horizon / self.size, led=True)
        return self.evolve(method=self.method.prepare(own))

    def begin(self, points: Array, ctx: Context) -> State:
        first = self._launch(points, ctx.n_guesses, ctx)
        members = jax.tree.map(lambda x: jnp.broadcast_to(x, (self.size, *x.shape)), first)
        zero = jnp.zeros((), np.int32)
        return State(first, members, zero, zero, members.point, members.best)

    def pending(self, state: State) -> Proposal:
        proposal, running = state.current.proposal, ~state.current.converged
        return jax.tree.map(lambda x: x * running, proposal)._replace(points=proposal.points)

    def proceed(self, state: State, scores: Scores, rng: Stream, ctx: Context) -> State:
        current, scores = state.current, scores.take(slice(self.batch_size))
        if self.method.adopts:
            current, scores = self._deliver(state, scores, ctx)
        current = current.advance(
            self.method, scores, rng, ctx._replace(running=ctx.running & ~current.converged)
        )
        state = state._replace(current=current, steps=state.steps + 1)
        over = ((state.steps >= self.interval) | current.converged) & ctx.running
        return when(over, lambda state: self._hand_over(state, rng, ctx), state)

    def finished(self, state: State) -> Array:
        return state.members.converged.at[state.turn].set(state.current.converged).all()

    def _launch(self, points: Array, guesses: int, ctx: Context) -> Attempt:
        return Attempt.launch(self.method, points, ctx, ctx.horizon / self.size, guesses)

    def _deliver(self, state: State, scores: Scores, ctx: Context) -> tuple[Attempt, Scores]:
        """Put the member's mail, if it is better, in the place of its worst evaluated point."""
        current, sent = state.current, state.mail_scores.take(state.turn)
        points, active = current.proposal.points, current.proposal.active
        place = jnp.where(active, ranks(scores, ctx.rule), -1)
        slot = active & (place == place.max()) & ctx.rule.better(sent, current.best)
        slot &= ctx.rule.better(sent, scores)
        points = jnp.where(slot[:, None], state.mail[state.turn], points)
        told = current.proposal._replace(points=points)
        return current._replace(proposal=told), sent.where(slot, scores)

    def _hand_over(self, state: State, rng: Stream, ctx: Context) -> State:
        members = jax.tree.map(
            lambda all_, one: all_.at[state.turn].set(one), state.members, state.current
        )
        turn, mail = (state.turn + 1) % self.size, (state.mail, state.mail_scores)
        if self.links != "none":
            mail = choose(turn == 0, self._exchange(members, rng, ctx), mail)
        current = jax.tree.map(lambda x: x[turn], members)
        # The stored copy is blanked, or any minima in it would be reported twice.
        members = members._replace(
            state=jax.tree.map(lambda x: x.at[turn].set(False), members.state)
        )
        points = ctx.domain.sample(rng, self.batch_size)
        again = self._launch(points.at[0].set(mail[0][turn]), 1, ctx)
        again = keep_minima(current, again._replace(spent=current.spent))
        beaten = ctx.rule.better(mail[1].take(turn), current.best)
        unborn = current.step == 0
        unable = not (self.method.adopts or stops_itself(self.method))
        current = choose(beaten & (current.settled | unable), again, current)
        current = choose(unborn, self._launch(points, 0, ctx), current)
        return State(current, members, turn, jnp.zeros_like(state.steps), *mail)

    def _exchange(self, members: Attempt, rng: Stream, ctx: Context) -> tuple[Array, Any]:
        """The best point that each member is sent, with the worst score if there is none."""
        index = jnp.arange(self.size, dtype=np.int32)
        ahead = 1 if self.links == "ring" else 1 + rng.integers(self.size - 1, self.size)
        sent = members.best.or_worst((index + ahead) % self.size == index[:, None])
        sender = best_index(sent, ctx.rule)
        return members.point[sender], sent.take((index, sender))
