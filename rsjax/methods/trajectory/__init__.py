"""Single-point searches made of a generator, an acceptance rule and a schedule."""

from rsjax.methods.trajectory.single_point import (
    HideAndSeek,
    ImprovingHitAndRun,
    SimulatedAnnealing,
    Trajectory,
)

__all__ = ["HideAndSeek", "ImprovingHitAndRun", "SimulatedAnnealing", "Trajectory"]
