"""Every method. Exporting one here lists it in `METHODS`, which the contract tests run over."""

from rsjax.methods.composite.auto import Auto
from rsjax.methods.model.cross_entropy import CrossEntropy
from rsjax.methods.population.de import DE
from rsjax.methods.population.ga import GA
from rsjax.methods.population.particles import InteractingParticles
from rsjax.methods.population.pso import PSO
from rsjax.protocols import Method

__all__ = [
    "DE",
    "GA",
    "PSO",
    "Auto",
    "CrossEntropy",
    "InteractingParticles",
]

METHODS: dict[str, type[Method]] = {name: globals()[name] for name in sorted(__all__)}
"""Each method's class, by name."""
