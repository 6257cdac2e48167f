"""Local searches and ant colonies for bits, choices, integers and permutations."""

from rsjax.methods.discrete.ants import AntColony
from rsjax.methods.discrete.descent import (
    IteratedLocalSearch,
    LocalSearch,
    VariableNeighbourhoodSearch,
)
from rsjax.methods.discrete.guided import GuidedLocalSearch, NonObliviousSearch
from rsjax.methods.discrete.tabu import ReactiveTabu, TabuSearch
from rsjax.methods.discrete.walksat import WalkSAT

__all__ = [
    "AntColony",
    "GuidedLocalSearch",
    "IteratedLocalSearch",
    "LocalSearch",
    "NonObliviousSearch",
    "ReactiveTabu",
    "TabuSearch",
    "VariableNeighbourhoodSearch",
    "WalkSAT",
]
