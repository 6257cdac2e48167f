"""What `solve` is given."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rsjax.engine.checkpoint import Checkpoint
from rsjax.engine.objective import Objective, Programs
from rsjax.engine.plan import Plan
from rsjax.engine.progress import Bar
from rsjax.engine.result import Result
from rsjax.spaces.layout import Layout


class Sizing(NamedTuple):
    """What a method was prepared for. A run keeps it when it is given more budget."""

    horizon: int
    open_ended: bool


class Job(NamedTuple):
    """Everything that decides the answer."""

    plan: Plan
    programs: Programs
    spare: int  # evaluations a chain, beyond the plan's, for the recheck of a noisy result
    sizing: Sizing
    objective: Objective
    layout: Layout
    seed: Any
    words: Any


class Oversight(NamedTuple):
    """How a run is limited, watched, saved and placed."""

    bar: Bar
    deadline: float = math.inf
    callback: Callable[[Result], Any] | None = None
    checkpoint: Checkpoint | None = None
    devices: tuple[Any, ...] | None = None
