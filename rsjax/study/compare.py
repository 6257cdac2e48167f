"""Running a study, cell by cell."""

import contextlib
import dataclasses
import hashlib
import json
from typing import Any, NamedTuple

import numpy as np

from rsjax.api.arguments import count_argument, float_type
from rsjax.api.minimize import minimize
from rsjax.engine.constraints import parse_constraints
from rsjax.engine.counts import BASE
from rsjax.engine.devices import chosen_devices, site_of
from rsjax.engine.functions import Host
from rsjax.engine.improvements import Exact
from rsjax.engine.progress import Bar
from rsjax.engine.result import Result
from rsjax.protocols import Method
from rsjax.randomness import fresh_seed, seed_words
from rsjax.storage import FilePath
from rsjax.study.entries import Contender, Subject, contenders_of, subjects_of
from rsjax.study.resuming import StudyCheckpoint
from rsjax.study.runs import ProblemFacts, Runs, checked_target, measured
from rsjax.study.study import Study

_FIRST_ROOM = 2**20  # improvements of all the chains of a cell
_MOST_HOST_ROOM = 2**24


class Protocol(NamedTuple):
    """What all the cells of a study share."""

    chains: int
    max_evals: int
    dtype: np.dtype
    stop_at: float | None = None

    @staticmethod
    def checked(chains: Any, max_evals: Any, dtype: Any, stop_at: Any = None) -> "Protocol":
        return Protocol(
            count_argument(chains, "chains", BASE),
            count_argument(max_evals, "max_evals", BASE - 1),
            float_type(dtype, np.float64),
            None if stop_at is None else checked_target(stop_at, "stop_at"),
        )


def compare(
    problems: Any,
    methods: Any,
    *,
    chains: int = 25,
    max_evals: int,
    seed: Any = None,
    stop_at: float | None = None,
    dtype: Any = None,
    progress: bool | None = None,
    checkpoint: FilePath | None = None,
    devices: Any = None,
) -> Study:
    """Run every setting of every method on every problem, at equal budgets.

    Args:
        problems: One problem, a list, or a dict by name. A problem is an object from
            `rs.problems`, or a pair `(fun, space)`. Errors are measured from its `optimum`; without
            one, from the best value that any run found.
        methods: One method or its name, a list, or a dict by name. Any setting may be an
            `rs.sweep`.
        chains: Independent runs for each problem and setting.
        max_evals: Evaluations for each run.
        seed: An integer or a JAX key; None draws one. A cell's runs depend on it and on the names
            of its problem and method, so adding others changes nothing.
        stop_at: Stop a run at this error, to save time. Smaller targets cannot then be asked for.
        dtype: float64 by default, as float32 cannot resolve small errors.
        progress, devices: As for `minimize`.
        checkpoint: A file that is saved every few seconds. The same call resumes from it, also
            with further problems or methods.
    """
    protocol = Protocol.checked(chains, max_evals, dtype, stop_at)
    subjects = subjects_of(problems)
    contenders = contenders_of(methods, subjects)
    if stop_at is not None:
        require_optima(subjects, "stop_at")
    devices = chosen_devices(devices)
    site = site_of(devices)
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(
            contextlib.closing(Bar(progress, len(subjects) * len(contenders)))
        )
        chosen = site.agreed_seed(fresh_seed()) if seed is None else whole_seed(seed)
        if checkpoint is None:
            return _study(subjects, contenders, protocol, chosen, None, bar, devices)
        file = stack.enter_context(contextlib.closing(StudyCheckpoint(checkpoint, site)))
        chosen = file.resume(subjects, contenders, protocol._asdict(), chosen, seed is None)
        study = _study(subjects, contenders, protocol, chosen, file, bar, devices)
        site.poll(False)  # No host goes on before the file is there.
        return study


def _study(
    subjects: list[Subject],
    contenders: list[Contender],
    protocol: Protocol,
    seed: int,
    file: StudyCheckpoint | None,
    bar: Bar,
    devices: Any,
) -> Study:
    facts: list[ProblemFacts] = []
    cells: list[list[Runs]] = []
    entries = [contender.facts for contender in contenders]
    study = Study(facts, entries, cells, protocol.max_evals, seed, protocol.stop_at)
    try:
        for subject in subjects:
            row: list[Runs] = []
            for method, entry in contenders:
                name = subject.name, entry.label
                bar.begin_part(len(cells) * len(contenders) + len(row), f"{name[1]} on {name[0]}")
                if file is None or (cell := file.turn_to(*name)) is None:
                    runs, result = run_cell(
                        subject, method, protocol, derived_seed(seed, *name), entry.label,
                        progress=bar, checkpoint=file,
                        devices=None if _on_host(subject) else devices,
                    )  # fmt: skip
                    cell = runs, result.chains.fun.dtype
                    if file is not None:
                        file.enter(*cell)
                runs, value_type = cell
                row.append(runs)
            problem, row = measured(subject, row, value_type)
            cells.append(row)
            facts.append(problem)
        if file is not None:
            file.flush()
    except BaseException as error:
        if facts:
            with contextlib.suppress(AttributeError):  # A few exception types take no attributes.
                error.partial_study = study  # type: ignore[attr-defined]
                error.add_note("rsjax: the finished problems are this exception's partial_study.")
        if file is not None:
            with file.despite(error):
                file.flush()
        raise
    return study


def run_cell(
    subject: Subject,
    method: Method,
    protocol: Protocol,
    seed: int,
    label: str,
    progress: Bar | bool = False,
    checkpoint: StudyCheckpoint | None = None,
    devices: Any = None,
) -> tuple[Runs, Result]:
    """All the runs of one method on one problem. Errors are raw values if no optimum is known."""
    noisy = subject.noisy
    target = None if protocol.stop_at is None else _value_at(protocol.stop_at, subject.offset)

    def run(room: int) -> Result:
        room = min(room, protocol.max_evals)
        if checkpoint is not None:
            room = checkpoint.settle_room(room)
        try:
            return minimize(
                subject.fun, subject.space, method,
                chains=protocol.chains, max_evals=protocol.max_evals, target=target, seed=seed,
                constraints=subject.constraints, dtype=protocol.dtype,
                history=False if noisy else Exact(room),
                progress=progress, checkpoint=checkpoint, devices=devices,
            )  # fmt: skip
        except Exception as error:
            error.add_note(f"rsjax: while running {label} on {subject.name}.")
            raise

    result = run(
        max((_MOST_HOST_ROOM if _on_host(subject) else _FIRST_ROOM) // protocol.chains, 64)
    )
    spent, found = result.chains.nfev, result.chains.feasible
    if noisy:  # A lucky draw is no hit, so a run has one answer: its final estimate.
        counts, evals, values = found.astype(int), spent[found], result.chains.fun[found]
    else:
        kept: Any = result.history
        while kept.made.max() > kept.value.shape[1]:  # Rare; the seed repeats the runs.
            result = run(1 << int(kept.made.max()).bit_length())
            kept, spent = result.history, result.chains.nfev
        counts, width = kept.made, kept.made.max()
        filled = np.arange(width) < counts[:, None]
        evals, values = kept.nfev[:, :width][filled], kept.value[:, :width][filled]
    errors = values.astype(np.float64) - subject.offset
    runs = Runs(spent.astype(np.int64), counts.astype(np.int64), evals.astype(np.int32), errors)
    return runs, dataclasses.replace(result, history=None)


def whole_seed(seed: Any) -> int:
    high, low = map(int, seed_words(fresh_seed() if seed is None else seed))
    return high << 32 | low


def derived_seed(*parts: int | str) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8])


def require_optima(subjects: list[Subject], option: str) -> None:
    for subject in subjects:
        if subject.optimum is None:
            raise ValueError(f"{option} is an error, but {subject.name} has no known optimum.")


def _value_at(error: float, offset: float) -> float:
    """The value with this error, rounded so that a run which stops there has really met it."""
    value = offset + error
    return value if value - offset <= error else float(np.nextafter(value, -np.inf))


def _on_host(subject: Subject) -> bool:
    own = subject.constraints or getattr(subject.fun, "constraints", None)
    functions = subject.fun, *(constraint.fun for constraint in parse_constraints(own))
    return any(isinstance(fun, Host) for fun in functions)
