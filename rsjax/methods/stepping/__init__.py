"""Blind searches, and searches that adapt a step around one point."""

from rsjax.methods.stepping.adaptive_step import AdaptiveStepSearch
from rsjax.methods.stepping.approximation import SPSA, KieferWolfowitz, RobbinsMonro
from rsjax.methods.stepping.directed import DirectedRandomSearch, GrowingBallSearch
from rsjax.methods.stepping.exhaustive import SearchWithoutRepetition, SequentialSearch
from rsjax.methods.stepping.pure_random import PureRandomSearch
from rsjax.methods.stepping.shaker import AffineShaker
from rsjax.methods.stepping.solis_wets import SolisWets

__all__ = [
    "SPSA",
    "AdaptiveStepSearch",
    "AffineShaker",
    "DirectedRandomSearch",
    "GrowingBallSearch",
    "KieferWolfowitz",
    "PureRandomSearch",
    "RobbinsMonro",
    "SearchWithoutRepetition",
    "SequentialSearch",
    "SolisWets",
]
