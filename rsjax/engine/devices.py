"""Where tiles run: on JAX's default device, or one on each device of a mesh."""

from __future__ import annotations

import contextlib
import functools
import numbers
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rsjax.engine.compiling import compiled

AXIS = "rsjax_devices"
_SAME, _SPLIT = PartitionSpec(), PartitionSpec(AXIS)


def chosen_devices(devices: Any) -> tuple[Any, ...] | None:
    """The devices that a user named, or None for the default."""
    if devices is None:
        return None
    if isinstance(devices, numbers.Integral) and not isinstance(devices, bool):
        local = jax.local_devices()
        if not 1 <= int(devices) <= len(local):
            raise ValueError(f"devices must be from 1 to {len(local)} here; got {devices}.")
        return tuple(local[: int(devices)])
    listed = tuple(devices) if np.iterable(devices) else (devices,)
    if not listed or not all(isinstance(device, jax.Device) for device in listed):
        raise TypeError(
            f"devices must be a count, or a list such as jax.devices(); got {devices!r:.200}."
        )
    if len(set(listed)) < len(listed) or len({device.platform for device in listed}) > 1:
        raise ValueError(f"devices must be distinct and of one platform; got {listed}.")
    owners = {device.process_index for device in listed}
    if owners != {jax.process_index()} and len(owners) < jax.process_count():
        raise ValueError("devices must all be this process's, or include some of every process.")
    return listed


def default_devices() -> tuple[Any, ...]:
    """All local accelerators. One CPU device already uses every core."""
    preferred = jax.config.jax_default_device  # type: ignore[attr-defined]
    if isinstance(preferred, jax.Device):
        return (preferred,)
    local = jax.local_devices(backend=preferred)
    return tuple(local[:1] if preferred or local[0].platform == "cpu" else local)


def site_of(devices: Sequence[Any] | None, together: bool = False) -> Site:
    return Site() if devices is None else MeshSite(devices, together)


class Site:
    """The default device. It holds one tile at a time."""

    width = 1  # tiles at a time
    many_hosts = False
    leads = True  # whether this process writes the files and shows the progress
    stops_together = True  # whether an exception here is known to have stopped every host

    def share(self, tree: Any) -> Any:
        """`tree` as all tiles read it."""
        return tree

    def deal(self, trees: Sequence[Any]) -> Any:
        """One tree for each tile, as `call` takes them."""
        return trees[0]

    def collect(self, dealt: Any) -> list[Any]:
        """Each tile's tree, in NumPy."""
        return [jax.tree.map(np.asarray, dealt)]

    def call(self, fun: Callable[..., Any], shared: tuple[Any, ...], dealt: tuple[Any, ...]) -> Any:
        """`fun(*shared, *dealt)`, compiled, for each tile."""
        return compiled(fun)(*shared, *dealt)

    def each(self, fun: Callable[..., Any], shared: tuple[Any, ...], dealt: tuple[Any, ...]) -> Any:
        """The same for a function that only picks arrays, and so needs no compiling here."""
        return fun(*shared, *dealt)

    def poll(self, values: Any) -> np.ndarray:
        """A row of 32-bit values from each process. Every process must ask."""
        return np.asarray(values)[None]

    def unanimous(self, values: Any) -> bool:
        """Whether every process has these 32-bit values."""
        rows = self.poll(values)
        return bool(np.all(rows == rows[0]))

    def agreed_seed(self, seed: int) -> int:
        """The first process's draw."""
        return int(self.poll(np.int32(seed))[0])

    def interruptible(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


class MeshSite(Site):
    """A tile on each device; or `together`, one tile of which each device holds a copy."""

    def __init__(self, devices: Sequence[Any], together: bool = False) -> None:
        self._mesh = Mesh(np.array(devices), (AXIS,))
        self.width = 1 if together else len(devices)
        self.many_hosts = len({device.process_index for device in devices}) > 1
        self.leads = not self.many_hosts or jax.process_index() == 0
        self.stops_together, self._interrupted = not self.many_hosts, False

    def share(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: self._assemble([x] * self._mesh.size, _SAME), tree)

    def deal(self, trees: Sequence[Any]) -> Any:
        def stack(*parts: Any) -> jax.Array:
            return self._assemble([part[None] for part in parts], _SPLIT)

        return jax.tree.map(stack, *(list(trees) * (self._mesh.size // self.width)))

    def collect(self, dealt: Any) -> list[Any]:
        if self.many_hosts:
            copies = _replicator(self._mesh)(dealt)
            dealt = jax.tree.map(lambda x: x.addressable_data(0), copies)
        stacked = jax.tree.map(np.asarray, dealt)
        return [jax.tree.map(lambda x, i=i: x[i], stacked) for i in range(self.width)]

    def call(self, fun: Callable[..., Any], shared: tuple[Any, ...], dealt: tuple[Any, ...]) -> Any:
        return _on_each_device(fun, self._mesh)(shared[0], shared[1:], dealt)

    each = call

    def poll(self, values: Any) -> np.ndarray:
        if not self.many_hosts:
            return super().poll(values)
        interrupted, rows = multihost_utils.process_allgather(
            (np.array(self._interrupted), np.asarray(values))
        )
        if interrupted.any():
            self.stops_together, self._interrupted = True, False
            raise KeyboardInterrupt
        return rows

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C on one host waits for the next poll, where it stops them all at the same step."""
        usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not (
            self.many_hosts and usual and threading.current_thread() is threading.main_thread()
        ):
            yield
            return

        def note(*_: Any) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, note)
        try:
            yield
            self.poll(False)
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _assemble(self, parts: Sequence[Any], spec: PartitionSpec) -> jax.Array:
        local = [
            jax.device_put(part, device)
            for part, device in zip(parts, self._mesh.devices, strict=True)
            if device.process_index == jax.process_index()
        ]
        shape = local[0].shape if spec == _SAME else (len(parts), *local[0].shape[1:])
        return jax.make_array_from_single_device_arrays(
            shape, NamedSharding(self._mesh, spec), local
        )


@functools.cache
def _on_each_device(fun: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    def on_one(first: Any, shared: Any, dealt: Any) -> Any:
        found = fun(first, *shared, *jax.tree.map(lambda x: x[0], dealt))
        return jax.tree.map(lambda x: x[None], found)

    specs = _SAME, _SAME, _SPLIT
    return compiled(
        jax.shard_map(on_one, mesh=mesh, in_specs=specs, out_specs=_SPLIT, check_vma=False)
    )


@functools.cache
def _replicator(mesh: Mesh) -> Callable[..., Any]:
    return jax.jit(lambda tree: tree, out_shardings=NamedSharding(mesh, _SAME))
