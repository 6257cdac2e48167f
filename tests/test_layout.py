"""The package's rooms, and what importing it does."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import rsjax
from rsjax.api.signature import Optimizer

ROOT = Path(rsjax.__file__).parent
ROOMS = ["__init__", "study", "theory", "api", "problems", "engine", "methods", "operators",
         "spaces", "plots", "protocols", "randomness", "settings", "storage"]  # fmt: skip


def imported_rooms(node):
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            package, room, *_ = f"{node.module}.{alias.name}".split(".")
            if package == "rsjax":
                yield room
    for child in ast.iter_child_nodes(node):
        yield from imported_rooms(child)


@pytest.mark.parametrize("room", ROOMS)
def test_imports_point_down(room):
    allowed = set(ROOMS[ROOMS.index(room) :]) - ({"methods"} if room == "engine" else set())
    for path in [*ROOT.glob(f"{room}.py"), *ROOT.glob(f"{room}/**/*.py")]:
        assert set(imported_rooms(ast.parse(path.read_text()))) <= allowed, path


def test_every_module_is_in_a_room():
    assert {
        path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")
    } <= set(ROOMS)


def test_the_top_level_holds_only_public_names_and_rooms():
    names = {name for name in vars(rsjax) if not name.startswith("_")}
    assert names - set(ROOMS) == set(rsjax.__all__) - set(ROOMS)


def test_type_checkers_are_told_the_true_arguments():
    _, *declared = inspect.signature(Optimizer.__call__).parameters.values()
    assert declared == list(inspect.signature(rsjax.minimize).parameters.values())


def test_importing_is_light_and_starts_no_backend():
    # JAX refuses this setting once a backend has started.
    script = """
import sys, jax
before = dict(jax.config.values)
import rsjax
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"pandas", "matplotlib", "optax", "scipy.stats", "scipy.optimize"} & set(sys.modules)
jax.config.update("jax_num_cpu_devices", 3)
assert jax.device_count("cpu") == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)
