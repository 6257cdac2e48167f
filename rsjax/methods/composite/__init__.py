"""Methods built from other methods."""

from rsjax.methods.composite.auto import Auto
from rsjax.methods.composite.linkage import MLSL, RandomLinkage, SingleLinkage
from rsjax.methods.composite.memetic import Memetic
from rsjax.methods.composite.multistart import Multistart
from rsjax.methods.composite.partitions import NestedPartitions
from rsjax.methods.composite.restarts import Restarts
from rsjax.methods.composite.scatter import ScatterSearch
from rsjax.methods.composite.team import Team
from rsjax.methods.composite.turns import Portfolio, Sequence

__all__ = [
    "MLSL",
    "Auto",
    "Memetic",
    "Multistart",
    "NestedPartitions",
    "Portfolio",
    "RandomLinkage",
    "Restarts",
    "ScatterSearch",
    "Sequence",
    "SingleLinkage",
    "Team",
]
