"""Everything about a run that is fixed before it starts, apart from the objective."""

from typing import Any

import numpy as np

from rsjax.engine.counts import Count
from rsjax.engine.improvements import Exact
from rsjax.protocols import Method
from rsjax.settings import Settings
from rsjax.spaces.domain import Domain


class Plan(Settings):
    """Arrays here are arguments of the compiled loop; the other fields are compiled in."""

    method: Method
    domain: Domain
    budget: Count  # evaluations per chain
    horizon: Any
    guesses: Any = None  # (count, dim)
    target: Any = None  # in the sense of `orient`
    patience: Any = None
    structure: Any = None  # the problem's, if the method uses it
    value_dtype: np.dtype = np.dtype(np.float32)
    n_constraints: int = 0
    maximize: bool = False
    history: bool | Exact = False
    chains: int = 1  # for each problem
    rows: int = 1  # problems
    grid: Any = None  # in a tile of a larger run: that run's problems and chains
    noisy: bool = False
    many_evals: bool = False  # whether a problem's total may pass 2**31; set only when traced

    @property
    def lanes(self) -> int:
        """Chains in all, problem after problem."""
        return self.rows * self.chains

    def orient(self, values: Any) -> Any:
        """Objective values as ones to minimise, and back again."""
        if not self.maximize:
            return values
        return -values if self.value_dtype.kind == "f" else ~values  # ~ cannot overflow
