"""Arithmetic that the continuous test functions share."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.engine.tracing import inside_transformation


def on_points(formula: Callable[[Array], Array], dim: int, name: str) -> Callable[[Any], Any]:
    """`formula` for one point of `dim` numbers, in the point's own precision."""

    def fun(point: Any) -> Any:
        if np.shape(point) != (dim,):
            raise ValueError(f"{name} takes a point of shape ({dim},); got {np.shape(point)}.")
        if isinstance(point, jax.Array) or inside_transformation():
            return formula(jnp.asarray(point) * 1.0)
        with jax.enable_x64(True):
            return np.asarray(formula(jnp.asarray(point) * 1.0))[()]

    return fun


def times(matrix: Any, x: Array) -> Array:
    """A matrix product that keeps its digits on a GPU too."""
    return jnp.matmul(matrix, x, precision="highest")


def sin_pi(x: Array) -> Array:
    """sin(pi x), as a polynomial: it vectorises on a CPU, where XLA's own sine often does not."""
    whole = jnp.round(x)
    angle = math.pi * (x - whole)
    series = jnp.zeros_like(x)
    for power in range(21 if x.dtype == np.float64 else 13, 0, -2):
        series = 1 / math.factorial(power) - angle * angle * series
    return angle * series * (1 - 2 * jnp.abs(whole - 2 * jnp.round(whole / 2)))


def sin(x: Array) -> Array:
    return sin_pi(x * (1 / math.pi))


def ripples(z: Array) -> Array:
    """The sum of 10 (1 - cos(2 pi z)), without cancellation near 0."""
    return 20 * jnp.sum(sin_pi(z) ** 2)


def valley(y: Array) -> Array:
    """The terms of Rosenbrock's function at 1 + y."""
    return 100 * (y[:-1] * (y[:-1] + 2) - y[1:]) ** 2 + y[:-1] ** 2


def outside(x: Array, low: Any, high: Any) -> Array:
    """The squared distance from a box."""
    return jnp.sum((x - jnp.clip(x, low, high)) ** 2)
