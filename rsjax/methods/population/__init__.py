"""Methods that evolve a population of points."""

from rsjax.methods.population.de import DE
from rsjax.methods.population.evolutionary_programming import EvolutionaryProgramming
from rsjax.methods.population.ga import GA
from rsjax.methods.population.lshade import LSHADE
from rsjax.methods.population.particles import InteractingParticles
from rsjax.methods.population.pso import PSO

__all__ = ["DE", "GA", "LSHADE", "PSO", "EvolutionaryProgramming", "InteractingParticles"]
