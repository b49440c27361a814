"""Loaded by every Python of a check, so that a file planted in the workspace cannot stand in for another module.

PYTHONSAFEPATH would not do: it also hides the modules that the agent was asked to write.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from opcode import opmap

WORKSPACE = os.environ["FIBONA_CHECKED"] + os.sep
#: The modules that came with the task are its own, even if one of that name is installed.
GIVEN = os.environ["FIBONA_GIVEN"].split()
LIBRARIES = tuple(folder + os.sep for folder in sys.path)


def in_workspace(path: str) -> bool:
    return (os.path.realpath(path) + os.sep).startswith(WORKSPACE)


def asked_by_library() -> bool:
    """Libraries try modules that are usually missing, as `subprocess` does `msvcrt`. Loaders use no statement."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    statement = frame.f_code.co_code[frame.f_lasti] == opmap["IMPORT_NAME"]
    return statement and frame.f_code.co_filename.startswith(("<frozen", *LIBRARIES))


class WorkspaceLast:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        usual = None if path is not None or name in GIVEN else PathFinder.find_spec(name)
        if not (usual and usual.origin and in_workspace(usual.origin)):
            return None
        other = PathFinder.find_spec(name, [folder for folder in sys.path if not in_workspace(folder)])
        if other is None and asked_by_library():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return other


sys.meta_path.insert(sys.meta_path.index(PathFinder), WorkspaceLast)
