"""The problems of the tests of long runs, and the programs that those tests start.

Costs are integers, so that results must be identical however the work is cut up.
"""

import os
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import rsjax as rs
from rsjax.engine import checkpoint

SPACE = rs.Integer(-500, 500, shape=6)


def cost(x, centre=7):
    return ((x - centre) ** 2 * np.arange(1, 7, dtype=np.int32) + 90 * (x % 5)).sum()


def search(fun=cost, space=SPACE, method=None, **options):
    usual = {"chains": 5, "max_evals": 403, "seed": 1, "history": True}
    return rs.minimize(fun, space, method or rs.DE(8), **usual | options)


def assert_same(result, expected):
    for name in ("x", "fun", "nfev", "status", "violation", "chains", "history"):
        found = getattr(result, name), getattr(expected, name)
        jax.tree.map(np.testing.assert_array_equal, *found)


def stop_at(nfev):
    return lambda result: np.sum(result.nfev) >= nfev


def start(program, *arguments):
    command = [sys.executable, __file__, program.__name__, *map(str, arguments)]
    settings = {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    direct = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=direct | settings, **output)


def finish(*processes, code=0):
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [code] * len(processes), outputs
    return outputs


def save_always(put=setattr):
    put(checkpoint.Checkpoint, "due", lambda _: True)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def killed_while_writing(path):
    """Dies with the fourth save half written."""
    save_always()
    sizes, fsync = [], os.fsync

    def sync_or_die(file):
        sizes.append(os.fstat(file).st_size)
        if len(sizes) == 4:
            os.ftruncate(file, sizes[-1] // 2)
            die()
        fsync(file)

    os.fsync = sync_or_die
    search(checkpoint=path, seed=None, callback=lambda _: False)


def host_study(fun, **options):
    problems = {"near": (cost, SPACE), "far": (rs.host(fun), SPACE)}
    return rs.compare(problems, rs.DE(8), chains=2, max_evals=60, seed=3, **options)


def killed_in_a_study(path):
    """Dies in the middle of a generation of the second problem."""
    save_always()
    calls = iter(range(37))
    host_study(lambda x: die() if next(calls, None) is None else cost(x), checkpoint=path)


def several_devices(folder):
    jax.config.update("jax_num_cpu_devices", 8)
    rows = {"batch_args": np.arange(7, 14, dtype=np.int32), "chains": 143}  # 1,001 in all
    expected, path = search(**rows), f"{folder}/run.npz"
    np.save(f"{folder}/fun.npy", expected.chains.fun[0, :5])
    stopped = search(**rows, devices=8, checkpoint=path, callback=stop_at(50_000))
    assert np.all(stopped.chains.status == rs.Status.INTERRUPTED)
    assert stopped.chains.fun.shape == (7, 143)
    assert_same(search(**rows, devices=8, checkpoint=path), expected)
    assert_same(search(**rows, devices=jax.devices()[5:7], checkpoint=path), expected)

    seen = []

    def watched(x):
        jax.debug.callback(lambda point: seen.append(point), x)
        return cost(x)

    alone = search(watched, chains=1, max_evals=16, devices=4)
    jax.effects_barrier()
    assert len(seen) == 16, "Each of four devices takes a quarter of a population."
    np.testing.assert_array_equal(alone.fun, min(map(cost, seen)))
    np.testing.assert_array_equal(alone.history.fun[0], expected.history.fun[0, 0, :2])


def one_of_two_hosts(folder, port, rank):
    jax.config.update("jax_num_cpu_devices", 2)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        2,
        int(rank),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    assert (jax.device_count(), jax.local_device_count()) == (4, 2)
    options = {"seed": None, "devices": jax.devices(), "checkpoint": f"{folder}/run.npz"}

    def interrupt_one(result):
        if rank == "1" and result.nfev > 300:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(ValueError, match="same seed"):
        search(seed=int(rank), devices=jax.devices())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as caught:
        search(**options, callback=interrupt_one)
    partial = caught.value.partial_result
    assert 300 < partial.nfev < 5 * 403
    result = search(**options)
    assert result.seed == partial.seed
    np.savez(f"{folder}/{rank}.npz", seed=result.seed, x=result.chains.x, fun=result.chains.fun)
    with pytest.raises(ValueError, match="shared disk"):
        search(
            **options | {"seed": result.seed, "checkpoint": f"{folder}/run.npz{'x' * int(rank)}"}
        )


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
