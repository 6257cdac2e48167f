"""Engineering design problems."""

import math
from typing import Any

from rsjax.problems.base import Problem
from rsjax.spaces.discrete import Integer
from rsjax.spaces.real import Real


def pressure_vessel() -> Problem:
    """The cheapest cylindrical vessel with round heads that holds 1,296,000 cubic inches.

    The plates of the shell and the heads are whole sixteenths of an inch thick.
    """

    def inches(design: dict[str, Any]) -> tuple[Any, ...]:
        return design["shell"] / 16, design["head"] / 16, design["radius"], design["length"]

    def cost(design: dict[str, Any]) -> Any:
        shell, head, radius, length = inches(design)
        material = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
        return material + shell**2 * (3.1661 * length + 19.84 * radius)

    def shortfalls(design: dict[str, Any]) -> list[Any]:
        shell, head, radius, length = inches(design)
        volume = math.pi * radius**2 * (length + 4 * radius / 3)
        return [0.0193 * radius - shell, 0.00954 * radius - head, 1_296_000 - volume]

    plate, size = Integer(1, 99), Real(10, 200)
    space = {"shell": plate, "head": plate, "radius": size, "length": size}
    return Problem("pressure vessel", cost, space, (shortfalls,), optimum=6059.714335)
