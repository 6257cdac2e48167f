"""Every method. Exporting one here lists it in `METHODS`, which the contract tests run over."""

from rsjax.methods.composite.auto import Auto
from rsjax.methods.population.de import DE
from rsjax.protocols import Method

__all__ = ["DE", "Auto"]

METHODS: dict[str, type[Method]] = {name: globals()[name] for name in sorted(__all__)}
"""Each method's class, by name."""
