"""Loops of small steps that change arrays in place, at the speed of compiled C on a CPU.

XLA copies a whole array wherever it cannot order a read before a write, and around every
`lax.cond`. So branch with `once`, and pass what was read through `held` before writing.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from rsjax.randomness import high_word

Tree = TypeVar("Tree")

# What XLA can emit inside one CPU kernel. Sorts, scatters and library calls need its runtime.
_PLAIN = frozenset(
    """abs acos add and argmax argmin atan2 broadcast_in_dim ceil clamp concatenate cond
    convert_element_type cos div dynamic_slice dynamic_update_slice eq exp floor gather ge gt
    integer_pow iota is_finite jit le le_to log log1p lt lt_to max min mul mulhi ne neg not or pad
    pow reduce_and reduce_max reduce_min reduce_or reduce_sum rem reshape rev round scan select_n
    shift_left shift_right_arithmetic shift_right_logical sign sin slice split sqrt square squeeze
    stack stop_gradient sub transpose unstack while xor""".split()  # noqa: SIM905
)


def get(array: Array, *index: Any) -> Array:
    """`array[index]` for indices in range, which may be arrays."""
    if any(jnp.ndim(each) for each in index):
        return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    rest = array.shape[len(index) :]
    starts = [jnp.asarray(each, np.int32) for each in (*index, *[0] * len(rest))]
    sizes = (1,) * len(index) + rest
    return lax.dynamic_slice(array, starts, sizes, allow_negative_indices=False).reshape(rest)


def put(array: Array, index: Any, value: Any) -> Array:
    """`array` with one element changed."""
    value = jnp.asarray(value, array.dtype)
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def loop(going: Callable[[Tree], Any], body: Callable[[Tree], Any], state: Tree) -> Tree:
    """`lax.while_loop`, with each round's results cast to the types of `state`."""

    def cast(old: Any, new: Any) -> Any:
        return new if new is old else jnp.asarray(new).astype(jnp.result_type(old))

    return lax.while_loop(going, lambda old: jax.tree.map(cast, old, body(old)), state)


def once(condition: Any, change: Callable[[Tree], Any], state: Tree) -> Tree:
    """`change(state)` if `condition` holds, else `state`."""
    start = jnp.asarray(condition), state
    return loop(lambda each: each[0], lambda each: (False, change(each[1])), start)[1]


def repeat(start: Any, stop: Any, body: Callable[[Array, Tree], Any], state: Tree) -> Tree:
    """`lax.fori_loop`, with a 32-bit index."""
    first = jnp.asarray(start, np.int32), state
    return loop(lambda each: each[0] < stop, lambda each: (each[0] + 1, body(*each)), first)[1]


def held(values: Tree, *earlier: Any) -> Tree:
    """`values` unchanged, but stored once they and the scalars in `earlier` are computed.

    A write that depends on the result then comes after all that they read.
    """

    def keep(each: Any) -> Any:
        return False, jax.tree.map(lambda x: jnp.where(each[0], x, jnp.zeros_like(x)), each[1])

    leaves = jax.tree.leaves((values, earlier))
    seldom = sum(jnp.ravel(leaf)[0].astype(np.float32) for leaf in leaves) == 0.123
    return loop(lambda each: each[0], keep, (seldom, values))[1]


def below(word: Array, count: Any) -> Array:
    """A uniform integer under `count`, from a random word."""
    return high_word(word, jnp.asarray(count).astype(np.uint32)).astype(np.int32)


def as_one_kernel(
    fun: Callable[..., tuple[Array, Tree]], *args: Any, outermost: bool
) -> tuple[Array, Tree]:
    """`fun(*args)`, which gives a count and a state, and captures no traced array.

    On a CPU, chains take turns under `vmap`, so that each keeps its own branches. Before JAX 0.12,
    XLA launches a kernel for every operation in all but tiny loops, at many times the cost of a
    move's arithmetic, so it is asked for a single one. That is safe only with the engine's own
    compiler options, which keep library calls out of the loop: `outermost` says that they hold.
    """
    if jax.default_backend() != "cpu":
        return fun(*args)

    if jax.__version_info__ >= (0, 12) or not outermost:
        return sequential_vmap(fun)(*args)

    @jax.jit
    def call(*args: Any) -> tuple[Array, Tree]:
        count, state = fun(*args)
        # XLA aborts on a kernel that ignores an argument. It cannot tell that no count is negative.
        touched = sum(leaf.ravel()[0].astype(np.float32) for leaf in jax.tree.leaves(args))
        return jnp.where((count < 0) & (touched == 1), 0, count), state

    def tagged(*args: Any) -> tuple[Array, Tree]:
        if not all(leaf.size for leaf in jax.tree.leaves(args)):
            return fun(*args)
        count, state = call(*args)
        if _is_plain(call.trace(*args).jaxpr.jaxpr):
            count = set_xla_metadata(count, xla_cpu_small_call="true", inlineable="false")
        return count, state

    return sequential_vmap(tagged)(*args)


def _is_plain(jaxpr: core.Jaxpr) -> bool:
    return all(
        eqn.primitive.name in _PLAIN and all(map(_is_plain, core.jaxprs_in_params(eqn.params)))
        for eqn in jaxpr.eqns
    )
