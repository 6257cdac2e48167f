"""Saving the states of a run's tiles, and taking them up again.

A tile has up to three. "search" is the latest, and "recheckN" that of a noisy run's last N
evaluations. Near its end, a budget cuts batches short and leaves stopped chains idling, which
spoils the state for any other budget. So "anchor" keeps the last one that it had not touched.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from rsjax.engine.checkpoint import Checkpoint, Contents, result_contents
from rsjax.engine.counts import BASE, Count
from rsjax.engine.devices import Site
from rsjax.engine.identity import Question, Witness, digest, method_digest, versions
from rsjax.engine.job import Job
from rsjax.engine.journal import Journal
from rsjax.engine.ledger import Status
from rsjax.engine.result import Result
from rsjax.engine.step import Run
from rsjax.engine.tiles import Tiling
from rsjax.protocols import GRADIENT_COST

STATE_VERSION = 1  # Raise it when a state keeps its names and shapes but changes its meaning.
SEARCH, ANCHOR, RECHECK = "search", "anchor", "recheck"

State = Mapping[str, Any]  # arrays by their path in a `Run`; empty for the start


class Keeper:
    """A run's side of a checkpoint. Making one checks that what is saved belongs to the job."""

    def __init__(self, checkpoint: Checkpoint, job: Job) -> None:
        self._file, self._job = checkpoint, job
        self._question = Question(job.objective, job.layout, job.programs)
        self._asked = self._question.facts  # Now, as a host objective may write to its args.
        self._tiles: dict[int, dict[str, State]] = {}
        self._live: tuple[Sequence[int], str, Run, bool] | None = None
        self._journal: tuple[int, str, Journal] | None = None
        self._sample: dict[str, Any] | None = None
        self._reached: dict[int, int] = {}  # the saved step of tiles that went back to an anchor
        self.has_news = False
        self.tile: tuple[int, int] | None = None
        self.n_constraints, self.step_sum = job.plan.n_constraints, 0
        if saved := checkpoint.run():
            with checkpoint.reading():
                self._check(saved.facts)
                self._adopt(*saved)

    def place(self, tiling: Tiling, site: Site) -> None:
        self._tiling, self._site = tiling, site
        self._file.require_shared(site, self.step_sum % BASE)

    def holds(self, indices: Sequence[int]) -> bool:
        return any(self._tiles.get(index, {}).get(SEARCH) for index in indices)

    def is_behind(self, indices: Sequence[int], run: Run) -> bool:
        """Whether a tile that went back to its anchor has yet to get as far as it was."""
        if not self._reached.keys() & indices:
            return False
        tiles = zip(indices, self._site.collect((run.step, run.chains.ledger.status)), strict=True)
        return any(
            step < self._reached.get(index, 0) and np.any(status == Status.RUNNING)
            for index, (step, status) in tiles
        )

    def restore(self, indices: Sequence[int], stage: str, start: Run) -> Run:
        """The saved states of some tiles; for those without, their share of `start`."""
        saved = [self._tiles.get(index, {}).get(stage) for index in indices]
        if not any(saved):
            return start
        pairs = zip(saved, self._site.collect(jax.tree.map(_plain, start)), strict=True)
        runs = [self._rebuilt(state, run) if state else run for state, run in pairs]
        return jax.tree.map(_typed_as, self._site.deal(runs), start)

    def journal(self, index: int, stage: str, pulse: Callable[[], None]) -> Journal:
        self.shelve()

        def entered() -> None:
            self.has_news = True
            pulse()

        journal = Journal(entered, self._tiles.get(index, {}).get(f"{stage}_journal", {}))
        self._journal = index, f"{stage}_journal", journal
        return journal

    def note(self, indices: Sequence[int], stage: str, run: Run) -> None:
        """Take the state at the end of a slice."""
        untouched = stage != SEARCH or not any(
            _near_end(self._job, self._budget, _number(nfev), extra)
            for nfev, extra in self._site.collect(
                (run.chains.ledger.nfev, run.chains.proposal.extra)
            )
        )
        if not untouched and self._live is not None and self._live[3]:
            self.shelve()
        self._live, self.has_news = (indices, stage, run, untouched), True
        if untouched and self._journal is not None:
            self._note_sample()
            self._journal[2].forget_before(int(run.step))

    def forget_recheck(self, indices: Sequence[int]) -> None:
        for index in self._tiles.keys() & indices:
            tile = self._tiles[index]
            self._tiles[index] = {k: v for k, v in tile.items() if not k.startswith(RECHECK)}

    def shelve(self) -> None:
        """Copy the state last noted from the devices."""
        if self._live is not None:
            indices, stage, run, untouched = self._live
            states = self._site.collect(_named(jax.tree.map(_plain, run)))
            for index, state in zip(indices, states, strict=False):
                if index >= self._tiling.total:
                    break
                tile = dict(self._tiles.get(index, {}))
                if stage == SEARCH and untouched:
                    tile.pop(ANCHOR, None)
                elif stage == SEARCH:
                    tile.setdefault(ANCHOR, tile.get(SEARCH, {}))
                self._tiles[index] = tile | {stage: state}
            self._live = None
        if self._journal is not None:
            index, name, journal = self._journal
            self._tiles[index] = self._tiles.get(index, {}) | {name: journal.arrays()}
            self._note_sample()

    def put_away(self, indices: Sequence[int]) -> None:
        """Free the memory of tiles that this call is done with."""
        self.shelve()
        self._journal = None
        for index in self._tiles.keys() & indices:
            self._tiles[index] = jax.tree.map(self._file.shelf.keep, self._tiles[index])

    def save(self, result: Callable[[], Result]) -> None:
        with self._file.saving():
            self.shelve()
            found = result()
            stable = result_contents(found, int(self._words[0]) << 32 | int(self._words[1]))
            facts = stable.facts | self._identity | {
                "state_version": STATE_VERSION,
                "question": self._asked,
                "witnesses": self._witnesses(found),
                "sizing": self._job.sizing._asdict(),
                "budget": [self._budget, self._job.spare],
                "tile": self._tiling.tile,
                "n_constraints": max(found.violation.shape[-1], self.n_constraints),
                "states": {index: list(tile) for index, tile in self._tiles.items()},
            }  # fmt: skip
            arrays = stable.arrays | {
                f"state/{index}/{stage}/{name}": array
                for index, tile in self._tiles.items()
                for stage, state in tile.items()
                for name, array in state.items()
            }
            if self._site.leads:
                self._file.save_run(Contents(facts, arrays))

    def finish(self, result: Result) -> None:
        self._note_sample()
        self._file.witnesses = self._witnesses(result)
        if self._file.keeps_finished and self.has_news:
            self.save(lambda: result)
            self._site.poll(False)  # No host goes on before the file is there.

    @functools.cached_property
    def _words(self) -> np.ndarray:
        return np.asarray(self._job.words)

    @functools.cached_property
    def _budget(self) -> int:
        return int(_number(self._job.plan.budget))

    @functools.cached_property
    def _identity(self) -> dict[str, Any]:
        plan = self._job.plan
        return {
            "call": {
                "seed": self._words.tolist(),
                "chains": plan.chains,
                "dtype": plan.domain.dtype.name,
                "direction": "maximize" if plan.maximize else "minimize",
                "method": method_digest(plan.method),
                "x0": digest(plan.guesses),
                "target": digest(plan.target),
                "patience": digest(plan.patience),
                "history": digest(plan.history),
                "structure": digest(plan.structure),
            }
        }

    def _check(self, facts: Mapping[str, Any]) -> None:
        stored, own = facts["call"], self._identity["call"]
        if facts["state_version"] != STATE_VERSION:
            raise self._other_layout()
        for name in ("seed", "chains", "dtype", "direction"):
            if stored[name] != own[name]:
                was = facts["seed"] if name == "seed" else stored[name]
                raise self._file.refusal(f"it was run with {name} {was}")
        if other := self._question.difference(facts["question"], facts["witnesses"]):
            raise self._file.refusal(f"it was written for {other}")
        if stored["method"] != own["method"]:
            written = facts["question"]["versions"]["rsjax"]
            release = "" if written == versions()["rsjax"] else f", under rsjax {written}"
            raise self._file.refusal(
                f"it was written for another method or other settings ({facts['method']}{release})"
            )
        for name in own:
            if stored[name] != own[name]:
                raise self._file.refusal(f"it was run with another {name}")

    def _adopt(self, facts: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        self.tile, self.n_constraints = tuple(facts["tile"]), facts["n_constraints"]
        self._sample = facts["witnesses"]["sample"]
        tiles: dict[int, dict[str, Any]] = {
            int(index): {stage: {} for stage in stages} for index, stages in facts["states"].items()
        }
        for key, array in arrays.items():
            if key.startswith("state/"):
                _, index, stage, name = key.split("/", 3)
                tiles[int(index)][stage][name] = array
                self.step_sum += int(np.asarray(array)) if name == ".step" else 0
        self._tiles = tiles
        if facts["budget"] == [self._budget, self._job.spare]:
            return
        self.forget_recheck(list(tiles))
        for number, tile in self._tiles.items():
            if ANCHOR in tile:
                self._reached[number] = int(np.asarray(tile[SEARCH][".step"]))
            state = tile[SEARCH] = tile.pop(ANCHOR, tile.get(SEARCH, {}))
            limbs = (state.get(f".chains.ledger.nfev.{limb}", 0) for limb in Count._fields)
            spent, extra = _number(Count(*limbs)), state.get(".chains.proposal.extra")
            if state and _near_end(self._job, self._budget, spent, extra):
                raise self._file.refusal("its chains have spent more than this max_evals allows")
        if self._budget < min(facts["budget"][0], np.max(arrays["result/chains/nfev"])):
            raise self._file.refusal("its chains have spent more than this max_evals allows")

    def _rebuilt(self, state: State, like: Run) -> Run:
        # Counts gain or lose their high part when the budget passes 2**30.
        wanted, optional = _named(like), ("nfev.high", "n_invalid.high")
        if any(not name.endswith(optional) for name in wanted.keys() ^ state.keys()):
            raise self._other_layout()
        arrays = [np.asarray(state.get(name, blank)) for name, blank in wanted.items()]
        for array, blank in zip(arrays, wanted.values(), strict=True):
            if (array.shape, array.dtype) != (blank.shape, blank.dtype):
                raise self._other_layout()
        return jax.tree.unflatten(jax.tree.structure(like), arrays)

    def _other_layout(self) -> ValueError:
        return self._file.refusal("this release keeps the method's state in another layout")

    def _note_sample(self) -> None:
        if (
            self._sample is None
            and self._journal is not None
            and (found := self._journal[2].sample())
        ):
            lane, *evaluation = found
            row = int(self._tiling.corner(self._journal[0])[0]) + lane // self._tiling.tile[1]
            self._sample = Witness(row, *evaluation).as_facts()  # type: ignore[arg-type]

    def _witnesses(self, result: Result) -> dict[str, Any]:
        best = Witness.best_of(result)
        usable = np.isfinite(best.value) and np.ravel(result.nfev)[0] > 0
        return {"best": best.as_facts() if usable else None, "sample": self._sample}


def _near_end(job: Job, budget: int, spent: np.ndarray, extra: Any) -> bool:
    """Whether the budget may have had a say in some chain's pending proposal."""
    owed = job.plan.method.batch_size + GRADIENT_COST + (0 if extra is None else np.asarray(extra))
    return bool(np.any(spent + owed >= budget))


def _number(count: Count) -> np.ndarray:
    high = 0 if count.high is None else np.asarray(count.high).astype(np.int64)
    return high * BASE + np.asarray(count.low).astype(np.int64)


def _named(run: Run) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(run)}


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _typed_as(leaf: Any, like: Any) -> Any:
    return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(like)) if _is_key(like) else leaf
