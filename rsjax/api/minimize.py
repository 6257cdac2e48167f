"""`minimize` and `maximize`."""

import contextlib
import math
import numbers
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from rsjax.api import arguments
from rsjax.api.pointwise import feasibility
from rsjax.api.signature import DOC, Optimizer
from rsjax.engine import recheck
from rsjax.engine.checkpoint import Checkpoint
from rsjax.engine.constraints import parse_constraints
from rsjax.engine.counts import MOST, Count
from rsjax.engine.devices import chosen_devices, site_of
from rsjax.engine.functions import require_callable
from rsjax.engine.improvements import Exact
from rsjax.engine.job import Job, Oversight, Sizing
from rsjax.engine.objective import Objective, Programs, Tracer
from rsjax.engine.plan import Plan
from rsjax.engine.progress import Bar
from rsjax.engine.result import Result
from rsjax.engine.solve import solve
from rsjax.engine.tracing import inside_transformation
from rsjax.operators.distances import Distances
from rsjax.operators.neighbourhoods import MoveCosts
from rsjax.problems.exact import Combinatorial
from rsjax.protocols import Method, Task
from rsjax.randomness import fresh_seed, seed_words
from rsjax.spaces.base import namespace
from rsjax.spaces.layout import Layout
from rsjax.storage import FilePath


def _optimizer(name: str, maximize: bool) -> Optimizer:
    def optimize(
        fun: Callable[..., Any],
        space: Any = None,
        method: Method | str | None = None,
        *,
        chains: int = 1,
        max_evals: int | None = None,
        max_time: float | None = None,
        target: float | None = None,
        patience: int | None = None,
        seed: Any = None,
        args: Any = (),
        batch_args: Any = (),
        constraints: Any = None,
        x0: Any = None,
        dtype: Any = None,
        history: bool | Exact = False,
        progress: bool | Bar | None = None,
        callback: Callable[[Result], Any] | None = None,
        checkpoint: FilePath | Checkpoint | None = None,
        devices: Any = None,
    ) -> Result:
        deadline = _deadline(max_time)
        require_callable(fun, "fun")
        layout = Layout(_space_of(fun, space))
        batch_args, rows = _batch(batch_args)
        own = arguments.own_constraints(fun)
        objective = Objective(fun, own + parse_constraints(constraints), _tuple(args), batch_args)
        if objective.noisy and target is not None:
            raise ValueError(
                "A noisy objective cannot take a target: one lucky draw would meet it."
            )
        guesses = None if x0 is None else layout.encode(x0)
        float_type = _float_type(dtype, objective)
        with (
            arguments.precision(float_type),
            _overseen(objective, deadline, progress, callback, checkpoint, devices) as oversight,
        ):
            seed, sizing = _seed_and_sizing(seed, oversight)
            words = seed_words(seed)
            planned = _plan(
                objective, layout, method, float_type, guesses, target, patience,
                max_evals=max_evals,
                sizing=sizing,
                structure=None if maximize else _structure(fun, space, objective, len(own)),
                timed=max_time is not None,
                chains=arguments.count_argument(chains, "chains", (2**31 - 1) // rows),
                rows=rows,
                maximize=maximize,
                history=history if isinstance(history, Exact) else bool(history),
            )  # fmt: skip
            return solve(Job(*planned, objective, layout, seed, words), oversight)

    optimize.__name__ = optimize.__qualname__ = name
    words = ("highest", "high or higher") if maximize else ("lowest", "low or lower")
    optimize.__doc__ = DOC.format(extreme=words[0], good=words[1])
    return optimize


minimize = _optimizer("minimize", maximize=False)
maximize = _optimizer("maximize", maximize=True)


@contextlib.contextmanager
def _overseen(
    objective: Objective,
    deadline: float,
    progress: Any,
    callback: Any,
    checkpoint: Any,
    devices: Any,
) -> Iterator[Oversight]:
    """A study passes its own bar and checkpoint, which stay open."""
    if inside_transformation():
        asked = {"progress": progress or None, "callback": callback, "checkpoint": checkpoint,
                 "devices": devices}  # fmt: skip
        for name in (name for name, value in asked.items() if value is not None):
            raise ValueError(f"{name} needs the host, so it cannot be used inside jit or vmap.")
    if callback is not None:
        require_callable(callback, "callback")
    devices = chosen_devices(devices)
    with contextlib.ExitStack() as stack:
        if objective.uses_host and devices is not None:
            if len(devices) > 1:
                raise ValueError(
                    "rs.host functions are called by one process, so they take one device."
                    " To call them in parallel, pass rs.host(fun, executor=...)."
                )
            stack.enter_context(jax.default_device(devices[0]))
        if not isinstance(progress, Bar):
            progress = stack.enter_context(contextlib.closing(Bar(progress)))
        if not isinstance(checkpoint, Checkpoint | None):
            checkpoint = stack.enter_context(contextlib.closing(Checkpoint(checkpoint)))
        yield Oversight(progress, deadline, callback, checkpoint, devices)


def _seed_and_sizing(seed: Any, oversight: Oversight) -> tuple[Any, Sizing | None]:
    checkpoint = oversight.checkpoint
    if seed is None:  # Every host draws, even if it will not use the draw.
        drawn = site_of(oversight.devices).agreed_seed(fresh_seed())
    if checkpoint is None or (saved := checkpoint.run()) is None:
        return drawn if seed is None else seed, None
    with checkpoint.reading():
        return saved.facts["seed"] if seed is None else seed, Sizing(**saved.facts["sizing"])


def _plan(
    objective: Objective,
    layout: Layout,
    method: Any,
    dtype: np.dtype,
    guesses: Any,
    target: Any,
    patience: Any,
    *,
    max_evals: Any,
    timed: bool,
    sizing: Sizing | None,
    structure: Any = None,
    **fields: Any,
) -> tuple[Plan, Programs, int, Sizing]:
    """The first fields of a `Job`. A resumed run brings its `sizing`."""
    domain = layout.domain(dtype)
    horizon = arguments.horizon_of(max_evals, domain)
    if objective.noisy and horizon < recheck.LEAST_BUDGET:
        raise ValueError(f"A noisy objective needs max_evals >= {recheck.LEAST_BUDGET}.")
    spare = recheck.reserve(horizon) if objective.noisy else 0
    open_ended = max_evals is None and not timed and target is None and patience is None
    sizing = sizing or Sizing(horizon - spare, open_ended)
    tracer = Tracer(objective, layout, domain)
    programs = tracer.programs()
    task = Task(
        domain,
        sizing.horizon,
        n_guesses=0 if guesses is None else len(guesses),
        constrained=bool(objective.constraints),
        noisy=objective.noisy,
        has_gradient=lambda: tracer.gradient is not None,
        open_ended=sizing.open_ended,
        feasible=feasibility(programs),
        structure=structure,
        outermost=not inside_transformation(),
        rows=fields["rows"],
    )
    returned = dtype if programs.value is None or objective.noisy else programs.value.output.dtype
    # A host constraint counts as one value until its first call tells more.
    on_host = len(objective.constraints) - len(programs.constraints)
    plan = arguments.make_plan(
        method, task, guesses, target, patience,
        value_dtype=arguments.value_type(returned, dtype),
        n_constraints=on_host + sum(program.output.size for program in programs.constraints),
        noisy=objective.noisy,
        many_evals=inside_transformation() and horizon * fields["chains"] >= 2**31,
        **fields,
    )  # fmt: skip
    if timed and max_evals is None:
        plan = plan.evolve(budget=Count.of(MOST))
    elif horizon - spare != sizing.horizon:
        plan = plan.evolve(budget=Count.of(horizon - spare))
    if plan.method.needs_gradient:
        programs = programs.evolve(gradient=tracer.gradient)
    return plan, programs, spare, sizing


def _deadline(max_time: Any) -> float:
    if max_time is None:
        return math.inf
    if inside_transformation():
        raise ValueError("max_time needs the host, so not inside jit or vmap: use max_evals.")
    if not (isinstance(max_time, numbers.Real) and 0 < float(max_time) < math.inf):
        raise ValueError(f"max_time must be a finite number of seconds above 0; got {max_time!r}.")
    return time.monotonic() + float(max_time)


def _space_of(fun: Any, space: Any) -> Any:
    space = getattr(fun, "space", None) if space is None else space
    if space is None:
        raise TypeError("A space is needed, such as [(low, high)] * dim or rs.Real(low, high).")
    return space


def _structure(fun: Any, space: Any, objective: Objective, own: int) -> Any:
    """A problem's move costs, unless this call changes what they describe."""
    structure = getattr(fun, "structure", None) if hasattr(fun, "space") else None
    if structure is None or not (space is None or space is fun.space):
        return None
    if not isinstance(structure, MoveCosts | Distances):
        raise TypeError(
            f"A problem's structure must be an rs.operators.MoveCosts; got {structure!r}."
        )
    changed = objective.args or objective.batch_args or objective.constraints[own:]
    return None if changed else structure


def _float_type(dtype: Any, objective: Objective) -> np.dtype:
    wide = objective.uses_host or getattr(objective.fun, "dtype", None) is np.float64
    if isinstance(objective.fun, Combinatorial) and not inside_transformation():
        wide |= objective.fun.fractional  # Large penalties would swamp the costs in float32.
    default = np.float64 if wide else jax.dtypes.canonicalize_dtype(float)
    chosen = arguments.float_type(dtype, default)
    if inside_transformation():
        if objective.uses_host:
            raise ValueError("rs.host functions cannot run inside jit or vmap.")
        arguments.require_x64(chosen, "inside jit or vmap")
    return chosen


def _tuple(args: Any) -> tuple[Any, ...]:
    return args if type(args) is tuple else (args,)


def _batch(batch_args: Any) -> tuple[tuple[Any, ...], int]:
    """The batched arguments as arrays, and their number of rows. A list is one array."""

    def as_array(data: Any) -> Any:
        try:
            return data if isinstance(data, jax.Array) else namespace(data).asarray(data)
        except ValueError:
            raise ValueError("batch_args must have rows of equal shape: pad them.") from None

    given = () if batch_args is None else _tuple(batch_args)
    batch = jax.tree.map(as_array, given, is_leaf=lambda data: isinstance(data, list))
    shapes = [array.shape for array in jax.tree.leaves(batch)]
    lengths = {shape[0] if shape else 0 for shape in shapes}
    if len(lengths) > 1 or 0 in lengths:
        raise ValueError(
            "batch_args must be arrays with the same number of rows, one for each problem;"
            f" got shapes {shapes}. Pass shared data in args."
        )
    return batch, max(lengths, default=1)
