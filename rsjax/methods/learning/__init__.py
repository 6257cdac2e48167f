"""Wrappers that learn from a search's own history."""

from rsjax.methods.learning.control import Controlled
from rsjax.methods.learning.surrogate import Surrogate

__all__ = ["Controlled", "Surrogate"]
