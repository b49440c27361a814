"""Keeps what a cell writes out of the host's imports, when the host's `sys.path` has the workspace on it."""

import os
import sys
import threading
from importlib import machinery
from pathlib import Path
from types import ModuleType


class _Guarded(machinery.FileFinder):
    """To Fibona's threads, the folder has only the modules that it had before any cell ran. Others see no change."""

    def __init__(self, path: str) -> None:
        super().__init__(
            path,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )
        self._known = {name.partition(".")[0] for name in os.listdir(path)} - sys.stdlib_module_names

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        if threading.current_thread().name.startswith("fibona-") and fullname.rpartition(".")[2] not in self._known:
            return None
        return super().find_spec(fullname, target)


def guard_imports(workspace: Path) -> None:
    for entry in (entry or os.getcwd() for entry in sys.path):
        folder = Path(os.path.realpath(entry))
        # The host's own environment is read-only in the sandbox.
        exposed = folder.is_relative_to(workspace) and not folder.is_relative_to(sys.prefix) and folder.is_dir()
        if exposed and not isinstance(sys.path_importer_cache.get(entry), _Guarded):
            sys.path_importer_cache[entry] = _Guarded(entry)
