"""Statistical studies: comparing and racing methods, and measuring landscapes."""

from rsjax.plots.landscape import plot_tour
from rsjax.study.bandits import share_budget
from rsjax.study.compare import compare
from rsjax.study.entries import sweep
from rsjax.study.landscape import (
    autocorrelation,
    diversification_bias,
    fitness_distance,
    plot_diversification_bias,
)
from rsjax.study.race import Race, race
from rsjax.study.scenes import animate_landscape, plot_landscape
from rsjax.study.study import Study

__all__ = [
    "Race",
    "Study",
    "animate_landscape",
    "autocorrelation",
    "compare",
    "diversification_bias",
    "fitness_distance",
    "plot_diversification_bias",
    "plot_landscape",
    "plot_tour",
    "race",
    "share_budget",
    "sweep",
]
