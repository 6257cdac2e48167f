"""What matters in a study, and which method to run on a new instance. Needs scikit-learn.

Usage: python examples/learn_from_study.py [instances] [functions ...]
"""

import sys

import jax
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import mutual_info_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVR

import rsjax as rs

DIM, SAMPLES = 5, 250
count, *functions = map(int, sys.argv[1:] or [5])
instances = range(1, count + 1)
problems = rs.problems.bbob(DIM, instances, functions or range(1, 25))


def landscape(problem):
    """Features that need only a sample of values, and no knowledge of the optimum."""
    rng = np.random.default_rng(0)
    points = rng.uniform(-5, 5, (SAMPLES, DIM))
    nudged = points + rng.normal(0, 0.1, points.shape)
    values, nearby = np.split(np.asarray(jax.vmap(problem)(np.vstack([points, nudged])), float), 2)

    def unexplained(terms):
        return np.log10(1 - Ridge(1e-9).fit(terms, values).score(terms, values) + 1e-6)

    quadratic = unexplained(PolynomialFeatures(2).fit_transform(points))
    distances = np.linalg.norm(points - points[values.argmin()], axis=1)
    return {
        "non-linearity": unexplained(points),
        "non-quadraticity": quadratic,
        "interaction": unexplained(np.hstack([points, points**2])) - quadratic,
        "ruggedness": np.log10(np.median(np.abs(nearby - values)) / stats.iqr(values)),
        "fitness-distance": stats.spearmanr(distances, values).statistic,
        "skewness": stats.skew(values),
        "spread": np.log10(stats.iqr(values)),
    }


def correlation_ratio(column, outcome):
    """The root of the share of variance that lies between levels, or between fifths."""
    levels = column if column.nunique() <= 5 else pd.qcut(column, 5, duplicates="drop")
    return np.sqrt(outcome.groupby(levels, observed=True).transform("mean").var() / outcome.var())


methods = {
    "DE": rs.DE(20, weight=rs.sweep(0.5, 0.8), crossover=rs.sweep(0.1, 0.5, 0.9)),
    "CMAES": rs.CMAES(),
}
runs = rs.compare(problems, methods, chains=5, max_evals=3000, seed=0).to_frame()
runs["digits"] = -np.log10(runs["error"].clip(1e-8, 1e2))
features = pd.DataFrame(map(landscape, problems), index=[problem.name for problem in problems])

print("What decides how many digits DE reaches")
table = runs[runs["method"] == "DE"].join(features, on="problem")
inputs, digits = table[["weight", "crossover", *features]].astype(float), table["digits"]
relevance = pd.DataFrame(
    {
        "correlation": inputs.corrwith(digits),
        "correlation ratio": inputs.apply(correlation_ratio, outcome=digits),
        "mutual information": mutual_info_regression(inputs, digits, random_state=0),
    }
)
print(relevance.sort_values("mutual information", ascending=False).round(2))

# Each model predicts every method's digits, and the method with the most is run.
reached = runs.pivot_table("digits", "problem", ["method", "setting"]).loc[features.index].values
models = {
    "support vector machine": MultiOutputRegressor(SVR(C=30)),
    "nearest neighbours": KNeighborsRegressor(3, weights="distance"),
    "linear model": Ridge(),
    "single best method": DummyRegressor(),
}
held_out = {"groups": np.resize(instances, len(problems)), "cv": LeaveOneGroupOut()}
print("\nMean digits on an instance that was left out")
for name, model in models.items():
    scaled = make_pipeline(StandardScaler(), model)
    choice = cross_val_predict(scaled, features, reached, **held_out).argmax(axis=1)
    print(f"{name:24}{reached[np.arange(len(choice)), choice].mean():.2f}")
print(f"{'best in hindsight':24}{reached.max(axis=1).mean():.2f}")
