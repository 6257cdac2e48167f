"""Problems that bring their own space, and their best known value."""

from rsjax.problems.base import Problem
from rsjax.problems.cec import cec2006
from rsjax.problems.design import pressure_vessel

__all__ = ["Problem", "cec2006", "pressure_vessel"]
