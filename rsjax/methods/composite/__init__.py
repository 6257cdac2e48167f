"""Methods built from other methods."""

from rsjax.methods.composite.auto import Auto
from rsjax.methods.composite.restarts import Restarts
from rsjax.methods.composite.turns import Portfolio, Sequence

__all__ = ["Auto", "Portfolio", "Restarts", "Sequence"]
