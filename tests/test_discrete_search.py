"""Local searches and ant colonies, against brute force and their definitions."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_shares, context, domain_of, scores, stream

import rsjax as rs
from rsjax.methods.discrete import ants, guided, tour_search, walksat
from rsjax.methods.discrete.tours import Tours
from rsjax.operators import Dynasearch, Flips, MoveCosts, OrOpt, Swaps, TwoOpt
from rsjax.problems import NK, QAP, QUBO, TSP, Knapsack, MaxSAT, Problem
from rsjax.protocols import Task

RNG = np.random.default_rng(0)


def every_point(space):
    if space.kind == "permutation":
        return np.array(list(itertools.permutations(range(space.n))))
    return np.array(list(itertools.product((0, 1), repeat=space.n)))


def optimum(problem):
    points = every_point(problem.space)
    return min(problem.value(x, np) for x in points if all(g(x) <= 0 for g in problem.constraints))


def tours_of(tsp, *moves):
    return Tours(moves, context(tsp.space)._replace(structure=jax.device_put(tsp.structure)))


def reversed_between(x, i, j):
    return np.concatenate([x[:i], x[i:j][::-1], x[j:]])


def trace(method, n, fun, steps):
    """The state of a search over bits after each step."""
    search = rs.Search(rs.Binary(n), method, max_evals=10**6)

    def step(state, _):
        state = search.tell(state, jax.vmap(fun)(search.ask(state)[0]) * 1.0)
        return state, jax.tree.map(lambda x: x[0], state[0].chains.state)

    return jax.tree.map(np.asarray, jax.lax.scan(step, search.init(0), length=steps)[1])


def rugged(x):
    return jnp.sum(x) + 3 * jnp.sum(x[1:] != x[:-1])


@pytest.mark.parametrize(
    ("moves", "space", "count"),
    [(Swaps(), rs.Permutation(6), 15), (TwoOpt(), rs.Permutation(5), 10),
     (OrOpt(1), rs.Permutation(6), 25), (OrOpt(9), rs.Permutation(6), 35),
     (Flips(), rs.Choice([1, 2, 3], shape=4), 8)],
)  # fmt: skip
def test_neighbourhoods_have_the_known_sizes(moves, space, count):
    domain = domain_of(space)
    x = jnp.arange(domain.dim) % (domain.dim if space.kind == "permutation" else 3)

    def neighbour(index):
        move, valid = moves.move(x, index, domain)
        return moves.apply(x, *move), valid

    points, valid = map(np.asarray, jax.jit(jax.vmap(neighbour))(jnp.arange(moves.size(domain))))
    assert len(np.unique(points[valid], axis=0)) == count
    assert space.encode(points[valid]) is not None if space.kind == "permutation" else valid.all()
    assert (points[valid] != np.asarray(x)).any(axis=1).all()


@pytest.mark.parametrize(("symmetric", "closed"), [(True, True), (False, True), (True, False)])
def test_a_long_walk_on_a_tour_keeps_its_running_cost(symmetric, closed):
    tsp = TSP.random(11, symmetric=symmetric, closed=closed)
    land = tours_of(tsp, TwoOpt(), OrOpt())

    def step(walker, index):
        move, valid = land.move(walker, index)
        moved = land.apply(walker, move)._replace(scores=land.after(walker, move))
        return jax.tree.map(lambda a, b: jnp.where(valid, a, b), moved, walker), valid

    start = land.enter(jnp.arange(11.0), rs.protocols.Scores(jnp.int32(tsp(range(11)))))
    end, made = jax.lax.scan(step, start, RNG.integers(land.size, size=10**6))
    assert made.mean() > 0.5 and end.scores.value == tsp(land.point(end.x))


@pytest.mark.parametrize("symmetric", [True, False])
def test_a_descent_ends_at_a_tour_that_no_three_edges_improve(symmetric):
    for seed in range(4):
        tsp = TSP.random(13, seed=seed, symmetric=symmetric, neighbours=12)
        result = rs.minimize(tsp, method="LocalSearch", chains=3, seed=seed)
        assert np.all(result.chains.status == rs.Status.CONVERGED)
        turns = list(itertools.product((1, -1) if symmetric else (1,), repeat=2))
        for x, value in zip(result.chains.x, result.chains.fun, strict=True):
            for i, j, k in itertools.combinations(range(14), 3):
                for one, other in turns:
                    b, c = x[i:j][::one], x[j:k][::other]
                    for middle in (b, c), (c, b):
                        assert tsp.value(np.concatenate([x[:i], *middle, x[k:]]), np) >= value


def test_dynasearch_finds_the_best_set_of_reversals():
    def tours(x, first):
        yield x
        for i, j in itertools.combinations(range(first, 10), 2):
            if j >= i + 3:
                yield from tours(reversed_between(x, i + 1, j), j)

    tsp, beaten = TSP.random(9), 0
    land = tours_of(tsp, Dynasearch())
    search = jax.jit(lambda x: tour_search.dynasearch(land, land.enter(x, scores(0).take(0)), 99))
    for x in (RNG.permutation(9) for _ in range(20)):
        walker, used = search(x)
        assert tsp(walker.x) == tsp(x) + walker.scores.value == min(map(tsp, tours(x, 0)))
        single = [reversed_between(x, *cuts) for cuts in itertools.combinations(range(10), 2)]
        beaten += tsp(walker.x) < min(map(tsp, single))
    assert beaten and used == 28


@pytest.mark.parametrize(
    ("problem", "method"),
    [
        (TSP.random(8, symmetric=False), "Auto"),
        (TSP(coordinates=RNG.random((8, 3)), closed=False), "Auto"),
        (TSP.random(8), "GuidedLocalSearch"),
        (TSP.random(8), "ReactiveTabu"),
        (TSP.random(8), "SimulatedAnnealing"),
        (TSP.random(8), rs.VariableNeighbourhoodSearch(Dynasearch())),
        (TSP.random(8), rs.AntColony(variant="ant-system", local=rs.LocalSearch(TwoOpt()))),
        (QAP(*RNG.integers(99, size=(2, 7, 7)) << 12), "Auto"),
        (QAP.random(7), "GuidedLocalSearch"),
        (QUBO.random(12), rs.IteratedLocalSearch(improvement="best")),
        (NK.random(12, 5), "Auto"),
        (MaxSAT.random(12, ratio=9), "GuidedLocalSearch"),
        (MaxSAT.random(12, ratio=9), "Auto"),
        (Knapsack.random(12), "Auto"),
    ],
    ids=lambda x: x if isinstance(x, str) else type(x).__name__,
)
def test_cheap_moves_reach_the_optimum_within_the_budget(problem, method):
    result = rs.minimize(problem, method=method, max_evals=20_001, seed=0)
    assert result.method.uses_structure and result.feasible and result.nfev == 20_001
    assert result.fun == pytest.approx(optimum(problem), rel=0, abs=1e-6)
    assert result.fun == pytest.approx(problem(result.x), rel=0, abs=1e-6)
    for budget in 25, 26, 61:
        assert rs.minimize(problem, method=method, max_evals=budget, seed=0).nfev == budget


def test_a_nearly_symmetric_tour_is_tried_both_ways_round():
    lengths = TSP.random(40).distances
    way = rs.minimize(TSP(lengths), max_evals=20_000, seed=0)
    costs = 100 * lengths + 1
    costs[way.x, np.roll(way.x, -1)] -= 1
    chains = rs.minimize(
        TSP(costs), chains=8, max_evals=300_000, target=100 * way.fun, seed=0
    ).chains
    assert np.all(chains.fun == 100 * way.fun)


def test_costs_past_32_bits_are_told_apart():
    tsp = TSP(RNG.integers(9, size=(7, 7)) + 2**55)
    assert rs.minimize(tsp, max_evals=500, seed=0).fun == optimum(tsp) > 2**57


def test_knapsack_keeps_its_constraint_at_any_scale():
    for scale in 1, 10**6:
        knapsack = Knapsack(np.array([6, 5, 4]) * scale, [4, 3, 2], 5)
        assert rs.minimize(knapsack, max_evals=200, seed=0).fun == -9 * scale


@pytest.mark.parametrize("method", ["Auto", "AntColony"])
def test_odd_graphs(method):
    distances = TSP(coordinates=[[0, 0], *RNG.random((6, 2))[[0, 0, 1, 2, 3, 4]]]).distances.copy()
    distances[[0, 1, 3, 4, 5], [3, 4, 5, 0, 6]] = np.inf
    tsp = TSP(distances)
    assert rs.minimize(tsp, method=method, max_evals=3000, seed=0).fun == pytest.approx(
        optimum(tsp)
    )


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_smallest_tours(n, unoptimized):
    tsp = TSP.random(n, symmetric=n < 3)
    assert rs.minimize(tsp, max_evals=100, seed=0).fun == optimum(tsp)


def test_a_chain_is_the_same_alone_among_others_and_under_jit():
    qap = QAP.random(40)

    def run(seed, chains=1):
        return rs.minimize(qap, chains=chains, max_evals=5000, seed=seed).chains.x

    alone, several = run(3), run(3, chains=3)
    np.testing.assert_array_equal(alone, several[:1])
    np.testing.assert_array_equal(alone, jax.jit(run)(3))
    assert len(np.unique(several, axis=0)) == 3


def test_new_data_compiles_nothing(count_compilations):
    rs.minimize(TSP.random(8, symmetric=False), max_evals=100, seed=0)
    with count_compilations() as compiled:
        rs.minimize(TSP.random(8, symmetric=False, seed=1), max_evals=900, seed=1)
    assert compiled == []


def test_structure_is_not_used_where_it_would_mislead():
    class Seen(Exception):
        pass

    class Spy(rs.Method):
        kinds = rs.protocols.EVERY_KIND

        def prepare(self, task):
            raise Seen(task.structure is not None)

    class Tolled(TSP):
        def __call__(self, x):
            return super().__call__(x) + x[0]

    def offered(fun, optimize=rs.minimize, **options):
        with pytest.raises(Seen) as seen:
            optimize(fun, method=Spy(), **options)
        return seen.value.args[0]

    tsp, qubo = TSP.random(5), QUBO.random(5)
    own = Problem("own", lambda x, *_: x.sum(), qubo.space, structure=qubo.structure)
    assert offered(tsp) and offered(own) and offered(Knapsack.random(5))
    assert not offered(tsp, rs.maximize) and not offered(tsp, constraints=lambda x: x[0])
    assert not offered(qubo, space=rs.Integer(0, [0, 1, 1, 1, 1])) and not offered(Tolled.random(5))
    assert not offered(own, args=2) and not offered(own, batch_args=np.arange(2))
    with pytest.raises(ValueError, match=r"Dynasearch .* symmetric"):
        rs.maximize(tsp, method=rs.LocalSearch(Dynasearch()))
    with pytest.raises(rs.UnsupportedSpace, match="cannot move binary"):
        rs.minimize(qubo, method=rs.TabuSearch(Swaps()))


def test_a_users_move_costs_are_charged_by_the_rule():
    class Ones(MoveCosts):
        neighbourhood = Flips()

        def change(self, x, memory, i, level):
            return level - x[i]

    problem = Problem("ones", jnp.sum, rs.Binary(64), structure=Ones())
    method = rs.LocalSearch(improvement="best")
    result = rs.minimize(problem, method=method, x0=[1] * 10 + [0] * 54, seed=0)
    # Eleven scans of 64 moves at 32 an evaluation, and the values at the start and the end.
    assert result.fun == 0 and result.nfev == 11 * 64 // 32 + 2


def test_memetic_search_has_default_parts_for_a_tour(unoptimized):
    angles = np.random.default_rng(0).random(41) * 2 * np.pi
    tsp = TSP(coordinates=np.c_[np.cos(angles), np.sin(angles)])
    result = rs.minimize(tsp, method="Memetic", max_evals=2000, seed=0)
    assert result.method.uses_structure and result.fun == pytest.approx(tsp(np.argsort(angles)))


def test_a_composite_counts_its_parts_moves():
    method = rs.Memetic(rs.GA(8), rs.LocalSearch(improvement="best"), share=1)
    result = rs.minimize(QAP.random(33), method=method, max_evals=40_000, history=True, seed=0)
    assert result.nfev == 40_000 and np.diff(result.history.nfev).max() > 33 * 16 / 32
    assert result.fun < rs.minimize(QAP.random(33), method="PureRandomSearch", seed=0).fun


@pytest.mark.parametrize("improvement", ["first", "best"])
def test_on_a_black_box_a_descent_ends_at_a_local_optimum(improvement):
    nk, method = NK.random(20, 6), rs.LocalSearch(improvement=improvement)
    chains = rs.minimize(lambda x: nk(x), nk.space, method, chains=20, seed=0).chains
    assert np.all(chains.status == rs.Status.CONVERGED) and len(np.unique(chains.fun)) > 10
    for x in chains.x:
        assert nk(x) < min(map(nk, x ^ np.eye(20, dtype=int)))


def test_a_fixed_tenure_keeps_states_apart():
    tenure = 4
    x = trace(rs.TabuSearch(aspiration=False, tenure=tenure), 12, rugged, 200).walker.x
    assert np.all((x[tenure + 1 :] != x[: -tenure - 1]).sum(axis=1) == tenure + 1)
    assert all((x[gap:] != x[:-gap]).any(axis=1).all() for gap in range(1, 2 * (tenure + 1)))


def test_aspiration_lifts_a_ban_for_a_new_best():
    method, ctx = rs.TabuSearch(tenure=5), context(rs.Binary(4))
    for aspiration in True, False:
        search = method.evolve(aspiration=aspiration).prepare(Task(ctx.domain, 99))
        land = search.landscape(ctx)
        state = search.entered(land, jnp.zeros(4), scores(3).take(0))
        state = search.make(land, state, jnp.int32(2), scores(4).take(0))
        for value, free in (2, aspiration), (3, False):
            assert search.judge(land, state, jnp.int32(2), scores(value).take(0)).valid == free


def test_the_reactive_tenure_rises_where_a_tenure_of_one_cycles():
    fixed = trace(rs.TabuSearch(tenure=1), 12, jnp.sum, 300).walker.x
    states = trace(rs.ReactiveTabu(), 12, jnp.sum, 300)
    assert states.lore.tenure[0] == 1 and 2 < states.lore.tenure.max() <= 10
    assert (np.diff(states.lore.tenure) < 0).any()
    assert len(np.unique(states.walker.x, axis=0)) > len(np.unique(fixed, axis=0))
    cramped = trace(rs.ReactiveTabu(), 4, jnp.sum, 300)
    assert not cramped.known.all()  # It escaped by a walk whose end it had to evaluate.


def test_jumps_grow_and_wrap_on_a_constant():
    method = rs.VariableNeighbourhoodSearch(improvement="best", k_max=4)
    states = trace(method, 30, lambda x: 0 * x[0], 18)
    jumps = (states.walker.x != states.lore.walker.x).sum(axis=1)[~states.known]
    assert jumps.tolist() == [1, 2, 3, 4, 1, 2, 3, 4, 1]


def test_each_descent_starts_one_kick_from_a_local_optimum():
    states = trace(rs.IteratedLocalSearch(kicks=4), 12, rugged, 600)
    starts, optima = states.walker.x[~states.known], states.lore.walker.x[~states.known]
    assert len(starts) > 10 and np.all((starts != optima).sum(axis=1) == 4)
    values = np.asarray(jax.vmap(rugged)(optima))
    neighbours = jax.vmap(jax.vmap(rugged))(optima[:, None] ^ np.eye(12, dtype=int))
    assert np.all(neighbours >= values[:, None]) and np.all(np.diff(values) <= 0)


def test_penalties_go_by_cost_over_count():
    penalties, order = np.zeros(2, int), []
    for _ in range(4):
        chosen = np.asarray(guided.most_useful(np.array([5.0, 3.0]), penalties))
        penalties, order = penalties + chosen, order + np.flatnonzero(chosen).tolist()
    assert order == [0, 1, 0, 0]


def test_noise_rises_in_stagnation_and_falls_on_improvement():
    noise, seen = walksat.Noise(0.0, 9, 0), []
    for unsatisfied in [9] * 9 + [8]:
        noise = noise.adapted(unsatisfied, 12)
        seen.append(float(noise.chance))
    assert seen == pytest.approx([0, 0, 0.2, 0.2, 0.2, 0.36, 0.36, 0.36, 0.488, 0.4392])


def test_walksat_stops_at_a_model_of_a_hard_formula():
    clauses = np.array(MaxSAT.random(150, ratio=4.9, seed=1).clauses)
    formula = MaxSAT(clauses[(clauses > 0).any(axis=1)], 150)
    result = rs.minimize(formula, seed=0)
    assert result.status == rs.Status.CONVERGED and result.fun == 0
    assert all(any(result.x[abs(v) - 1] == (v > 0) for v in clause) for clause in formula.clauses)


def test_non_oblivious_search_leaves_a_plain_optimum():
    np.testing.assert_allclose(guided.literal_worths(2), np.diff([0, 3 / 2, 2]) / (3 / 2))
    np.testing.assert_allclose(guided.literal_worths(3), np.diff([0, 7 / 3, 3, 10 / 3]) / (7 / 3))
    # At all zeros a third of these clauses are unsatisfied, and no flip helps.
    pairs = itertools.combinations(range(1, 7), 2)
    formula = MaxSAT([c for i, j in pairs for c in ([i, j], [-i, j], [i, -j])])
    plain, shaped = (
        rs.minimize(formula, method=name, x0=[0] * 6, seed=0).fun
        for name in ("LocalSearch", "NonObliviousSearch")
    )
    assert (plain, shaped) == (15, 0)


def test_ants_choose_in_proportion_to_weight():
    weights = RNG.integers(3, size=70) * (np.arange(70) > 33)
    chosen = ants._roulette(jnp.tile(weights * 1e-30, (20_000, 1)), stream().uniform(20_000))
    assert_shares(chosen, weights / weights.sum())


def test_ants_learn_on_a_black_box():
    space = {"order": rs.Permutation(8), "bits": rs.Binary(12), "count": rs.Integer(0, 500)}

    def cost(p):
        return jnp.abs(p["order"] - jnp.arange(8)).sum() + p["bits"].sum() + (p["count"] > 30)

    for variant in "max-min", "ant-system":
        method = rs.AntColony(variant=variant)
        chains = rs.minimize(cost, space, method, chains=9, max_evals=4000, seed=0).chains
        assert np.median(chains.fun) == 0  # One blind draw in three billion does this.
