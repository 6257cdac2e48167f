"""Objectives that are ordinary Python."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import rsjax as rs


def solve(fun, **options):
    defaults = {"chains": 3, "max_evals": 103, "seed": 0}
    return rs.minimize(fun, rs.Real(-5, 5, shape=2), rs.DE(10), **defaults | options)


def test_calls_are_counted_exactly_and_get_float64_copies():
    log = []

    def spoiling(x):
        assert type(x) is np.ndarray and x.dtype == np.float64
        log.append(x @ x)
        x[:] = 99
        return log[-1]

    result = solve(rs.host(spoiling))
    assert len(log) == result.nfev == 309 and result.fun == min(log) == result.x @ result.x


def test_a_stopped_chain_makes_no_calls_and_its_hit_is_exact():
    logs = [], [], []

    def logged(x, row):
        logs[row].append(x @ x)
        return logs[row][-1]

    result = solve(rs.host(logged), chains=1, batch_args=np.arange(3), target=1e-3, max_evals=9999)
    assert result.nfev.tolist() == list(map(len, logs)) and len(set(result.nfev)) > 1
    hits = [np.argmax(np.array(log) <= 1e-3) + 1 for log in logs]
    assert result.chains.evals_to_target[:, 0].tolist() == hits


@pytest.mark.parametrize("threads", [False, True])
def test_vectorized_and_parallel_calls_give_the_same_run(threads):
    def one(x, shift):
        return np.sum((x - shift) ** 2, axis=-1)

    def floor(x, _):
        return 0.5 - x

    def outcome(**how):
        constraint, fun = rs.host(floor, **how), rs.host(one, **how)
        return solve(fun, constraints=constraint, batch_args=np.array([0.0, 2])).chains

    with ThreadPoolExecutor(2) as pool:
        for vectorized in (False, True):
            chains = outcome(vectorized=vectorized, executor=pool if threads else None)
            np.testing.assert_array_equal(chains.x, outcome().x)


def test_an_executor_really_overlaps_calls():
    pair = threading.Barrier(2, timeout=30)
    with ThreadPoolExecutor(2) as pool:
        assert solve(rs.host(lambda x: 0.0 * pair.wait(), executor=pool), max_evals=20).nfev == 60


def test_a_process_pool():
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert (
            solve(rs.host(np.linalg.norm, executor=pool)).fun == solve(rs.host(np.linalg.norm)).fun
        )


@pytest.mark.parametrize("error", [ZeroDivisionError("diverged"), KeyboardInterrupt()])
@pytest.mark.parametrize("threads", [False, True])
def test_an_exception_arrives_with_everything_found_before_it(error, threads):
    calls, lock = [], threading.Lock()

    def failing(x):
        with lock:
            calls.append(x)
            if len(calls) == 45:
                raise error
            return -len(calls)

    with ThreadPoolExecutor(2) as pool, pytest.raises(type(error)) as caught:
        solve(rs.host(failing, executor=pool if threads else None))
    partial = caught.value.partial_result
    assert caught.value is error and partial.status == rs.Status.INTERRUPTED
    assert partial.nfev == len(calls) and partial.fun == -max(
        n for n in range(len(calls) + 1) if n != 45
    )
    np.testing.assert_array_equal(partial.x, calls[int(-partial.fun) - 1])


def test_a_failing_constraint_keeps_the_earlier_steps():
    calls = iter(range(70))
    with pytest.raises(ZeroDivisionError) as caught:
        solve(rs.host(sum), constraints=rs.host(lambda x: -1 / (69 - next(calls))))
    assert caught.value.partial_result.nfev == 60


def test_max_time_ends_a_step_early():
    result = solve(rs.host(lambda x: time.sleep(0.01) or 1.0), max_time=1e-6)
    assert result.nfev == 1 and result.fun == 1 and result.status == rs.Status.MAX_TIME


@pytest.mark.parametrize(
    ("fun", "words"),
    [
        (rs.host(lambda x: x), "one number"),
        (rs.host(lambda x: None), "real numbers"),
        (rs.host(lambda x: x.sum(), vectorized=True), "one row for each of its 30"),
    ],
)
def test_bad_results_are_named(fun, words):
    with pytest.raises((ValueError, TypeError), match=words):
        solve(fun)
