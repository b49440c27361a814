"""`skills`: the body as a cell sees it. A skill is compiled when it is first used, so a thousand cost no time."""

from __future__ import annotations

import sys
from types import ModuleType

from fibona.guest.python import cells
from fibona.guest.python.api import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from importlib.machinery import ModuleSpec
    from typing import Any

KIT, BOOT, LESSONS = "kit.py", "boot.py", "lessons.md"
#: Each file is a module of this name and its own, so that its functions and classes survive a restart by reference.
MODULE = "_body_"


class Skills:
    """Code and lessons that last from run to run. `skills.NAME(...)` calls a skill."""

    def __init__(self) -> None:
        self._tree: dict[str, str] | None = None
        #: The names of the kit that kit.py has replaced.
        self._replaced: set[str] = set()

    def save(self, what: Any, source: Any = None) -> None:
        """Keep `save(function)` or `save(name, source)`, with the imports, helpers and constants that it needs.

        One named after a function of the kit replaces that. `save(path, text)` writes any file: kit.py, boot.py,
        or skills/NAME/SKILL.md.
        """
        from fibona.kit import contents, sources

        name = what if isinstance(what, str) else getattr(sources.undecorated(what), "__name__", "")
        if isinstance(what, str) == (source is None):
            raise TypeError("skills.save takes a function, or a name and its source.")
        name = {"kit": KIT, "boot": BOOT}.get(name, name) if isinstance(source, str) else name
        if "." in name or "/" in name:
            return self._save_file(name, source)
        if not name.isidentifier() or name.startswith("_") or name == "skills" or hasattr(Skills, name):
            raise ValueError(f"A skill cannot be called {name!r}. Define it with `def`, under another name.")
        text = sources.standalone(name, what if source is None else source)
        if name in _kit():
            _run(KIT, contents.with_section(self._files.get(KIT), name, text))
            self._amend(KIT, lambda old: contents.with_section(old, name, text), f"replace {name}")
            return self._wear()
        return self._save_file(f"skills/{name}.py", text, f"save skills.{name}")

    def remember(self, text: str) -> None:
        """Keep a lesson, which later runs are shown."""
        from fibona.kit import contents

        if not isinstance(text, str) or not 0 < len(text := text.strip()) <= contents.LESSON_CHARACTERS:
            raise ValueError(f"A lesson is text of 1 to {contents.LESSON_CHARACTERS:,} characters.")
        self._amend(LESSONS, lambda old: contents.with_lesson(old, text), f"remember: {text}")

    def forget(self, what: Any) -> None:
        """Drop a skill, a replacement or a file by its name, or a lesson by its words or a part that only it has."""
        from fibona.kit import contents

        name = what if isinstance(what, str) else getattr(what, "__name__", repr(what))
        if paths := self._paths(name):
            self._commit(dict.fromkeys(paths), f"forget {name}")
        elif name in contents.sections(self._files.get(KIT)):
            self._amend(KIT, lambda old: contents.with_section(old, name, None), f"forget {name}")
            self._wear()
        else:
            found = [one for one in self.lessons if one == name.strip()] or [one for one in self.lessons if name in one]
            if len(found) != 1 or not name.strip():
                raise ValueError(f"No skill is called {name!r}, and {len(found)} lessons have it. See skills.search.")
            self._amend(LESSONS, lambda old: contents.without_lesson(old, found[0]), f"forget: {found[0]}")

    def search(self, words: str, limit: int = 10) -> list[str]:
        """One line for each of the skills and lessons that match best."""
        from fibona.kit import listing

        return listing.search(self._files, words, limit)

    def source(self, name: str) -> str:
        """The text of a skill, or of a file of the body."""
        if not (paths := self._paths(name)):
            raise ValueError(f"The body has no {name!r}. It has: {', '.join(list(self._files)[:50]) or 'nothing'}")
        return self._files[paths[0]]

    def revert(self, version: int | None = None, paths: Iterable[str] = ()) -> None:
        """Put the body, or these files, back as they were in a version: by default the last good one."""
        self._take(host("body_revert", version=version, paths=[paths] if isinstance(paths, str) else list(paths)))
        self._wear()

    @property
    def lessons(self) -> list[str]:
        from fibona.kit import contents

        return contents.lessons(self._files.get(LESSONS))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not self._paths(name):  # A sub-agent or another run may have saved it since.
            self._take(host("body_read"))
        if not (paths := self._paths(name)):
            raise AttributeError(f"There is no skill {name!r}. Nearest: {self.search(name, 3) or 'none'}")
        if not paths[0].endswith(".py"):
            from fibona.kit import contents

            return lambda: contents.unpack(self._files, paths)
        module = __import__(MODULE + name)
        return getattr(module, name, module)

    def __dir__(self) -> list[str]:
        from fibona.kit import contents

        return [*(name for name in vars(Skills) if name[0] != "_"), *contents.skill_files(self._files)]

    def __repr__(self) -> str:
        from fibona.kit import listing

        return listing.summary(self._files, "") or "No skills or lessons yet."

    def __reduce__(self) -> str:
        return "skills"

    @property
    def _files(self) -> dict[str, str]:
        if self._tree is None:
            self._tree = dict(host("body_read"))
        return self._tree

    def _start(self) -> None:
        self._tree = dict(host("body_read", starting=True))
        self._wear()

    def _paths(self, name: str) -> list[str]:
        """The files of a skill, its main one first."""
        from fibona.kit import contents

        main = contents.skill_files(self._files).get(name.replace("-", "_"), name)
        folder = main.removesuffix("SKILL.md") if main != name and main.endswith("/SKILL.md") else None
        others = [path for path in self._files if folder and path.startswith(folder) and path != main]
        return [main, *others] if main in self._files else []

    def _save_file(self, path: str, text: str, summary: str = "") -> None:
        # What cannot load now would not load later either, so it is not kept.
        if path == BOOT:
            cells.compile_cell(text, f"<body/{BOOT}>")
        elif path.endswith(".py") and path.removeprefix("skills/").count("/") == 0:
            _run(path, text)
        self._commit({path: text}, summary or f"save {path}")

    def _amend(self, path: str, edit: Callable[[str | None], str | None], summary: str) -> None:
        """Change a file that other runs may be changing too."""
        while True:
            old = self._files.get(path)
            answer = host("body_save", changes={path: (new := edit(old))}, expected={path: old}, summary=summary)
            self._note(answer["stale"] or {path: new})
            if not answer["stale"]:
                return

    def _commit(self, changes: dict[str, str | None], summary: str) -> None:
        host("body_save", changes=changes, summary=summary)
        self._note(changes)
        if KIT in changes:
            self._wear()

    def _take(self, tree: dict[str, str]) -> None:
        self._note({path: tree.get(path) for path in {*tree, *self._files} if tree.get(path) != self._files.get(path)})

    def _note(self, changes: dict[str, str | None]) -> None:
        for path, text in changes.items():
            sys.modules.pop(_module_name(path), None)
            if text is None:
                self._files.pop(path, None)
            else:
                self._files[path] = text

    def _wear(self) -> None:
        """Bind what kit.py replaces, and the kit's own functions again where it no longer does."""
        if KIT in self._files or self._replaced:
            own = _kit()
            defined = vars(__import__(_module_name(KIT))) if KIT in self._files else {}
            new = {name: defined[name] for name in own if defined.get(name, own[name]) is not own[name]}
            for namespace in (vars(cells.main), cells.given):
                namespace.update({name: own[name] for name in self._replaced} | new)
            self._replaced = set(new)


def _kit() -> dict[str, Any]:
    kit = sys.modules["fibona.kit"]
    return {name: getattr(kit, name) for name in kit.__all__}


def _module_name(path: str) -> str:
    return MODULE + ("_kit" if path == KIT else path.removeprefix("skills/").removesuffix(".py").replace("-", "_"))


def _run(path: str, text: str | None, module: ModuleType | None = None) -> None:
    """Run a file with the names that a cell has. Without a module, only to see that it can."""
    filename = f"<body/{path}>" if module else f"<unsaved {path}>"
    module = module or ModuleType(f"{MODULE}_trial")
    given = {name: value for name, value in cells.given.items() if not name.startswith("__")}
    # kit.py starts from the kit's own functions, so that a replacement can wrap one.
    vars(module).update(given | _kit() if path == KIT else _kit() | given)
    cells.remember(filename, text or "")
    sys.modules[module.__name__] = module  # `dataclass` looks there.
    exec(compile(text or "", filename, "exec", dont_inherit=True), vars(module))


class _Importer:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith(MODULE):
            return None
        from importlib.machinery import ModuleSpec

        path = next((path for path in skills._files if path.endswith(".py") and _module_name(path) == name), None)
        return ModuleSpec(name, self, loader_state=path) if path else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        path = module.__spec__.loader_state
        _run(path, skills._files[path], module)


skills = Skills()
sys.meta_path.append(_Importer())
