"""The checkpoint file, when it is written, and the part of it that every release can read."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rsjax.engine.devices import Site
from rsjax.engine.result import Chains, Result
from rsjax.storage import FilePath, Format, Shelf, abandoned_drafts

FILE = Format("checkpoint", 1)
LEAST_SECONDS = 2.0  # between saves
_WORK_PER_SAVE = 30  # times as long as the last save took

_FIELDS = ("fun", "feasible", "violation", "status", "nfev", "n_invalid")
_CHAIN_FIELDS = ("fun", "nfev", "status", "feasible", "evals_to_target")


class Contents(NamedTuple):
    facts: dict[str, Any]
    arrays: dict[str, Any]


class Checkpoint:
    """A path, and what it held when the call began."""

    keeps_finished = True  # whether a run's last state is saved, for more budget later

    def __init__(self, path: FilePath) -> None:
        # Absolute, as a simulator may change the working folder in mid-run.
        self.path = path = Path(path).absolute()
        self.shelf = Shelf(path)
        self.saved: Contents | None = None
        self.witnesses: dict[str, Any] = {}
        self._drafts = abandoned_drafts(path)
        try:
            with contextlib.suppress(FileNotFoundError):
                self.saved = Contents(*FILE.read(path, self.shelf.keep))
        except BaseException:
            self.close()
            raise
        self._next = time.monotonic() + LEAST_SECONDS

    def run(self) -> Contents | None:
        """The saved run, if there is one."""
        if self.saved is not None and "run" not in self.saved.facts:
            raise self.refusal("it was written by rs.compare")
        return self.saved and Contents(self.saved.facts["run"], self.saved.arrays)

    def due(self) -> bool:
        return time.monotonic() >= self._next

    def save_run(self, run: Contents) -> None:
        self.write(Contents({"run": run.facts}, run.arrays))

    def write(self, contents: Contents) -> None:
        FILE.write(self.path, *contents)
        while self._drafts:
            self._drafts.pop().unlink(missing_ok=True)

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """Time a save, and put off the next one in proportion."""
        started = time.monotonic()
        yield
        now = time.monotonic()
        self._next = now + max(LEAST_SECONDS, _WORK_PER_SAVE * (now - started))

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Report contents that have the wrong form as damage."""
        try:
            yield
        except (KeyError, IndexError) as error:
            raise FILE.damaged(self.path, f"it lacks {error}") from error

    @contextlib.contextmanager
    def despite(self, error: BaseException) -> Iterator[None]:
        """A last save, whose failure must not replace the error that carries the results."""
        try:
            yield
        except OSError as failure:
            error.add_note(f"rsjax: the checkpoint could not be saved ({failure}).")

    def require_shared(self, site: Site, progress: int) -> None:
        """Hosts that resumed from different places would mix up their results."""
        if not site.unanimous(np.int32(progress)):
            raise self.refusal("the hosts read different files; put it on a shared disk")

    def refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"Cannot resume from {self.path}: {reason}. The file is unchanged, and"
            " rs.read_checkpoint reads its results. To start afresh, name another file."
        )

    def close(self) -> None:
        self.shelf.close()


class SavedResult(NamedTuple):
    """The result so far in a checkpoint. Its fields are those of `Result`.

    A point is an array, or for a space of several variables a dict by their names in `to_frame`.
    A `Choice` shows its label. Chains that had not stopped have the status `RUNNING`.
    """

    x: Any
    fun: Any
    feasible: Any
    violation: Any
    status: Any
    nfev: Any
    n_invalid: Any
    chains: Chains
    seed: int
    method: str


def result_contents(result: Result, seed: int) -> Contents:
    arrays = {f"result/{name}": getattr(result, name) for name in _FIELDS}
    arrays |= {f"result/chains/{name}": getattr(result.chains, name) for name in _CHAIN_FIELDS}
    for prefix, raw in zip(("result/x", "result/chains/x"), result._raw, strict=True):
        shown = result._layout.shown(raw)
        for index, x in enumerate(map(np.asarray, shown.values())):
            plain = np.vectorize(str, otypes=[str])(x) if x.dtype.hasobject else x
            arrays[f"{prefix}/{index}"] = plain
    return Contents({"variables": list(shown), "seed": seed, "method": result.method.name}, arrays)


def saved_result(facts: Mapping[str, Any], arrays: Mapping[str, Any]) -> SavedResult:
    def point(prefix: str) -> Any:
        names = facts["variables"]
        variables = {name: arrays[f"{prefix}/{index}"][()] for index, name in enumerate(names)}
        return variables["x"] if names == ["x"] else variables

    chains = {name: arrays[f"result/chains/{name}"] for name in _CHAIN_FIELDS}
    return SavedResult(
        x=point("result/x"),
        chains=Chains(x=point("result/chains/x"), **chains),
        seed=facts["seed"],
        method=facts["method"],
        **{name: arrays[f"result/{name}"][()] for name in _FIELDS},
    )
