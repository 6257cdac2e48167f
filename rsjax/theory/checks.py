"""Checks of the arguments that laws and idealised searches share."""

from typing import Any

import numpy as np

from rsjax.spaces.base import as_floats


def within(value: Any, name: str, low: float, high: float, ends: str = "[]") -> Any:
    """`value` as float64 numbers in an interval, whose `ends` are written as in mathematics."""
    array = as_floats(value, name)
    above = array >= low if ends[0] == "[" else array > low
    below = array <= high if ends[1] == "]" else array < high
    if not np.all(above & below):
        raise ValueError(
            f"{name} must lie in {ends[0]}{low:g}, {high:g}{ends[1]};"
            f" got {array[~(above & below)].flat[0]:g}."
        )
    return array[()]


def chance(value: Any, name: str) -> Any:
    return within(value, name, 0, 1, "(]")


def positive(value: Any, name: str) -> Any:
    return within(value, name, 0, np.inf, "()")


def finite(value: Any, name: str) -> Any:
    return within(value, name, -np.inf, np.inf, "()")


def whole(value: Any, name: str, least: int) -> Any:
    """Whole numbers, held as floats so that they can be as large as 1e300."""
    array = within(value, name, least, np.inf, "[)")
    if np.any(array % 1):
        raise ValueError(f"{name} must be whole numbers; got {value!r:.200}.")
    return array


def one(value: Any, name: str) -> float:
    if np.ndim(value):
        raise ValueError(f"{name} must be one number; got shape {np.shape(value)}.")
    return float(value)
