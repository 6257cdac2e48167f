"""Random-search and population optimizers on JAX."""

from rsjax import operators, problems, study, theory
from rsjax.api.minimize import maximize, minimize
from rsjax.api.sampling import sample
from rsjax.api.search import Search
from rsjax.api.volume import volume
from rsjax.engine.constraints import Equality, Membership
from rsjax.engine.functions import host, noisy
from rsjax.engine.ledger import Status
from rsjax.engine.result import Result
from rsjax.methods import *  # noqa: F403
from rsjax.methods import METHODS
from rsjax.protocols import Method, UnsupportedSpace
from rsjax.spaces.convex import Ball, Polytope
from rsjax.spaces.discrete import Binary, Choice, Integer, Permutation
from rsjax.spaces.real import Real, around
from rsjax.study import Study, compare, race, sweep
from rsjax.study.resuming import read_checkpoint

__all__ = [
    "METHODS",
    "Ball",
    "Binary",
    "Choice",
    "Equality",
    "Integer",
    "Membership",
    "Method",
    "Permutation",
    "Polytope",
    "Real",
    "Result",
    "Search",
    "Status",
    "Study",
    "UnsupportedSpace",
    "around",
    "compare",
    "host",
    "maximize",
    "minimize",
    "noisy",
    "operators",
    "problems",
    "race",
    "read_checkpoint",
    "sample",
    "study",
    "sweep",
    "theory",
    "volume",
]
__all__ += METHODS
