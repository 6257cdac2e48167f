"""Landscape measures against their laws, and what the plots really draw."""

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import rsjax as rs

ONES = jnp.sum, rs.Binary(16)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def study():
    method = rs.DE(10, weight=rs.sweep(0.9, 0.2, 0.5), crossover=rs.sweep(0.1, 0.9))
    problems = {"a $x$": rs.problems.sphere(2), "b": rs.problems.sphere(2)}
    return rs.compare(problems, {"_DE $1": method}, chains=9, max_evals=300, seed=0)


def test_autocorrelation_of_counting_ones():
    rho, length = rs.study.autocorrelation(ONES, lags=10, seed=0)
    np.testing.assert_allclose(rho, (1 - 2 / 16) ** np.arange(11), atol=0.02)
    assert length == pytest.approx(-1 / np.log(1 - 2 / 16), rel=0.05)


def test_autocorrelation_of_an_nk_landscape():
    rho = rs.study.autocorrelation(rs.problems.NK.random(40, 4), steps=200, seed=0).rho
    assert rho[1] == pytest.approx(1 - 5 / (40 * (1 - 2**-5)), abs=0.015)


def test_fitness_distance_correlation():
    measure = rs.study.fitness_distance
    assert measure(rs.problems.cone(3, shift=True), samples=99).correlation == pytest.approx(1)
    on_host = rs.host(np.sum), ONES[1]
    assert measure(on_host, np.ones(16), samples=99).correlation == pytest.approx(-1)
    both = measure(ONES, [np.zeros(16), np.ones(16)], samples=99)
    np.testing.assert_array_equal(both.distances, np.minimum(both.values, 16 - both.values))
    with pytest.raises(ValueError, match="needs optima"):
        measure(ONES)


def test_a_random_walk_diversifies_by_its_law():
    walk = rs.Trajectory(rs.operators.NearestNeighbour(), schedule=1e9)
    methods = {"walk": walk, "tabu": rs.TabuSearch()}
    table = rs.study.diversification_bias(ONES, methods, steps=20, chains=1000, seed=0)
    walked, tabu = table[:21], table[21:]
    np.testing.assert_allclose(walked["distance"], 8 * (1 - (7 / 8) ** np.arange(21)), atol=0.25)
    np.testing.assert_allclose(table["value"], table["distance"])  # The only optimum is 0.
    assert tabu["value"].iloc[-1] < walked["value"].iloc[-1]
    line = rs.study.plot_diversification_bias(table).lines[1]
    np.testing.assert_array_equal(line.get_xdata(), tabu["distance"])


def test_curves_end_at_the_figures_of_the_tables(study):
    summary = study.select("b").summary(1e-4)

    def ends(ax):
        return [line.get_ydata()[-1] for line in ax.lines]

    np.testing.assert_allclose(ends(study.plot_convergence("b")), summary["error_median"])
    np.testing.assert_allclose(ends(study.plot_run_lengths(1e-4, "b")), summary["success_rate"])
    np.testing.assert_allclose(ends(study.select("b").plot_ecdf([1e-4])), summary["success_rate"])
    assert study.plot_ranks().lines[0].get_xdata().tolist() == study.friedman().ranks.tolist()


def test_sweep_pictures_put_each_setting_in_its_place(study):
    table = study.select("b").summary(1e-2).pivot(index="crossover", columns="weight")
    for line, row in zip(study.plot_sweep("weight", problem="b").lines, [0.1, 0.9], strict=True):
        assert line.get_xdata().tolist() == [0.2, 0.5, 0.9]
        np.testing.assert_allclose(line.get_ydata(), table["error_median"].loc[row])
    (image,) = study.plot_heat_map("weight", "crossover", "ert", 1e-2, "b").images
    np.testing.assert_allclose(image.get_array(), table["ert"])
    with pytest.raises(ValueError, match="No method sweeps size"):
        study.plot_sweep("size")
    with pytest.raises(ValueError, match="without a target"):
        study.plot_sweep("weight", "ert")


def test_a_setting_that_never_succeeds_is_marked_and_has_no_interval(study):
    table = study.select("b").summary(1e-8)
    missed = np.isinf(table["ert"])
    assert 0 < missed.sum() < len(table)
    ax = study.plot_sweep("weight", "ert", 1e-8, "b")
    marks = [x for line in ax.lines if line.get_marker() == "^" for x in line.get_xdata()]
    assert sorted(marks) == sorted(table["weight"][missed])
    assert ax.get_xlim()[0] < 0.2 and ax.get_xlim()[1] > 0.9


def test_the_legend_of_panels_fits_the_figure(study):
    figure = study.plot_run_lengths(1e-2)[0].figure
    figure.canvas.draw()
    box = figure.legends[0].get_window_extent()
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1


def test_named_settings_stand_apart():
    method = rs.DE(10, strategy=rs.sweep("rand/1/bin", "best/1/bin"))
    study = rs.compare(rs.problems.sphere(2), method, chains=9, max_evals=300, seed=0)
    ax = study.plot_sweep("strategy")
    assert [text.get_text() for text in ax.get_xticklabels()] == ["rand/1/bin", "best/1/bin"]
    bars = np.array(ax.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(bars, study.summary()[["error_q25", "error_q75"]])
    assert ax.lines[0].get_linestyle() == "None"


def test_several_problems_get_panels_and_names_stay_text(study):
    first, _ = study.plot_convergence()
    first.figure.canvas.draw()
    assert first.get_title() == r"a \$x\$"
    assert len(first.figure.legends[0].get_texts()) == 6
    with pytest.raises(ValueError, match="pass problem="):
        study.plot_convergence(ax=first)


def test_a_landscape_shows_the_population_where_it_is(tmp_path):
    space = {"z": rs.Real(1e-2, 1e2, log=True), "a": rs.Real(-9, -1)}
    problem = lambda p: jnp.log(p["z"] / 10) ** 2 + (p["a"] + 3) ** 2, space
    ax = rs.study.plot_landscape(problem, rs.DE(12), steps=40, seed=0)
    assert (ax.get_xlabel(), ax.get_xscale(), ax.get_ylim()) == ("z", "log", (-9, -1))
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[10, -3]] * 12, rtol=0.02)
    film = rs.study.animate_landscape(rs.problems.branin(), "PureRandomSearch", steps=3, seed=0)
    film.save(tmp_path / "run.gif", writer="pillow", dpi=40)
    with Image.open(tmp_path / "run.gif") as gif:
        assert gif.n_frames == 3
    with pytest.raises(ValueError, match="two real variables"):
        rs.study.plot_landscape(rs.problems.sphere(3))


def test_a_tour_is_closed():
    tsp = rs.problems.TSP.random(5)
    line = rs.study.plot_tour(tsp, [3, 1, 0, 4, 2]).lines[0]
    np.testing.assert_array_equal(line.get_xydata(), tsp.coordinates[[3, 1, 0, 4, 2, 3]])
    with pytest.raises(ValueError, match="each of 0 to 4 once"):
        rs.study.plot_tour(tsp, [1, 2, 3, 4, 5])
