"""The docstring and the type that `minimize` and `maximize` share."""

from collections.abc import Callable
from typing import Any, Protocol

from rsjax.engine.checkpoint import Checkpoint
from rsjax.engine.improvements import Exact
from rsjax.engine.progress import Bar
from rsjax.engine.result import Result
from rsjax.protocols import Method
from rsjax.storage import FilePath

DOC = """Find the point of `space` where `fun` is {extreme}.

    Args:
        fun: `fun(x, *args, *batch_item)` gives one number for one point. Write it with JAX, or
            wrap it in `rs.host`. A problem from `rs.problems` brings its own space.
        space: A space such as `rs.Real(-5, 5, shape=10)`, a list of `(low, high)` pairs, SciPy's
            `Bounds`, or a dict or tuple of these.
        method: A method object, or its name in `rs.METHODS`. Default: `rs.Auto()`.
        chains: Independent runs for each problem.
        max_evals: Evaluations for each chain, never exceeded. Without it or `max_time`, 10,000
            for each coordinate.
        max_time: Wall-clock seconds from the call, compilation included. One step always runs.
        target: Stop a chain once it has a feasible value this {good}.
        patience: Stop a chain after this many evaluations without improvement.
        seed: An integer or a JAX key. None draws a fresh one, and records it in the result.
        args: Further arguments of `fun` and the constraints.
        batch_args: Arguments with a leading axis. Each row is a problem of its own.
        constraints: One or a list of: a function that is <= 0 where it is met, `rs.Equality`,
            `rs.Membership`, SciPy's `LinearConstraint` and `NonlinearConstraint`.
        x0: A guess, or several. Every chain evaluates them in its first step.
        dtype: float32 or float64, for this call only. Default: JAX's own float type, and float64
            when anything runs on the host or a combinatorial problem's costs call for it.
        history: Record each chain's best value over time, in at most 256 samples.
        progress: Whether to show a bar. By default, only in a terminal or a notebook, and only
            once the run has lasted a second.
        callback: `callback(result)` sees the running result several times a second, and stops
            the run by returning true.
        checkpoint: A file that is saved every few seconds. The same call resumes from it, and a
            larger `max_evals` goes on from it.
        devices: A list of JAX devices, or a count of local ones, to share the chains. Default:
            all local accelerators. `jax.devices()` spans the hosts of `jax.distributed`.

    It also works inside `jax.jit` and `jax.vmap`, without `max_time`, `rs.host` and the last four
    arguments.
    """


class Optimizer(Protocol):
    """The arguments, for type checkers, which cannot see into the function that makes the two."""

    def __call__(
        self,
        fun: Callable[..., Any],
        space: Any = None,
        method: Method | str | None = None,
        *,
        chains: int = 1,
        max_evals: int | None = None,
        max_time: float | None = None,
        target: float | None = None,
        patience: int | None = None,
        seed: Any = None,
        args: Any = (),
        batch_args: Any = (),
        constraints: Any = None,
        x0: Any = None,
        dtype: Any = None,
        history: bool | Exact = False,
        progress: bool | Bar | None = None,
        callback: Callable[[Result], Any] | None = None,
        checkpoint: FilePath | Checkpoint | None = None,
        devices: Any = None,
    ) -> Result: ...
