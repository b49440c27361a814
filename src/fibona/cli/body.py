"""`fibona body`: review and change what the agent has learned. None of it is run here."""

import os
import re
import sys
import time
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from fibona.cli.options import read_settings
from fibona.errors import SetupError
from fibona.store.bodies import Bodies, Tree, body_name, difference, patch, read_tree, write_tree
from fibona.store.home import find_home
from fibona.ui.escapes import harmless
from fibona.ui.words import counted


def body_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    parser.set_defaults(action=_show, path=None, version=None)
    for name, (action, about) in ACTIONS.items():
        one = actions.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.", allow_abbrev=False)
        one.set_defaults(action=action)
        if name == "show":
            one.add_argument("path", metavar="PATH", nargs="?", help="a file, or a skill's name (default: list all)")
        elif name == "diff":
            one.add_argument("old", metavar="FROM", type=int, nargs="?", help="alone: what this version changed")
            one.add_argument("new", metavar="TO", type=int, nargs="?", help="the version to compare it with")
        elif name == "revert":
            one.add_argument("to", metavar="VERSION", type=int, nargs="?", help="0 is empty (default: the one before)")
        elif name in ("export", "import"):
            one.add_argument("folder", metavar="FOLDER", help="where the tree is, or goes")
        if name == "import":
            one.add_argument("--replace", action="store_true", help="also drop what the folder does not have")
        if name in ("show", "export"):
            one.add_argument("--version", type=int, metavar="N", help="default: the latest")
    for one in (parser, *actions.choices.values()):
        one.add_argument(
            "--body", metavar="NAME", default=SUPPRESS, help="a shared body (default: the workspace's own)"
        )
        one.add_argument("--workspace", metavar="FOLDER", default=SUPPRESS, help="default: the current folder")


def body(arguments: Namespace) -> int:
    settings = read_settings(arguments)
    name = body_name(str(settings["body"]), settings["workspace"] or ".")
    if name is None:
        raise SetupError("The body is turned off (`none`). Pass `--body workspace`, or the name of a shared one.")
    arguments.action(Bodies(find_home(os.environ)), name, arguments)
    return 0


def _print(text: str) -> None:
    """A file's text: exact in a pipe, harmless on a terminal."""
    sys.stdout.write(harmless(text) if sys.stdout.isatty() else text)


def _show(bodies: Bodies, name: str, arguments: Namespace) -> None:
    tree = bodies.read(name, arguments.version)
    if wanted := arguments.path:
        paths = [path for path in (wanted, f"skills/{wanted}.py", f"skills/{wanted}/SKILL.md") if path in tree]
        if not paths:
            raise SetupError(f"The body has no {wanted!r}. `fibona body show` lists its files.")
        return _print(tree[paths[0]])
    version = bodies.latest(name) if arguments.version is None else arguments.version
    print(harmless(f"Body {name}, version {version}: {counted(len(tree), 'file')}"))
    for path, text in sorted(tree.items()):
        print(f"  {harmless(path)} ({counted(len(text.splitlines()), 'line')})")
    if lessons := tree.get("lessons.md"):
        print(f"\nLessons:\n{harmless(lessons).rstrip()}")
    if not tree:
        print("A run fills it with skills.save and skills.remember; so does `fibona body import FOLDER`.")
    return None


def _log(bodies: Bodies, name: str, arguments: Namespace) -> None:
    print(f"{'VERSION':<9}{'SAVED':<18}{'RUN':<12}{'CELL':>4}  CHANGE")
    for version in reversed(bodies.versions(name)):
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(version.time))
        cell, change = "-" if version.cell is None else version.cell, harmless(" ".join(version.summary.split()))
        print(f"{version.number:<9}{when:<18}{version.run or '-':<12}{cell:>4}  {change}")


def _list(bodies: Bodies, name: str, arguments: Namespace) -> None:
    for other in bodies.names():
        print(f"{harmless(other)} ({counted(bodies.latest(other), 'version')})")


def _diff(bodies: Bodies, name: str, arguments: Namespace) -> None:
    last = next(n for n in (arguments.new, arguments.old, bodies.latest(name)) if n is not None)
    new = bodies.read(name, last)
    old = bodies.read(name, max(last - 1, 0) if arguments.new is None else arguments.old)
    for path in difference(old, new):
        _print("".join(patch(old, new, path)))


def _revert(bodies: Bodies, name: str, arguments: Namespace) -> None:
    to = max(bodies.latest(name) - 1, 0) if arguments.to is None else arguments.to
    version = bodies.commit(name, bodies.read(name, to), f"revert to version {to}", replace=True)
    print(f"Version {version} is version {to} again." if version else f"The body is already as in version {to}.")


def _export(bodies: Bodies, name: str, arguments: Namespace) -> None:
    folder, tree = Path(arguments.folder).expanduser(), bodies.read(name, arguments.version)
    if os.path.isdir(folder) and os.access(folder, os.R_OK) and os.listdir(folder):
        raise SetupError(f"{folder} is not empty. Name a new folder.")
    write_tree(tree, folder.resolve())
    print(harmless(f"Wrote {counted(len(tree), 'file')} to {folder}."))


def _import(bodies: Bodies, name: str, arguments: Namespace) -> None:
    folder = Path(arguments.folder).expanduser().resolve()
    left_out: list[str] = []
    tree = _placed(read_tree(folder, left_out.append), folder.name)
    version = bodies.commit(name, tree, f"import {folder}", replace=arguments.replace)
    for path in left_out:
        print(f"Left out {harmless(path)}: it is a link, or not UTF-8 text.", file=sys.stderr)
    print(
        f"Imported {counted(len(tree), 'file')} as version {version}." if version else "The body has all that already."
    )


def _placed(tree: Tree, folder: str) -> Tree:
    """A body as it is; one Agent Skill, or a folder of them, under skills/."""
    if "SKILL.md" in tree:
        return {f"skills/{folder}/{path}": text for path, text in tree.items()}
    if any(path in ("kit.py", "boot.py", "lessons.md") or path.startswith("skills/") for path in tree):
        return tree
    if not (tops := {path.partition("/")[0] for path in tree if re.fullmatch(r"[^/]+/SKILL\.md", path)}):
        raise SetupError(f"{folder} is not a body: it has no skills/, lessons.md, kit.py, boot.py or SKILL.md.")
    return {f"skills/{path}": text for path, text in tree.items() if path.partition("/")[0] in tops}


ACTIONS = {
    "show": (_show, "list the body's files and lessons, or print one file"),
    "log": (_log, "list its versions, with the run and cell that made each"),
    "diff": (_diff, "print a change as a patch: by default the latest"),
    "revert": (_revert, "go back to an earlier version, as a new one"),
    "export": (_export, "write it to a new folder"),
    "import": (_import, "add a folder: an exported body, an Agent Skill, or a folder of those"),
    "list": (_list, "list all bodies"),
}
