"""The default method."""

from rsjax.methods.population.de import DE
from rsjax.protocols import Method, Task


class Auto(Method):
    """Chooses a method from the space and the budget. `Result.method` tells which."""

    def prepare(self, task: Task) -> Method:
        return DE().prepare(task)
