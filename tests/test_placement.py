"""Blocks, devices and hosts change no answer."""

import socket

import jax
import jax.numpy as jnp
import long_runs
import numpy as np
import pytest
from helpers import sphere
from hypothesis import given
from hypothesis import strategies as st
from long_runs import assert_same, finish, search, start

import rsjax as rs
from rsjax.engine import memory
from rsjax.engine.tiles import Tiling

pytestmark = [pytest.mark.xdist_group("long runs"), pytest.mark.usefixtures("unoptimized")]


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 200), st.integers(1, 9))
def test_tiles_cover_every_lane_once(rows, chains, most, devices):
    tiling = Tiling.within((rows, chains), most, devices)
    covered = np.zeros((rows, chains), int)
    for row, chain in map(tiling.corner, range(tiling.total)):
        covered[row : row + tiling.tile[0], chain : chain + tiling.tile[1]] += 1
    assert np.all(covered == 1) and np.prod(tiling.tile) <= most


def test_blocks_change_no_answer(monkeypatch):
    options = {"batch_args": np.arange(3, dtype=np.int32), "chains": 7, "patience": 20,
               "constraints": lambda x, centre: 20 + centre - x[0]}  # fmt: skip
    expected, seen = search(**options), []
    monkeypatch.setattr(memory, "CPU_TILE_BYTES", 40_000)
    assert_same(search(**options, callback=seen.append), expected)
    assert 0 < np.count_nonzero(seen[0].chains.nfev) < 10
    assert len(set(expected.chains.nfev.ravel())) > 5


def test_an_objective_s_own_memory_counts(monkeypatch):
    def hungry(x):
        return jnp.sort(jnp.arange(1000) * x[0] % 997)[500] + long_runs.cost(x)

    expected, seen = search(hungry, max_evals=24), []
    monkeypatch.setattr(memory, "CPU_TILE_BYTES", 40_000)  # less than one population needs
    assert_same(search(hungry, max_evals=24, callback=seen.append), expected)
    assert seen[0].chains.nfev.tolist() == [8, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("dim", "size", "chains", "needed"),
    [(10**4, 10**8, 1, "one chain needs [0-9,]{5}"), (10**4, 8, 10**9, "result needs [0-9,]{5}")],
)
def test_what_cannot_fit_is_refused_before_compiling(dim, size, chains, needed, count_compilations):
    space = rs.Real(0, 1, shape=dim)
    with count_compilations() as names, pytest.raises(MemoryError, match=f"{needed}.* GB"):
        rs.minimize(sphere, space, rs.DE(size), chains=chains, max_evals=10 * size)
    assert not names


@pytest.mark.parametrize("devices", [0, 10**6, "gpu", [], True])
def test_wrong_devices_are_refused(devices):
    with pytest.raises((TypeError, ValueError), match="devices must"):
        search(devices=devices)


def test_a_named_default_device_changes_nothing():
    assert_same(search(devices=jax.devices()[0]), search())


def test_several_devices(tmp_path):
    finish(start(long_runs.several_devices, tmp_path))
    np.testing.assert_array_equal(np.load(tmp_path / "fun.npy"), search().chains.fun)


def test_two_hosts_agree_stop_together_and_resume(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    finish(*(start(long_runs.one_of_two_hosts, tmp_path, port, rank) for rank in range(2)))
    expected = search(seed=rs.read_checkpoint(tmp_path / "run.npz").seed)
    for rank in range(2):
        with np.load(tmp_path / f"{rank}.npz") as found:
            np.testing.assert_array_equal(found["x"], expected.chains.x)
            np.testing.assert_array_equal(found["fun"], expected.chains.fun)
    # One device takes up what four wrote.
    assert_same(search(seed=None, checkpoint=tmp_path / "run.npz"), expected)
