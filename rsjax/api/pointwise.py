"""Traced objectives and constraints as functions of one encoded point."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.engine.objective import Programs
from rsjax.engine.tracing import Program
from rsjax.settings import Settings
from rsjax.spaces.domain import Domain


def evaluate(program: Program, domain: Domain, point: Array) -> Array:
    """A program that reads no random words and no batched data, at an encoded point."""
    raw = domain.decode(point)
    variables = [block.value(x) for block, x in zip(domain.blocks, raw, strict=True)]
    return program(variables, jnp.zeros(2, np.uint32), ())


class Feasibility(Settings):
    """Whether a point meets every one of some traced constraints."""

    constraints: tuple[Program, ...]

    def __call__(self, domain: Domain, point: Array) -> Array:
        misses = [evaluate(constraint, domain, point) for constraint in self.constraints]
        return jnp.all(jnp.concatenate(misses) == 0)


def feasibility(programs: Programs) -> Feasibility | None:
    """The test of the traced constraints; None without any, or where they vary by problem."""
    return (
        Feasibility(programs.constraints) if programs.constraints and not programs.batch else None
    )
