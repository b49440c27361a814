"""What a guest may read so that programs run: the system, and toolchains without the credentials beside them."""

import os
import sys
from collections.abc import Iterator, Mapping

from .gitconfig import read_text

SYSTEM = [
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/snap"),
    *("/nix", "/gnu", "/run/current-system", "/home/linuxbrew/.linuxbrew", "/etc/resolv.conf"),
    *("/var/cache/fontconfig", "/var/lib/dpkg", "/var/lib/texmf", "/var/lib/ca-certificates"),
]
MACOS = ["/System", "/Library", "/Applications", "/private/var/db/timezone", "/private/var/select"]
#: Root owns these, and so needs no capability to read them.
ROOT_ONLY = [
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"),
    *("/etc/krb5.keytab", "/etc/wireguard", "/etc/letsencrypt", "/etc/NetworkManager", "/etc/kubernetes"),
]
#: The variable that moves a toolchain, its usual place under the home folder, and the parts of it that are needed.
TOOLCHAINS = [
    ("PYENV_ROOT", ".pyenv", ("versions", "version", "shims", "bin", "libexec", "plugins", "pyenv.d")),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ("",)),
    ("UV_TOOL_DIR", ".local/share/uv/tools", ("",)),
    ("PIPX_HOME", ".local/share/pipx", ("venvs",)),
    ("NVM_DIR", ".nvm", ("versions", "alias")),
    ("RUSTUP_HOME", ".rustup", ("toolchains", "settings.toml")),
    ("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", ("",)),
]
#: The parts of an installation. Its top may hold credentials, as conda's `.condarc` does.
PARTS = ("bin", "lib", "lib64", "libexec", "include", "ssl", "pyvenv.cfg", "conda-meta")


def system() -> list[str]:
    return SYSTEM + MACOS if sys.platform == "darwin" else SYSTEM


def installed(environ: Mapping[str, str], home: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each toolchain that is there: its variable, its folder and its parts."""
    for variable, usual, parts in TOOLCHAINS:
        if os.path.isdir(folder := environ.get(variable) or f"{home}/{usual}"):
            yield variable, folder, [os.path.join(folder, part) for part in parts]


def parts(prefix: str) -> list[str]:
    conda = ["share"] if os.path.isdir(f"{prefix}/conda-meta") else []
    return [f"{prefix}/{part}" for part in (*PARTS, *conda)]


def is_installation(prefix: str) -> bool:
    marks = ("pyvenv.cfg", "conda-meta", "lib/node_modules")
    return any(os.path.exists(f"{prefix}/{mark}") for mark in marks) or is_python(prefix)


def is_python(prefix: str) -> bool:
    try:
        names = [name for name in os.listdir(f"{prefix}/lib") if name.startswith(("python3", "pypy3"))]
    except (OSError, ValueError):
        return False
    return any(os.path.isfile(f"{prefix}/lib/{name}/os.py") for name in names)


def bases(venv: str) -> set[str]:
    """The Python installations that a virtual environment rests on, as it spells them.

    A cell may have written both the link and `pyvenv.cfg`, so only a real Python counts, and only its `parts`.
    """
    if not (text := read_text(f"{venv}/pyvenv.cfg")):
        return set()
    settings = {name.strip(): value.strip() for name, _, value in (line.partition("=") for line in text.splitlines())}
    folders = {settings.get("home", ""), os.path.dirname(os.path.realpath(f"{venv}/bin/python"))}
    return {prefix for prefix in map(os.path.dirname, folders) if os.path.isabs(prefix) and is_python(prefix)}


def own() -> tuple[list[str], list[str]]:
    """Fibona's own: the folders that the host imports from, and the installations that hold them."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    libraries = [entry for entry in sys.path if entry.endswith(("/site-packages", "/dist-packages"))]
    code = [package, os.path.dirname(os.__file__), *libraries]
    return [path for path in code if os.path.isabs(path)], list({sys.prefix, sys.base_prefix, sys.base_exec_prefix})
