"""`fibona batch`, `eval`, `evolve` and `suite`."""

import json
import math
import os
import shlex
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fibona.agent.settings import Settings, suggestion
from fibona.cli.lab_progress import Bar, say
from fibona.cli.options import NAMES, REPEATED, add_settings, read_settings
from fibona.cli.running import EXIT_CODES, stopping_on_signals
from fibona.core.records import Status
from fibona.errors import SetupError, Stopped
from fibona.lab import scores
from fibona.lab.archive import folder_of
from fibona.lab.attempt import Attempt, fault_of
from fibona.lab.batch import Batch, CarriedBody
from fibona.lab.configuration import Configuration, configure, home_of, keep_secret
from fibona.lab.evolve import Evolver, Plan
from fibona.lab.purse import Purse
from fibona.lab.results import Outcome, Results
from fibona.lab.tasks import Task, read_tasks
from fibona.store.bodies import read_tree
from fibona.ui.escapes import harmless
from fibona.ui.words import counted, money

LIMITS = "--max-cost, --max-tokens and --max-time are over all tasks; the other limits are for each."
#: Two sides share these.
COMMON = ("max_cost", "max_tokens", "max_time", "check")


def _number(kind: type[int] | type[float], least: int, most: float = math.inf) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            if least <= (value := kind(text)) <= most and value < math.inf:
                return value
        except ValueError:
            pass
        span = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise ArgumentTypeError(f"takes a {'whole ' * (kind is int)}number, {span}, not {text!r}")

    return read


def _add_common(parser: ArgumentParser, *, checked: bool) -> None:
    add, amount = parser.add_argument, _number(float, 0)
    add("tasks", metavar="SUITE.jsonl" if checked else "TASKS.jsonl", help="one JSON object a line")
    add("--jobs", type=_number(int, 1, 1000), default=4, metavar="N", help="attempts at once (default: 4)")
    add("--task-cost", type=amount, default=0, metavar="DOLLARS", help="the most for one attempt (default: no limit)")
    add("--task-time", type=amount, default=0, metavar="SECONDS", help="the most for one attempt (default: no limit)")
    if checked:
        add("--repeats", type=_number(int, 1, 100), default=1, metavar="N", help="attempts at each task (default: 1)")
        add("--json", action="store_true", help="print the figures as JSON")
    add_settings(parser, without=["check"] * checked)
    parser.epilog = f"{LIMITS} --workspace only says whose body to copy, and --body also takes a folder, as ./NAME."


def _add_output(parser: ArgumentParser, *, required: bool) -> None:
    add = parser.add_argument
    add("--out", required=required, metavar="RESULTS.jsonl", help="the results; those that it has are not run again")
    add("--carry-body", action="store_true", help="pass what a task learns on to later ones, through RESULTS.body/")
    add("--ray", metavar="ADDRESS", help="run the attempts on this Ray cluster")


def _settings(arguments: Namespace) -> Settings:
    folder = arguments.body if os.sep in (arguments.body or "") else None
    settings = read_settings(Namespace(**{**vars(arguments), "body": "none"}) if folder else arguments)
    if folder:
        settings["body"] = read_tree(Path(folder).expanduser().resolve())
    if "repeats" in arguments:  # That check is shown to the agent, and a suite has its own.
        settings.pop("check", None)
    return settings


def _configure(arguments: Namespace, tasks: Sequence[Task]) -> Configuration:
    configuration = configure(_settings(arguments), task_cost=arguments.task_cost, task_time=arguments.task_time)
    if configuration.settings.get("no_network") and (served := next((task for task in tasks if task.serve), None)):
        raise SetupError(f"Task {served.id} serves a site, which --no-network would cut off. Leave out one of them.")
    body = "no body" if configuration.body is None else f"a body of {counted(len(configuration.body), 'file')}"
    say(f"model {configuration.model}, sandbox {configuration.sandbox}, {body}")
    if "repeats" in arguments and configuration.sandbox == "none":
        say("Without a sandbox, cells can read and change the suite and its checks.")
    return configuration


@contextmanager
def _opened(arguments: Namespace, out: Path, configuration: Configuration) -> Iterator[Batch]:
    carry, ray = getattr(arguments, "carry_body", False), getattr(arguments, "ray", None)
    if carry and configuration.body is None:
        raise SetupError("--carry-body needs a body. Leave out `--body none`.")
    if os.path.realpath(out) == os.path.realpath(os.path.expanduser(arguments.tasks)):
        raise SetupError("--out is the file of tasks. Name another.")
    with ExitStack() as stack:
        purse = Purse.of(_settings(arguments))
        batch = Batch(stack.enter_context(Results(out)), purse, arguments.jobs, watcher=Bar(purse))
        if carry:
            batch.carried = CarriedBody(out.with_name(f"{out.stem}.body"), configuration.body or {})
            say(f"The body is carried in {batch.carried.folder}.")
        if ray:
            from fibona.lab.cluster import on_cluster

            batch.perform = stack.enter_context(on_cluster(ray, purse, batch.cancel))
        # Last, since Ray sets a handler of its own.
        stack.enter_context(stack.enter_context(stopping_on_signals()).watching(batch.cancel.set))
        yield batch


def _exit_code(stopped: tuple[Status, str] | None, how: str = "run the same command again") -> int:
    if stopped:
        say(f"{stopped[1]}\nTo go on, {how}.")
    return EXIT_CODES[stopped[0] if stopped else "done"]


def _spent(purse: Purse) -> str:
    return f"{counted(purse.usage['input_tokens'] + purse.usage['output_tokens'], 'token')}, {money(purse.cost)}"


def batch_arguments(parser: ArgumentParser) -> None:
    _add_output(parser, required=True)
    _add_common(parser, checked=False)


def batch(arguments: Namespace) -> int:
    tasks, out = read_tasks(arguments.tasks), Path(arguments.out).expanduser().resolve()
    configuration = _configure(arguments, tasks)
    for task in tasks:
        if task.files and out.is_relative_to(task.files):
            raise SetupError(f"--out lies in {task.files}, which task {task.id} copies. Put it elsewhere.")
    with _opened(arguments, out, configuration) as work:
        counts = Counter(outcome.status for outcome in work.run([Attempt(task, configuration) for task in tasks]))
    counts["unfinished"] = len(tasks) - counts.total()
    summary = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
    say(f"{summary}. Spent {_spent(work.purse)}. The results are in {out}.")
    return _exit_code(work.stopped) or int(counts["done"] < len(tasks))


def eval_arguments(parser: ArgumentParser) -> None:
    about = "also run with this setting changed, such as body=none, and compare (repeatable)"
    parser.add_argument("--compare", action="append", default=[], metavar="SETTING=VALUE", help=about)
    parser.add_argument("--verify", action="store_true", help="with no model, try each check and `solution`")
    _add_output(parser, required=False)
    _add_common(parser, checked=True)


def eval(arguments: Namespace) -> int:
    tasks = read_tasks(arguments.tasks, checked=True)
    if arguments.verify:
        return _verify(tasks, arguments)
    if arguments.compare and arguments.carry_body:
        raise SetupError("With --carry-body tasks depend on each other, so --compare would not hold. Leave out one.")
    variants = [arguments, *([_changed(arguments)] if arguments.compare else [])]
    fresh = home_of(_settings(arguments)) / "evals" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl"
    out = Path(arguments.out or fresh).expanduser().resolve()
    configurations = [_configure(each, tasks) for each in variants]
    sides = {each.signature() + "+carried" * arguments.carry_body: each for each in configurations}
    if len(sides) < len(variants):
        raise SetupError("--compare changes nothing: both sides have the same settings and body.")
    with _opened(arguments, out, configurations[0]) as work:
        for configuration in configurations:
            keep_secret([Path(arguments.tasks).expanduser().resolve(), out], tasks, configuration)
        outcomes = work.run(scores.attempts_for(tasks, sides, arguments.repeats), "eval")
    _show_scores(tasks, outcomes, list(sides), arguments, complete=not work.stopped)
    say(f"Spent {_spent(work.purse)}. The results are in {out}.")
    return _exit_code(work.stopped, f"run it again with --out {shlex.quote(str(out))}")


def _changed(arguments: Namespace) -> Namespace:
    """The other side of a comparison."""
    changes: dict[str, Any] = {}
    for entry in arguments.compare:
        written, equals, value = entry.partition("=")
        name = written.strip().lstrip("-").lower().replace("-", "_")
        name = {"param": "params", "prompt": "system_prompt"}.get(name, name)
        if not equals or name not in NAMES:
            raise SetupError(
                f"--compare takes SETTING=VALUE, such as body=none, not {entry!r}.{suggestion(name, NAMES)}"
            )
        if name in COMMON:
            raise SetupError(f"--compare cannot change {written}, which is over both sides.")
        earlier = changes.get(name) or getattr(arguments, name) or []
        changes[name] = ([*earlier, value] if name in REPEATED else value) if value else None
    return Namespace(**{**vars(arguments), **changes})


def _show_scores(
    tasks: Sequence[Task], outcomes: Sequence[Outcome], labels: list[str], arguments: Namespace, *, complete: bool
) -> None:
    whole = [scores.score(outcomes, label) for label in labels]
    comparison = scores.compare(outcomes, *labels) if len(labels) == 2 else None
    kind_of, kinds = {str(task.id): task.kind for task in tasks}, {}
    for kind in sorted({task.kind for task in tasks} - {""}):
        found = [scores.score([each for each in outcomes if kind_of[str(each.id)] == kind], label) for label in labels]
        kinds[kind] = [each and each.pass_rate for each in found]
    if arguments.json:
        figures = {
            "scores": [each and asdict(each) for each in whole],
            "comparison": comparison and comparison.to_json(),
        }
        print(json.dumps({"complete": complete, **figures, "kinds": kinds}))
        return
    width = max(map(len, kinds), default=0)
    lines = [
        f"{kind:<{width}}" + "".join(f"{'-' if rate is None else format(rate, '.0%'):>6}" for rate in rates)
        for kind, rates in kinds.items()
    ]
    names = ["A: ", f"B ({', '.join(arguments.compare)}): "] if arguments.compare else [""]
    lines += [f"{name}{each or 'No attempt is finished.'}" for name, each in zip(names, whole, strict=True)]
    lines += [f"B against A: {comparison}"] * bool(comparison)
    lines += ["Not all attempts are finished, and short ones finish first: these figures may mislead."] * (not complete)
    lines += ["Tasks learned from each other, so the interval is too narrow."] * arguments.carry_body
    print(harmless("\n".join(lines)))


def _verify(tasks: Sequence[Task], arguments: Namespace) -> int:
    settings = _settings(arguments)
    try:
        with stopping_on_signals() as cancel, ThreadPoolExecutor(arguments.jobs, "fibona-verify") as pool:
            faults = list(pool.map(lambda task: fault_of(task, settings, cancel), tasks))
    except Stopped:
        return EXIT_CODES["interrupted"]
    found = {str(task.id): fault for task, fault in zip(tasks, faults, strict=True) if fault}
    solutions = counted(sum(bool(task.solution) for task in tasks), "solution")
    lines = [*(f"{name}: {fault}" for name, fault in found.items())]
    lines.append(f"Tried {counted(len(tasks), 'check')} and {solutions}: {counted(len(found), 'fault')}.")
    print(json.dumps({"faults": found}) if arguments.json else harmless("\n".join(lines)))
    return int(bool(found))


def evolve_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--rounds", type=_number(int, 0, 500), default=3, metavar="N", help="candidates in all (default: 3)")
    add("--parent", type=_number(int, 0), metavar="ID", help="the candidate to change (default: mostly the best)")
    add("--seed", type=int, default=0, metavar="N", help="decides the splits (default: 0)")
    add("--dry-run", action="store_true", help="say what the suite can detect, and spend nothing")
    _add_common(parser, checked=True)


def evolve(arguments: Namespace) -> int:
    suite, tasks = Path(arguments.tasks).expanduser().resolve(), read_tasks(arguments.tasks, checked=True)
    plan = Plan.of(str(suite), tasks, _configure(arguments, tasks), arguments.repeats, arguments.seed)
    keep_secret([suite], tasks, plan.configuration)
    say(f"evolution {plan.id}\n{plan.describe(arguments.rounds)}")
    if arguments.dry_run:
        return 0
    folder = folder_of(home_of(plan.configuration.settings), plan.id)
    with _opened(arguments, folder / "results.jsonl", plan.configuration) as work:
        evolver = Evolver(plan, work, say)
        stopped, evolution = evolver.run(arguments.rounds, arguments.parent), evolver.evolution
    if arguments.json:
        print(json.dumps({**asdict(evolution), "folder": str(folder)}))
    elif evolution.final:
        print(evolution.final["text"])
    say(f"Spent in all: {_spent(work.purse)}. The report is {folder / 'report.html'}.")
    if evolution.best:
        whose = [f"--{name}={value}" for name in ("body", "workspace") if (value := getattr(arguments, name))]
        whose = [
            word for word in whose if not (word.startswith("--body") and (os.sep in word or word == "--body=none"))
        ]
        command = shlex.join(["fibona", "body", "import", "--replace", str(folder / "best"), *whose])
        say(f"Your body is unchanged. To take candidate {evolution.best}: {command}")
    return _exit_code(stopped)


def suite_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="a new or empty folder, for suite.jsonl and the tasks' files")
    add("--each", type=_number(int, 1, 1000), default=5, metavar="N", help="instances of each kind (default: 5)")
    add("--seed", type=int, metavar="N", help="the same seed gives the same tasks (default: a random one)")
    add("--kind", action="append", default=[], metavar="KIND", help="only this kind (repeatable)")


def suite(arguments: Namespace) -> int:
    from fibona.lab.starter import write_suite

    # Cells can read the generator with the rest of Fibona's code, so a seed that can be guessed gives the answers away.
    seed = int.from_bytes(os.urandom(6)) if arguments.seed is None else arguments.seed
    path, count = write_suite(Path(arguments.folder).expanduser(), seed, arguments.each, arguments.kind)
    say(f"Wrote {counted(count, 'task')} from seed {seed}. Next: fibona eval {shlex.quote(str(path))}")
    print(path)
    return 0
