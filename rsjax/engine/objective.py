"""The objective and the constraints with their data, traced where they can be."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.engine.constraints import Constraint
from rsjax.engine.devices import AXIS
from rsjax.engine.functions import Host, Noisy
from rsjax.engine.gradients import differentiate, has_own_rules, slopes_of
from rsjax.engine.plan import Plan
from rsjax.engine.step import Outcome, Run, objective_words
from rsjax.engine.tracing import Program, trace
from rsjax.protocols import CONTINUOUS
from rsjax.settings import Settings
from rsjax.spaces.discrete import Choice
from rsjax.spaces.domain import Domain
from rsjax.spaces.layout import Layout

_UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


class Programs(Settings):
    """The traced functions, each of `(variables, words, item)`, and the batched data."""

    value: Program | None
    constraints: tuple[Program, ...]
    batch: tuple[Any, ...]  # arrays with a row for each problem
    gradient: Program | None = None
    at_once: int | None = None  # the most points of a lane that memory can evaluate together
    sharers: int | None = None  # devices that each evaluate a part of every lane's points

    def evaluate(self, plan: Plan, run: Run) -> Outcome:
        """All traced functions at the pending points. What runs on the host is None."""
        domain, proposal = plan.domain, run.chains.proposal
        raw, words = domain.decode(proposal.points), objective_words(plan, run)
        at_all = functools.partial(self._map, plan, raw, words)
        values = None if self.value is None else self._values(plan, raw, words, proposal.active)
        misses = [at_all(constraint) for constraint in self.constraints]
        outcome = Outcome(values, jnp.concatenate(misses, axis=-1) if misses else None)
        if self.gradient is None:
            return outcome
        raw, words = jax.tree.map(lambda x: x[:, :1], (raw, words))
        gradient = lax.cond(
            jnp.any(jnp.asarray(proposal.gradient)),
            lambda: self._gradient(plan, raw, words),
            lambda: jnp.zeros_like(proposal.points[:, 0]),
        )
        return outcome._replace(gradient=gradient)

    def _values(self, plan: Plan, raw: list[Array], words: Array, active: Array) -> Array:
        assert self.value is not None
        at_all = functools.partial(self._map, plan, raw, words, self.value)
        if self.gradient is None or plan.method.batch_size == 1:
            return at_all()
        # A composite pads the single points of a gradient search to the batch of its other parts.
        first = jax.tree.map(lambda x: x[:, :1], (raw, words))
        at_first = functools.partial(self._map, plan, first[0], first[1], self.value)
        return lax.cond(
            active[:, 1:].any(), at_all, lambda: jnp.broadcast_to(at_first(), active.shape)
        )

    def _gradient(self, plan: Plan, raw: list[Array], words: Array) -> Array:
        assert self.gradient is not None
        slopes = self._map(plan, raw, words, self.gradient)
        columns = [
            block.pull_back(x, slope) if slope is not None else jnp.zeros(x.shape)
            for block, x, slope in zip(plan.domain.blocks, raw, slopes, strict=True)
        ]
        return jnp.hstack([c.reshape(plan.lanes, -1) for c in columns]).astype(plan.domain.dtype)

    def _map(self, plan: Plan, raw: list[Array], words: Array, program: Program) -> Any:
        """`program` at points of shape (lanes, count), each with its own problem's data."""
        inputs = [block.value(x) for block, x in zip(plan.domain.blocks, raw, strict=True)], words
        over_lanes = jax.vmap(lambda *lane: self._over_points(program, *lane), (0, 0, None))
        if not self.batch:
            return over_lanes(*inputs, ())
        inputs = jax.tree.map(lambda x: x.reshape(plan.rows, plan.chains, *x.shape[1:]), inputs)
        outputs = jax.vmap(over_lanes)(*inputs, self.batch)
        return jax.tree.map(lambda x: x.reshape(plan.lanes, *x.shape[2:]), outputs)

    def _over_points(self, program: Program, variables: Any, words: Array, item: Any) -> Any:
        points, count, sharers = (variables, words), len(words), self.sharers or 1
        shared = 1 < sharers <= count
        if shared:
            share = -(-count // sharers)
            mine = jnp.minimum(lax.axis_index(AXIS) * share + jnp.arange(share), count - 1)
            points = jax.tree.map(lambda x: x[mine], points)
        if self.at_once is None:
            found = jax.vmap(program, (0, 0, None))(*points, item)
        else:
            found = lax.map(lambda point: program(*point, item), points, batch_size=self.at_once)
        if not shared:
            return found
        return jax.tree.map(lambda x: lax.all_gather(x, AXIS, tiled=True)[:count], found)


class Objective:
    """What the user wants minimised, and how to call it."""

    def __init__(
        self,
        fun: Callable[..., Any],
        constraints: list[Constraint],
        args: tuple[Any, ...],
        batch_args: tuple[Any, ...],
    ) -> None:
        self.noisy = isinstance(fun, Noisy)
        self.fun = fun.fun if isinstance(fun, Noisy) else fun
        self.constraints, self.args, self.batch_args = constraints, args, batch_args

    @property
    def uses_host(self) -> bool:
        functions = self.fun, *(constraint.fun for constraint in self.constraints)
        return any(isinstance(fun, Host) for fun in functions)


class Tracer:
    """Traces an objective's functions at one point of a space."""

    def __init__(self, objective: Objective, layout: Layout, domain: Domain) -> None:
        self._objective, self._layout, self._domain = objective, layout, domain
        self._batch = jax.tree.leaves(objective.batch_args)

    def programs(self) -> Programs:
        objective, value = self._objective, self.value
        constraints = tuple(
            self._trace(functools.partial(self._excess, constraint), constraint.name)
            for constraint in objective.constraints
            if not isinstance(constraint.fun, Host)
        )
        if value is None and not constraints:
            return Programs(None, (), ())
        return Programs(value, constraints, tuple(map(_as_device_data, self._batch)))

    @functools.cached_property
    def value(self) -> Program | None:
        on_host = isinstance(self._objective.fun, Host)
        return None if on_host else self._trace(self._value, "the objective")

    @functools.cached_property
    def gradient(self) -> Program | None:
        """The objective's gradient in each continuous variable, if JAX can take it."""
        smooth = tuple(block.kind in CONTINUOUS for block in self._domain.blocks)
        if self.value is None or not any(smooth):
            return None
        try:
            if has_own_rules(self.value.code.jaxpr):
                return self._trace(slopes_of(self._value, smooth), "the objective")
            return differentiate(self.value, smooth, *self._inputs)
        except (TypeError, ValueError, NotImplementedError):  # integer values, loops, callbacks
            return None

    def _value(self, variables: list[Array], words: Array, data: tuple[Any, ...]) -> Array:
        if self._objective.noisy:
            data = jax.random.wrap_key_data(words, impl="threefry2x32"), *data
        return one_number(self._objective.fun(self._layout.build(variables), *data), jnp)

    def _excess(
        self, constraint: Constraint, variables: list[Array], _: Array, data: tuple[Any, ...]
    ) -> Array:
        point = self._layout.build(variables)
        values = constraint.fun(point, *data) if constraint.takes_args else constraint.fun(point)
        excess = constraint.excess(flat_numbers(values, constraint.name, jnp), jnp)
        return excess.astype(self._domain.dtype)

    def _trace(self, fun: Callable[..., Any], name: str) -> Program:
        leaves, args_tree = jax.tree.flatten(self._objective.args)
        batch_tree = jax.tree.structure(self._objective.batch_args)

        def attempt(traced: list[int]) -> Program:
            def call(bound: list[Any], variables: Any, words: Array, item: Any) -> Any:
                given = dict(zip(traced, bound, strict=True))
                args = jax.tree.unflatten(
                    args_tree, [given.get(*each) for each in enumerate(leaves)]
                )
                return fun(variables, words, (*args, *jax.tree.unflatten(batch_tree, item)))

            return trace(call, [_as_device_data(leaves[i]) for i in traced], *self._inputs)

        numeric = [index for index, leaf in enumerate(leaves) if _is_data(leaf)]
        try:
            try:
                return attempt(numeric)
            except (TypeError, IndexError, AttributeError):
                if not numeric:
                    raise
                # An argument may be needed as it is, such as a size or a flag: compile it in.
                return attempt([])
        except (TypeError, ValueError, IndexError) as error:
            if not _is_untraceable(error):
                raise
            raise TypeError(
                f"JAX cannot trace {name}: {str(error).splitlines()[0]}\nWrite it with jax.numpy"
                " and without Python branches on values, or wrap it as rs.host(fun) to have it"
                " called with NumPy arrays."
            ) from error

    @functools.cached_property
    def _inputs(self) -> tuple[Any, ...]:
        """The shapes of one point's variables, its random words, and one problem's data."""
        variables = []
        for name, block in zip(self._layout.names, self._domain.blocks, strict=True):
            shape, dtype = (
                block.point_shape,
                self._domain.dtype if block.kind in CONTINUOUS else int,
            )
            if isinstance(block, Choice):
                if not block.is_numeric:
                    raise TypeError(
                        f"The options of {name!r} are not numbers of one shape, so JAX"
                        ' cannot trace them. Give each label its number, as in Choice({"a": 1.0}),'
                        " or wrap the objective and the constraints in rs.host."
                    )
                shape, dtype = shape + block.table.shape[1:], block.table.dtype
            variables.append(_shaped(shape, dtype))
        item = [_shaped(array.shape[1:], array.dtype) for array in self._batch]
        return variables, _shaped((2,), np.uint32), item


def one_number(value: Any, xp: Any) -> Any:
    """The objective's result as a scalar array."""
    array = flat_numbers(value, "The objective", xp)
    if array.size != 1:
        raise ValueError(
            f"The objective must return one number for one point; got {array.size}."
            " Reduce them, for instance with a sum."
        )
    return array[0]


def flat_numbers(values: Any, name: str, xp: Any) -> Any:
    """A function's result, which may be a list of arrays, as one vector."""
    pieces = values if isinstance(values, list | tuple) else [values]
    if not pieces or not all(
        _is_data(piece) or isinstance(piece, list | tuple) for piece in pieces
    ):
        raise TypeError(f"{name} must return real numbers; got {values!r:.200}.")
    arrays = [xp.ravel(xp.asarray(piece)) for piece in pieces]
    if any(array.dtype.kind == "c" or array.size == 0 for array in arrays):
        raise TypeError(f"{name} must return real numbers; got {values!r:.200}.")
    if len({array.dtype == bool for array in arrays}) > 1:
        raise TypeError(f"{name} must not return a mix of numbers and True or False.")
    return arrays[0] if len(arrays) == 1 else xp.concatenate(arrays)


def _is_data(leaf: Any) -> bool:
    if isinstance(leaf, int | float | jax.Array):
        return True
    return hasattr(leaf, "__array__") and np.asarray(leaf).dtype.kind in "biufc"


def _as_device_data(leaf: Any) -> Any:
    if isinstance(leaf, float | jax.Array) and not isinstance(leaf, np.generic):
        return leaf
    array = np.asarray(leaf)
    narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
    if array.dtype.kind in "iu" and np.any(narrow != array):
        raise ValueError("args or batch_args hold integers beyond 32 bits; pass dtype=jnp.float64.")
    return leaf if isinstance(leaf, int) else jax.device_put(narrow)


def _is_untraceable(error: BaseException | None) -> bool:
    """Whether `error` comes from treating a traced array as NumPy's, perhaps deep in a library."""
    while error is not None:
        if isinstance(error, _UNTRACEABLE) or "JAX arrays are immutable" in str(error):
            return True
        error = error.__cause__
    return False


def _shaped(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))
