"""A function of the session as a module that stands alone: with its imports, helpers and constants.

Source and not a pickle, so that a person can review a body, and another version of Python can load it.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
import re
import symtable
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from textwrap import dedent
from types import FunctionType, ModuleType
from typing import Any

from fibona.guest.python import cells
from fibona.kit.body import MODULE

CONSTANT_CHARACTERS = 10_000


def standalone(name: str, skill: Any) -> str:
    """The source of a module that defines `name`. `skill` is a function, a class, or source that may lack parts."""
    module = _Module()
    if isinstance(skill, str):
        module.add_source(_defining(name, dedent(skill).strip("\n")), vars(cells.main))
    elif callable(skill) and _written_here(skill):
        module.add(name, skill)
    else:
        raise TypeError(f"{skill!r:.80} was not defined in a cell. Wrap it in a `def`, or pass a name and source.")
    if module.missing:
        raise ValueError(
            f"{name} is not saved, as it needs what cannot be kept: {', '.join(module.missing)}. "
            "Pass data as an argument, and define the rest inside it or with `def`."
        )
    imports = sorted(module.imports, key=lambda line: ("__future__" not in line, line.startswith("from"), line))
    return "\n\n\n".join(filter(None, ["\n".join(imports), *module.parts])) + "\n"


def _defining(name: str, source: str) -> str:
    table = symtable.symtable(source, f"<skill {name}>", "exec")
    if name in _bound(table):
        return source
    public = [symbol.get_name() for symbol in table.get_symbols() if symbol.is_namespace()]
    if len(public := [other for other in public if other[0] != "_"]) != 1:
        raise ValueError(f"That source does not define {name}. Add `def {name}(...)`.")
    return f"{source}\n\n\n{name} = {public[0]}"


class _Module:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        #: In an order in which they can run.
        self.parts: list[str] = []
        self.missing: list[str] = []
        self._added: set[tuple[str, int]] = set()
        self._constants: dict[str, str] = {}

    def add_source(self, source: str, scope: Mapping[str, Any]) -> None:
        table = symtable.symtable(source, "<skill>", "exec")
        starred = re.search(r"(?m)^from \S+ import \*", source)
        for name in sorted(set(_globals(table)) - _bound(table)):
            if name.startswith("__") or (
                name in cells.given and scope.get(name, cells.given[name]) is cells.given[name]
            ):
                continue
            if name in scope:
                self.add(name, scope[name], source)
            elif not (hasattr(builtins, name) or starred):
                self.missing.append(f"{name} (not defined)")
        future = r"(?m)^from __future__ import .*\n?"
        self.imports |= set(map(str.strip, re.findall(future, source)))
        self.parts.append(re.sub(future, "", source).strip("\n"))

    def add(self, name: str, value: Any, user: str = "") -> None:
        """`user` is the source that needs it."""
        if isinstance(value, ModuleType) and getattr(value, "__spec__", None):
            whole = value.__name__
            self.imports.add(f"import {whole}" + f" as {name}" * (name != whole))
            used = (f"{whole}.{part}" for part in re.findall(rf"\b{name}\.(\w+(?:\.\w+)*)", user))
            self.imports |= {
                f"import {sub}" for path in used for sub in cells.submodules if f"{path}.".startswith(f"{sub}.")
            }
        elif (name, id(value)) not in self._added:
            self._added.add((name, id(value)))
            if _written_here(value) and (definition := _definition(value)):
                source, scope, own = definition
                if own == name or (own, id(value)) not in self._added:
                    self._added.add((own, id(value)))
                    self.add_source(source, scope)
                self.parts += [f"{name} = {own}"] * (own != name)
            elif line := _import(name, value):
                self.imports.add(line)
            elif text := self._literal(value):
                self.parts.append(f"{name} = {text}")
                if self._constants.setdefault(name, text) != text:  # Closures each have their own; a module cannot.
                    self.missing.append(f"{name} (it has two values)")
            else:
                kind = "lambda" if getattr(value, "__name__", "") == "<lambda>" else type(value).__name__
                self.missing.append(f"{name} ({kind})")

    def _literal(self, value: Any) -> str | None:
        if isinstance(value, re.Pattern):
            self.imports.add("import re")
            return f"re.compile({value.pattern!r}, {int(value.flags)})"
        if isinstance(value, PurePath):
            self.imports.add("import pathlib")
            return f"pathlib.Path({str(value)!r})"
        if type(value) in (str, bytes, int, float, bool, type(None), tuple, list, set, dict):
            with suppress(Exception):
                if len(text := repr(value)) <= CONSTANT_CHARACTERS and ast.literal_eval(text) == value:
                    return text
        return None


def _bound(table: symtable.SymbolTable) -> set[str]:
    return {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()}


def _globals(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child in table.get_children():
        yield from _globals(child)


def _written_here(value: Any) -> bool:
    module = getattr(value, "__module__", None)
    return isinstance(module, str) and (module == "__main__" or module.startswith(MODULE))


def _sources() -> list[str]:
    """Of the cells and the body's files, the latest first."""
    names = [name for name in list(linecache.cache) if name.startswith(("<cell ", "<body/"))]
    return ["".join(linecache.getlines(name)) for name in reversed(names)]


def undecorated(value: Any) -> Any:
    """The function whose `def` made this value, even through a decorator that does not use `functools.wraps`."""
    value = inspect.unwrap(value)
    for inner in _enclosed(value).values():
        if isinstance(inner, FunctionType) and inner is not value and inner.__globals__.get(inner.__name__) is value:
            return inner
    return value


def _enclosed(function: Any) -> dict[str, Any]:
    found = {}
    if isinstance(function, FunctionType):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It is empty.
                found[name] = cell.cell_contents
    return found


def _definition(value: Any) -> tuple[str, Mapping[str, Any], str] | None:
    """The source of a function or a class, the names that it sees, and the name that it binds."""
    if isinstance(value, type):
        # A class does not know its cell, so it is the latest of that name.
        name, line, sources = value.__name__, None, _sources()
        scope = vars(sys.modules.get(value.__module__, cells.main))
    elif isinstance(function := undecorated(value), FunctionType):
        code, scope = function.__code__, {**function.__globals__, **_enclosed(function)}
        name, line, sources = code.co_name, code.co_firstlineno, ["".join(linecache.getlines(code.co_filename))]
    else:
        return None
    for source in (source for source in sources if name in source):
        found = [text for first, text in _blocks(source, name, classes=line is None) if line in (None, first)]
        if found:
            return found[-1], scope, name
    return None


def _blocks(source: str, name: str, *, classes: bool) -> Iterator[tuple[int, str]]:
    """The first line and the text of each definition. `inspect` would miss where magics have moved the lines."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        from fibona.guest.python.magics import transform

        tree = ast.parse(source := transform(source))
    for node in ast.walk(tree):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        if node.name == name and isinstance(node, ast.ClassDef) == classes:
            first = min(part.lineno for part in (node, *node.decorator_list))
            # Dedenting would change a string of several lines.
            yield (
                first,
                ast.unparse(node) if node.col_offset else "\n".join(source.split("\n")[first - 1 : node.end_lineno]),
            )


def _import(name: str, value: Any) -> str | None:
    """Where the cells imported it from, which is its public home; else where it says it is from."""
    if isinstance(value, str | bytes | int | float | None):
        return None
    named = (module for source in _sources() for module in re.findall(r"\bfrom ([\w.]+) import", source))
    for module in [*named, getattr(value, "__module__", None)]:
        if isinstance(module, str) and module != "__main__" and not module.startswith(MODULE):
            for own in (name, getattr(value, "__name__", None)):
                if isinstance(own, str) and vars(sys.modules.get(module, builtins)).get(own) is value:
                    return f"from {module} import {own}" + f" as {name}" * (own != name)
    return None
