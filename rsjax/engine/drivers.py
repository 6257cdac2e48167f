"""What takes a run from its first step to its last."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array, lax

from rsjax.engine import step
from rsjax.engine.compiling import compiled
from rsjax.engine.devices import Site
from rsjax.engine.objective import Programs
from rsjax.engine.plan import Plan
from rsjax.engine.step import Run
from rsjax.engine.tracing import inside_transformation

SLICE_SECONDS = 0.25
_MOST_STEPS = 2**32 - 1
_LARGE_STEP = 2**16  # coordinates

begin = compiled(step.begin)


def advance(plan: Plan, programs: Programs, run: Run, steps: Array) -> tuple[Run, Array]:
    """Take `steps` steps, or fewer if every chain stops. Also tells whether any still runs."""
    first = run.step
    run = lax.while_loop(
        lambda run: run.running & (run.step - first < steps),
        lambda run: step.tell(plan, run, programs.evaluate(plan, run)),
        run,
    )
    return run, run.running


_advance_small, _advance_large = compiled(advance), compiled(advance, large=True)


class Driver:
    """Runs the compiled loop in slices, between which the host has control.

    `run` is always the latest complete state, whatever exception ends `drive`.
    """

    whole = True  # whether every point that `run` asked for was evaluated

    def __init__(self, plan: Plan, programs: Programs, run: Run) -> None:
        self.plan, self.programs, self.run = plan, programs, run

    def drive(
        self,
        deadline: float = math.inf,
        watch: Callable[[], bool] = bool,
        gradual: bool = False,
    ) -> None:
        """Go on until every chain has stopped or `time.monotonic()` passes `deadline`.

        Args:
            watch: Called after each slice; true stops the run.
            gradual: Let slices at most double, so that even a short run has several.
        """
        if inside_transformation():
            self._advance(_MOST_STEPS)
            return
        # Steps that make moves by their costs grow longer, so their pace is no forecast.
        gradual |= self.plan.structure is not None
        steps = 1
        while True:
            started = time.monotonic()
            running = bool(self._advance(steps))
            took = time.monotonic() - started
            if watch() or not running:
                return
            left = deadline - time.monotonic()
            fitting = int(steps * min(SLICE_SECONDS, left) / max(took, 1e-6)) + 1
            steps = min(fitting, 2 * steps if gradual else fitting, 2**30)
            steps = self._agreed(steps if left > 0 else 0)
            if steps <= 0:
                return

    def _advance(self, steps: int) -> Any:
        large = self.run.chains.proposal.points.size >= _LARGE_STEP
        take = _advance_large if large else _advance_small
        self.run, running = take(self.plan, self.programs, self.run, np.uint32(steps))
        return running

    def _agreed(self, steps: int) -> int:
        return steps


class MeshDriver(Driver):
    """Runs a tile on each device. Tiles exchange nothing, and each counts its own steps."""

    def __init__(self, plan: Plan, programs: Programs, run: Run, site: Site) -> None:
        """`run` and `programs.batch` have been dealt by `site`, and the rest shared."""
        super().__init__(plan, programs, run)
        self._site = site

    def _advance(self, steps: int) -> Any:
        shared = self.plan, self.programs.evolve(batch=()), self._site.share(np.uint32(steps))
        self.run, running = self._site.call(_advance_tile, shared, (self.programs.batch, self.run))
        return any(self._site.collect(running))

    def _agreed(self, steps: int) -> int:
        return int(self._site.poll(np.int32(steps)).min())


def _advance_tile(plan: Plan, programs: Programs, steps: Array, batch: Any, run: Run) -> Any:
    return advance(plan, programs.evolve(batch=batch), run, steps)
