"""No free lunch: Clerc's table, measured.

The twelve functions are all the ways to put the values 1, 2, 2, 3 on four points. Averaged over
them, every search that never repeats a point does equally well. Only repetition makes one worse.
"""

import itertools

import jax.numpy as jnp
import numpy as np
import pandas as pd

import rsjax as rs

BUDGETS = [1, 2, 3, 4]


def problem(values):
    table = np.array(values)
    name = "".join(map(str, values))
    return rs.problems.Problem(name, lambda x: jnp.asarray(table)[x], rs.Integer(0, 3), optimum=1)


def table(chains=2000):
    problems = map(problem, sorted(set(itertools.permutations([1, 2, 2, 3]))))
    methods = {
        "in sequence": rs.SequentialSearch(),
        "in random order": rs.SearchWithoutRepetition(),
        "with repetition": rs.PureRandomSearch(),
    }
    study = rs.compare(problems, methods, chains=chains, max_evals=4, seed=0)
    errors = study.errors_at(BUDGETS)
    measures = {"P(optimum found)": errors == 0, "mean best value": 1 + errors}
    return pd.concat(
        {
            name: pd.DataFrame(runs.mean(axis=(0, 2)), study.labels, BUDGETS)
            for name, runs in measures.items()
        }
    ).rename_axis(columns="evaluations")


if __name__ == "__main__":
    print(table().round(3))
