"""Every method. A family's exports are listed in `METHODS`, and so in the contract tests."""

from typing import TYPE_CHECKING

from rsjax.methods import (
    composite,
    discrete,
    learning,
    local,
    model,
    population,
    stepping,
    trajectory,
)
from rsjax.methods.composite import *  # noqa: F403
from rsjax.methods.discrete import *  # noqa: F403
from rsjax.methods.learning import *  # noqa: F403
from rsjax.methods.local import *  # noqa: F403
from rsjax.methods.model import *  # noqa: F403
from rsjax.methods.population import *  # noqa: F403
from rsjax.methods.stepping import *  # noqa: F403
from rsjax.methods.trajectory import *  # noqa: F403
from rsjax.protocols import Method

METHODS: dict[str, type[Method]] = {
    name: getattr(family, name)
    for family in (population, model, trajectory, stepping, local, discrete, composite, learning)
    for name in family.__all__
}
"""Each method's class, by name."""

if not TYPE_CHECKING:  # A type checker cannot compute this list, and follows the imports instead.
    __all__ = list(METHODS)
