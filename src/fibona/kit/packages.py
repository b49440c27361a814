"""Installing packages into the agent's own environment."""

import os
import re
import sys

from fibona.guest.python import environment


def install(*packages: str) -> None:
    """Install with pip, for this cell and later runs in the workspace. The user's environment is not changed."""
    import fcntl
    import importlib
    import subprocess

    environment.activate()
    if all(map(_is_installed, packages)):
        return
    loaded = _versions()
    # This script runs the host's pip on any interpreter, so the user's environment need not have one.
    pip = os.path.join(environment.borrowed["pip"], "pip", "__pip-runner__.py")
    quiet = ["--quiet", "--disable-pip-version-check", "--no-input", "--no-warn-script-location", "--no-user"]
    with open(os.path.join(environment.layer, "lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = [environment.python(), pip, "install", *quiet, *packages]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        raise RuntimeError(f"pip could not install {' '.join(packages)}:\n{done.stdout[-3000:]}")
    importlib.invalidate_caches()
    environment.activate()
    print(f"Installed {' '.join(packages)}.")
    if stale := [name for name, version in _versions().items() if name in loaded and loaded[name] != version]:
        print(f"The session has imported an earlier {', '.join(stale)}. Programs that sh() starts get the new one.")


def _is_installed(requirement: str) -> bool:
    """Answers for `name` and `name==version`, which spares the half second that pip takes to start."""
    match = re.fullmatch(r"(\w[\w.-]*)(?:==([\w.]+))?", requirement)
    version = match and _version(match[1])
    return bool(match and version and match[2] in (None, version))


def _version(name: str) -> str | None:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(name)
    except PackageNotFoundError:
        return None


def _versions() -> dict[str, str | None]:
    imported = {name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names
    return {name: _version(name) for name in imported if name[:1].isalpha()}
