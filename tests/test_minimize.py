"""The engine through `minimize`: arguments, stopping, streams, transformations and results."""

import time
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import rosenbrock, sphere
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import Bounds, least_squares

import rsjax as rs
from rsjax.engine import compiling, drivers
from rsjax.engine.counts import BASE, Count

BOX = rs.Real(-5, 5, shape=2)


def run(fun=sphere, space=BOX, method=None, **options):
    defaults = {"chains": 4, "max_evals": 1000, "seed": 0}
    return rs.minimize(fun, space, method or rs.DE(10), **defaults | options)


def test_one_line_solves_rosenbrock():
    result = rs.minimize(rosenbrock, [(-5, 5)] * 10, seed=0)
    np.testing.assert_allclose(result.x, 1, atol=1e-3)
    assert isinstance(result.x, np.ndarray) and result.success and result.nfev <= 100_000


@pytest.mark.parametrize("method", ["Auto", "DE"])
def test_all_200_resampled_fits_are_right(method):
    def model(p, xp):
        return p[0] * xp.exp(-p[1] * t) + p[2] * xp.exp(-p[3] * t)

    t, truth = np.geomspace(1e-3, 100, 60), [1000, 20, 5, 0.05]
    data = model(truth, np) + np.random.default_rng(1).normal(0, 0.5, (200, 60))
    best = [2 * least_squares(lambda p, y=y: model(p, np) - y, truth).cost for y in data]
    space = rs.Real([1e-2, 1e-4] * 2, [1e5, 1e3] * 2, log=True)
    fits = rs.minimize(
        lambda p, y: sphere(model(p, jnp) - y), space, method, batch_args=data, seed=0
    )
    np.testing.assert_allclose(fits.fun, best, rtol=1e-3)


def test_maximize_reports_raw_values():
    result = rs.maximize(
        lambda x: -100 - (x - 1) ** 2, rs.Real(-5, 5), "de", target=-100.001, seed=0
    )
    assert -100.001 <= result.fun <= -100 and result.x == pytest.approx(1, abs=0.04)
    assert result.success and result.status == rs.Status.TARGET


@pytest.mark.parametrize(
    "space",
    [[(-5, 5), (2, 3)], ((-5, 5), (2, 3)), np.array([[-5, 5], [2, 3]]), Bounds([-5, 2], [5, 3])],
)
def test_ways_to_write_a_box(space):
    np.testing.assert_allclose(run(space=space).x, [0, 2], atol=1e-3)


def test_nested_spaces_keep_their_structure_and_order():
    space = {"z": (0, 4), "a": (rs.Real(1e-6, 1e3, log=True), {"m": rs.Real(-1, 1, shape=(2, 2))})}

    def misfit(point):
        z, (rate, inner) = point.values()
        return (z - 3) ** 2 + jnp.log(rate / 1e-4) ** 2 + sphere(inner["m"] - 0.5)

    result = run(misfit, space, rs.DE(), max_evals=10_000, x0={"a": (1, {"m": np.eye(2)}), "z": 1})
    assert list(result.x) == ["z", "a"] and misfit(result.x) == pytest.approx(0, abs=1e-6)
    assert result.chains.x["a"][1]["m"].shape == (4, 2, 2)
    assert list(result.to_frame())[:3] == ["z", "a.0", "a.1.m[0,0]"]


def test_float32_points_respect_float64_bounds():
    result = run(lambda x: x[0] - x[1], [(0.7, 1), (0, 0.3)])
    assert 0.7 <= float(result.x[0]) < 0.7001 and 0.2999 < float(result.x[1]) <= 0.3


def test_batch_rows_are_separate_problems():
    centres = np.linspace(-3, 3, 6).reshape(3, 2)
    result = run(lambda x, k, row: k * sphere(x - row["c"]) + row["y"], args=2.0,
                 batch_args=({"c": centres, "y": [1, 2, 3]},), history=True)  # fmt: skip
    np.testing.assert_allclose(result.x, centres, atol=1e-2)
    np.testing.assert_allclose(result.fun, [1, 2, 3])
    assert result.nfev.tolist() == [4000] * 3 and result.history.fun.shape[:2] == (3, 4)
    assert len(result.to_frame()) == 3 and len(result.to_frame("chain")) == 12


def test_args_may_be_sizes_flags_and_text():
    def fun(x, count, name, shift):
        return sum((x[i] - shift) ** 2 for i in range(count)) if name == "on" else 0.0

    np.testing.assert_allclose(run(fun, args=(2, "on", np.float64(3))).x, 3, atol=1e-3)


def test_guesses_are_evaluated_and_the_rest_stay_diverse():
    x, _ = (search := rs.Search(BOX, rs.DE(10), x0=[[1, 2], [3, 4]])).ask(search.init(0))
    np.testing.assert_array_equal(x[:2], [[1, 2], [3, 4]])
    assert len(np.unique(x[:, 0])) == 10 and np.ptp(x[2:]) > 5
    assert run(lambda x: jnp.any(x != 1.5), x0=[1.5, 1.5]).fun == 0


def test_each_chain_stops_at_the_target_and_the_loop_ends():
    result = run(target=1e-3, max_evals=10**12)
    chains = result.chains
    assert np.all(chains.status == rs.Status.TARGET) and np.all(chains.fun <= 1e-3)
    assert np.all(
        (chains.nfev - 10 < chains.evals_to_target) & (chains.evals_to_target <= chains.nfev)
    )
    assert len(set(chains.nfev)) > 1
    missed = run(target=-1)
    assert not missed.success and "missed" in missed.message
    assert np.all(missed.chains.evals_to_target == np.inf)


def test_patience_counts_evaluations_since_the_last_improvement():
    result = run(lambda x: 0 * x[0], patience=95)
    assert result.chains.nfev.tolist() == [100] * 4 and result.status == rs.Status.PATIENCE


def test_max_time_lifts_the_default_budget():
    result = run(max_evals=None, max_time=1e-9)
    assert result.status == rs.Status.MAX_TIME and result.nfev == 40 and result.success
    started = time.monotonic()
    assert run(max_evals=None, max_time=0.3).status == rs.Status.MAX_TIME
    assert time.monotonic() - started >= 0.3


def test_the_default_budget_grows_with_the_dimension():
    assert run(max_evals=None).chains.nfev.tolist() == [20_000] * 4


@given(st.integers(0, 2**45), st.lists(st.integers(0, BASE), max_size=5), st.integers(0, 2**32))
def test_counts_pass_32_bits(start, amounts, gap):
    count, total = Count.of(start + BASE), start + BASE + sum(amounts)
    for amount in amounts:
        count = count.plus(np.int32(amount))
    assert count.astype(np.int64) == total
    assert min(count.short_of(Count.of(total + gap)), BASE) == min(gap, BASE)


def test_history_is_bounded_and_so_is_memory():
    run(history=True)
    tracemalloc.start()
    long = run(history=True, max_evals=3_000_000).history
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert long.fun.shape[1] <= 256 and peak < 1e6
    assert np.all(long.nfev[:, -1] == 3_000_000) and np.all(np.diff(long.fun) <= 0)
    np.testing.assert_array_equal(long.fun[:, 0], run(history=True, max_evals=10).chains.fun)


def test_a_chain_does_not_depend_on_the_others_or_on_slices(monkeypatch):
    def weight(bits):
        return jnp.sum(bits * np.arange(-20, 20) ** 3)

    def solve(chains):
        return run(weight, rs.Binary(40), rs.GA(10), chains=chains, max_evals=200).chains

    few, many = (solve(n) for n in (8, 64))
    np.testing.assert_array_equal(few.x, many.x[:8])
    assert len(set(many.fun)) > 16
    monkeypatch.setattr(drivers, "SLICE_SECONDS", 0)
    np.testing.assert_array_equal(few.x, solve(8).x)


def test_seeds():
    state = np.random.get_state()[1].copy()
    first, second = run(seed=None, max_evals=10), run(seed=None, max_evals=10)
    assert first.seed != second.seed and run(seed=first.seed, max_evals=10).fun == first.fun
    np.testing.assert_array_equal(np.random.get_state()[1], state)
    seeds = [1, 2**32 + 1, jax.random.key(1), jax.random.key(2, impl="rbg"), jax.random.PRNGKey(3)]
    assert len({run(seed=seed, max_evals=10).fun for seed in seeds}) == len(seeds)


def test_inside_jit_and_vmap():
    def solve(seed, centre, high, weight):
        return run(
            lambda x: sphere(x - centre),
            rs.Real(-5, high, shape=2),
            rs.DE(10, weight=weight),
            seed=seed,
            x0=jnp.zeros(2) * high,
            target=centre * 0,
            history=True,
        )

    inputs = jnp.arange(3), jnp.array([1.0, 2, 4]), jnp.array([5.0, 5, 3]), jnp.full(3, 0.7)
    results = jax.jit(jax.vmap(solve))(*inputs)
    np.testing.assert_allclose(results.x, [[1, 1], [2, 2], [3, 3]], atol=1e-3)
    outside = solve(0, 1.0, 5.0, 0.7)
    np.testing.assert_allclose(results.history.fun[0, :, 0], outside.history.fun[:, 0], rtol=1e-5)
    assert len(results.to_frame()) == 3 and "missed" in results.message[2]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_time": 1}, "max_time"),
        ({"dtype": jnp.float64}, "64-bit"),
        ({"fun": rs.host(sum)}, "host"),
    ],
)
def test_what_needs_the_host_is_refused_under_jit(options, words):
    with pytest.raises(ValueError, match=words):
        jax.jit(lambda: run(**options).fun)()


def test_integer_values_keep_every_digit():
    def cost(bits):
        return 2**24 + 1 - jnp.all(bits == 1).astype(jnp.int32)

    lowest = run(cost, rs.Binary(4), target=2**24 + 0.5)
    assert lowest.fun == 2**24 and lowest.fun.dtype == np.int32 and lowest.x.all()
    assert rs.maximize(cost, rs.Binary(4), rs.DE(10), x0=[1] * 4, max_evals=50).fun == 2**24 + 1


def test_agreement_is_the_share_at_the_best_value():
    result = run(lambda x: jnp.where(x[0] > 4.5, 0.0, 1), chains=4000, max_evals=10)
    assert result.agreement == pytest.approx(1 - 0.95**10, abs=0.035)


def test_a_dropped_compiler_option_is_survived(monkeypatch):
    monkeypatch.setattr(compiling, "CPU_OPTIONS", {"xla_cpu_gone": True})
    assert compiling.compiled(lambda x: x + 1)(1) == 2


def test_results_print_and_plot_with_user_text_kept_as_text():
    space = {"<b>": rs.Choice({"<i>": 1.0, "two": 2.0}), "fun": rs.Real(1, 2)}
    result = run(lambda p: p["<b>"] * p["fun"], space, history=True)
    assert "<b> = <i>" in repr(result) and "&lt;b&gt; = &lt;i&gt;" in result._repr_html_()
    frame = result.to_frame()
    assert set(frame["<b>"]) == {"<i>"} and set(frame["status"]) == {"max_evals"}
    np.testing.assert_array_equal(frame["x.fun"], result.chains.x["fun"])
    assert result.plot().lines[0].get_ydata()[-1] == pytest.approx(1, abs=1e-3)
    assert run().plot().lines[0].get_ydata()[-1] == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"space": [(0, 1), (2, 1)]}, "low <= high.*index 1"),
        ({"space": [(0, np.nan)]}, "NaN"),
        ({"space": [(0, None)]}, "start and a scale"),
        ({"space": [(0, 1e300)]}, "float64"),
        ({"space": "box"}, "space must be"),
        ({"space": {"a": 3}}, "space at 'a'"),
        ({"space": []}, "no variables"),
        ({"space": None}, "space is needed"),
        ({"x0": [0, 6]}, "x0 must be inside"),
        ({"x0": [0, np.nan]}, "x0 must be inside"),
        ({"x0": [0, 0, 0]}, r"x0 must have shape \(2,\)"),
        ({"x0": np.zeros((11, 2))}, "x0 holds 11"),
        ({"space": {"a": BOX}, "x0": {"b": 1}}, "x0 must have the structure"),
        ({"space": rs.Permutation(3), "x0": [0, 0, 1]}, "x0 must be a permutation"),
        ({"max_evals": 9}, "max_evals.*DE needs 10"),
        ({"max_evals": 10.5}, "max_evals"),
        ({"max_time": -1}, "max_time"),
        ({"chains": 0}, "chains >= 1"),
        ({"patience": 0}, "patience"),
        ({"target": np.nan}, "target"),
        ({"seed": 1.5}, "seed"),
        ({"seed": -1}, "seed"),
        ({"dtype": jnp.float16}, "dtype"),
        ({"method": "simplex"}, "method must be one of.*DE"),
        ({"batch_args": (np.zeros(2), np.zeros(3))}, "batch_args"),
        ({"batch_args": ([[1], [1, 2]],)}, "batch_args"),
        ({"fun": lambda x, k: x[0], "args": np.array([2**40])}, "beyond 32 bits"),
        ({"fun": 3}, "fun must be a function"),
        ({"fun": lambda x: x}, "one number"),
        ({"fun": lambda x: None}, "real numbers"),
        ({"fun": lambda x: 1j * x[0]}, "real numbers"),
    ],
)
def test_bad_arguments_are_named_before_anything_compiles(options, words, count_compilations):
    with count_compilations() as compiled, pytest.raises((ValueError, TypeError), match=words):
        run(**options)
    assert compiled == []


def test_a_value_of_shape_one_is_accepted():
    assert run(lambda x: sphere(x)[None]).fun.shape == ()
