"""`sample`: uniform and Boltzmann laws on a space."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.api import arguments
from rsjax.api.mixing import AmongCrowd, have_mixed
from rsjax.api.pointwise import Feasibility, evaluate, feasibility
from rsjax.engine.compiling import compiled
from rsjax.engine.constraints import parse_constraints
from rsjax.engine.functions import require_callable
from rsjax.engine.objective import Objective, Programs, Tracer
from rsjax.engine.tracing import Program, inside_transformation
from rsjax.operators.acceptance import Metropolis
from rsjax.operators.hit_and_run import CoordinateWalk, HitAndRun
from rsjax.operators.neighbours import KSwap
from rsjax.operators.supply import apart
from rsjax.operators.walks import Generator, Walk
from rsjax.randomness import Stream, fresh_seed, seed_words
from rsjax.settings import Settings
from rsjax.spaces.domain import Domain
from rsjax.spaces.layout import Layout

SHRINKS = 64  # tries on a chord; each cuts it by half or more on average
MOST_COUNT = 2**26
_LEAST_DRAWS = 16_384  # uniform points that are tested for a feasible start
_LEAST_CHAINS = 1024  # with fewer, a lack of mixing would not show
_DEFAULT = HitAndRun(SHRINKS, True), CoordinateWalk(SHRINKS, True), KSwap(2)


class Law(Settings):
    """A density proportional to exp(-value / temperature) on the feasible part of a domain."""

    domain: Domain
    feasible: Feasibility | None
    value: Program | None = None
    temperature: Any = None

    def energy(self, point: Array) -> Array:
        """The value, or 0 without one. It is infinite where the density is 0."""
        energy = jnp.zeros((), point.dtype)
        if self.value is not None:
            energy = evaluate(self.value, self.domain, point)
            energy = energy.astype(jnp.promote_types(energy.dtype, point.dtype))
        allowed = True if self.feasible is None else self.feasible(self.domain, point)
        return jnp.where(allowed & jnp.isfinite(energy), energy, jnp.inf)


def sample(
    space: Any,
    count: int,
    fun: Callable[..., Any] | None = None,
    *,
    temperature: float = 1.0,
    constraints: Any = None,
    generator: Generator | tuple[Generator, ...] | None = None,
    steps: int | None = None,
    x0: Any = None,
    args: Any = (),
    seed: Any = None,
    dtype: Any = None,
) -> Any:
    """`count` points of `space`, uniform or with density proportional to exp(-fun / temperature).

    Each point is the end of a Hit-and-Run chain of its own. By default at least 1,024 chains run
    until they have forgotten where they were and their law has stopped changing; if that does not
    happen, it raises `ValueError`. No test can see a mode or a piece that no chain has found.

    Args:
        space, constraints, args, seed, dtype: As for `minimize`; JAX must trace the functions.
            A log-scaled variable is uniform in its logarithm.
        count: The number of points.
        fun: The energy. Where it is not finite, the density is 0.
        temperature: Above 0.
        generator: Symmetric generators from `rs.operators`. By default, Hit-and-Run, and swaps
            for a permutation. Without `steps`, it also moves along the gaps between chains.
        steps: Make exactly this many moves in each chain, and test nothing.
        x0: Where the chains start: one point, or several taken in turn. By default, at uniform
            feasible points. A set that those would miss needs it, as does an unbounded one.

    Returns:
        NumPy arrays in the structure of `space`, with a leading axis of `count`.
    """
    count = arguments.count_argument(count, "count", MOST_COUNT)
    if not (np.ndim(temperature) == 0 and 0 < temperature < np.inf):
        raise ValueError(f"temperature must be a finite number above 0; got {temperature!r}.")
    walk = _walk_of(generator)
    with law_of("sample", space, fun, constraints, args, dtype) as (layout, law):
        domain = law.domain
        if "unbounded" in domain.kinds and fun is None and law.feasible is None:
            raise ValueError("An unbounded space has no uniform law: give a fun, or bounds.")
        walk.stretches(domain)
        if steps is not None:
            steps = arguments.count_argument(steps, "steps", 2**31 - 1)
        law = law.evolve(temperature=np.asarray(temperature, domain.dtype))
        key = seed_words(fresh_seed() if seed is None else seed)
        chains = count if steps else max(count, _LEAST_CHAINS)
        points = first_points(law, layout, x0, key, chains)
        exact = fun is None and x0 is None and not domain.kinds & {"unbounded", "polytope"}
        if steps or not exact or len(points) < count:
            points = np.resize(points, (chains, domain.dim))
            if steps:
                points = _run(law, walk, points, key, np.uint32(0), np.uint32(steps))[0]
            else:
                points = _mix(law, None if generator is None else walk, points, key)
        raw = jax.device_get(_decode(domain, np.asarray(points)[:count]))
        return layout.build([np.asarray(values) for values in layout.values(raw)])


@contextlib.contextmanager
def law_of(
    name: str, space: Any, fun: Any, constraints: Any, args: Any, dtype: Any
) -> Iterator[tuple[Layout, Law]]:
    """The parsed arguments, in a context where their float type is available."""
    if inside_transformation():
        raise ValueError(f"rs.{name} checks its chains on the host, so not inside jit or vmap.")
    if fun is not None:
        require_callable(fun, "fun")
    layout = Layout(space)
    objective = Objective(
        (lambda *_: 0.0) if fun is None else fun,
        parse_constraints(constraints),
        args if type(args) is tuple else (args,),
        (),
    )
    if objective.uses_host or objective.noisy:
        raise ValueError(f"rs.{name} needs functions that JAX can trace, not rs.host or rs.noisy.")
    dtype = arguments.float_type(dtype, jax.dtypes.canonicalize_dtype(float))
    with arguments.precision(dtype):
        domain = layout.domain(dtype)
        programs = Programs(None, (), ())
        if fun is not None or objective.constraints:
            programs = Tracer(objective, layout, domain).programs()
        yield layout, Law(domain, feasibility(programs), None if fun is None else programs.value)


def first_points(law: Law, layout: Layout, x0: Any, key: Any, count: int) -> np.ndarray:
    """Up to `count` points of positive density: the guesses, or else uniform ones."""
    if x0 is not None:
        points, allowed = jax.device_get(_guesses(law, layout.encode(x0).astype(law.domain.dtype)))
        if not allowed.all():
            raise ValueError("x0 must meet the constraints, and fun must be finite there.")
    else:
        whole = law.feasible is None and law.value is None
        size = count if whole else max(count, min(_LEAST_DRAWS, 2**22 // law.domain.dim))
        points, allowed = jax.device_get(_uniform(law, key, np.empty((size, 0))))
        if not allowed.any():
            raise ValueError(
                f"None of {size:,} uniform points meets the constraints with a finite value."
                " Pass one that does as x0, or narrow the space."
            )
    return points[allowed][:count]


def chain_stream(key: Array, step: Any, use: Any, chain: Array, dtype: Any) -> Stream:
    return Stream(key, step, (jnp.asarray(use).astype(np.uint32), chain), dtype)


def _mix(law: Law, walk: Walk | None, points: np.ndarray, key: Any) -> np.ndarray:
    """Run the chains twice as long each time, until the last half has changed nothing."""
    dim = law.domain.dim
    stint, most = 10 + 2 * dim, min(2000 + 40 * dim**2, 20_000)
    taken, earlier = 0, None
    while taken < most:
        for _ in range(max(taken // stint, 2)):
            moves = walk or Walk((AmongCrowd(SHRINKS, True, points), KSwap(2)))
            span = np.array([taken, taken + stint], np.uint32)
            points, energies = jax.device_get(_run(law, moves, points, key, *span))
            taken += stint
        far = np.abs(points).max() > np.finfo(points.dtype).max / 1e4
        if far and "unbounded" in law.domain.kinds:
            raise ValueError("The chains ran off to infinity: the law has no finite mass.")
        later = np.column_stack([points, energies])
        caged = law.value is None and law.feasible is not None and np.all(points == points[0])
        if earlier is not None and not caged and have_mixed(earlier, later):
            return points
        earlier = later
    raise ValueError(
        f"The chains had not mixed after {taken:,} steps, so their law may be wrong. It may have"
        " separate modes or pieces. Sample each on its own, raise the temperature, or pass"
        " steps= to take the chains as they are."
    )


def _walk_of(generator: Any) -> Walk:
    given = _DEFAULT if generator is None else generator
    generators = tuple(given) if isinstance(given, tuple | list) else (given,)
    for each in generators:
        if not isinstance(each, Generator):
            raise TypeError(f"generator must be a Generator from rs.operators; got {each!r}.")
        if not each.symmetric:
            raise ValueError(f"{type(each).__name__} is not symmetric, so it samples no exact law.")
    return Walk(generators)


_decode = compiled(Domain.decode)


@compiled
def _guesses(law: Law, points: Array) -> tuple[Array, Array]:
    points = law.domain.project(points)
    return points, jax.vmap(law.energy)(points) < jnp.inf


@compiled
def _uniform(law: Law, key: Array, rows: Array) -> tuple[Array, Array]:
    rng = chain_stream(key, 0, 0, jnp.zeros((), np.uint32), law.domain.dtype)
    points = law.domain.sample(rng, len(rows))
    return points, jax.vmap(law.energy)(points) < jnp.inf


@compiled
def _run(law: Law, walk: Walk, points: Array, key: Array, first: Array, last: Array) -> Any:
    """The points and their energies after the moves numbered from `first` up to `last`."""
    domain, chains = law.domain, jnp.arange(len(points), dtype=np.uint32)
    whole = law.feasible is None and law.value is None
    walk = jax.tree.map(lambda x: x.astype(domain.dtype) if x.dtype.kind == "f" else x, walk)

    def draw(step: Array, chain: Array) -> Any:
        rng = chain_stream(key, step, 1, chain, domain.dtype)
        return walk.draw(rng, domain), Metropolis().draw(rng)

    def move(point: Array, energy: Array, noise: Any) -> tuple[Array, Array]:
        # Fixing the rise that Metropolis' rule will allow makes the step a uniform one on a
        # slice (Neal 2003), in which a generator may search: low temperatures then cost little.
        def allows(value: Array) -> Array:
            return Metropolis()(value - energy, law.temperature, noise[1]) & (value < jnp.inf)

        contains = None if whole else lambda candidate: allows(law.energy(candidate))
        candidate = walk(point, noise[0], walk.start(point, domain), domain, contains)
        value = law.energy(candidate)
        return jnp.where(allows(value), candidate, point), jnp.where(allows(value), value, energy)

    def advance(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        noise = apart(lambda: jax.vmap(functools.partial(draw, step))(chains), step)
        return jax.vmap(move)(*state, noise)

    start = points, jax.vmap(law.energy)(points)
    return lax.fori_loop(first, last, advance, start)
