"""Gradients as programs. Tracing one would take half of a small warm call, so they are kept."""

from collections.abc import Callable, Hashable
from typing import Any

import jax
from jax.extend import core

from rsjax.engine.tracing import CUSTOM_DERIVATIVES, Code, Program, trace

_MOST_KEPT = 64
_kept: dict[Hashable, Code] = {}


def slopes_of(fun: Callable[..., Any], wanted: tuple[bool, ...]) -> Callable[..., Any]:
    """The gradient of `fun` in the `wanted` arrays of its first argument; None for the others."""

    def slopes(arrays: list[Any], *rest: Any) -> Any:
        def value(free: list[Any]) -> Any:
            return fun([x if y is None else y for x, y in zip(arrays, free, strict=True)], *rest)

        return jax.grad(value)([x if w else None for x, w in zip(arrays, wanted, strict=True)])

    return slopes


def has_own_rules(jaxpr: core.Jaxpr) -> bool:
    """Whether it has custom derivatives, which its code alone does not determine."""
    return any(
        eqn.primitive.name in CUSTOM_DERIVATIVES
        or any(map(has_own_rules, core.jaxprs_in_params(eqn.params)))
        for eqn in jaxpr.eqns
    )


def differentiate(program: Program, wanted: tuple[bool, ...], *inputs: Any) -> Program:
    """`slopes_of` a program without rules of its own."""
    key = program.code, wanted, jax.tree.structure(inputs), jax.dtypes.canonicalize_dtype(float)
    if (code := _kept.get(key)) is not None:
        return Program(code, program.data)

    def slopes(data: list[Any], *inputs: Any) -> Any:
        return slopes_of(Program(program.code, tuple(data)), wanted)(*inputs)

    gradient = trace(slopes, list(program.data), *inputs)
    if len(gradient.data) == len(program.data):  # It brings no constants of its own.
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        _kept[key] = gradient.code
    return gradient
