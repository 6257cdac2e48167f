"""Telling whether a checkpoint belongs to a problem, in ways that hold across processes."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import importlib.metadata
import inspect
import os
import re
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rsjax.engine.functions import Host
from rsjax.engine.objective import Objective, Programs, flat_numbers
from rsjax.engine.result import Result
from rsjax.engine.tracing import Code
from rsjax.settings import Settings
from rsjax.spaces.layout import Layout

_DEEPEST = 6  # functions within functions
_LIBRARIES = ("rsjax", "jax", "numpy", "scipy", "builtins")
_NUMBERS = (int, float, tuple, np.generic, np.ndarray, jax.Array)
_ADDRESS = re.compile(r"0x[0-9a-f]+")


def digest(value: Any) -> str:
    """A checksum of data or settings. A function counts by its name and what it captures."""
    total = hashlib.sha256()
    for piece in _pieces(value, _DEEPEST):
        data = piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece
        total.update(len(data).to_bytes(8))
        total.update(data)
    return total.hexdigest()[:32]


def method_digest(method: Any) -> str:
    """A `digest` that also follows edits to the user's own methods, operators and schedules."""
    code = list(_own_code(method, set()))
    return digest((method, code) if code else method)


@functools.cache
def versions() -> dict[str, str]:
    found = {"jax": jax.__version__, "rsjax": "unknown"}
    for distribution in importlib.metadata.distributions(name="rsjax"):
        found["rsjax"] = distribution.version
    return found


class Witness(NamedTuple):
    """An evaluation that can be made again."""

    row: int
    raw: list[Any]
    words: Any  # for a noisy objective
    value: float
    misses: Any = None

    @staticmethod
    def best_of(result: Result) -> Witness:
        best = result._raw[0], result.fun, result.violation
        raw, value, misses = jax.tree.map(lambda x: x[0], best) if np.ndim(result.fun) else best
        return Witness(0, raw, None, float(value), misses)

    def as_facts(self) -> dict[str, Any]:
        plain = jax.tree.map(lambda x: np.asarray(x).tolist(), self._asdict())
        return plain | {"raw": [(x.tolist(), x.dtype.name) for x in map(np.asarray, self.raw)]}

    @staticmethod
    def of_facts(facts: Mapping[str, Any]) -> Witness:
        return Witness(**{**facts, "raw": [np.array(*variable) for variable in facts["raw"]]})


@dataclasses.dataclass
class Question:
    """An objective with its data, constraints and space."""

    objective: Objective
    layout: Layout
    programs: Programs

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        objective, programs = self.objective, self.programs
        functions = objective.fun, *(each.fun for each in objective.constraints)
        kinds = objective.noisy, [isinstance(fun, Host) for fun in functions]
        return {
            "space": digest((self.layout.names, self.layout.spaces)),
            "data": digest((objective.args, objective.batch_args)),
            "objective": digest((kinds, [each.bounds for each in objective.constraints])),
            "code": digest((programs.value, programs.constraints)),
            "versions": versions(),
        }

    def difference(self, facts: Mapping[str, Any], witnesses: Mapping[str, Any]) -> str | None:
        """What sets this apart from the question that gave `facts`, if anything."""
        names = {"space": "another space", "data": "other data (args or batch_args)",
                 "objective": "another objective or other constraints"}  # fmt: skip
        for name, words in names.items():
            if facts[name] != self.facts[name]:
                return words
        # The trace of one function changes from one version to the next.
        comparable = facts["versions"] == versions()
        if comparable and facts["code"] != self.facts["code"]:
            return "another objective, other constraints, or other data that they capture"
        if comparable and not (self.objective.uses_host or _calls_back(self.programs)):
            return None
        best, sample = (
            Witness.of_facts(witnesses[name]) if witnesses.get(name) else None
            for name in ("best", "sample")
        )
        if best is not None and np.isfinite(best.value) and not self._meets_as_before(best):
            return "other constraints: they judge its best point differently"
        return self._changed_value(sample if self.objective.noisy else best or sample, sample)

    def _changed_value(self, witness: Witness | None, sample: Witness | None) -> str | None:
        if witness is None or not np.isfinite(witness.value):
            return None
        now = self._value(witness)
        same: Any
        if isinstance(self.objective.fun, Host):
            rtol = 1e-9 if all(x.dtype != np.float32 for x in witness.raw) else 1e-6
            same = np.isclose(now, witness.value, rtol, 0)
            if (
                not same
                and sample is not None
                and abs(now - witness.value) <= 1e-12 * abs(sample.value)
            ):
                # Near a root, rounding alone can change every digit. A typical point is surer.
                same = np.isclose(self._value(sample), sample.value, rtol, 0)
            # A function that never repeats itself cannot be told from another.
            same = same or not np.array_equal(now, self._value(witness), equal_nan=True)
        else:
            same = np.isclose(now, witness.value, 1e-3, 1e-4)
        if same:
            return None
        return f"another objective: a point that gave {witness.value!r} now gives {now!r}"

    def _meets_as_before(self, best: Witness) -> bool:
        if not self.objective.constraints:
            return True
        misses = np.concatenate([
            each.excess(self._call(each.fun, best, each.takes_args), np)
            for each in self.objective.constraints
        ])  # fmt: skip
        return len(misses) == len(best.misses) and np.allclose(misses, best.misses, 1e-3, 1e-4)

    def _value(self, witness: Witness) -> float:
        rng = () if witness.words is None else (np.random.default_rng(np.uint32(witness.words)),)
        return float(self._call(self.objective.fun, witness, True, *rng)[0])

    def _call(self, fun: Any, witness: Witness, with_data: bool, *rng: Any) -> np.ndarray:
        rows = getattr(fun, "vectorized", False) and isinstance(fun, Host)
        variables = self.layout.values([x[None].copy() for x in witness.raw])
        variables = [x if rows else x[0] for x in variables]
        item = jax.tree.map(lambda x: x[witness.row], self.objective.batch_args)
        data = (*self.objective.args, *item) if with_data else ()
        if not isinstance(fun, Host):
            variables = list(map(jnp.asarray, variables))
        arguments = self.layout.build(variables), *rng, *data
        if isinstance(fun, Host) and fun.executor is not None:
            return flat_numbers(fun.executor.submit(fun.fun, *arguments).result(), "It", np)
        return flat_numbers(fun(*arguments), "It", np)


def _pieces(value: Any, depth: int) -> Iterator[Any]:
    parts: Any = ()
    if isinstance(value, Code):
        yield from _trace_pieces(value.key[0])
    elif value is None or isinstance(value, str | bytes | os.PathLike | int | float | range):
        yield repr(value)
    elif isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        parts = [jax.random.key_data(value)]
    elif isinstance(value, type):
        yield value.__name__
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
        yield f"{array.dtype}{array.shape}"
        if array.dtype.hasobject:
            parts = array.ravel()
        else:
            yield array.tobytes()
    elif dataclasses.is_dataclass(value):
        yield type(value).__name__
        # An unset field is left out, so that a release may add one.
        usual = {field.name: field.default for field in dataclasses.fields(value)}  # type: ignore[arg-type]
        fields = {name: getattr(value, name, None) for name in usual}
        parts = [item for item in fields.items() if not (item[1] is usual[item[0]] is None)]
    elif isinstance(value, Mapping):
        parts = list(value.items())
    elif isinstance(value, set | frozenset):
        parts = sorted(map(digest, value))
    elif isinstance(value, tuple | list):
        parts = value
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, value.keywords
    elif inspect.isfunction(value):
        yield value.__qualname__
        depth -= 1
        parts = [inspect.getclosurevars(value).nonlocals, value.__defaults__] if depth > 0 else ()
    elif hasattr(value, "tocoo"):
        matrix = value.tocoo()
        parts = matrix.shape, matrix.coords, matrix.data
    else:
        yield type(value).__name__
    yield str(len(parts))
    for part in parts:
        yield from _pieces(part, depth)


def _own_code(value: Any, seen: set[Any]) -> Iterator[Any]:
    """The bytecode in `value` that is no library's, and the global numbers that it reads."""
    parts: Any = ()
    if isinstance(value, Settings):
        members = (
            item for cls in filter(_is_own, type(value).__mro__) for item in vars(cls).items()
        )
        written = [member for name, member in members if name[:2] != "__" or name == "__call__"]
        if constants := [member for member in written if isinstance(member, _NUMBERS)]:
            yield constants
        parts = [*written, *vars(value).values()]
    elif isinstance(value, tuple | list):
        parts = value
    elif isinstance(value, property):
        parts = [value.fget]
    elif isinstance(value, staticmethod | classmethod):
        parts = [value.__func__]
    elif isinstance(value, functools.partial):
        parts = [value.func]
    elif isinstance(value, types.CodeType):
        yield value.co_code, value.co_names, value.co_consts
        parts = value.co_consts
    elif inspect.isfunction(value) and _is_own(value) and value not in seen:
        seen.add(value)
        scope = inspect.getclosurevars(value)
        read = [found for _, found in sorted((scope.globals | scope.nonlocals).items())]  # type: ignore[operator]
        yield [x for x in read if isinstance(x, _NUMBERS)]
        parts = [value.__code__, *filter(callable, read)]
    for part in parts:
        yield from _own_code(part, seen)


def _is_own(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] not in _LIBRARIES


def _calls_back(programs: Programs) -> bool:
    """Whether Python that no trace shows takes part, by `jax.pure_callback`."""
    traced = filter(None, (programs.value, *programs.constraints))
    return any("pure_callback" in _trace_pieces(program.code.key[0]) for program in traced)


def _trace_pieces(key: Any) -> Iterator[Any]:
    if isinstance(key, tuple | frozenset):
        yield str(len(key))
        for part in key if isinstance(key, tuple) else sorted(key, key=repr):
            yield from _trace_pieces(part)
    else:
        yield key if isinstance(key, bytes) else _ADDRESS.sub("", repr(key))
