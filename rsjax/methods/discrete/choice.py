"""Which method `Auto` takes for a discrete problem."""

import math

from rsjax.methods.discrete.descent import IteratedLocalSearch
from rsjax.methods.discrete.tabu import TabuSearch
from rsjax.methods.discrete.walksat import WalkSAT
from rsjax.methods.population.ga import GA
from rsjax.methods.trajectory.single_point import SimulatedAnnealing
from rsjax.operators.clauses import Clauses
from rsjax.operators.distances import Distances
from rsjax.protocols import Method, Task


def for_discrete(task: Task) -> Method:
    """The prepared method for a problem with structure, or a black box of orders or letters."""
    return _choice(task).prepare(task)


def _choice(task: Task) -> Method:
    costs, dim = task.structure, task.domain.dim
    if isinstance(costs, Distances):
        # A small tour is soon settled, and may have settled the wrong way round.
        search = IteratedLocalSearch(temperature=min(1, 10 / math.sqrt(dim)), restart=dim <= 200)
        return search.evolve(_from_guess=costs.guess() is not None)
    if isinstance(costs, Clauses):
        return WalkSAT()
    if costs is None:
        if task.noisy or task.constrained or task.n_guesses > 1:
            return GA()
        only_orders = task.domain.kinds == {"permutation"}
        return IteratedLocalSearch(temperature=0.3) if only_orders else SimulatedAnnealing()
    if costs.guess() is not None:
        return IteratedLocalSearch(kicks=3).evolve(_from_guess=True)
    if "permutation" in task.domain.kinds:
        return TabuSearch(tenure=(1 + dim // 20, 2 + dim * 3 // 10), patience=2 + dim // 5)
    return TabuSearch(patience=dim)
