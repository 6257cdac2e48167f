"""Methods built from other methods."""

from rsjax.methods.composite.auto import Auto

__all__ = ["Auto"]
