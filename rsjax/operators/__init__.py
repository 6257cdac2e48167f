"""Parts that methods are built from, and that users can replace with their own."""

from rsjax.operators.crossover import PMX, SBX, Crossover, Cycle, NPoint, Order, Uniform
from rsjax.operators.meta_control import MetaControl
from rsjax.operators.mutation import Gaussian, Insert, Mutation, Polynomial, Reset, Reversal, Swap
from rsjax.operators.selection import Rank, Roulette, Selection, Tournament, Truncation

__all__ = [
    "PMX",
    "SBX",
    "Crossover",
    "Cycle",
    "Gaussian",
    "Insert",
    "MetaControl",
    "Mutation",
    "NPoint",
    "Order",
    "Polynomial",
    "Rank",
    "Reset",
    "Reversal",
    "Roulette",
    "Selection",
    "Swap",
    "Tournament",
    "Truncation",
    "Uniform",
]
