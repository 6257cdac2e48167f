"""Four methods on the 24 BBOB functions. Usage: python examples/bbob_study.py [picture.png]"""

import sys

import matplotlib.pyplot as plt

import rsjax as rs

methods = {"DE": rs.DE(crossover=rs.sweep(0.1, 0.9)), "PSO": rs.PSO(), "CMA-ES": rs.CMAES()}
study = rs.compare(rs.problems.bbob(dim=5), methods, chains=25, max_evals=10_000, seed=0)
print(study.summary(target=1e-3)[["problem", "method", "setting", "success_rate", "ert"]])

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
study.plot_ecdf(ax=left)
study.plot_ranks(target=1e-8, ax=right)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "bbob_study.png", dpi=110)
