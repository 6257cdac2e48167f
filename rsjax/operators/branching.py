"""Branches that chains take separately, and that cost nothing while no chain takes them.

Under `vmap`, `lax.cond` computes both sides for every chain in every step.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

Tree = TypeVar("Tree")


def choose(condition: Any, chosen: Any, other: Tree) -> Tree:
    """One of two pytrees, in the types of `other`."""
    return jax.tree.map(
        lambda a, b: jnp.where(condition, a, b).astype(jnp.result_type(b)), chosen, other
    )


def when(condition: Array, change: Callable[[Tree], Any], state: Tree) -> Tree:
    """`change(state)` where `condition` holds, else `state`."""

    def apply(old: Any, new: Any) -> Any:
        if new is old:
            return old
        new = jnp.broadcast_to(new, jnp.shape(old)).astype(jnp.result_type(old))
        return _inside_branch(condition, new, old)

    return lax.cond(
        any_chain(condition),
        lambda state: jax.tree.map(apply, state, change(state)),
        lambda state: state,
        state,
    )


@custom_vmap
def any_chain(condition: Array) -> Array:
    """Whether `condition` holds for this chain or for any that is computed along with it."""
    return condition


@any_chain.def_vmap
def _any_chain_batched(_: int, __: Any, condition: Array) -> tuple[Array, bool]:
    return any_chain(jnp.any(condition)), False


@custom_vmap
def _inside_branch(condition: Array, new: Array, old: Array) -> Array:
    return new  # A lone chain is inside the branch only if the condition holds.


@_inside_branch.def_vmap
def _inside_branch_batched(size: int, batched: Any, *operands: Array) -> tuple[Any, bool]:
    axes = [0 if flag else None for flag in batched]
    return jax.vmap(jnp.where, axes, axis_size=size)(*operands), True
