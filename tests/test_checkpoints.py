"""A run that is stopped, killed or extended goes on exactly; a wrong file is refused."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import long_runs
import numpy as np
import pandas as pd
import pytest
from long_runs import assert_same, cost, finish, host_study, search, start, stop_at

import rsjax as rs
from rsjax.engine import memory
from rsjax.storage import Format

pytestmark = [pytest.mark.xdist_group("long runs"), pytest.mark.usefixtures("unoptimized")]
STORED = Path(__file__).parent / "data" / "checkpoint-format-1.npz"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


def assert_refused(path, reason, run=search, **options):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=reason):
        run(checkpoint=path, **options)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def rewrite(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(str(arrays.pop("header")))
    change(header, arrays)
    np.savez(path, header=json.dumps(header), **arrays)


def counting(calls, fail_at=None):
    def fun(x):
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        calls.append(x)
        return cost(x)

    return fun


def test_a_run_in_pieces_equals_one_run(path):
    for nfev in (200, 900):
        piece = search(checkpoint=path, callback=stop_at(nfev))
        assert nfev <= piece.nfev < 5 * 403 and piece.status == rs.Status.INTERRUPTED
        saved = rs.read_checkpoint(path)
        assert (saved.nfev, saved.fun) == (piece.nfev, cost(saved.x))
    seen = []
    assert_same(search(checkpoint=path, callback=lambda r: seen.append(r.nfev)), search())
    assert seen[0] > piece.nfev
    before = path.read_bytes()
    assert_same(search(checkpoint=path, callback=pytest.fail), search())
    assert path.read_bytes() == before


def test_a_kill_in_mid_write_loses_only_that_save(path):
    finish(start(long_runs.killed_while_writing, path), code=-signal.SIGKILL)
    assert len(list(path.parent.iterdir())) == 2
    saved = rs.read_checkpoint(path)
    assert 0 < saved.nfev < 5 * 403 and saved.status == rs.Status.RUNNING
    assert_same(search(checkpoint=path, seed=None), search(seed=saved.seed))
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_study_repeats_no_evaluation(path):
    finish(start(long_runs.killed_in_a_study, path), code=-signal.SIGKILL)
    assert set(rs.read_checkpoint(path).to_frame()["problem"]) == {"near"}
    calls = []
    resumed = host_study(counting(calls), checkpoint=path)
    assert len(calls) <= 120 - 37 + 2  # The saved best point is evaluated again, as a check.
    expected = host_study(cost).to_frame(history=True)
    pd.testing.assert_frame_equal(resumed.to_frame(history=True), expected)
    pd.testing.assert_frame_equal(rs.read_checkpoint(path).to_frame(history=True), expected)
    assert_refused(path, "another objective", host_study, fun=lambda x: cost(x, 8))
    assert_refused(path, "dtype float64", host_study, fun=cost, dtype=np.float32)
    assert_refused(path, "written by rs.compare")


def test_a_finished_run_takes_more_budget(path):
    search(checkpoint=path)
    assert_same(search(checkpoint=path, max_evals=800), search(max_evals=800))
    assert_refused(path, "spent more", max_evals=500)


def test_a_host_run_pays_for_no_point_twice(path):
    calls = []
    with pytest.raises(KeyboardInterrupt):
        search(rs.host(counting(calls, fail_at=61)), max_evals=30, checkpoint=path)
    search(rs.host(counting(calls)), max_evals=30, checkpoint=path)
    with ThreadPoolExecutor(2) as pool:
        result = search(rs.host(counting(calls), executor=pool), max_evals=50, checkpoint=path)
    assert len(calls) == 5 * 50 + 2  # Each resumption checks the saved best point.
    assert_same(result, search(rs.host(cost), max_evals=50))
    assert_refused(path, "now gives", fun=rs.host(lambda x: cost(x) + 1e-2), max_evals=50)


def test_blocks_resume_in_their_stored_layout(path, monkeypatch):
    with monkeypatch.context() as small:
        small.setattr(memory, "CPU_TILE_BYTES", 10_000)
        piece = search(checkpoint=path, callback=stop_at(900))
    assert {0, 403} < set(piece.chains.nfev)
    assert_same(search(checkpoint=path), search())


def test_a_noisy_run_resumes(path):
    noisy = rs.noisy(lambda x, key: cost(x) + jax.random.randint(key, (), -50, 50))
    search(noisy, checkpoint=path, callback=stop_at(500))
    expected = search(noisy)
    for _ in range(2):
        assert_same(search(noisy, checkpoint=path), expected)


CENTRES = np.arange(6, dtype=np.int32)
OTHERS = {
    "objective": ("another objective", {"fun": lambda x, c: cost(x, c) + 1}),
    "args": ("other data", {"args": CENTRES + 1}),
    "space": ("another space", {"space": rs.Integer(-500, 501, shape=6)}),
    "method": ("another method", {"method": rs.PSO(8)}),
    "setting": ("other settings", {"method": rs.DE(8, crossover=0.123)}),
    "seed": ("seed 1", {"seed": 2}),
    "chains": ("chains 5", {"chains": 6}),
    "constraint": ("constraints", {"constraints": lambda x, c: x[0]}),
    "guess": ("x0", {"x0": CENTRES}),
}


@pytest.mark.parametrize("other", OTHERS)
def test_another_run_s_file_is_refused(path, other):
    search(args=CENTRES, checkpoint=path)
    reason, changes = OTHERS[other]
    assert_refused(path, reason, **{"args": CENTRES} | changes)


def test_a_changed_captured_array_is_noticed(path):
    centres = CENTRES.copy()
    search(lambda x: cost(x, centres), checkpoint=path)
    centres[3] += 1
    assert_refused(path, "capture", fun=lambda x: cost(x, centres))


def test_a_damaged_file_is_refused(path):
    expected = search(checkpoint=path)
    whole = path.read_bytes()
    for content in (b"", b"notes\n", whole[: len(whole) // 2], whole[:-9]):
        path.write_bytes(content)
        assert_refused(path, "damaged")
    refusals = 0
    for bit in np.random.default_rng(0).integers(8 * len(whole), size=60):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:  # An archive has bytes that mean nothing, such as dates.
            assert_same(search(checkpoint=path), expected)
        except ValueError as error:
            refusals += 1
            assert "damaged" in str(error) and path.read_bytes() == flipped
    assert refusals > 40


def test_newer_and_foreign_files_are_refused(path):
    search(checkpoint=path)
    rewrite(path, lambda header, _: header.update(format=2))
    assert_refused(path, "format 2.*Upgrade")
    shutil.copy(STORED.with_name("study-format-1.npz"), path)
    assert_refused(path, "holds an rsjax study")
    np.savez(path, header=np.array([{"would need": "pickle"}]))
    assert_refused(path, "not an rsjax checkpoint")


def test_a_path_that_cannot_be_written_fails_before_the_search(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        search(rs.host(pytest.fail), checkpoint=tmp_path / "missing" / "run.npz")


def test_format_1_is_read_and_resumed(path):
    # The file is of search(rs.host(cost), **options, callback=stop_at(100)).
    options = {"max_evals": 40, "history": False}
    saved = rs.read_checkpoint(STORED)
    assert (saved.nfev, saved.seed, saved.fun) == (160, 1, cost(saved.x))
    np.testing.assert_array_equal(saved.chains.fun, list(map(cost, saved.chains.x)))
    calls = []
    result = search(rs.host(counting(calls)), **options, checkpoint=shutil.copy(STORED, path))
    assert len(calls) == 200 - 160 + 1
    assert_same(result, search(rs.host(cost), **options))


def test_a_simulator_may_change_folders(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    (scratch := path.with_name("scratch")).mkdir()
    result = search(rs.host(lambda x: os.chdir(scratch) or cost(x)), checkpoint=path.name)
    assert rs.read_checkpoint(path).fun == result.fun


def test_more_budget_and_little_time_give_nothing_up(path):
    first = search(checkpoint=path)
    more = search(checkpoint=path, max_evals=800, max_time=1e-6)
    assert np.all(more.chains.nfev >= 403) and np.all(more.chains.fun <= first.chains.fun)
    assert_same(search(checkpoint=path, max_evals=800), search(max_evals=800))


def test_an_edit_behind_pure_callback_is_noticed(path):
    def wrapped(centre):
        def outside(x):
            return cost(x, centre).astype(np.int32)

        return lambda x: jax.pure_callback(outside, np.int32(0), x, vmap_method="sequential")

    options = {"chains": 1, "max_evals": 16}
    first = search(wrapped(7), checkpoint=path, **options)
    assert_same(search(wrapped(7), checkpoint=path, **options), first)
    assert_refused(path, "now gives", fun=wrapped(90), **options)


CELL = """
HEAT = {heat}
class Mine(rs.SimulatedAnnealing):
    def prepare(self, task):
        return super().prepare(task._replace(horizon={horizon}))
method = Mine(schedule=lambda k: HEAT / ({start} + k))
"""


def small_study(method="PureRandomSearch", **options):
    problem = cost, long_runs.SPACE
    return rs.compare(problem, method, chains=1, max_evals=20, seed=0, **options)


def test_a_study_notices_edits_to_the_user_s_method(path):
    def run(heat=1.0, horizon=20, start=1, **options):
        scope = {"rs": rs, "__name__": "__main__"}
        exec(CELL.format(heat=heat, horizon=horizon, start=start), scope)
        return small_study(scope["method"], **options).to_frame()

    pd.testing.assert_frame_equal(run(checkpoint=path), run(checkpoint=path))
    for edit in ({"heat": 2.0}, {"horizon": 10}, {"start": 2}):
        assert_refused(path, "other settings", run, **edit)


def test_a_full_disk_loses_no_finished_study(path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(rs.engine.checkpoint.Checkpoint, "due", lambda _: False)
    monkeypatch.setattr(Format, "write", full)
    with pytest.raises(OSError, match="No space") as caught:
        small_study(checkpoint=path)
    pd.testing.assert_frame_equal(caught.value.partial_study.to_frame(), small_study().to_frame())
