"""A study's checkpoint: its finished cells, and the run under way."""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from rsjax.api.arguments import own_constraints, precision
from rsjax.engine.checkpoint import FILE, Checkpoint, Contents, SavedResult, saved_result
from rsjax.engine.constraints import parse_constraints
from rsjax.engine.devices import Site
from rsjax.engine.identity import Question, method_digest
from rsjax.engine.objective import Objective, Tracer
from rsjax.spaces.layout import Layout
from rsjax.storage import FilePath
from rsjax.study.entries import Contender, Subject
from rsjax.study.runs import MethodFacts, Runs, measured
from rsjax.study.study import Study

Name = tuple[str, str]  # a problem's name and a method's label
Cell = tuple[Runs, np.dtype]  # with the type of the objective's values

_ARRAYS = ("spent", "counts", "evals", "errors")


def read_checkpoint(path: FilePath) -> SavedResult | Study:
    """The results in a checkpoint of this or any earlier release, without running anything.

    From `minimize`, the result so far. From `compare`, the study of the problems that all methods
    have finished.
    """
    facts, arrays = FILE.read(path, wanted=lambda name: "state/" not in name)
    try:
        if "run" in facts:
            return saved_result(facts["run"], arrays)
        study, cells = facts["study"], _cells(facts["study"], arrays)
        methods = [MethodFacts(*each["facts"]) for each in study["methods"].values()]
        rows = []
        for name, problem in study["problems"].items():
            row = [cells[name, label] for label in study["methods"] if (name, label) in cells]
            if len(row) == len(methods):
                subject = types.SimpleNamespace(name=name, **problem["facts"])
                rows.append(measured(subject, [runs for runs, _ in row], row[0][1]))
        call = study["call"]
    except (KeyError, IndexError, TypeError) as error:
        raise FILE.damaged(path, error) from error
    if not rows:
        raise ValueError(f"{path} holds no problem that every method has finished.")
    problems, table = map(list, zip(*rows, strict=True))
    return Study(problems, methods, table, call["max_evals"], call["seed"], call["stop_at"])


class StudyCheckpoint(Checkpoint):
    """To `minimize`, it is the checkpoint of the cell that the study has turned to."""

    keeps_finished = False

    def __init__(self, path: FilePath, site: Site) -> None:
        super().__init__(path)
        self._site, self._has_news = site, False
        self._cells: dict[Name, Cell] = {}
        self._name, self._room = ("", ""), 0
        self._under_way: tuple[Name, int, Contents] | None = None

    def resume(
        self,
        subjects: list[Subject],
        contenders: list[Contender],
        protocol: Mapping[str, Any],
        seed: int,
        any_seed: bool,
    ) -> int:
        """Take up what is saved, if it belongs to this study. Gives the study's seed."""
        self._dtype = protocol["dtype"]
        self._subjects = {subject.name: subject for subject in subjects}
        self._call = {**protocol, "dtype": self._dtype.name, "seed": seed}
        self._problems: dict[str, Any] = {}
        self._methods = {
            facts.label: {"facts": facts, "settings": method_digest(method)}
            for method, facts in contenders
        }
        if self.saved is not None:
            if "study" not in self.saved.facts:
                raise self.refusal("it was written by rs.minimize or rs.maximize")
            with self.reading():
                study, arrays = self.saved.facts["study"], self.saved.arrays
                if any_seed:
                    self._call["seed"] = study["call"]["seed"]
                self._check(study)
                self._problems, self._cells = study["problems"], _cells(study, arrays)
                self._methods = study["methods"] | self._methods
                if cell := study["under_way"]:
                    own = {k.removeprefix("run/"): v for k, v in arrays.items() if k[:4] == "run/"}
                    self._under_way = tuple(cell["name"]), cell["room"], Contents(cell["run"], own)
        self.require_shared(self._site, len(self._cells))
        return self._call["seed"]

    def turn_to(self, problem: str, label: str) -> Cell | None:
        """Make a cell the current one. Gives its runs, if they are finished."""
        self._name = problem, label
        return self._cells.get(self._name)

    def settle_room(self, room: int) -> int:
        """The length of the cell's exact history. A saved run keeps its own, if it is enough."""
        if self._under_way is not None and self._under_way[0] == self._name:
            if self._under_way[1] < room:
                self._under_way = None
            else:
                room = self._under_way[1]
        self._room = room
        return room

    def run(self) -> Contents | None:
        ours = self._under_way is not None and self._under_way[0] == self._name
        return self._under_way[2] if self._under_way and ours else None

    def save_run(self, run: Contents) -> None:
        self._introduce(run.facts["witnesses"])
        self._under_way = self._name, self._room, run
        self._save()

    def enter(self, runs: Runs, value_type: np.dtype) -> None:
        """The current cell is finished."""
        self._introduce(self.witnesses)
        self._cells[self._name], self._has_news = (runs, value_type), True
        if self.run() is not None:
            self._under_way = None
        if self.due():
            with self.saving():
                self._save()

    def flush(self) -> None:
        if self._has_news:
            self._save()

    def _check(self, study: Mapping[str, Any]) -> None:
        for name, value in self._call.items():
            if study["call"][name] != value:
                raise self.refusal(f"it was run with {name} {study['call'][name]}")
        for label in study["methods"].keys() & self._methods:
            if study["methods"][label]["settings"] != self._methods[label]["settings"]:
                raise self.refusal(f"its {label!r} is another method or has other settings")
        if not (
            study["methods"].keys() & self._methods and study["problems"].keys() & self._subjects
        ):
            raise self.refusal("it was written for other problems or other methods")
        for name, stored in study["problems"].items():
            if name in self._subjects:
                subject = self._subjects[name]
                with precision(self._dtype):
                    question = self._question(subject)
                    other = question.difference(stored["question"], stored["witnesses"])
                if other or stored["facts"] != _facts(subject):
                    raise self.refusal(f"its {name!r} had {other or 'another optimum'}")

    def _question(self, subject: Subject) -> Question:
        constraints = own_constraints(subject.fun) + parse_constraints(subject.constraints)
        objective, layout = Objective(subject.fun, constraints, (), ()), Layout(subject.space)
        programs = Tracer(objective, layout, layout.domain(self._dtype)).programs()
        return Question(objective, layout, programs)

    def _introduce(self, witnesses: Mapping[str, Any]) -> None:
        name = self._name[0]
        known = self._problems.get(name)
        if known is None:
            subject = self._subjects[name]
            with precision(self._dtype):
                known = {"facts": _facts(subject), "question": self._question(subject).facts}
        self._problems[name] = known | {"witnesses": witnesses}

    def _save(self) -> None:
        if not self._site.leads:
            return
        cells = [runs for runs, _ in self._cells.values()]
        arrays = {
            f"cells/{name}": np.concatenate([getattr(runs, name) for runs in cells])
            for name in (_ARRAYS if cells else ())
        }
        under_way = None
        if self._under_way is not None:
            name, room, run = self._under_way
            under_way = {"name": name, "room": room, "run": run.facts}
            arrays |= {f"run/{key}": array for key, array in run.arrays.items()}
        study = {
            "call": self._call,
            "problems": self._problems,
            "methods": self._methods,
            "cells": [(*name, kind.name) for name, (_, kind) in self._cells.items()],
            "under_way": under_way,
        }
        self.write(Contents({"study": study}, arrays))
        self._has_news = False


def _facts(subject: Subject) -> dict[str, Any]:
    return {name: getattr(subject, name) for name in ("dim", "optimum", "offset", "noisy")}


def _cells(study: Mapping[str, Any], arrays: Mapping[str, Any]) -> dict[Name, Cell]:
    if not study["cells"]:
        return {}
    spent, counts, evals, errors = (np.asarray(arrays[f"cells/{name}"]) for name in _ARRAYS)
    spent, counts = (x.reshape(len(study["cells"]), -1) for x in (spent, counts))
    edges = np.cumsum(counts.sum(axis=1))[:-1]
    columns = spent, counts, np.split(evals, edges), np.split(errors, edges)
    return {
        (problem, label): (Runs(*parts), np.dtype(kind))
        for (problem, label, kind), *parts in zip(study["cells"], *columns, strict=True)
    }
