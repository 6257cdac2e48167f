"""Files of named arrays with a JSON header: versioned, checksummed, and free of pickle."""

import glob
import json
import os
import secrets
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FilePath = str | os.PathLike[str]

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, OSError,
           RuntimeError)  # fmt: skip


class Format(NamedTuple):
    """One kind of file: a NumPy `.npz` archive whose `header` entry is a JSON string."""

    kind: str
    version: int

    def write(self, path: FilePath, facts: Any, arrays: Mapping[str, Any]) -> None:
        """Replace the file at exactly `path`. Whatever fails, it is the old file or the new."""
        target = _target(path)
        header = json.dumps({"kind": self.kind, "format": self.version, "facts": facts})
        entries: dict[str, Any] = {"header": header, **arrays}
        for name, data in entries.items():
            if not isinstance(data, _Shelved) and np.asarray(data).dtype.hasobject:
                raise TypeError(f"Only plain arrays can be saved; {name} holds Python objects.")
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        try:
            with draft.open("xb") as file:
                np.savez(file, **entries)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def read(
        self,
        path: FilePath,
        keep: Callable[[np.ndarray], Any] = np.asarray,
        wanted: Callable[[str], bool] = bool,
    ) -> tuple[Any, dict[str, Any]]:
        """The facts, and `keep` of each array. A damaged, foreign or newer file is a ValueError."""
        with open(path, "rb") as file:
            try:
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                    if damaged := archive.zip.testzip():  # type: ignore[union-attr]
                        raise ValueError(f"{damaged} fails its checksum")
                    header = json.loads(str(archive["header"]))
                    names = [name for name in archive if name != "header" and wanted(name)]
                    arrays = {name: keep(archive[name]) for name in names}
                kind, version, facts = header["kind"], int(header["format"]), header["facts"]
            except _DAMAGE as error:
                raise self.damaged(path, error) from error
        if kind != self.kind:
            raise ValueError(f"{path} holds an rsjax {kind}, not a {self.kind}.")
        if version > self.version:
            raise ValueError(
                f"{path} has {self.kind} format {version}, and this rsjax reads up to format"
                f" {self.version}. Upgrade rsjax."
            )
        return facts, arrays

    def damaged(self, path: FilePath, cause: object) -> ValueError:
        return ValueError(f"{path} is damaged, or is not an rsjax {self.kind} file ({cause}).")


class Shelf:
    """Holds arrays for a later write: up to a limit in memory, and the rest in a nameless file."""

    in_memory = 2**26  # bytes

    def __init__(self, beside: FilePath) -> None:
        """Raises at once if no file can be written there."""
        self._file = tempfile.TemporaryFile(dir=_target(beside).parent)  # noqa: SIM115
        self._room = self.in_memory

    def keep(self, array: Any) -> Any:
        """Something that `np.asarray` turns back into `array`."""
        if isinstance(array, _Shelved):
            return array
        if array.nbytes <= self._room:
            self._room -= array.nbytes
            return array
        offset = self._file.seek(0, os.SEEK_END)
        np.save(self._file, array)
        return _Shelved(self._file, offset)

    def close(self) -> None:
        self._file.close()


class _Shelved:
    def __init__(self, file: Any, offset: int) -> None:
        self._file, self._offset = file, offset

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        self._file.seek(self._offset)
        return np.load(self._file)


def abandoned_drafts(path: FilePath) -> list[Path]:
    """What writers of `path` left behind when they were killed."""
    target = _target(path)
    return list(target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}"))


def _target(path: FilePath) -> Path:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    return target
