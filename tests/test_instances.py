"""The combinatorial problems, their move costs and their files."""

import csv
import gzip
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import SHARED_DATA, assert_mean, domain_of, needs_data

import rsjax as rs
from rsjax.problems import NK, QAP, QUBO, TSP, Knapsack, MaxCut, MaxSAT

RNG = np.random.default_rng(0)
WEIGHTS = np.array([[0, 3, 5, 7], [3, 0, 11, 13], [5, 11, 0, 17], [7, 13, 17, 0]])
CITIES = "NAME: t\nTYPE: TSP\nDIMENSION: 3\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
CITIES += "1 0 0\n2 3 0\n3 0 4\nEOF\n"
MATRIX = "DIMENSION: 2\nTYPE: TSP\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\n"
MATRIX += "EDGE_WEIGHT_SECTION\n0 1\n1 0\nEOF\n"
FORMULA = "c note\np cnf 3 2\n1 -2 0\n2\n3 0\n"
FLOWS = "2\n\n0 1\n2 0\n\n0 3\n5 0\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "instance.txt"
        path.write_bytes(text.encode())
        return path

    return save


def published(family):
    with open(SHARED_DATA / family / "optima.csv") as table:
        for row in csv.DictReader(table):
            yield SHARED_DATA / family / row["name"], int(row["size"]), int(row["value"])


@needs_data
def test_public_solutions_have_their_published_values():
    checked = 0
    for stem, size, value in published("tsplib"):
        tsp = TSP.read(next(stem.parent.glob(f"{stem.name}.*tsp")))
        assert tsp.space.n == size and tsp.symmetric == stem.with_suffix(".tsp").exists()
        if (path := stem.with_suffix(".opt.tour")).exists():
            checked += tsp(tsp.read_tour(path)) == value
    for stem, _, value in published("qaplib"):
        qap = QAP.read(stem.with_suffix(".dat"))
        checked += qap(qap.read_solution(stem.with_suffix(".sln"))) == value
    assert checked == 15 + 14
    for stem, size, _ in published("satlib"):
        assert MaxSAT.read(stem.with_suffix(".cnf")).space.n == size


@pytest.mark.parametrize(
    ("metric", "end", "length"),
    [("GEO", (0, 0.30), 56), ("ATT", (10, 0), 4), ("ATT", (30, 10), 10), ("EUC_2D", (2.5, 0), 3),
     ("CEIL_2D", (2.1, 0), 3), ("EUC_2D", (2**24 + 1, 0), 2**24 + 1), ("euclidean", (0, 2.5), 2.5)],
)  # fmt: skip
def test_distances_round_as_published(metric, end, length):
    assert TSP(coordinates=[(0, 0), end], metric=metric, closed=False)([0, 1]) == length


@pytest.mark.parametrize("side", ["UPPER", "LOWER"])
@pytest.mark.parametrize("diagonal", ["", "DIAG_"])
@pytest.mark.parametrize("order", ["ROW", "COL"])
def test_every_matrix_layout_at_any_width(side, diagonal, order, saved):
    pairs = [pair[:: 1 if order == "ROW" else -1] for pair in np.ndindex(4, 4)]
    kept = [(i, j) for i, j in pairs if (diagonal if i == j else (i < j) == (side == "UPPER"))]
    for width in (1, 4, 99):
        rows = [kept[start : start + width] for start in range(0, len(kept), width)]
        body = "\n".join(" ".join(str(WEIGHTS[pair]) for pair in row) for row in rows)
        text = MATRIX.replace(": 2", ": 4").replace("FULL_MATRIX", f"{side}_{diagonal}{order}")
        tsp = TSP.read(saved(text.replace("0 1\n1 0", body)))
        np.testing.assert_array_equal(tsp.distances, WEIGHTS)


@pytest.mark.parametrize(
    ("kind", "text", "point", "value"),
    [(TSP, CITIES, [0, 1, 2], 12), (TSP, MATRIX, [1, 0], 2), (MaxSAT, FORMULA, [0, 1, 0], 1),
     (QAP, FLOWS, [1, 0], 11)],
)  # fmt: skip
def test_the_way_a_file_was_saved_changes_nothing(kind, text, point, value, saved):
    spaced = " " + text.replace(" ", " \t ").replace("\n", " \n\n ").replace(":", " :")
    forms = [text.replace("\n", "\r\n"), text.replace("\n", "\r"), "\ufeff" + text, spaced,
             text.lower(), text.upper(), text.removesuffix("EOF\n").strip()]  # fmt: skip
    for form in forms:
        assert kind.read(saved(form))(point) == value


@pytest.mark.parametrize(
    ("kind", "text", "error"),
    [
        (TSP, CITIES.replace("EUC_2D", "MAN_3D"), "4: EDGE_WEIGHT_TYPE MAN_3D is not supported"),
        (TSP, CITIES.replace("TSP", "CVRP"), "2: TYPE CVRP is not supported"),
        (TSP, CITIES.replace("EOF", "FIXED_EDGES_SECTION"), "9: FIXED_EDGES_SECTION is not"),
        (TSP, CITIES.replace("3 0 4\n", ""), "8: NODE_COORD_SECTION ends after 2 of 3"),
        (TSP, CITIES.replace("3 0 4\nEOF\n", "3 0"), "8: expected a city's number and two"),
        (TSP, CITIES.replace("3 0 4", "2 0 4"), "8: city 2 is given twice"),
        (TSP, CITIES.replace("3 0 4", "3 nan 4"), "8: expected a number"),
        (TSP, CITIES.replace(": 3", ": 2"), "8: .*Is DIMENSION too small"),
        (TSP, CITIES.replace(": 3", ": 99999999999"), "3: DIMENSION must be from 1 to 200,000"),
        (TSP, CITIES.replace("DIMENSION: 3\n", ""), "4: DIMENSION is missing"),
        (TSP, "", "1: EDGE_WEIGHT_TYPE is missing"),
        (TSP, MATRIX.replace(": 2", ": 100000"), "5: a matrix can have at most 10,000"),
        (TSP, MATRIX.replace("1 0\n", "1\n"), "8: .* ends after 3 of its 4"),
        (TSP, MATRIX.replace("1 0\n", "1 0 5\n"), "7: .* more than the 4"),
        (TSP, MATRIX.replace("1 0\n", "2 0\n"), "7: .* not symmetric"),
        (QAP, FLOWS[:-3], "7: .* ends after 7 of its 8"),
        (QAP, FLOWS + "4", "8: .* followed by more"),
        (QAP, "1000000\n", "1: the size must be from 1 to 1,000"),
        (MaxSAT, FORMULA[:-3], "5: the last clause does not end"),
        (MaxSAT, FORMULA.replace("3 2", "3 3"), "5: the file ends after 2 of 3"),
        (MaxSAT, FORMULA.replace("3 2", "3 1"), "4: there are more than the 1"),
        (MaxSAT, FORMULA.replace("-2", "-4"), "3: a literal must be from -3 to 3"),
        (MaxSAT, FORMULA.replace("3 2", "3 99999999999"), "2: the number of clauses"),
        (MaxSAT, FORMULA.replace("cnf", "wcnf"), '2: expected "p cnf'),
    ],
)
def test_a_bad_file_is_refused_with_its_line(kind, text, error, saved):
    with pytest.raises(ValueError, match=f"instance.txt, line {error}"):
        kind.read(saved(text))


def test_tours_go_out_and_in(tmp_path, saved):
    tsp, tour = TSP.random(9, name="two\nlines"), RNG.permutation(9)
    tsp.write_tour(tmp_path / "a.tour", tour)
    np.testing.assert_array_equal(tsp.read_tour(tmp_path / "a.tour"), tour)
    for body, error in ("1 2 2", "visited twice"), ("1 2 -1", "ends after 2 of 9"):
        with pytest.raises(ValueError, match=f"line 2: .*{error}"):
            tsp.read_tour(saved(f"TOUR_SECTION\n{body}"))


def test_values_follow_their_definitions():
    a, b = RNG.integers(-9, 10, (2, 6, 6))
    order, bits, pairs = RNG.permutation(6), np.array([1, 0, 1, 1, 0, 0]), list(np.ndindex(6, 6))
    clauses = [[1, -2], [], [2, 2, -3], [5, -5], [-1], [6, 5, -4, 2], [4]]
    nk, path = NK.random(6, 2), sum(a[edge] for edge in itertools.pairwise(order))
    entries = [bits[links] @ [1, 2, 4] for links in nk.links]
    cases = [
        (TSP(a, closed=False), order, path),
        (TSP(a), order, path + a[order[-1], order[0]]),
        (QAP(a, b), order, sum(a[i, j] * b[order[i], order[j]] for i, j in pairs)),
        (QUBO(a), bits, bits @ a @ bits),
        (MaxCut(np.triu(a)), bits, -sum(a[i, j] for i, j in pairs if i < j and bits[i] != bits[j])),
        (Knapsack(abs(a[0]), abs(b[0]), 9), bits, -abs(a[0]) @ bits),
        (MaxSAT(clauses), bits, 4),
        (MaxSAT([], 6), bits, 0),
        (nk, bits, np.mean(nk.tables[range(6), entries])),
    ]
    for problem, x, value in cases:
        assert problem(x) == value and jax.jit(problem)(x) == pytest.approx(value)


@pytest.mark.parametrize(
    "problem",
    [QAP(*RNG.integers(-9, 10, (2, 7, 7))), QUBO(RNG.normal(size=(7, 7))), MaxCut.random(7),
     NK.random(7, 3), MaxSAT([[1, 2, -3], [-1], [4, 4, 5], [6, -6], [-2, 7], [3, -4, -5, -7]]),
     Knapsack(range(7), [1] * 7, 7)],
    ids=lambda problem: problem.name,
)  # fmt: skip
def test_move_costs_match_fresh_values(problem):
    costs, domain = jax.device_put(problem.structure), domain_of(problem.space)
    moves = costs.neighbourhood

    def step(carry, index):
        x, memory = carry
        move, _ = moves.move(x, index, domain)
        new = moves.apply(x, *move)
        return (new, costs.update(x, memory, *move)), (new, costs.change(x, memory, *move))

    x = jnp.arange(7) % (7 if isinstance(problem, QAP) else 2)
    indices = RNG.integers(moves.size(domain), size=200)
    points, changes = jax.jit(lambda x: jax.lax.scan(step, (x, costs.remember(x)), indices)[1])(x)
    values = [problem(point) for point in [x, *np.asarray(points)]]
    np.testing.assert_allclose(changes, np.diff(values), atol=1e-5)


def test_generators_repeat_and_keep_their_settings():
    for kind in TSP, QAP, MaxSAT, QUBO, MaxCut, Knapsack, NK:
        same, again, other = (jax.tree.leaves(kind.random(12, seed=s).structure) for s in (1, 1, 2))
        assert all(map(np.array_equal, same, again)) and not all(map(np.array_equal, same, other))
    clauses = np.array(MaxSAT.random(5, ratio=400, k=4).clauses)
    assert clauses.shape == (2000, 4) and np.diff(np.sort(abs(clauses))).all()
    assert_mean([np.isin(range(1, 6), abs(clause)) for clause in clauses], 0.8)
    assert_mean(clauses > 0, 0.5)
    assert NK.random(4, 2, adjacent=True).links[-1].tolist() == [3, 0, 1]


def test_a_fully_linked_landscape_has_kauffmans_number_of_optima():
    points, counts = (np.arange(32)[:, None] >> np.arange(5)) & 1, []
    for seed in range(60):
        values = np.array(list(map(NK.random(5, 4, seed=seed), points)))
        counts.append(sum(values[i] < values[i ^ (1 << np.arange(5))].min() for i in range(32)))
    assert_mean(counts, 32 / 6)


def test_many_cities_need_no_matrix():
    tsp = TSP.random(10_000)
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(tsp.structure)) < 10**6
    shortest = 0.7124 * 100 * 100_000  # Beardwood, Halton and Hammersley's law
    assert tsp(tsp.structure.guess()) < 1.4 * shortest
    result = rs.minimize(tsp, max_evals=200_000, seed=0)
    edges = tsp.coordinates[result.x] - tsp.coordinates[np.roll(result.x, 1)]
    assert result.fun == np.floor(np.hypot(*edges.T) + 0.5).sum()
    assert result.fun < 1.08 * shortest


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: TSP(np.ones((2, 3))), "square matrix"),
        (lambda: TSP([[0, np.nan], [1, 0]]), "no NaN"),
        (lambda: TSP(coordinates=[[0, 0]], metric="taxi"), "metric among"),
        (lambda: TSP.random(3)([0, 0, 1]), "must be a permutation"),
        (lambda: TSP.random(3)([0, 1]), r"shape \(3,\)"),
        (lambda: QAP(WEIGHTS << 30, WEIGHTS << 30), r"at most 2\*\*61"),
        (lambda: jax.jit(TSP(WEIGHTS << 30))(np.arange(4)), "needs 64-bit"),
        (lambda: QUBO.random(10**6), "at most 10,000"),
        (lambda: MaxCut([[0, 1], [2, 0]]), "symmetric"),
        (lambda: MaxSAT([[1, 0]]), "other than 0"),
        (lambda: Knapsack([1], [-1], 3), "at least 0"),
        (lambda: NK.random(99, 60), "table entries"),
    ],
)
def test_bad_data_is_refused(call, error):
    with pytest.raises(ValueError, match=error):
        call()


def test_files_as_they_are_downloaded_and_saved(tmp_path, saved):
    plain, packed = tmp_path / "t.tsp", tmp_path / "t.tsp.gz"
    for encoding in ("utf-16-le", "utf-16-be"):
        plain.write_bytes(("\ufeff" + CITIES.replace("\n", "\r\n")).encode(encoding))
        assert TSP.read(plain)([0, 1, 2]) == 12
    packed.write_bytes(gzip.compress(CITIES.encode()))
    assert TSP.read(packed)([0, 1, 2]) == 12
    packed.write_bytes(packed.read_bytes()[:-12])
    with pytest.raises(ValueError, match=r"t\.tsp\.gz cannot be unpacked"):
        TSP.read(packed)
    assert QAP.read(saved(FLOWS)).read_solution(saved("2 11\n2,\n1\n")).tolist() == [1, 0]


def test_penalties_do_not_swamp_fractional_costs(unoptimized):
    costs = np.random.default_rng(1).random((9, 9))
    qubo = QUBO(costs + 1e8 * (np.ones((9, 9)) - 6 * np.eye(9)))  # Three bits must be set.
    best = min(map(qubo, np.array(list(itertools.product((0, 1), repeat=9)))))
    result = rs.minimize(qubo, max_evals=2000, seed=0)
    assert qubo(result.x) == best == pytest.approx(result.fun, rel=1e-14)
