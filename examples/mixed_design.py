"""The cheapest pressure vessel: whole plates, real sizes, a choice of steel, and constraints."""

import numpy as np

import rsjax as rs

space = {
    "shell": rs.Integer(1, 99),  # sixteenths of an inch
    "head": rs.Integer(1, 99),
    "radius": rs.Real(10, 200),
    "length": rs.Real(10, 200),
    "steel": rs.Choice({"carbon": [1.0, 1.0], "alloy": [1.3, 1.4]}),  # price and strength
}


def cost(design):
    shell, head = design["shell"] / 16, design["head"] / 16
    radius, length, (price, _) = design["radius"], design["length"], design["steel"]
    material = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    return price * material + shell**2 * (3.1661 * length + 19.84 * radius)


def too_thin(design):
    needed = design["radius"] / design["steel"][1] * 16
    return [0.0193 * needed - design["shell"], 0.00954 * needed - design["head"]]


def too_small(design):
    radius = design["radius"]
    return 1_296_000 - np.pi * radius**2 * (design["length"] + 4 * radius / 3)


result = rs.minimize(cost, space, constraints=[too_thin, too_small], chains=8, seed=0)
print(result, result.to_frame().drop(columns="evals_to_target"), sep="\n\n")
