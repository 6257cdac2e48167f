"""A local search as the part of a composite: how long it may run, and when it is over."""

from typing import Any

from jax import Array

from rsjax.methods.composite.parts import Attempt, Composite, as_part, from_point
from rsjax.methods.local.nelder_mead import NelderMead
from rsjax.methods.local.quasi_newton import QuasiNewton
from rsjax.operators.branching import when
from rsjax.protocols import Context, Method, Rule, Scores, Task
from rsjax.randomness import Stream

# The default cap on one search, in evaluations for each coordinate.
_CAP_WITH_RULE, _CAP_WITHOUT_RULE = 2000, 200


def stops_itself(part: Method) -> bool:
    """Whether `part` has a rule by which it converges or settles. A composite may well not."""
    kind = type(part)
    if isinstance(part, Composite):
        return False
    return kind.converged is not Method.converged or kind.settled is not Method.settled


def check_local(owner: Any) -> None:
    """Check the fields `local` and `local_evals` of a composite."""
    if owner.local is not None:
        owner.check_type("local", Method)
    if owner.local_evals is not None:
        owner.check_count("local_evals")


def local_kinds(local: Method | None) -> frozenset[str]:
    """The kinds of space that `local`, or else the default, can search."""
    return NelderMead.kinds if local is None else local.kinds


def prepare_local(local: Method | None, cap: float | None, task: Task) -> dict[str, Any]:
    """The fields `local` and `local_evals` of a composite, filled in for `task`."""
    if local is None:
        # The quasi-Newton search halts where it meets a constraint, which is seldom a minimum.
        plain = task.domain.kinds <= QuasiNewton.kinds and not task.constrained
        local = QuasiNewton() if plain else NelderMead()
    dim = task.domain.dim
    evals = max(min(_CAP_WITHOUT_RULE * dim, task.horizon // 5), 1) if cap is None else int(cap)
    part = local.prepare(as_part(task._replace(n_guesses=0, open_ended=False), evals, led=True))
    if cap is None and stops_itself(part):
        evals = _CAP_WITH_RULE * dim
    return {"local": part, "local_evals": float(evals)}


def prepared(local: Method | None) -> Method:
    assert local is not None, "call prepare() first"
    return local


def strict(ctx: Context) -> Context:
    """`ctx` with no slack for constraints: a search could not end while the optimum moves."""
    return ctx._replace(rule=Rule())


def launch(part: Method, point: Array, cap: Any, rng: Stream, ctx: Context) -> Attempt:
    """A search from `point`."""
    return Attempt.launch(part, from_point(part, point, rng, ctx.domain), strict(ctx), cap, 1)


def carry_on(
    part: Method, search: Attempt, searching: Array, scores: Scores, rng: Stream, ctx: Context
) -> tuple[Attempt, Array]:
    """`search` one step on, where it is running; and whether that ended it."""
    searching &= ctx.running
    search = when(searching, lambda old: old.advance(part, scores, rng, strict(ctx)), search)
    return search, searching & (search.settled | (search.spent >= search.allowance))
