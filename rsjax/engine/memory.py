"""How much memory a run needs, and the tiles and devices that follow from it.

Sizes come from the traced loop, before anything is compiled. They are upper bounds, as the
compiler keeps fewer values than a trace names.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil
from jax.extend import core

from rsjax.engine import step
from rsjax.engine.devices import Site, default_devices, site_of
from rsjax.engine.drivers import advance
from rsjax.engine.objective import Programs
from rsjax.engine.plan import Plan
from rsjax.engine.summary import record_of
from rsjax.engine.tiles import Tiling

# Fixed, so that the tiles, and hence the rounding, are the same everywhere. Larger ones run slower.
CPU_TILE_BYTES = 2**28
_COSTLY_BYTES = 2**28  # of an objective's values in one step; less is not worth sharing out
_RESULT_COPIES = 5  # by tile, joined, decoded and reported
_HOST_STATE_COPIES = 8  # a host run's step is not traced here
_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Needs(NamedTuple):
    """Bytes for each lane."""

    state: float
    record: float
    step: float  # at the peak of a step, with the states before and after it
    point: float  # at the peak of evaluating one point


def arrange(
    plan: Plan,
    programs: Programs,
    named: Sequence[Any] | None,
    on_host: bool,
    tile: tuple[int, int] | None = None,
) -> tuple[Tiling, Site, Programs]:
    """Fit a run to the devices, or raise `MemoryError`. A resumed run brings its `tile`."""
    devices = named or default_devices()
    needs, grid = _needs(plan, programs, on_host), (plan.rows, plan.chains)
    room = capacity(devices[0])
    allowance = min(room // 4, CPU_TILE_BYTES) if devices[0].platform == "cpu" else room // 2
    _require(_RESULT_COPIES * needs.record * plan.lanes, host_capacity(), "The result")
    _require(2 * needs.state, room, "The state of one chain")

    size = plan.method.batch_size
    if on_host:
        devices = devices[:1]
    worthwhile = named is not None or needs.point * size * plan.lanes >= _COSTLY_BYTES
    together = worthwhile and 2 * plan.lanes <= len(devices) <= size
    if tile is None:
        most_lanes = max(int(allowance // needs.step), 1)
        tiling = Tiling.within(grid, most_lanes, 1 if together else len(devices))
    else:
        tiling = Tiling(grid, tile)
    if together:
        programs = programs.evolve(sharers=len(devices))
    elif len({device.process_index for device in devices}) == 1:
        devices = devices[: tiling.total]
    if needs.step > allowance:
        if needs.point * size > allowance:
            programs = programs.evolve(at_once=max(int(allowance // needs.point), 1))
        if needs.step > room and not on_host:
            _require(_measured(plan, programs), room, "One step of one chain")
    plain = on_host or (len(devices) == 1 and (named is None or devices == default_devices()[:1]))
    return tiling, site_of(None if plain else devices, together), programs


def capacity(device: Any) -> int:
    """The bytes that a device can hold."""
    stats = device.memory_stats() if device.process_index == jax.process_index() else None
    if device.platform != "cpu" and stats is None:
        stats = jax.local_devices(backend=device.platform)[0].memory_stats()
    return (stats or {}).get("bytes_limit") or host_capacity()


@functools.cache
def host_capacity() -> int:
    """The machine's memory, or the container's if that is less."""
    limits = [psutil.virtual_memory().total]
    for path in _GROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # There is no such limit.
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _require(needed: float, room: int, what: str) -> None:
    if needed > room:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB, and there are {room / 1e9:,.1f} GB. Ask for"
            " fewer chains, a smaller population, or a method that keeps less."
        )


def _needs(plan: Plan, programs: Programs, on_host: bool) -> Needs:
    leaves, tree = jax.tree.flatten((plan, programs))
    return _needs_by_type(tree, tuple(map(jax.typeof, leaves)), on_host)


@functools.lru_cache(maxsize=128)
def _needs_by_type(tree: Any, types: tuple[Any, ...], on_host: bool) -> Needs:
    # The loop will be compiled from these same traces if the run is one tile.
    plan, programs = tree.unflatten(map(_stand_in, types))
    run = _blank(plan)
    state = _total(jax.tree.leaves(run))
    record = _total(jax.tree.leaves(jax.eval_shape(record_of, plan, run)))
    functions = programs.value, programs.gradient, *programs.constraints
    point = max((_peak(each.code.jaxpr) for each in functions if each is not None), default=0)
    if on_host:
        peak = _HOST_STATE_COPIES * state + point * plan.method.batch_size * plan.lanes
    else:
        peak = state + _peak(jax.jit(advance).trace(plan, programs, run, np.uint32(1)).jaxpr)
    return Needs(state / plan.lanes, record / plan.lanes, peak / plan.lanes, point)


def _measured(plan: Plan, programs: Programs) -> int:
    """What the compiler itself finds that one lane needs."""
    batch = jax.tree.map(lambda x: x[:1], programs.batch)
    plan, programs = plan.evolve(rows=1, chains=1), programs.evolve(batch=batch, sharers=None)
    loop = jax.jit(advance).lower(plan, programs, _blank(plan), np.uint32(1)).compile()
    sizes: Any = loop.memory_analysis()
    return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes


def _blank(plan: Plan) -> step.Run:
    return jax.jit(step.begin).eval_shape(plan, np.zeros(2, np.uint32))


def _stand_in(kind: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


def _total(arrays: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in arrays if hasattr(x, "dtype"))


def _peak(traced: Any) -> int:
    """The most bytes that the values computed by a jaxpr take at one time."""
    jaxpr = getattr(traced, "jaxpr", traced)
    last_use = {id(var): at for at, eqn in enumerate(jaxpr.eqns) for var in eqn.invars}
    last_use |= {id(var): len(jaxpr.eqns) for var in jaxpr.outvars}
    freed = [0] * (len(jaxpr.eqns) + 1)
    live = peak = 0
    for at, eqn in enumerate(jaxpr.eqns):
        inner = max(map(_peak, core.jaxprs_in_params(eqn.params)), default=0)
        peak = max(peak, live + inner)
        for var in eqn.outvars:
            size = _total([var.aval])
            live += size
            freed[last_use.get(id(var), at)] += size
        peak = max(peak, live)
        live -= freed[at]
    return peak
