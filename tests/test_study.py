"""`compare`: what it records, what it accepts, and its files."""

import json
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import sphere

import rsjax as rs
from rsjax.problems import Problem
from rsjax.storage import Format
from rsjax.study.compare import derived_seed
from rsjax.study.entries import contenders_of

HERE = Path(__file__).parent
BOX = rs.Real(-1, 1, shape=2)
BOWL = Problem("bowl", sphere, BOX, optimum=0)
SMALL = {"chains": 8, "max_evals": 400, "seed": 0}
DE = rs.DE(10)
EASY_CLAUSES = rs.problems.MaxSAT.random(30, ratio=3.5).clauses


@pytest.fixture(scope="module")
def study():
    problems = [BOWL, Problem("f3 raised i2 d2", lambda x: sphere(x) + 7, BOX, optimum=7)]
    methods = {"DE": rs.DE(10, crossover=rs.sweep(0.1, 0.9)), "blind": rs.PureRandomSearch()}
    return rs.compare(problems, methods, **SMALL)


@pytest.mark.parametrize(
    "method", [rs.DE(7), rs.GA(8), rs.SimulatedAnnealing()], ids=["DE", "GA", "SA"]
)
def test_records_match_a_log_of_every_call(method):
    calls = []

    def logged(x):
        value = np.nan if x[0] > 0.8 else 5 + x @ x
        calls.append(value - 5 if x.sum() >= 0.3 and x[0] <= 0.8 else np.inf)
        return value

    problem = Problem("logged", rs.host(logged), BOX, (lambda x: 0.3 - x.sum(),), optimum=5)
    study = rs.compare(problem, method, chains=1, max_evals=150, seed=3)
    best = np.minimum.accumulate(calls)
    assert study.nfev.item() == len(calls) == 150
    np.testing.assert_array_equal(study.errors_at(np.arange(151)).ravel(), [np.inf, *best])
    for target in (0.5, 0.1, best[-1]):
        assert study.hitting_times(target).item() == 1 + np.argmax(best <= target)
    assert study.hitting_times(0.04).item() == np.inf


@pytest.mark.parametrize(
    ("problem", "method", "target"),
    [(BOWL, DE, 1e-3), (rs.problems.MaxSAT(EASY_CLAUSES, optimum=0), rs.WalkSAT(), 0)],
    ids=["values", "move costs"],
)
def test_a_stopped_run_hits_when_the_engine_says(problem, method, target):
    study = rs.compare({"p": problem}, {"m": method}, **SMALL, stop_at=target)
    options = SMALL | {"seed": derived_seed(0, "p", "m"), "target": target, "dtype": np.float64}
    chains = rs.minimize(problem, None, method, **options).chains
    assert np.isfinite(chains.evals_to_target).any()
    np.testing.assert_array_equal(study.hitting_times(target)[0, 0], chains.evals_to_target)
    np.testing.assert_array_equal(study.nfev[0, 0], chains.nfev)
    with pytest.raises(ValueError, match="stop_at"):
        study.summary(target - 1e-4)


def test_no_improvement_is_lost_when_every_evaluation_is_one():
    slope = Problem("slope", lambda x: -x, rs.Integer(0, 299), optimum=-299)
    study = rs.compare(slope, "SequentialSearch", chains=8192, max_evals=300, seed=0)
    np.testing.assert_array_equal(study.errors_at(range(1, 301))[0, 0, -1], np.arange(300)[::-1])


def test_a_sweep_over_numbers_compiles_once(count_compilations):
    method = rs.DE(11, weight=(0.2, rs.sweep(0.5, 1)), crossover=rs.sweep(np.array([0, 0.5, 1])))
    with count_compilations() as names:
        study = rs.compare(BOWL, method, **SMALL)
    assert names.count("jit(advance)") == 1
    assert study.labels[1] == "DE(pop_size=11) weight.1=0.5, crossover=0.5"
    assert len(np.unique(study.errors[0, :, 0])) == 6


def test_sweeps_over_sizes_and_operators_build_the_right_methods():
    ops = rs.operators
    moves = rs.sweep(ops.Flip(extra=rs.sweep(0.0, 2.0)), ops.NearestNeighbour())
    methods = [rs.GA(rs.sweep(4, 6)), rs.Trajectory(moves), "PSO", rs.PSO]
    built, facts = zip(*contenders_of(methods, []), strict=True)
    assert [method.pop_size for method in built[:2]] == [4, 6]
    assert built[3].generator[0].extra == 2.0
    assert [each.label for each in facts[3:]] == [
        "Trajectory generator=Flip, generator.extra=2",
        "Trajectory generator=NearestNeighbour",
        "PSO",
        "PSO #2",
    ]


def test_a_cell_does_not_depend_on_its_neighbours(study):
    alone = rs.compare(BOWL, {"DE": rs.DE(10, crossover=rs.sweep([0.9]))}, **SMALL)
    np.testing.assert_array_equal(alone.errors, study.select("bowl", "DE crossover=0.9").errors)
    assert not np.allclose(study.errors[0], study.errors[1], rtol=0.1, atol=0)


def test_small_errors_survive_a_large_offset():
    offsets = [
        Problem("1e3", lambda x: sphere(x) + 1e3, BOX, optimum=1e3),
        Problem("1e12", lambda x: sphere(x) + 1e12, BOX, optimum=1e12, error=sphere),
        Problem("rounded", lambda x: sphere(x) + 1e12, BOX, optimum=1e12),
    ]
    study = rs.compare(offsets, DE, **SMALL)
    errors = study.select([0, 1]).errors
    assert np.all((np.median(errors, axis=2) > 0) & (np.median(errors, axis=2) < 1e-8))
    with pytest.raises(ValueError, match="blurred by rounding"):
        study.summary(1e-8)


def test_without_an_optimum_errors_are_gaps_to_the_best_found():
    study = rs.compare((lambda x: sphere(x) + 7, BOX), DE, **SMALL)
    assert study.errors.min() == 0 and not study.problems[0].known
    np.testing.assert_allclose(study.to_frame()["fun"], 7, atol=0.01)


def test_runs_that_find_nothing_are_kept():
    nowhere = Problem("nowhere", lambda x: jnp.nan * x[0], BOX, optimum=0)
    study = rs.compare(nowhere, {"a": DE, "b": DE}, **SMALL)
    row = study.summary(1).iloc[0]
    assert (row.runs, row.successes, row.ert, row.error_median) == (8, 0, np.inf, np.inf)
    assert row.ert_low == pytest.approx(8 * 400 / -np.log(0.025))
    assert study.pairwise()["pvalue"].item() == study.friedman().pvalue == 1
    assert study.restarts(1)["ert_restarted"][0] == study.portfolio(1)["ert"][0] == np.inf


def test_a_lucky_draw_is_not_a_hit():
    noisy = rs.noisy(lambda x, key: 1 + jax.random.normal(key))
    study = rs.compare(Problem("noise", noisy, BOX, optimum=0), DE, **SMALL)
    assert np.isinf(study.hitting_times(0)).all() and abs(study.errors.mean() - 1) < 0.4


@pytest.mark.parametrize("error", [None, sphere])
def test_a_lucky_final_estimate_is_not_a_hit(error):
    noisy = rs.noisy(lambda x, key: sphere(x) + jax.random.normal(key))
    study = rs.compare(Problem("noise", noisy, BOX, optimum=0, error=error), DE, **SMALL)
    with pytest.raises(ValueError, match="rounding or noise"):
        study.summary(1e-8)
    assert study.summary(3)["successes"].item() == 8


def test_rounding_inside_the_objective_decides_nothing():
    methods = {"a": rs.DE(20), "b": rs.DE(30)}
    problem = rs.problems.schwefel(1)
    study = rs.compare(problem, methods, chains=8, max_evals=3000, seed=0, dtype=jnp.float32)
    with pytest.raises(ValueError, match="rounding or noise"):
        study.summary(1e-8)
    assert study.pairwise()["a12"].item() == 0.5


def test_a_best_known_value_can_be_beaten():
    study = rs.compare(Problem("beaten", sphere, BOX, optimum=0.01), DE, **SMALL)
    assert study.summary(1e-8)["successes"].item() == 8


def test_the_error_of_a_host_problem_runs_on_the_host():
    raised = rs.host(lambda x: float(x @ x) + 1e12)
    problem = Problem("host", raised, BOX, optimum=1e12, error=lambda x: float(x @ x))
    assert 0 < rs.compare(problem, DE, chains=2, max_evals=400, seed=0).errors.max() < 1e-5


def test_finished_problems_survive_a_failure():
    with pytest.raises(ZeroDivisionError) as caught:
        rs.compare([BOWL, (lambda x: 1 / 0, BOX)], DE, **SMALL)
    assert caught.value.partial_study.errors.shape == (1, 1, 8)


def test_tables_agree_with_each_other(study):
    runs, steps = study.to_frame(1e-3), study.to_frame(history=True)
    keys = ["problem", "method", "setting"]
    by_run = steps.groupby([*keys, "chain"], sort=False)
    np.testing.assert_array_equal(by_run["error"].min(), runs["error"])
    by_cell, summary = runs.groupby(keys, sort=False), study.summary(1e-3)
    np.testing.assert_allclose(summary["error_q25"], by_cell["error"].quantile(0.25))
    hits = by_cell["evals_to_target"].agg(lambda times: np.isfinite(times).sum())
    costs = by_cell["evals_to_target"].agg(lambda times: times.clip(upper=400).sum())
    np.testing.assert_allclose(summary["ert"], costs / hits)
    solved = study.run_lengths(1e-3).groupby(keys, sort=False)["solved"].max()
    np.testing.assert_allclose(solved, hits[hits > 0] / 8)
    assert summary["crossover"][:2].tolist() == [0.1, 0.9]
    times = np.array([study.hitting_times(target) for target in (1e-1, 1e-4)])
    shares = (times[..., None] <= [30, 400]).mean(axis=(0, 1, 3))
    np.testing.assert_allclose(study.ecdf([30, 400], [1e-1, 1e-4]), shares)


def test_a_saved_study_is_the_same(study, tmp_path):
    study.save(tmp_path / "study")
    loaded = rs.Study.load(tmp_path / "study")
    assert loaded.to_frame(1e-3, history=True).equals(study.to_frame(1e-3, history=True))
    assert loaded.summary(1e-3).equals(study.summary(1e-3))
    assert [path.name for path in tmp_path.iterdir()] == ["study"]


def test_format_1_still_loads():
    study = rs.Study.load(HERE / "data" / "study-format-1.npz")
    assert study.labels == ["DE crossover=0.5"] and study.problems[0].optimum == 7
    assert study.errors.tolist() == [[[0.25, np.inf, 1.0]]]
    assert study.hitting_times(1).tolist() == [[[4, np.inf, 2]]]
    assert study.summary(1)["ert"].item() == (4 + 10 + 2) / 2


def test_damaged_foreign_and_newer_files_are_refused(study, tmp_path):
    path = tmp_path / "file"
    study.save(path)
    whole = path.read_bytes()
    flipped = whole[:-900] + bytes([whole[-900] ^ 1]) + whole[-899:]
    for damaged in (b"", b"problem,error\n", whole[: len(whole) // 2], flipped):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            rs.Study.load(path)
    for kind, version, words in [("study", 2, "Upgrade"), ("run", 1, "run"), ("study", 1, "dama")]:
        Format(kind, version).write(path, {}, {})
        with pytest.raises(ValueError, match=words):
            rs.Study.load(path)
    np.savez(path.with_suffix(".npz"), header=np.array([{}]))
    with pytest.raises(ValueError, match="damaged"):
        rs.Study.load(path.with_suffix(".npz"))


def test_a_failed_save_leaves_the_old_file(study, tmp_path, monkeypatch):
    def disk_full(file, **_):
        file.write(b"half")
        raise OSError("No space left")

    (tmp_path / "file").write_text("old")
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="No space"):
        study.save(tmp_path / "file")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_iohinspector_reads_the_export(study, tmp_path):
    inspector = pytest.importorskip("iohinspector")
    sparse = rs.Study.load(HERE / "data" / "study-format-1.npz")
    for name, each in {"full": study, "sparse": sparse}.items():
        each.to_iohprofiler(tmp_path / name)
        manager = inspector.DataManager()
        manager.add_folder(str(tmp_path / name))
        read = manager.load(monotonic=False, include_meta_data=True).to_pandas()
        assert read["data_id"].nunique() == each.errors.size
        for (label, title, run), rows in read.groupby(
            ["algorithm_name", "function_name", "run_id"]
        ):
            row = [title in problem.name for problem in each.problems].index(True)
            ours = each.select(row, label).errors_at(rows["evaluations"].to_numpy())[0, 0, run - 1]
            np.testing.assert_array_equal(rows["raw_y"], ours)
            assert rows["evaluations"].max() == each.max_evals
    facts = json.loads(next(tmp_path.glob("full/1_*/*raised.json")).read_text())
    assert (facts["function_id"], facts["scenarios"][0]["runs"][0]["instance"]) == (3, 2)
    with pytest.raises(FileExistsError):
        study.to_iohprofiler(tmp_path)


def test_the_no_free_lunch_table():
    table = runpy.run_path(str(HERE.parent / "examples" / "no_free_lunch.py"))["table"]()
    found, best = table.loc["P(optimum found)"], table.loc["mean best value"]
    assert found.loc["in sequence"].tolist() == [1 / 4, 1 / 2, 3 / 4, 1]
    assert best.loc["in sequence"].tolist() == [2, 3 / 2, 5 / 4, 1]
    np.testing.assert_allclose(found.loc["in random order"], found.loc["in sequence"], atol=0.013)
    with_repetition = [1 / 4, 7 / 16, 37 / 64, 175 / 256]
    np.testing.assert_allclose(found.loc["with repetition"], with_repetition, atol=0.013)


def compare(problems=BOWL, methods=DE, **changes):
    return rs.compare(problems, methods, **SMALL | changes)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: rs.DE(crossover=rs.sweep(0.5, 2)), r"crossover in \[0, 1\]"),
        (lambda: rs.sweep(), "at least one"),
        (lambda: rs.DE(rs.sweep(range(4, 999)), weight=rs.sweep([0.5] * 99)), "at most 10,000"),
        (lambda: rs.Real(0, rs.sweep(1, 2)), "not in Real"),
        (lambda: rs.minimize(BOWL, None, rs.DE(rs.sweep(4, 5))), "rs.compare"),
        (lambda: compare(methods=rs.DE(rs.sweep(5, 5))), "must differ"),
        (lambda: compare(sphere), "A problem must be"),
        (lambda: compare([]), "problems is empty"),
        (lambda: compare([BOWL, (sum, rs.Permutation(3))]), "cannot search permutation"),
        (lambda: compare((sphere, BOX), stop_at=0), "no known optimum"),
        (lambda: compare(max_evals=2**31), "at most"),
        (lambda: compare().summary(np.nan), "finite number"),
        (lambda: compare().select("ball"), "no problem 'ball'"),
        (lambda: compare().errors_at(401), "from 0 to 400"),
        (lambda: compare().pairwise(), "at least two"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()
