"""The exact laws of random search, and the idealised searches that realise them.

Throughout, `p` is the share of the space where the objective is at or below the target.
"""

from rsjax.theory.formulas import (
    LipschitzBounds,
    annealing_bound,
    ball_moment,
    best_without_repetition,
    grover_success,
    lipschitz_bounds,
    quadratic_boltzmann_mean,
    relative_improvement,
    tour_share,
    value_at_improvement,
)
from rsjax.theory.hit_and_run import ihr_improvement_chance, ihr_mean_evaluations
from rsjax.theory.landscapes import Cone, Finite, Landscape, Quadratic
from rsjax.theory.laws import (
    Law,
    Moments,
    adaptive_law,
    finite_adaptive_law,
    hesitant_law,
    hesitant_moments,
    no_repetition_law,
    random_law,
)
from rsjax.theory.rejection import Rejection
from rsjax.theory.searches import (
    Runs,
    annealing_adaptive_search,
    grover_adaptive_search,
    hesitant_adaptive_search,
    pure_adaptive_search,
)

__all__ = [
    "Cone",
    "Finite",
    "Landscape",
    "Law",
    "LipschitzBounds",
    "Moments",
    "Quadratic",
    "Rejection",
    "Runs",
    "adaptive_law",
    "annealing_adaptive_search",
    "annealing_bound",
    "ball_moment",
    "best_without_repetition",
    "finite_adaptive_law",
    "grover_adaptive_search",
    "grover_success",
    "hesitant_adaptive_search",
    "hesitant_law",
    "hesitant_moments",
    "ihr_improvement_chance",
    "ihr_mean_evaluations",
    "lipschitz_bounds",
    "no_repetition_law",
    "pure_adaptive_search",
    "quadratic_boltzmann_mean",
    "random_law",
    "relative_improvement",
    "tour_share",
    "value_at_improvement",
]
