import contextlib
import os

import jax
import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def count_compilations():
    """A context that lists the names of the functions compiled inside it."""

    @contextlib.contextmanager
    def counting():
        names = []

        def listen(event, _, fun_name="", **__):
            if event.endswith("backend_compile_duration"):
                names.append(fun_name)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield names
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return counting


@pytest.fixture(autouse=True, scope="module")
def free_compiled_code():
    """Thousands of live kernels would exhaust a process's memory mappings."""
    yield
    jax.clear_caches()
