"""Searches that descend from one point."""

from rsjax.methods.local.coordinate import CoordinateSearch
from rsjax.methods.local.nelder_mead import NelderMead
from rsjax.methods.local.quasi_newton import QuasiNewton

__all__ = ["CoordinateSearch", "NelderMead", "QuasiNewton"]
