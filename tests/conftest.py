import contextlib
import gc
import os

import jax
import pytest
from hypothesis import settings

# Compiling is most of the suite's time, so XLA is told to hurry. To run every test as a user's
# program is compiled, set XLA_FLAGS to anything, even nothing. The examples always run that way.
HURRIED = [
    "--xla_backend_optimization_level=1",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
] + ["--xla_cpu_use_fusion_emitters=false"] * (jax.__version_info__ < (0, 11))
# XLA aborts on a flag that it does not know, so only the versions that were tried get them.
IN_A_HURRY = "XLA_FLAGS" not in os.environ and jax.__version_info__ < (0, 13)
if IN_A_HURRY:
    os.environ["XLA_FLAGS"] = " ".join(HURRIED)
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000)  # Tracing makes many small objects.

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


@pytest.fixture
def unoptimized():
    """Code that compiles faster still and runs ten times slower, for runs of a few steps."""
    jax.config.update("jax_disable_most_optimizations", IN_A_HURRY)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(autouse=True, scope="module")
def free_compiled_code():
    """Thousands of live kernels would exhaust a process's memory mappings."""
    yield
    jax.clear_caches()
