"""User functions as values that `jit` can cache on.

A function is traced afresh on every call, so an edited global takes effect. Its captured arrays
become arguments and the rest is compared by structure, so an equal function compiles nothing.
"""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from rsjax.settings import Settings

# Programs are never differentiated (a gradient is traced as a program of its own), so the rules
# of custom derivatives, which are new objects in every trace, are no part of their identity.
CUSTOM_DERIVATIVES = ("custom_jvp_call", "custom_vjp_call")


class Code:
    """A jaxpr without constants, equal to another that computes the same thing."""

    def __init__(self, jaxpr: core.Jaxpr, out_tree: Any) -> None:
        self.jaxpr, self.out_tree = jaxpr, out_tree
        self.key: Any = _describe(jaxpr), out_tree
        self._hash = hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self.key == other.key


class Program(Settings):
    """A traced function: static code, and the arrays that it reads."""

    code: Code
    data: tuple[Any, ...]

    def __call__(self, *inputs: Any) -> Any:
        outputs = jax.core.eval_jaxpr(self.code.jaxpr, (), *self.data, *jax.tree.leaves(inputs))
        return self.code.out_tree.unflatten(outputs)

    @property
    def output(self) -> Any:
        """The shapes and types of the result."""
        return self.code.out_tree.unflatten(var.aval for var in self.code.jaxpr.outvars)


def trace(fun: Callable[..., Any], bound: list[Any], *inputs: Any) -> Program:
    """Trace `fun(bound, *inputs)` into a program of `inputs`, which need only be shapes."""
    # make_jaxpr caches on the function object, so give it a new one.
    closed, shapes = jax.make_jaxpr(lambda *all_: fun(*all_), return_shape=True)(bound, *inputs)
    jaxpr = closed.jaxpr
    # The cached code must not hold the constants: while a float32 trace of a NumPy array lives,
    # JAX hands its rounded copy to later float64 traces.
    jaxpr = jaxpr.replace(constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars])
    data = tuple(_on_device(array) for array in (*closed.consts, *bound))
    return Program(Code(jaxpr, jax.tree.structure(shapes)), data)


def inside_transformation() -> bool:
    """Whether the caller runs under `jit`, `vmap`, `scan` or the like."""
    with jax.core.eval_context():
        outermost = core.get_opaque_trace_state()
    return core.get_opaque_trace_state() != outermost


def _on_device(array: Any) -> jax.Array:
    if isinstance(array, jax.Array):
        return array
    return jax.device_put(array if np.isscalar(array) else np.array(array))


def _describe(value: Any) -> Hashable:
    """A key that is equal only for values that behave alike. When in doubt, it is unique."""
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        jaxpr: Any = getattr(value, "jaxpr", value)
        return _describe_jaxpr(jaxpr), _describe(tuple(getattr(value, "consts", ())))
    if type(value) in (tuple, list):
        return tuple(map(_describe, value))
    if isinstance(value, jax.core.Tracer):
        return object()
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        return value.dtype, _describe(jax.random.key_data(value))
    if isinstance(value, float | complex | np.generic) or hasattr(value, "__array__"):
        array = np.asarray(value)  # By bytes, so that NaN equals itself and -0.0 differs from 0.0.
        return array.dtype, array.shape, array.tobytes()
    try:
        hash(value)
    except TypeError:
        return object()
    return type(value).__qualname__, value


def _describe_jaxpr(jaxpr: core.Jaxpr) -> Hashable:
    numbers: dict[Any, int] = {}

    def atoms(variables: Any) -> Hashable:
        return tuple(
            (var.aval, _describe(var.val))
            if isinstance(var, core.Literal)
            else (var.aval, numbers.setdefault(var, len(numbers)))
            for var in variables
        )

    def equation(eqn: core.JaxprEqn) -> Hashable:
        names = ["call_jaxpr"] if eqn.primitive.name in CUSTOM_DERIVATIVES else sorted(eqn.params)
        params = tuple((name, _describe(eqn.params[name])) for name in names)
        return eqn.primitive, atoms(eqn.invars), params, atoms(eqn.outvars)

    inputs = atoms((*jaxpr.constvars, *jaxpr.invars))
    return inputs, tuple(map(equation, jaxpr.eqns)), atoms(jaxpr.outvars)
