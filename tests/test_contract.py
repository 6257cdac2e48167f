"""What every method in `rs.METHODS` must do.

Compiling dominates the time, so most cases share one objective that picks its form by an argument.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import domain_of, sphere

import rsjax as rs
from rsjax.protocols import EVERY_KIND, Task

BUDGET = 4000
TRIANGLE = np.array([[-1.0, 0], [0, -1], [1, 2]]), np.array([0.0, 0, 2])
# A variable of each kind, a guess, and a test of validity.
KINDS = {
    "real": (rs.Real(0.1, [0.3, 90], log=True), [0.2, 5], lambda x: (x >= 0.1) & (x <= [0.3, 90])),
    "unbounded": (rs.Real(0, np.inf, start=1, scale=2), 2.5, lambda x: 0 <= x < np.inf),
    "ball": (rs.Ball(2, 2), [0.5, 1], lambda x: x @ x <= 4),
    "polytope": (rs.Polytope(*TRIANGLE), [0.5, 0.5], lambda x: TRIANGLE[0] @ x <= TRIANGLE[1]),
    "integer": (rs.Integer([-3, 0], 9), [1, 4], lambda x: np.isin(x, range(-3, 10)) & (x[1] >= 0)),
    "choice": (rs.Choice([0.5, 7.0, -2.0]), 7.0, lambda x: x in (0.5, 7, -2)),
    "binary": (rs.Binary(9), [1, 0, 0] * 3, lambda x: np.isin(x, (0, 1))),
    "permutation": (rs.Permutation(5), [4, 2, 3, 0, 1], lambda x: np.sort(x) == np.arange(5)),
}  # fmt: skip
SMALLEST = {
    "real": {"fixed": rs.Real(3, 3), "free": rs.Real(0, 1e-3)},
    "ball": {"ball": rs.Ball(1, 1e-3)},
    "integer": {"one": rs.Integer(4, 4), "two": rs.Integer(0, 1)},
    "choice": {"only": rs.Choice([2.0])},
    "binary": {"bit": rs.Binary(1)},
    "permutation": {f"order{n}": rs.Permutation(n) for n in (1, 2, 3)},
}


def methods(kind=None, clauses=(False, True)):
    """One worker runs all cases of a method, so that it compiles each loop once."""
    names = [name for name, cls in rs.METHODS.items() if kind is None or kind in cls().kinds]
    names = [name for name in names if rs.METHODS[name].needs_clauses in clauses]
    marked = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]
    return pytest.mark.parametrize("name", marked)


def kinds_of(name):
    return [kind for kind in KINDS if kind in rs.METHODS[name]().kinds]


def needs_gradient(name):
    task = Task(domain_of(KINDS[kinds_of(name)[0]][0]), BUDGET)
    return rs.METHODS[name]().prepare(task).needs_gradient


def flat(point, xp):
    return xp.concatenate([xp.ravel(x) * 1.0 for x in point.values()])


def cost(point, xp=np):
    x = flat(point, xp)
    return xp.sum(xp.abs(x - 1) * (1 + xp.arange(len(x)) % 3))


def plane(x, case):
    bowl = jnp.sum((x - 1) ** 2)
    # Choosing the input, not the output, keeps one case's NaN out of the others' gradients.
    roots = jnp.sqrt(jnp.where(case == 5, x, jnp.where(case == 6, jnp.array([x[0], 3 - x[1]]), 1)))
    forms = [bowl, 100 + bowl, 1e-12 * bowl, 1e12 * bowl, 7 + 0 * bowl, jnp.sum((roots - 2) ** 2),
             roots.sum(), jnp.nan + x[0], jnp.sum(jnp.abs(x))]  # fmt: skip
    return jax.lax.select_n(case, *forms)


BOWL, OFFSET, TINY, HUGE, CONSTANT, ROOTS, CORNER, ALL_NAN, CONE = range(9)


def on_plane(name, cases, low=-5, high=5, x0=(3, -4), max_evals=BUDGET, seed=0):
    """Three problems of 16 chains: always the same compiled loop."""
    cases = np.resize(cases, 3).astype(np.int32)
    space = rs.Real(low, high, shape=2)
    return rs.minimize(
        plane, space, name, chains=16, batch_args=cases, x0=x0, max_evals=max_evals, seed=seed
    )


@functools.cache
def on_bowl(name):
    return on_plane(name, [BOWL])


@methods("real")
def test_offset_and_scale_do_not_matter(name):
    result = on_plane(name, [OFFSET, TINY, HUGE])
    np.testing.assert_allclose(result.x, 1, atol=0.1)
    assert result.fun[0] == pytest.approx(100, abs=0.02)
    assert np.all(np.median(np.abs(result.chains.x - 1), axis=1) < 0.25)
    assert result.success.all() and not result.n_invalid.any()
    assert result.chains.nfev.max() <= BUDGET


@methods("real")
def test_nan_ranks_last(name):
    result = on_plane(name, [ROOTS], -9, 9, x0=(-4, -4))
    np.testing.assert_allclose(result.x, 4, atol=0.3)
    assert np.all(result.n_invalid >= 16) and np.all(result.n_invalid < result.nfev)


@methods("real")
def test_a_problem_with_nothing_finite_harms_no_other(name):
    clean, spoilt = on_bowl(name), on_plane(name, [BOWL, ALL_NAN, BOWL])
    assert spoilt.success.tolist() == [True, False, True]
    assert "NaN" in spoilt.message[1]
    assert np.all(spoilt.chains.fun[1] == np.inf) and np.all(np.abs(spoilt.chains.x[1]) <= 5)
    np.testing.assert_array_equal(spoilt.chains.x[::2], clean.chains.x[::2])


@methods("real")
def test_the_state_stays_finite_long_after_convergence(name):
    # Each objective is NaN at a NaN point, so a decayed state shows in n_invalid.
    steps = 5000 if issubclass(rs.METHODS[name], rs.protocols.PopulationMethod) else 1000
    size = on_bowl(name).method.batch_size
    result = on_plane(
        name, [BOWL, CONSTANT, CONE], max_evals=max(min(steps * size, 260_000), BUDGET)
    )
    assert not result.n_invalid.any()
    np.testing.assert_allclose(result.fun, [0, 7, 0], atol=0.1)


@methods("real")
def test_no_point_leaves_the_box(name):
    result = on_plane(name, [CORNER], [0, 1], [2, 3], x0=(1, 2))
    assert not result.n_invalid.any()
    np.testing.assert_allclose(result.x, [[0, 3]] * 3, atol=0.05)


@methods("real")
def test_extreme_bounds_work_and_new_ones_compile_nothing(name, count_compilations):
    wide = on_plane(name, [CONE], -1e30, 1e30, x0=(9e29, 9e29))
    assert not wide.n_invalid.any() and np.all(wide.fun < 1e29)
    with count_compilations() as compiled:
        fixed = on_plane(name, [BOWL], [3, -5], [3, 5])
    assert compiled == []
    assert np.all(fixed.chains.x[..., 0] == 3) and not fixed.n_invalid.any()
    np.testing.assert_allclose(fixed.x[:, 1], 1, atol=0.1)


@methods("real")
def test_seeds_repeat_and_nothing_recompiles(name, count_compilations):
    first = on_plane(name, [ROOTS])
    with count_compilations() as compiled:
        again, other = on_plane(name, [ROOTS]), on_plane(name, [ROOTS], seed=1)
    assert compiled == []
    np.testing.assert_array_equal(first.chains.x, again.chains.x)
    assert other.n_invalid.tolist() != first.n_invalid.tolist()


@methods(clauses=[False])
def test_the_books_match_a_log_of_every_call(name, unoptimized):
    if needs_gradient(name):
        pytest.skip("a host objective has no gradient")
    space = {kind: KINDS[kind][0] for kind in kinds_of(name)}
    guess = {kind: KINDS[kind][1] for kind in space}
    logs = [], []

    def logged(point, row):
        logs[row].append(point)
        return np.nan if len(logs[row]) % 7 == 0 else -cost(point)

    def slack(point, _):
        return abs(flat(point, np)[0]) - 1.25 * abs(flat(guess, np)[0])

    result = rs.maximize(rs.host(logged), space, name, batch_args=np.arange(2), max_evals=403,
                         constraints=rs.host(slack), x0=guess, history=True, seed=0)  # fmt: skip
    assert result.fun.dtype == np.float64
    for row, log in enumerate(logs):
        assert result.nfev[row] == len(log) <= 403
        assert result.n_invalid[row] == len(log) // 7
        assert all(np.all(KINDS[kind][2](point[kind])) for point in log for kind in space)
        np.testing.assert_allclose(flat(log[0], np), flat(guess, np))
        kept = [point for count, point in enumerate(log, 1) if count % 7 and slack(point, 0) <= 0]
        assert result.fun[row] == max(-cost(point) for point in kept) > -cost(guess)
        best = jax.tree.map(lambda x, row=row: x[row], result.x)
        assert -cost({kind: best[kind] for kind in space}) == pytest.approx(result.fun[row])
        history = result.history.fun[row, 0]
        assert np.all(np.diff(history) >= 0) and history[-1] == result.fun[row]


@methods(clauses=[False])
def test_smallest_spaces_with_integer_values(name, unoptimized):
    space = {key: x for kind in kinds_of(name) for key, x in SMALLEST.get(kind, {}).items()}
    to_type = jnp.asarray if needs_gradient(name) else lambda x: jnp.round(x).astype(int) + 2**24

    def misplaced(point):
        return to_type(sum(jnp.sum(jnp.abs(x - jnp.arange(x.size))) for x in point.values()))

    result = rs.minimize(misplaced, space, name, chains=8, max_evals=1000, seed=0)
    fixed = sum({"fixed": 3, "one": 4, "only": 2}.get(key, 0) for key in space)
    assert result.fun == pytest.approx(to_type(fixed).item(), rel=0, abs=0.01)
    assert result.n_invalid == 0


@methods(clauses=[False])
def test_types_hold_in_64_bit_mode(name):
    space = {kind: KINDS[kind][0] for kind in kinds_of(name)}

    def run(dtype, seed):
        return rs.minimize(lambda point: cost(point, jnp).astype(dtype), space, name, dtype=dtype,
                           constraints=lambda point: flat(point, jnp)[0], seed=seed, target=0,
                           patience=100, history=True).chains  # fmt: skip

    # The test of the books runs this space in float64, for every method that it does not skip.
    for dtype in ["float32", "float64"] if needs_gradient(name) else ["float32"]:
        with jax.enable_x64(True):
            chains = jax.eval_shape(functools.partial(run, dtype), 0)
        assert chains.fun.dtype == dtype
        assert {x.dtype.name for x in chains.x.values()} <= {dtype, "int64", "float64"}


@methods(clauses=[True])
def test_a_method_for_clauses_keeps_the_same_contract_on_formulas(name, unoptimized):
    with pytest.raises(ValueError, match=f"{name} needs clauses"):
        rs.minimize(sphere, rs.Binary(9), name)
    formula, guess = rs.problems.MaxSAT.random(9, ratio=20), KINDS["binary"][1]
    result = rs.minimize(formula, None, name, chains=2, max_evals=403, x0=guess, history=True,
                         dtype=jnp.float64, seed=0)  # fmt: skip
    assert result.chains.nfev.max() <= 403 and result.fun == formula(result.x) < formula(guess)
    assert np.all(result.history.fun[:, 0] == formula(guess))
    assert np.all(np.diff(result.history.fun) <= 0)
    smallest = rs.problems.MaxSAT([[1], [-1], [-1]])
    assert rs.minimize(smallest, None, name, x0=[1], max_evals=50, seed=0).fun == 1


@methods()
def test_other_spaces_are_refused_by_name(name):
    assert set(KINDS) == EVERY_KIND
    for kind in EVERY_KIND - set(kinds_of(name)):
        with pytest.raises(rs.UnsupportedSpace, match=f"{name} cannot search {kind}.*GA"):
            rs.minimize(sphere, KINDS[kind][0], name)


@methods()
def test_a_method_is_a_documented_pytree(name):
    method = rs.METHODS[name]()
    assert getattr(rs, name) is type(method) and name in rs.__all__
    assert method.name.startswith(name)
    assert not type(method).__doc__.startswith(f"{name}(")
    placeholders = jax.tree.map(lambda _: object(), method)
    assert jax.tree.structure(placeholders) == jax.tree.structure(method)
