"""Reading git's configuration without running git, which costs a process and obeys the repository."""

import os
import re
import stat

_SECTION = r'\s*\[\s*([\w.-]+)(?:\s+"((?:[^"\\]|\\.)*)")?\s*\](.*)'
_PIECE = r'"((?:[^"\\]|\\.)*)"|[#;].*|((?:[^"#;\\]|\\.)+)'


def read_text(path: str) -> str:
    """Empty unless it is a regular file: a cell may have left a pipe that never ends under that name."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return os.fsdecode(file.read(1 << 24)) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else ""
    except (OSError, ValueError):
        return ""


def entries(path: str, only: tuple[str, ...] = ()) -> list[tuple[str, str]]:
    """(section.subsection.name, value) in order. With `only`, a file that has none of those words is not parsed."""
    text = read_text(path)
    if only and not any(word in text.lower() for word in only):
        return []
    found, section = [], ""
    for line in text.lstrip("\ufeff").replace("\\\n", "").replace("\0", "").splitlines():
        if header := re.match(_SECTION, line):
            section, line = header[1].lower() + (f".{header[2]}" if header[2] else ""), header[3]
        name, equals, value = (part.strip() for part in line.partition("="))
        if name[:1].isalpha():
            value = "".join(quoted or bare for quoted, bare in re.findall(_PIECE, value)).strip()
            found.append((f"{section}.{name.lower()}", re.sub(r"\\(.)", r"\1", value) if equals else "true"))
    return found


def is_include(key: str) -> bool:
    return key == "include.path" or (key.startswith("includeif.") and key.endswith(".path"))


def expand(value: str, beside: str, home: str) -> str:
    return os.path.normpath(home + value[1:] if value.startswith("~/") else os.path.join(beside, value))


def effective(path: str, home: str, git_folder: str, depth: int = 5) -> list[tuple[str, str]]:
    """With what it includes. A work address under `includeIf "gitdir:~/work/"` is common; other conditions fail."""
    found = []
    for key, value in entries(path):
        if not is_include(key):
            found.append((key, value))
        elif depth and (key == "include.path" or _applies(key[10:-5], os.path.dirname(path), home, git_folder)):
            found += effective(expand(value, os.path.dirname(path), home), home, git_folder, depth - 1)
    return found


def _applies(condition: str, beside: str, home: str, git_folder: str) -> bool:
    from fnmatch import fnmatchcase

    kind, _, pattern = condition.partition(":")
    whole = expand(pattern, beside, home) if pattern.startswith(("~/", "./", "/")) else "*/" + pattern.rstrip("/")
    whole += "/*" if pattern.endswith("/") else ""
    if kind == "gitdir/i":
        return fnmatchcase(git_folder.lower(), whole.lower())
    return kind == "gitdir" and fnmatchcase(git_folder, whole)


def write(settings: list[tuple[str, str]]) -> str:
    def quote(value: str) -> str:
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "".join(f"[{key.split('.')[0]}]\n\t{key.split('.')[1]} = {quote(value)}\n" for key, value in settings)
