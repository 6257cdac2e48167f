"""Parts that methods are built from, and that users can replace with their own."""

from rsjax.operators.acceptance import Acceptance, Improving, Metropolis, Threshold
from rsjax.operators.crossover import PMX, SBX, Crossover, Cycle, NPoint, Order, Uniform
from rsjax.operators.hit_and_run import (
    BallWalk,
    CoordinateWalk,
    DiscreteHitAndRun,
    HitAndRun,
    PatternHitAndRun,
    Reflection,
)
from rsjax.operators.learners import Bandit, Learner, QLearning
from rsjax.operators.meta_control import MetaControl
from rsjax.operators.multiscale import MultiScale
from rsjax.operators.mutation import Gaussian, Insert, Mutation, Polynomial, Reset, Reversal, Swap
from rsjax.operators.neighbourhoods import Dynasearch, Flips, MoveCosts, OrOpt, Swaps, TwoOpt
from rsjax.operators.neighbours import Flip, KSwap, NearestNeighbour, Rearrange
from rsjax.operators.record_schedules import Adaptive, Analytic
from rsjax.operators.regression import (
    Linear,
    LocallyWeighted,
    NeighbourMean,
    Perceptron,
    Quadratic,
    Regressor,
)
from rsjax.operators.schedules import (
    Constant,
    Cooling,
    Geometric,
    Logarithmic,
    Quenching,
    Reheating,
    Schedule,
)
from rsjax.operators.selection import Rank, Roulette, Selection, Tournament, Truncation
from rsjax.operators.walks import Generator

__all__ = [
    "PMX",
    "SBX",
    "Acceptance",
    "Adaptive",
    "Analytic",
    "BallWalk",
    "Bandit",
    "Constant",
    "Cooling",
    "CoordinateWalk",
    "Crossover",
    "Cycle",
    "DiscreteHitAndRun",
    "Dynasearch",
    "Flip",
    "Flips",
    "Gaussian",
    "Generator",
    "Geometric",
    "HitAndRun",
    "Improving",
    "Insert",
    "KSwap",
    "Learner",
    "Linear",
    "LocallyWeighted",
    "Logarithmic",
    "MetaControl",
    "Metropolis",
    "MoveCosts",
    "MultiScale",
    "Mutation",
    "NPoint",
    "NearestNeighbour",
    "NeighbourMean",
    "OrOpt",
    "Order",
    "PatternHitAndRun",
    "Perceptron",
    "Polynomial",
    "QLearning",
    "Quadratic",
    "Quenching",
    "Rank",
    "Rearrange",
    "Reflection",
    "Regressor",
    "Reheating",
    "Reset",
    "Reversal",
    "Roulette",
    "Schedule",
    "Selection",
    "Swap",
    "Swaps",
    "Threshold",
    "Tournament",
    "Truncation",
    "TwoOpt",
    "Uniform",
]
