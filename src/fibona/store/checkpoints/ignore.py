"""Git's ignore rules, matched one name at a time as a scan descends.

pathspec tries a regular expression per rule on each whole path. That is slow for 200,000 files, and a planted rule
such as `*a*a*a*a*a*a*b` backtracks while holding the GIL. `fnmatch` is guarded against that.
"""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

_CLASSES = {"alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "digit": "0-9", "lower": "a-z", "upper": "A-Z", "space": " \t"}
_WILD = frozenset("*?[")


class Rule(NamedTuple):
    #: What is still to match: an `fnmatch` pattern for each level, or `**` for any number of levels.
    parts: tuple[str, ...]
    negated: bool
    folders_only: bool


class Rules:
    """The rules in force inside one folder, weakest first."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        expanded = []
        for rule in rules:
            expanded.append(rule)
            if rule.parts[0] == "**":
                expanded.append(rule._replace(parts=rule.parts[1:]))
        self._rules = list(dict.fromkeys(reversed(expanded)))[::-1]
        self._steps = [
            (rule, _any_of(rule.parts[:1])) for rule in self._rules if len(rule.parts) > 1 and rule.parts[0] != "**"
        ]
        self._inner: dict[frozenset[Rule], Rules] = {}
        self._files, self._folders = self._tests(folder=False), self._tests(folder=True)

    def _tests(self, folder: bool) -> list[tuple[bool, Callable[[str], bool]]]:
        last = (r for r in reversed(self._rules) if len(r.parts) == 1 and (folder or not r.folders_only))
        return [(not negated, _any_of(r.parts[0] for r in run)) for negated, run in groupby(last, lambda r: r.negated)]

    def plus(self, text: bytes) -> Rules:
        added = [rule for line in os.fsdecode(text).removeprefix("\ufeff").split("\n") if (rule := _parse(line))]
        return Rules(self._rules + added) if added else self

    def inside(self, name: str) -> Rules:
        matched = frozenset(rule for rule, matches in self._steps if matches(name))
        if matched not in self._inner:
            rules = [
                rule._replace(parts=rule.parts[1:]) if rule in matched else rule
                for rule in self._rules
                if rule in matched or rule.parts[0] == "**"
            ]
            inner = Rules(rules)
            self._inner[matched] = self if inner._rules == self._rules else inner
        return self._inner[matched]

    def ignores(self, name: str, folder: bool) -> bool:
        for verdict, matches in self._folders if folder else self._files:
            if matches(name):
                return verdict
        return False


def _parse(line: str) -> Rule | None:
    line = line.removesuffix("\r")
    bare = line.rstrip(" ")
    line = line[: len(bare) + 1] if bare.endswith("\\") else bare
    negated, folders_only = line.startswith("!"), line.endswith("/")
    pattern = line.removeprefix("!").removesuffix("/")
    if not pattern or line.startswith("#"):
        return None
    parts = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
    if parts[-1] == "**":
        parts.append("*")
    # Two `**` in a row mean no more than one.
    parts = [part for i, part in enumerate(parts) if part != "**" or parts[i + 1] != "**"]
    return Rule(tuple(map(_to_fnmatch, parts)), negated, folders_only)


def _to_fnmatch(part: str) -> str:
    if "[" in part:
        part = part.replace("[^", "[!")
        for name, members in _CLASSES.items():
            part = part.replace(f"[:{name}:]", members)
    return re.sub(r"\\(.)", lambda m: f"[{m[1]}]" if m[1] in _WILD else m[1], part) if "\\" in part else part


def _any_of(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Most rules are a name or `*.suffix`, which need no regular expression to be compiled."""
    names, endings, others = set(), [], []
    for pattern in patterns:
        if _WILD.isdisjoint(pattern):
            names.add(pattern)
        elif pattern[0] == "*" and _WILD.isdisjoint(pattern[1:]):
            endings.append(pattern[1:])
        else:
            others.append(fnmatch.translate(pattern))
    suffixes = tuple(endings)
    match = re.compile("|".join(others)).match if others else None
    return lambda name: name in names or name.endswith(suffixes) or (match is not None and match(name) is not None)
