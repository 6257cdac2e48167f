"""What `SimulatedAnnealing` runs on a problem that gives the costs of its moves."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from rsjax.methods.discrete.landscape import Walker
from rsjax.methods.discrete.scanning import chosen_moves
from rsjax.methods.discrete.walking import State, Walking
from rsjax.operators.acceptance import Acceptance
from rsjax.operators.kernels import below, once
from rsjax.operators.schedules import News, Schedule
from rsjax.operators.walks import stream_at
from rsjax.protocols import Method, Task, moves_per_evaluation


class AnnealingByMoves(Walking):
    """Prices one random move at a time. The schedule is prepared, and counts these moves."""

    acceptance: Acceptance
    schedule: Schedule

    def prepare(self, task: Task) -> Method:
        moves, _ = chosen_moves("SimulatedAnnealing", (), task)
        return self.ready(task, moves)

    def first_lore(self, land: Any, walker: Walker) -> Any:
        cooling = self.schedule.begin(land.ctx._replace(worst=land.worst))
        return jnp.zeros((), land.domain.dtype), cooling

    def tick(self, land: Any, state: State) -> State:
        assert state.burst is not None
        ctx, dtype, (temperature, cooling) = land.ctx, land.domain.dtype, state.lore
        rng = stream_at(state.key, state.draws, dtype)
        move, valid = land.move(state.walker, below(rng.bits(), land.size))
        change = land.change(state.walker, move)
        scores = state.walker.scores._replace(value=state.walker.scores.value + change)
        rise = jnp.where(valid, change.astype(dtype), np.inf)
        accepted = valid & self.acceptance(rise, temperature, self.acceptance.draw(rng))
        spent = state.burst.used.astype(dtype) / moves_per_evaluation(land.domain.dim)
        progress = jnp.minimum(ctx.progress + spent / ctx.horizon, 1)
        now = ctx._replace(progress=progress, step=state.draws + 1, worst=land.worst)
        lore = self.schedule.update(cooling, News(scores.or_worst(valid), rise, now))
        state = state._replace(lore=lore, draws=now.step).charged(1, 4)
        return once(accepted, lambda state: self.make(land, state, move, scores), state)
