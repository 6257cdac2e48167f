"""Tune a suspension with a SciPy simulator, which JAX cannot trace, on a pool of processes."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.integrate import solve_ivp

import rsjax as rs

MASS = 300.0
DAMPERS = {"linear": lambda speed: speed, "digressive": np.tanh}


def simulate(design):
    """The peak acceleration after a bump, plus a charge for travel."""

    def force(position, speed):
        return -design["spring"] * position - design["damping"] * DAMPERS[design["damper"]](speed)

    times = np.linspace(0, 1, 100)
    motion = solve_ivp(lambda _, y: [y[1], force(*y) / MASS], (0, 1), [0, 2.0], t_eval=times).y
    return np.abs(force(*motion)).max() / MASS + 100 * np.abs(motion[0]).max()


def sag(design):
    """At most 15 cm under the car's own weight."""
    return MASS * 9.81 / design["spring"] - 0.15


if __name__ == "__main__":
    space = {
        "spring": rs.Real(1e3, 1e6, log=True),
        "damping": rs.Real(1e2, 1e4, log=True),
        "damper": rs.Choice(list(DAMPERS)),
    }
    # Forking a process that runs JAX can deadlock, so spawn the workers.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        objective = rs.host(simulate, executor=pool)
        print(rs.minimize(objective, space, constraints=rs.host(sag), max_evals=1000, seed=0))
