"""What methods and the engine agree on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.randomness import Stream
from rsjax.settings import Settings

if TYPE_CHECKING:
    from rsjax.spaces.domain import Domain

# The kinds of space that a method can declare in `Method.kinds`.
BOXES = frozenset({"real", "unbounded"})
CONTINUOUS = BOXES | {"ball", "polytope"}
LETTERS = frozenset({"choice", "binary"})
VECTORS = CONTINUOUS | LETTERS | {"integer"}
EVERY_KIND = VECTORS | {"permutation"}

GRADIENT_COST = 2
"""Evaluations charged for one gradient, beside the one for the value at the same point."""


def moves_per_evaluation(dim: int) -> int:
    """How many move costs are charged as one evaluation."""
    return min(dim, 32)


class UnsupportedSpace(ValueError):
    """The method cannot search this kind of space."""


def worst_value(dtype: Any) -> Any:
    """The value that ranks last: infinity, or the largest integer."""
    dtype = np.dtype(dtype)
    return dtype.type(np.inf if dtype.kind == "f" else np.iinfo(dtype).max)


class Scores(NamedTuple):
    """How good points are. Lower is better, and nothing is ever NaN.

    A point that was invalid or inactive has the worst value and an infinite violation. Compare
    scores through a `Rule`, never by `value` alone.
    """

    value: Array
    violation: Array | None = None  # None without constraints, so that they cost nothing

    def take(self, index: Any) -> Scores:
        """The scores at `index`."""
        return jax.tree.map(lambda field: field[index], self)

    def where(self, condition: Array, other: Scores) -> Scores:
        """These scores where `condition` holds, else `other`."""
        return jax.tree.map(lambda mine, theirs: jnp.where(condition, mine, theirs), self, other)

    def or_worst(self, condition: Any) -> Scores:
        """These scores where `condition` holds, else the worst score."""
        return jax.tree.map(lambda x: jnp.where(condition, x, worst_value(x.dtype)), self)

    def join(self, other: Scores) -> Scores:
        """These scores followed by `other`."""
        return jax.tree.map(lambda *fields: jnp.concatenate(fields), self, other)

    @property
    def valid(self) -> Array:
        """Whether each point gave a usable value."""
        return self.value < worst_value(self.value.dtype)


class Rule(NamedTuple):
    """The order of scores: by violation, where up to `slack` counts as none, and then by value."""

    slack: Any = 0.0

    def keys(self, scores: Scores) -> tuple[Array, ...]:
        """Arrays whose lexicographic order is this rule."""
        if scores.violation is None:
            return (scores.value,)
        return jnp.where(scores.violation <= self.slack, 0, scores.violation), scores.value

    def better(self, a: Scores, b: Scores) -> Array:
        """Whether `a` is strictly better than `b`, elementwise."""
        if a.violation is None:
            return a.value < b.value
        miss_a, miss_b = self.keys(a)[0], self.keys(b)[0]
        return (miss_a < miss_b) | ((miss_a == miss_b) & (a.value < b.value))

    def rise(self, new: Scores, old: Scores, dtype: Any) -> Array:
        """How much worse `new` is than `old`: 0 on a tie, and infinite when violations differ."""
        change = jnp.where(new.value == old.value, 0, new.value - old.value)
        if not jnp.issubdtype(change.dtype, jnp.floating):
            # The exact integer difference can wrap, but only when it is too large to need digits.
            rough = new.value.astype(dtype) - old.value.astype(dtype)
            change = jnp.where(jnp.abs(rough) < 2.0**30, change.astype(dtype), rough)
        change = change.astype(dtype)
        if new.violation is None:
            return change
        miss_new, miss_old = self.keys(new)[0], self.keys(old)[0]
        jump = jnp.where(miss_new > miss_old, jnp.inf, -jnp.inf)
        return jnp.where(miss_new == miss_old, change, jump)


class Proposal(NamedTuple):
    """One batch of encoded points. Its shape is the same in every step."""

    points: Array  # (batch_size, dim)
    active: Any = None  # (batch_size,): which to evaluate and count; None means all
    gradient: Any = None  # with `needs_gradient`: whether this step wants it; None means yes
    extra: Any = None  # with `uses_structure`: evaluations owed for move costs, under `ctx.left`


class Minima(NamedTuple):
    """Distinct local minima, in slots. See `rsjax.operators.minima`."""

    points: Array  # (slots, dim)
    scores: Scores
    hits: Array  # the searches that ended at each; 0 for an empty slot
    reach: Array  # (dim,): points that differ by no more in any coordinate are one minimum


class Policy(NamedTuple):
    """What `Controlled` has learned. Both arrays have the shape (situations, options)."""

    values: Array  # the reward to expect from each option in each situation
    visits: Array  # how many steps each value rests on


class Context(NamedTuple):
    """What a method may know while it runs."""

    domain: Domain
    rule: Rule
    worst: Scores  # one score that ranks last, of this run's types
    progress: Array  # this chain's evaluations over the horizon, held at 1 beyond it
    step: Array  # batches evaluated so far
    horizon: Any = None  # the evaluations that `progress` is measured against
    best: Any = None  # the chain's best `Scores` so far; inside a composite, by any part
    best_point: Any = None  # where that was; None in the chain's first `start`
    n_guesses: int = 0  # in `start`: how many leading points were chosen, such as x0
    gradient: Array | None = None  # in `update`: at points[0]; infinite where it is not finite
    running: Any = True  # in `generate`: False once the chain has stopped; later scores are void
    structure: Any = None  # the task's, if the method `uses_structure`
    left: Any = None  # with `structure`, in `generate`: evaluations that the chain may still spend

    def unscored(self, *shape: int) -> Scores:
        """Scores for members that have not been evaluated yet."""
        return jax.tree.map(lambda field: jnp.broadcast_to(field, shape), self.worst)


class Task(NamedTuple):
    """What a method may know before it runs, to choose its sizes."""

    domain: Domain
    horizon: int  # evaluations per chain: max_evals, else the default budget
    n_guesses: int = 0
    constrained: bool = False
    noisy: bool = False
    has_gradient: Callable[[], bool] = bool  # finding out costs a trace, so it is a function
    maximize: bool = False  # whether scores are the objective's values turned round
    # `trace(fun, *shapes)` makes a user's function fit to keep as a setting: it is read afresh in
    # every run, where a plain function would be compiled once and miss an edited global.
    trace: Callable[..., Any] = lambda fun, *shapes: fun
    nested: bool = False  # whether this method is a part of another, which may ask `settled`
    pays_for_padding: bool = False  # whether the user may well evaluate inactive points too
    open_ended: bool = False  # whether the user set no limit, so that the horizon is a default
    feasible: Any = None  # `feasible(domain, point)`, if the constraints can be tested in a step
    structure: Any = None  # the problem's move costs or distances, if they hold for this run
    outermost: bool = False  # whether the engine compiles the run, not the user's jit or vmap
    rows: int = 1  # problems in the batch

    def affordable(self, size: int, least: int) -> int:
        """A default population size, cut to leave ten generations but not below `least`."""
        return max(min(size, self.horizon // 10), least, self.n_guesses)


class Method(Settings):
    """One chain's search. The engine calls `start`, then `update` and `generate` in turn.

    Fields are settings; see `Settings`. The state is any pytree of fixed shapes and types.
    """

    kinds: ClassVar[frozenset[str]] = VECTORS
    """The kinds of space that this method can search."""

    adopts: ClassVar[bool] = False
    """Whether `update` may be given another point, with its score, in place of one proposed."""

    needs_clauses: ClassVar[bool] = False
    """Whether it runs only on a `MaxSAT` problem."""

    def prepare(self, task: Task) -> Method:
        """The method to run on `task`, with its defaults filled in. Runs on the host."""
        return self

    @property
    def batch_size(self) -> int:
        """Points in each proposal, once prepared."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """What a result calls this method."""
        return type(self).__name__

    @property
    def needs_gradient(self) -> bool:
        """Whether proposals may ask for the gradient at their first point."""
        return False

    @property
    def uses_structure(self) -> bool:
        """Whether it reads `Context.structure`, once prepared."""
        return False

    def draw(self, rng: Stream, domain: Domain) -> Any:
        """The noise for one `generate`: any pytree of arrays that does not depend on the state."""
        raise NotImplementedError

    def start(self, points: Array, ctx: Context) -> tuple[Proposal, Any]:
        """The first proposal and state, from `batch_size` uniform points led by the guesses."""
        raise NotImplementedError

    def update(self, state: Any, points: Array, scores: Scores, ctx: Context) -> Any:
        """The state after the last proposal, the first one included, was evaluated.

        It goes only to `converged`, `settled` and `generate`, so it may hold more than they return.
        """
        raise NotImplementedError

    def generate(self, state: Any, noise: Any, ctx: Context) -> tuple[Proposal, Any]:
        """The next proposal. Noise that `update` needs is passed on in the state."""
        raise NotImplementedError

    def converged(self, state: Any) -> Array | None:
        """Whether a stopping rule in the method's definition holds; None if it has none."""
        return None

    def settled(self, state: Any, ctx: Context) -> Array | None:
        """Whether a fresh start would now gain more; None if it cannot tell. Composites ask."""
        return None

    def minima(self, state: Any) -> list[Minima]:
        """The local minima for the result. By default, every `Minima` kept anywhere in the state.

        So a composite reports those of its parts. The state comes with a leading axis of chains,
        which the minima keep; they may have further axes after it.
        """
        return _kept(state, Minima)

    def policies(self, state: Any) -> list[Policy]:
        """Every `Policy` in the state, found like the minima. The result pools the first."""
        return _kept(state, Policy)


def _kept(state: Any, kind: type) -> list[Any]:
    nodes = jax.tree.leaves(state, lambda node: isinstance(node, kind))
    return [node for node in nodes if isinstance(node, kind)]


class PopulationMethod(Method):
    """A method that proposes `pop_size` points a step. None lets `prepare` choose the size."""

    pop_size: int | None = None

    def check(self) -> None:
        if self.pop_size is not None:
            self.check_count("pop_size", *self.least_size())

    def least_size(self) -> tuple[int, str]:
        """The smallest population that works, and the reason."""
        return 2, ""

    def default_size(self, task: Task) -> int:
        """The population for an ample budget."""
        raise NotImplementedError

    def prepare(self, task: Task) -> Method:
        if self.pop_size is not None:
            return self
        return self.evolve(pop_size=task.affordable(self.default_size(task), self.least_size()[0]))

    @property
    def batch_size(self) -> int:
        assert self.pop_size is not None, "call prepare() first"
        return self.pop_size
