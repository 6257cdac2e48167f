"""The default method."""

from rsjax.methods.discrete.choice import for_discrete
from rsjax.methods.model.cross_entropy import CrossEntropy
from rsjax.methods.population.de import DE
from rsjax.protocols import EVERY_KIND, LETTERS, Method, Task


class Auto(Method):
    """Chooses a method from the space and the objective. `Result.method` tells which.

    That is cross-entropy under noise, a local search for permutations and strings of letters,
    and otherwise differential evolution.
    """

    kinds = EVERY_KIND

    def prepare(self, task: Task) -> Method:
        if task.noisy:
            return CrossEntropy().prepare(task)
        combinatorial = "permutation" in task.domain.kinds or task.domain.kinds <= LETTERS
        if combinatorial or task.structure is not None:
            return for_discrete(task)
        return DE().prepare(task)
