"""The benchmarks' objectives, and how they take times and print tables."""

import os
import platform
import time
from importlib.metadata import version
from typing import NamedTuple

import jax
import jax.numpy as jnp

BOUND = 5.0
FUNCTIONS = {
    "rosenbrock": lambda x: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    "rastrigin": lambda x: jnp.sum(x**2 + 10 - 10 * jnp.cos(2 * jnp.pi * x)),
    "ackley": lambda x: ackley(x - 1),
    "sphere": lambda x: jnp.sum((x - 1) ** 2),
}


def ackley(z):
    ripples = jnp.exp(jnp.mean(jnp.cos(2 * jnp.pi * z)))
    return 20 + jnp.e - 20 * jnp.exp(-0.2 * jnp.sqrt(jnp.mean(z**2))) - ripples


class Time(NamedTuple):
    wall: float
    cpu: float


def timed(run):
    """The time that `run()` takes until its results are ready, and those results."""
    wall, cpu = time.perf_counter(), time.process_time()
    results = jax.block_until_ready(run())
    return Time(time.perf_counter() - wall, time.process_time() - cpu), results


def best_times(runs, repeats=5):
    """The best time of each run. They alternate, so that a busy machine slows all alike."""
    rounds = [[timed(run)[0] for run in runs] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def first_call(run):
    """The wall time of `run()` with nothing traced or compiled."""
    jax.clear_caches()
    return timed(run)[0].wall


def print_machine(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", *packages))
    device = jax.devices()[0]
    hardware = f"{os.cpu_count()} CPU cores" if device.platform == "cpu" else device.device_kind
    print(f"Python {platform.python_version()}, {versions}; {hardware}\n")


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
