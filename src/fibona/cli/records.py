"""`fibona runs`, `show`, `diff` and `undo`: what the journal holds."""

import json
import math
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fibona.agent.archive import Archive
from fibona.agent.children import descendants
from fibona.cli.options import workspace_of
from fibona.cli.running import add_json, print_event
from fibona.errors import SetupError
from fibona.ui import words
from fibona.ui.escapes import harmless
from fibona.ui.progress import Progress


def add_run(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="?", help="an id or its start (default: the latest here)")
    parser.add_argument("--workspace", metavar="FOLDER", help="whose latest run to take (default: the current folder)")


def runs_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--limit", type=int, default=50, metavar="N", help="how many to list; 0 for all (default: 50)")
    parser.add_argument("--prune", type=float, metavar="DAYS", help="delete the runs last active over DAYS ago")
    parser.add_argument("--json", action="store_true", help="print one run a line")


def runs(arguments: Namespace) -> int:
    with Archive() as archive:
        if arguments.prune is not None:
            if not 0 <= arguments.prune < math.inf:
                raise SetupError("--prune takes a number of days, 0 or more.")
            print(f"Deleted {words.counted(archive.prune(arguments.prune), 'run')}.")
            return 0
        found = archive.journal.runs(limit=min(arguments.limit, 1 << 32) or -1)
    if arguments.json:
        for run in found:
            print(json.dumps({"run": run.id, **{k: v for k, v in run._asdict().items() if k not in ("number", "id")}}))
    elif not found:
        print('No runs yet. Start one with `fibona run "..."`, or try `fibona demo`.', file=sys.stderr)
    else:
        print(f"{'RUN':<12}{'STARTED':<18}{'STATUS':<16}{'CELLS':>5}{'COST':>9}  TASK")
        for run in found:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started))
            cost = "-" if run.cost is None else words.money(run.cost)
            print(f"{run.id:<12}{when:<18}{run.status:<16}{run.cells:>5}{cost:>9}  {_brief(run.task)}")
    return 0


def _brief(task: str) -> str:
    task = harmless(" ".join(task.split()))
    return task[:57] + "..." * (len(task) > 57)


def show_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--request", type=int, metavar="N", help="print all that request N sent, as JSON")
    add_json(parser)


def show(arguments: Namespace) -> int:
    with Archive() as archive:
        run = archive.journal.find(arguments.run, workspace_of(arguments))
        if arguments.request is not None:
            print(json.dumps(archive.request(run, arguments.request), indent=1))
            return 0
        view = print_event if arguments.json else Progress(sys.stdout, whole=True)
        events = archive.journal.events(run)
        family = [] if arguments.json else list(descendants(archive.journal, run.id))
    for event in events:
        view(event)
    if family:
        print("Sub-agents (`fibona show RUN` shows one):")
    for depth, child in family:
        figures = f"{child.status}, {words.counted(child.cells, 'cell')}, {words.money(child.cost)}"
        print(f"{'  ' * depth}{child.id} [{figures}] {_brief(child.task)}")
    if events[-1].type != "end" and not arguments.json:
        print(
            "It is still running." if run.status == "running" else f"It was cut off. To go on: fibona resume {run.id}"
        )
    return 0


diff_arguments = undo_arguments = add_run


def diff(arguments: Namespace) -> int:
    with Archive() as archive:
        for piece in archive.checkpoints(archive.journal.find(arguments.run, workspace_of(arguments))).diff():
            shown = harmless(piece.decode(errors="replace")).encode() if sys.stdout.isatty() else piece
            sys.stdout.buffer.write(shown)
    return 0


def undo(arguments: Namespace) -> int:
    with Archive() as archive:
        checkpoints = archive.checkpoints(run := archive.journal.find(arguments.run, workspace_of(arguments)))
        undone = checkpoints.undo()
    rows, closing = words.undoing(undone, Path(run.workspace), checkpoints.copies)
    print(harmless("\n".join([*map(" ".join, rows), closing])))
    return 1 if undone.kept else 0
