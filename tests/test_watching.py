"""The progress bar, callbacks and Ctrl-C."""

import itertools
import signal
import sys
import threading

import jax
import numpy as np
import pytest
from long_runs import assert_same, cost, host_study, search

import rsjax as rs
from rsjax.engine import progress

pytestmark = [pytest.mark.xdist_group("long runs"), pytest.mark.usefixtures("unoptimized")]


def test_a_callback_sees_the_run_and_changes_nothing():
    seen = []
    assert_same(search(callback=seen.append), search())
    assert len(seen) > 3 and seen[0].status == rs.Status.RUNNING
    assert all(result.fun == cost(result.x) for result in seen)
    assert all(a.nfev < b.nfev and a.fun >= b.fun for a, b in itertools.pairwise(seen))


def test_a_bar_shows_the_best_value_the_rate_and_the_time_left(capsys):
    result = search(progress=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert all(part in last for part in ("100%", f"best {result.fun:.6g}", "evals/s", "<00:00"))


def test_an_unasked_bar_needs_a_terminal_and_a_long_run(capsys, monkeypatch):
    def shown(terminal, moment):
        monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
        monkeypatch.setattr(progress, "MOMENT", moment)
        search()
        return bool(capsys.readouterr().err)

    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    assert [shown(True, 0), shown(False, 0), shown(True, 1e6)] == [True, False, False]


def test_ctrl_c_keeps_the_result_and_the_state(tmp_path):
    path, timer = tmp_path / "run.npz", threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            search(
                max_evals=10**9, checkpoint=path, callback=lambda r: r.nfev == 40 and timer.start()
            )
    finally:
        signal.signal(signal.SIGINT, usual)
    partial, saved = caught.value.partial_result, rs.read_checkpoint(path)
    assert partial.status == rs.Status.INTERRUPTED and partial.fun == cost(partial.x)
    assert saved.nfev == partial.nfev > 0
    resumed = search(max_evals=10**9, checkpoint=path, callback=lambda _: True)
    np.testing.assert_array_equal(resumed.chains.x, search(max_evals=resumed.nfev // 5).chains.x)


def test_ctrl_c_stops_a_whole_study():
    def interrupt(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        host_study(interrupt)
    assert set(caught.value.partial_study.to_frame()["problem"]) == {"near"}


@pytest.mark.parametrize("name", ["progress", "callback", "checkpoint", "devices"])
def test_options_that_need_the_host_are_refused_under_jit(name):
    with pytest.raises(ValueError, match=f"{name} needs the host"):
        jax.jit(lambda: search(**{name: True}))()
