"""Blind searches, and searches that adapt a step around one point."""

from rsjax.methods.stepping.pure_random import PureRandomSearch

__all__ = ["PureRandomSearch"]
