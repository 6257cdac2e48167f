"""Every loop lowers for GPUs and TPUs; where there is a GPU, it agrees with the CPU."""

import importlib
import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import sphere
from long_runs import assert_same, search

import rsjax as rs
from rsjax.engine import drivers, step


def lowered_loop(monkeypatch, *problem, method):
    monkeypatch.setattr(importlib.import_module("rsjax.api.minimize"), "solve", lambda job, _: job)
    job = rs.minimize(*problem, method=method, chains=2, max_evals=2000, dtype=jnp.float32)
    run = jax.eval_shape(step.begin, job.plan, job.words)

    def loop(*leaves):
        return jax.tree.leaves(drivers.advance(*tree.unflatten(leaves)))

    leaves, tree = jax.tree.flatten((job.plan, job.programs, run, np.uint32(1)))
    return jax.export.export(jax.jit(loop), platforms=["cuda", "tpu"])(*leaves).mlir_module()


def problem_for(method):
    if method.needs_clauses:
        return (rs.problems.MaxSAT([[1, -2], [2, 3], [-1, -3]]),)
    if "real" in method.kinds:
        return sphere, rs.Real(-1, 1, shape=3)
    if "permutation" in method.kinds:
        return (rs.problems.TSP(coordinates=np.random.default_rng(0).random((9, 2))),)
    return sphere, rs.Binary(5) if "binary" in method.kinds else rs.Integer(0, 9, shape=3)


@pytest.mark.parametrize("name", rs.METHODS)
def test_the_loop_lowers_for_accelerators_and_never_calls_the_host(name, monkeypatch):
    text = lowered_loop(monkeypatch, *problem_for(rs.METHODS[name]()), method=name)
    assert "stablehlo.while" in text
    assert not re.search(r"callback|lapack|stablehlo\.(send|recv|infeed|outfeed)", text)
    # By default, a GPU rounds the factors of a matrix product to 11 bits.
    for product in re.findall(r"stablehlo\.dot_general.*xf32>", text):
        assert "HIGHEST" in product


def test_a_host_callback_would_be_noticed(monkeypatch):
    def calling(x):
        return jax.pure_callback(np.sum, x[0], x, vmap_method="sequential")

    with pytest.raises((NotImplementedError, ValueError), match="callback"):
        lowered_loop(monkeypatch, calling, [(0, 1)], method="PureRandomSearch")


@pytest.fixture
def gpu():
    if jax.default_backend() != "gpu":
        pytest.skip("no GPU")
    return jax.devices()[0]


@pytest.mark.gpu
def test_a_gpu_repeats_the_cpu_s_integer_search(gpu):
    method = rs.PureRandomSearch()
    on_cpu = search(method=method, chains=101, devices=jax.devices("cpu")[0])
    assert_same(search(method=method, chains=101, devices=gpu), on_cpu)
    assert_same(search(method=method, chains=101), on_cpu)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["DE", "PSO", "CMAES", "Auto"])
def test_a_gpu_finds_the_cpu_s_minimum(gpu, name):
    for device in (gpu, jax.devices("cpu")[0]):
        result = rs.minimize(
            lambda x: jnp.sum(10 ** jnp.arange(4.0) * (x - 1) ** 2), [(-5, 5)] * 4, name,
            chains=16, max_evals=20_000, seed=0, devices=device,
        )  # fmt: skip
        np.testing.assert_allclose(np.median(result.chains.x, axis=0), 1, atol=1e-3)


@pytest.mark.gpu
def test_integer_costs_are_exact_despite_tf32(gpu):
    flows, distances = np.random.default_rng(0).integers(2049, 4000, (2, 7, 7))
    result = rs.minimize(rs.problems.QAP(flows, distances), max_evals=50_000, seed=0, devices=gpu)
    costs = [(flows * distances[np.ix_(p, p)]).sum() for p in itertools.permutations(range(7))]
    assert result.fun == min(costs) == (flows * distances[np.ix_(result.x, result.x)]).sum()
