"""Ask and tell: the search loop in the user's hands."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.api import arguments
from rsjax.engine import step
from rsjax.engine.compiling import compiled
from rsjax.engine.drivers import begin
from rsjax.engine.ledger import Status
from rsjax.engine.plan import Plan
from rsjax.engine.result import Result
from rsjax.engine.summary import record_of, summarize
from rsjax.engine.tracing import inside_transformation
from rsjax.protocols import Method, Task
from rsjax.randomness import seed_words
from rsjax.settings import whole_number
from rsjax.spaces.base import is_traced, namespace
from rsjax.spaces.discrete import Choice
from rsjax.spaces.layout import Layout

State = tuple[step.Run, Any]  # the run, and the words of its seed


class Search:
    """One chain as pure functions, fit for `jit`, `vmap` and `scan`.

    >>> search = Search(space, rs.CrossEntropy(pop_size=64), max_evals=10_000)
    >>> state = search.init(0)
    >>> while not search.done(state):
    ...     x, state = search.ask(state)
    ...     state = search.tell(state, jax.vmap(fun)(x))
    >>> search.result(state)

    Args:
        space, method, max_evals, target, patience, x0, dtype, history: As for `minimize`. Once
            a limit is reached, `tell` counts nothing more.
        maximize: Seek the highest value.
        n_constraints: How many constraint values `tell` gets for each point. It is needed only
            under `jit` and `scan`, where the state cannot change shape at the first `tell`.
        value_dtype: An integer type, to compare integer values exactly.
    """

    def __init__(
        self,
        space: Any,
        method: Method | str | None = None,
        *,
        max_evals: int | None = None,
        target: float | None = None,
        patience: int | None = None,
        x0: Any = None,
        dtype: Any = None,
        history: bool = False,
        maximize: bool = False,
        n_constraints: int = 0,
        value_dtype: Any = None,
    ) -> None:
        self._layout = Layout(space)
        float_type = arguments.float_type(dtype, jax.dtypes.canonicalize_dtype(float))
        arguments.require_x64(float_type, "in a Search")
        returned = float_type if value_dtype is None else jax.dtypes.canonicalize_dtype(value_dtype)
        domain = self._layout.domain(float_type)
        guesses = None if x0 is None else self._layout.encode(x0)
        task = Task(
            domain,
            arguments.horizon_of(max_evals, domain),
            n_guesses=0 if guesses is None else len(guesses),
            constrained=n_constraints > 0,
            pays_for_padding=True,
        )
        plan = arguments.make_plan(
            method, task, guesses, target, patience,
            value_dtype=arguments.value_type(returned, float_type),
            n_constraints=whole_number(n_constraints, "n_constraints", 0),
            maximize=bool(maximize),
            history=bool(history),
            many_evals=task.horizon >= 2**31,
        )  # fmt: skip
        self._plan = plan if inside_transformation() else jax.device_put(plan)

    @property
    def batch_size(self) -> int:
        """How many points `ask` gives."""
        return self._plan.method.batch_size

    def init(self, seed: Any) -> State:
        """The first state, from an integer or a JAX key."""
        words = jnp.asarray(seed_words(seed))
        return begin(self._plan, words), words

    def ask(self, state: State) -> tuple[Any, State]:
        """The points to evaluate, in rows. Until `tell`, asking again gives the same points."""
        raw = _pending(self._plan.domain, state[0].chains.proposal.points)
        variables = []
        for space, block, x in zip(self._layout.spaces, self._plan.domain.blocks, raw, strict=True):
            labelled = isinstance(space, Choice) and not space.is_numeric
            if labelled and is_traced(x):
                raise TypeError("A Choice whose options are not numbers cannot be traced.")
            variables.append(space.value(np.asarray(x)) if labelled else block.value(x))
        return self._layout.build(variables), state

    def active(self, state: State) -> Array:
        """Which of the asked points count. The others, such as a GA's elites, need no value."""
        return state[0].chains.proposal.active[..., 0, :]

    def tell(self, state: State, values: Any, constraints: Any = None) -> State:
        """Enter one value for each asked point.

        `constraints` has a row for each point, and is <= 0 where the point is feasible.
        """
        run, words = state
        values = self._checked_values(values)
        if constraints is not None:
            constraints = self._checked_constraints(constraints)
        count = 0 if constraints is None else constraints.shape[1]
        plan = self._plan_of(run)
        if count != plan.n_constraints:
            if is_traced(run.step) or run.step > 0:
                raise ValueError(
                    f"tell got {count} constraint values a point, but the state has room for"
                    f" {plan.n_constraints}. Give the same number every time, and under jit or"
                    f" scan declare it: Search(..., n_constraints={count})."
                )
            plan = plan.evolve(n_constraints=count)
            run = begin(plan, words)
        return _tell(plan, run, values, constraints), words

    def done(self, state: State) -> Array:
        """Whether a limit has stopped the chain."""
        return _stopped(state[0].chains.ledger.status)

    def method_state(self, state: State) -> Any:
        """What the method holds, such as a population or a temperature. Points are encoded."""
        return jax.tree.map(lambda x: x.squeeze(state[0].step.ndim), state[0].chains.state)

    def result(self, state: State) -> Result:
        """The result so far. For a batch of states, use `jax.vmap(search.result)`."""
        run, words = state
        if run.step.ndim:
            raise ValueError("This is a batch of states: use jax.vmap(search.result)(states).")
        seed = None if is_traced(words) else int(words[0]) << 32 | int(words[1])
        plan = self._plan_of(run)
        return summarize(plan, self._layout, record_of(plan, run), seed)

    def _plan_of(self, run: step.Run) -> Plan:
        excess = run.chains.ledger.excess
        count = 0 if excess is None else excess.shape[-1]
        return (
            self._plan
            if count == self._plan.n_constraints
            else self._plan.evolve(n_constraints=count)
        )

    def _checked_values(self, given: Any) -> Any:
        values = _as_array(given)
        if values.shape not in ((self.batch_size,), (self.batch_size, 1)):
            raise ValueError(
                f"tell needs {self.batch_size} values, one for each asked point;"
                f" got shape {values.shape}."
            )
        held = self._plan.value_dtype
        if jnp.issubdtype(values.dtype, np.floating):
            if held.kind != "f":
                raise TypeError(f"tell got floats, but value_dtype is {held}.")
        elif values.dtype not in (held, bool) and (
            is_traced(values) or np.any(np.asarray(values).astype(held) != np.asarray(values))
        ):
            raise TypeError(
                f"tell got {values.dtype} values, which {held} may not hold exactly. Pass"
                f" Search(..., value_dtype=jnp.{values.dtype}), or convert them to floats."
            )
        return values if isinstance(values, jax.Array) else values.astype(held)

    def _checked_constraints(self, given: Any) -> Any:
        constraints = _as_array(given)
        if constraints.shape[:1] != (self.batch_size,) or constraints.dtype == bool:
            raise ValueError(
                f"constraints must be numbers with a row for each of the {self.batch_size} points;"
                f" got {constraints.dtype} of shape {constraints.shape}."
            )
        return constraints.reshape(self.batch_size, -1)


def _as_array(given: Any) -> Any:
    return given if isinstance(given, jax.Array) else namespace(given).asarray(given)


@compiled
def _pending(domain: Any, points: Array) -> list[Array]:
    return domain.decode(points[0])


@compiled
def _stopped(status: Array) -> Array:
    return status[..., 0] != Status.RUNNING


@compiled
def _tell(plan: Plan, run: step.Run, values: Array, constraints: Array | None) -> step.Run:
    excess = None if constraints is None else jnp.maximum(constraints, 0)[None]
    return step.tell(plan, run, step.Outcome(values.reshape(1, -1), excess))
