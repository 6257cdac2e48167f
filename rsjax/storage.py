"""Files of named arrays with a JSON header: versioned, checksummed, and free of pickle."""

import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Mapping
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
        target = Path(path).resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
        header = json.dumps({"kind": self.kind, "format": self.version, "facts": facts})
        entries: dict[str, Any] = {"header": header, **arrays}
        if objects := [name for name, data in entries.items() if np.asarray(data).dtype.hasobject]:
            raise TypeError(f"Only plain arrays can be saved; {objects[0]} holds Python objects.")
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        try:
            with draft.open("xb") as file:
                np.savez(file, **entries)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def read(self, path: FilePath) -> tuple[Any, dict[str, np.ndarray]]:
        """The facts and the arrays. A damaged, foreign or newer file raises `ValueError`."""
        with open(path, "rb") as file:
            try:
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                    if damaged := archive.zip.testzip():  # type: ignore[union-attr]
                        raise ValueError(f"{damaged} fails its checksum")
                    arrays = dict(archive)
                header = json.loads(str(arrays.pop("header")))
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
