"""Checking the arguments that the entry points share, and making a plan of them."""

import contextlib
import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rsjax.engine.constraints import Constraint, parse_constraints
from rsjax.engine.counts import BASE, MOST, Count
from rsjax.engine.plan import Plan
from rsjax.engine.tracing import Program, trace
from rsjax.methods import METHODS
from rsjax.methods.composite.auto import Auto
from rsjax.protocols import Method, Task, UnsupportedSpace
from rsjax.settings import holds_sweep, whole_number
from rsjax.spaces.base import is_traced, round_inward
from rsjax.spaces.domain import Domain

EVALS_PER_DIMENSION = 10_000


def float_type(dtype: Any, default: Any) -> np.dtype:
    chosen = np.dtype(default if dtype is None else dtype)
    if chosen not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {chosen}.")
    return chosen


def require_x64(dtype: np.dtype, where: str) -> None:
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise ValueError(
            f"dtype={dtype} {where} needs JAX's own 64-bit mode:"
            ' call jax.config.update("jax_enable_x64", True) first.'
        )


def own_constraints(fun: Any) -> list[Constraint]:
    """Those that a problem object brings."""
    return parse_constraints(getattr(fun, "constraints", None) if hasattr(fun, "space") else None)


def precision(dtype: np.dtype) -> contextlib.AbstractContextManager[Any]:
    return jax.enable_x64(True) if dtype == np.float64 else contextlib.nullcontext()


def count_argument(value: Any, name: str, most: int) -> int:
    if is_traced(value):
        raise TypeError(f"{name} must be a plain number: under jit, make it a static argument.")
    count = whole_number(np.asarray(value)[()] if hasattr(value, "shape") else value, name, 1)
    if count > most:
        raise ValueError(f"{name} can be at most {most:,}; got {count:,}.")
    return count


def horizon_of(max_evals: Any, domain: Domain) -> int:
    """`max_evals`, or the default budget."""
    if max_evals is None:
        return EVALS_PER_DIMENSION * domain.dim
    return count_argument(max_evals, "max_evals", MOST)


def value_type(returned: Any, dtype: np.dtype) -> np.dtype:
    """The type that holds an objective's values: integers stay integers."""
    if jnp.issubdtype(returned, np.floating):
        return np.dtype(jnp.promote_types(returned, dtype))
    return np.dtype(returned) if np.dtype(returned).itemsize >= 4 else np.dtype(np.int32)


def make_plan(
    method: Any, task: Task, guesses: Any, target: Any, patience: Any, **fields: Any
) -> Plan:
    """A plan with a budget of `task.horizon`. `fields` are further fields of `Plan`."""
    dtype = task.domain.dtype
    task = task._replace(maximize=fields.get("maximize", False), trace=_trace)
    prepared = _prepare(method, task)
    plan = Plan(
        method=jax.tree.map(lambda leaf: _cast(leaf, dtype), prepared, is_leaf=_is_program),
        domain=task.domain,
        budget=Count.of(task.horizon),
        horizon=np.asarray(task.horizon, dtype),
        guesses=None if guesses is None else guesses.astype(dtype),
        **fields,
    )
    if prepared.uses_structure:
        structure = jax.tree.map(lambda leaf: _cast(leaf, dtype), task.structure)
        plan = plan.evolve(structure=jax.device_put(structure))
    if patience is not None:
        patience = np.asarray(count_argument(patience, "patience", BASE), np.int32)
    return plan.evolve(patience=patience, target=None if target is None else _target(target, plan))


def require_kinds(chosen: Method, kinds: frozenset[str]) -> None:
    name = type(chosen).__name__
    if not kinds <= chosen.kinds:
        general = {other: cls() for other, cls in METHODS.items() if not cls.needs_clauses}
        able = ", ".join(other for other, method in general.items() if kinds <= method.kinds)
        raise UnsupportedSpace(
            f"{name} cannot search {' or '.join(sorted(kinds - chosen.kinds))} variables."
            f" These methods can search this space: {able}."
        )


def _prepare(method: Any, task: Task) -> Method:
    chosen = method_object(method)
    name = type(chosen).__name__
    require_kinds(chosen, task.domain.kinds)
    prepared = chosen.prepare(task)
    size = prepared.batch_size
    if task.horizon < size:
        raise ValueError(
            f"max_evals leaves {task.horizon} evaluations for the search, but {name} needs {size}"
            " for its first step. Raise max_evals, or lower pop_size."
        )
    if task.n_guesses > size:
        raise ValueError(f"x0 holds {task.n_guesses} guesses, but {name} starts from {size}.")
    if prepared.needs_gradient and not task.has_gradient():
        raise ValueError(
            f"{name} needs gradients, so it takes an objective that JAX can differentiate,"
            " through rs.minimize and without rs.host."
        )
    return prepared


def method_object(method: Any) -> Method:
    if method is None:
        return Auto()
    if holds_sweep(method):
        raise TypeError("A method with rs.sweep is several: pass it to rs.compare or rs.race.")
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    if not isinstance(method, str):
        raise TypeError(f"method must be a method such as rs.DE(), or its name; got {method!r}.")
    for name, cls in METHODS.items():
        if name.lower() == method.lower():
            return cls()
    raise ValueError(f"method must be one of {', '.join(METHODS)}; got {method!r}.")


def _trace(fun: Any, *shapes: Any) -> Program:
    return trace(lambda _, *inputs: fun(*inputs), [], *shapes)


def _is_program(node: Any) -> bool:
    return isinstance(node, Program)


def _cast(leaf: Any, dtype: np.dtype) -> Any:
    if _is_program(leaf):  # Its code fixes the types of its data.
        return leaf
    array = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
    return array.astype(dtype) if jnp.issubdtype(array.dtype, np.floating) else array


def _target(target: Any, plan: Plan) -> Any:
    """The target in the values' own type, rounded so that meeting it means meeting the original."""
    dtype = plan.value_dtype
    if is_traced(target) and target.ndim == 0:
        if dtype.kind != "f":
            target = jnp.ceil(target) if plan.maximize else jnp.floor(target)
        return plan.orient(target.astype(dtype))
    number = np.asarray(target).item() if np.size(target) == 1 else None
    if not isinstance(number, numbers.Real) or math.isnan(number):
        raise ValueError(f"target must be one number; got {target!r}.")
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return round_inward(-np.inf, np.float64(plan.orient(number)), dtype)[1]
    held: Any = max(min(number, np.iinfo(dtype).max), np.iinfo(dtype).min)
    return plan.orient(np.asarray(math.ceil(held) if plan.maximize else math.floor(held), dtype))
