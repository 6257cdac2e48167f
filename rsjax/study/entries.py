"""The problems and the methods of a study, from the forms in which they may be given."""

import collections
import contextlib
import dataclasses
import functools
import math
import numbers
from collections.abc import Iterable, Mapping
from inspect import isroutine
from typing import Any, NamedTuple

import numpy as np

from rsjax.api.arguments import method_object, require_kinds
from rsjax.engine.functions import Host, Noisy
from rsjax.problems.base import Problem
from rsjax.protocols import Method
from rsjax.settings import Settings, Sweep, fields_of, holds_sweep, variants
from rsjax.spaces.layout import Layout
from rsjax.study.runs import MethodFacts


def sweep(*values: Any) -> Any:
    """Several values for one setting of a method, for `rs.compare` and `rs.race`.

    `rs.DE(crossover=rs.sweep(0.1, 0.9), pop_size=rs.sweep(20, 40))` stands for four methods. The
    values may be numbers, sizes, names or operators, or one list or array of them. Methods that
    differ only in real numbers share a compilation.
    """
    if len(values) == 1 and isinstance(values[0], Iterable) and not isinstance(values[0], str):
        values = tuple(values[0])
    if not values:
        raise ValueError("rs.sweep needs at least one value.")
    return Sweep(tuple(x.item() if getattr(x, "ndim", 1) == 0 else x for x in values))


class Subject(NamedTuple):
    """A problem, ready for `minimize`."""

    name: str
    fun: Any
    space: Any
    constraints: Any
    optimum: float | None
    offset: float  # what to subtract from `fun`, when the optimum is known
    dim: int

    @property
    def noisy(self) -> bool:
        return isinstance(self.fun, Noisy)


class Contender(NamedTuple):
    method: Method
    facts: MethodFacts


def as_problem(given: Any) -> Any:
    """A problem object, perhaps from a pair `(fun, space)`."""
    if isinstance(given, tuple) and len(given) == 2 and callable(given[0]):
        inner = given[0]
        while isinstance(inner, Host | Noisy):
            inner = inner.fun
        return Problem(getattr(inner, "__name__", "problem"), *given)
    if not (callable(given) and hasattr(given, "space")):
        raise TypeError(
            "A problem must be one from rs.problems, rs.problems.Problem(name, fun, space,"
            f" optimum=...), or a pair (fun, space); got {given!r:.200}."
        )
    return given


def subjects_of(problems: Any) -> list[Subject]:
    pair = isinstance(problems, tuple) and len(problems) == 2 and callable(problems[0])
    if pair and not callable(problems[1]) and not hasattr(problems[0], "space"):
        problems = [problems]
    names, given = _named(problems, "problems")
    listed = list(map(as_problem, given))
    names = names or _distinct(str(getattr(p, "name", type(p).__name__)) for p in listed)
    return [_subject(name, problem) for name, problem in zip(names, listed, strict=True)]


def contenders_of(methods: Any, subjects: list[Subject]) -> list[Contender]:
    """Every setting of every method. One that cannot search some problem is refused at once."""
    names, given = _named(methods.values if isinstance(methods, Sweep) else methods, "methods")
    listed = [method if holds_sweep(method) else method_object(method) for method in given]
    names = names or _distinct(map(describe, listed))
    contenders = []
    for name, swept in zip(names, listed, strict=True):
        settings = variants(swept)
        functions = {id(x): x for _, choices in settings for x in choices.values() if isroutine(x)}
        titles = dict(zip(functions, _distinct(map(describe, functions.values())), strict=True))
        for method, choices in settings:
            parameters = {
                path or "variant": titles.get(id(value)) or _plain(value)
                for path, value in choices.items()
            }
            contenders.append(Contender(method_object(method), MethodFacts(name, parameters)))
    for label, count in collections.Counter(each.facts.label for each in contenders).items():
        if count > 1:
            raise ValueError(f"{label!r} comes {count} times: the values of a sweep must differ.")
    for kinds in {frozenset(s.kind for s in Layout(each.space).spaces) for each in subjects}:
        for contender in contenders:
            require_kinds(contender.method, kinds)
    return contenders


def describe(value: Any) -> str:
    """A short, repeatable text. Of a method or an operator, it shows what is not a default."""
    if isinstance(value, Settings):
        kind: Any = type(value)
        usual = _defaults(kind)
        changed = [
            f"{name}={describe(field)}"
            for name, field in fields_of(value).items()
            if not holds_sweep(field) and describe(field) not in usual[name]
        ]
        return kind.__name__ + (f"({', '.join(changed)})" if changed else "")
    if isinstance(value, tuple | list):
        return f"({', '.join(map(describe, value))})"
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, Sweep):
        return "sweep"
    return getattr(value, "__name__", type(value).__name__) if callable(value) else str(value)


@functools.cache
def _defaults(kind: Any) -> dict[str, set[str]]:
    """The texts of each setting's default: as declared, and as the constructor fills it in."""
    usual = {field.name: {describe(field.default)} for field in dataclasses.fields(kind)}
    with contextlib.suppress(TypeError, ValueError):  # Some operators have required settings.
        for name, field in fields_of(kind()).items():
            usual[name].add(describe(field))
    return usual


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return float(describe(value))
    return value if isinstance(value, int | str) else describe(value)


def _named(given: Any, what: str) -> tuple[list[str] | None, list[Any]]:
    names = None
    if isinstance(given, Mapping):
        names, given = _distinct(map(str, given)), given.values()
    several = isinstance(given, Iterable) and not isinstance(given, str) and not callable(given)
    listed = list(given) if several else [given]
    if not listed:
        raise ValueError(f"{what} is empty.")
    return names, listed


def _distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        free, copy = name, 1
        while free in taken:
            copy += 1
            free = f"{name} #{copy}"
        taken[free] = None
    return list(taken)


def _subject(name: str, problem: Any) -> Subject:
    optimum = getattr(problem, "optimum", None)
    if optimum is not None:
        optimum = np.asarray(optimum)[()]
        if not (isinstance(optimum, numbers.Real) and math.isfinite(optimum)):
            raise ValueError(f"The optimum of {name} must be a finite number; got {optimum!r}.")
        optimum = float(optimum)
    fun, constraints, offset = problem, None, optimum or 0.0
    error, inner = getattr(problem, "error", None), getattr(problem, "fun", None)
    if isinstance(inner, Noisy) and not isinstance(error, Noisy):
        error = None  # Searching it would take the noise away.
    elif isinstance(inner, Host) and error is not None and not isinstance(error, Host):
        error = dataclasses.replace(inner, fun=error)
    # `minimize` reads a problem's own constraints and structure, but must see rs.host itself.
    if optimum is not None and error is not None and getattr(problem, "structure", None) is None:
        fun, constraints, offset = error, getattr(problem, "constraints", None), 0.0
    elif isinstance(inner, Host | Noisy):
        fun, constraints = inner, problem.constraints
    dim = sum(variable.size for variable in Layout(problem.space).spaces)
    return Subject(name, fun, problem.space, constraints, optimum, offset, dim)
