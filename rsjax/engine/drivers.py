"""What takes a run from its first step to its last."""

import math
import time
from typing import Any

import numpy as np
from jax import Array, lax

from rsjax.engine import step
from rsjax.engine.compiling import compiled
from rsjax.engine.objective import Programs
from rsjax.engine.plan import Plan
from rsjax.engine.step import Run
from rsjax.engine.tracing import inside_transformation

_SLICE_SECONDS = 0.25
_MOST_STEPS = 2**32 - 1

begin = compiled(step.begin)


@compiled
def advance(plan: Plan, programs: Programs, run: Run, steps: Array) -> tuple[Run, Array]:
    """Take `steps` steps, or fewer if every chain stops. Also tells whether any still runs."""
    first = run.step
    run = lax.while_loop(
        lambda run: run.running & (run.step - first < steps),
        lambda run: step.tell(plan, run, programs.evaluate(plan, run)),
        run,
    )
    return run, run.running


class Driver:
    """Runs the compiled loop in slices, between which the host has control.

    `run` is always the latest complete state, whatever exception ends `drive`.
    """

    def __init__(self, plan: Plan, programs: Programs, run: Run) -> None:
        self.plan, self.programs, self.run = plan, programs, run

    def drive(self, deadline: float = math.inf) -> None:
        """Go on until every chain has stopped or `time.monotonic()` passes `deadline`."""
        if inside_transformation():
            self._advance(_MOST_STEPS)
            return
        steps = 1
        while True:
            started = time.monotonic()
            if not self._advance(steps):
                return
            now = time.monotonic()
            if now >= deadline:
                return
            wanted = min(_SLICE_SECONDS, deadline - now)
            # Steps that make moves by their costs grow longer, so their pace is no forecast.
            most = 2**30 if self.plan.structure is None else 2 * steps
            steps = min(int(steps * wanted / max(now - started, 1e-6)) + 1, most)

    def _advance(self, steps: int) -> Any:
        self.run, running = advance(self.plan, self.programs, self.run, np.uint32(steps))
        return running
