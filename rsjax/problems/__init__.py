"""Problems that bring their own space, and their best known value."""

from rsjax.problems.base import Problem
from rsjax.problems.bbob import bbob
from rsjax.problems.cec import cec2006
from rsjax.problems.classical import (
    ackley,
    branin,
    cone,
    griewank,
    hartmann,
    levy,
    michalewicz,
    rastrigin,
    rosenbrock,
    schwefel,
    shekel,
    sinusoidal,
    sphere,
)
from rsjax.problems.design import pressure_vessel
from rsjax.problems.knapsack import Knapsack
from rsjax.problems.nk import NK
from rsjax.problems.qap import QAP
from rsjax.problems.quadratic import QUBO, MaxCut
from rsjax.problems.sat import MaxSAT
from rsjax.problems.tsp import TSP

__all__ = [
    "NK",
    "QAP",
    "QUBO",
    "TSP",
    "Knapsack",
    "MaxCut",
    "MaxSAT",
    "Problem",
    "ackley",
    "bbob",
    "branin",
    "cec2006",
    "cone",
    "griewank",
    "hartmann",
    "levy",
    "michalewicz",
    "pressure_vessel",
    "rastrigin",
    "rosenbrock",
    "schwefel",
    "shekel",
    "sinusoidal",
    "sphere",
]
