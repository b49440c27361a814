"""`fibona run` and `fibona resume`."""

import json
import os
import select
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from fibona.agent import Agent, Result
from fibona.agent.runner import Given, Job, finish
from fibona.agent.settings import MAX_TEXT_BYTES, read_text
from fibona.cli.options import add_settings, read_settings, workspace_of
from fibona.core import events
from fibona.core.cancel import Cancel
from fibona.core.records import Json
from fibona.errors import SetupError
from fibona.store.home import find_home
from fibona.store.journal import Journal
from fibona.ui.escapes import harmless
from fibona.ui.progress import Progress
from fibona.ui.words import result_text

EXIT_CODES = {"done": 0, "failed": 1, "limit": 3, "provider_error": 4, "interrupted": 130}
# A run that is left alone must not wait on a question for ever.
ANSWER_SECONDS = 300


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one event a line; the last is `end`")


def run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="what to do; - reads it from standard input")
    parser.add_argument("--file", action="append", default=[], metavar="PATH", help="give a file (repeatable)")
    parser.add_argument("--output-schema", metavar="FILE", help="a JSON Schema that the result must fit")
    add_json(parser)
    add_settings(parser)


def run(arguments: Namespace) -> int:
    agent = _agent(arguments, resuming=False)
    task, files = arguments.task, list(arguments.file)
    if task == "-":
        task = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        task = task if len(task) >= MAX_TEXT_BYTES else task.strip()
    elif sys.stdin and not sys.stdin.isatty():
        files.append(open(0, "rb", buffering=0, closefd=False))  # noqa: SIM115
    given: Given = {"files": files, "output": arguments.output_schema and _schema(arguments.output_schema)}
    return watch(agent.job(task, given), as_json=arguments.json)


def resume_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="?", help="default: the latest in this workspace")
    parser.add_argument("--message", metavar="TEXT", help="a new message, with which a finished run goes on too")
    add_json(parser)
    add_settings(parser, without=("boot", "runtime"))


def resume(arguments: Namespace) -> int:
    with Journal(find_home(os.environ)) as journal:
        found = journal.find(arguments.run, workspace_of(arguments))
    if found.status == "done" and arguments.message is None:
        print("That run is finished, and this is its result again. To go on, add --message TEXT.", file=sys.stderr)
    job = _agent(arguments, resuming=True).job(arguments.message, {}, resume=found.id)
    return watch(job, as_json=arguments.json)


def _agent(arguments: Namespace, *, resuming: bool) -> Agent:
    settings = read_settings(arguments, resuming=resuming)
    if os.isatty(0) and os.isatty(2) and not arguments.json:
        settings["on_input"] = _ask
    return Agent(**settings)


def _ask(question: str) -> str:
    """`Progress` shows the question, so that it comes after all that the cell has printed."""
    if not select.select([0], [], [], ANSWER_SECONDS)[0] or not (line := os.read(0, 1 << 16)):
        raise EOFError
    return line.decode(errors="replace").rstrip("\r\n")


def _schema(path: str) -> Json:
    try:
        schema = json.loads(read_text(path, "--output-schema"))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"--output-schema: {path} is not JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise SetupError(f'--output-schema: {path} must hold a JSON object, such as {{"type": "integer"}}.')
    return schema


@contextmanager
def stopping_on_signals() -> Iterator[Cancel]:
    """Ctrl-C, SIGTERM and a closed terminal stop the run cleanly. A second signal ends the process at once."""
    cancel = Cancel()

    def stop(*_: object) -> None:
        if cancel.is_set():
            os._exit(EXIT_CODES["interrupted"])
        cancel.set()

    numbers = [signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield cancel
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def print_event(event: events.Event) -> None:
    if not isinstance(event, events.Delta):
        print(json.dumps(event.to_json()), flush=True)


def watch(job: Job, *, as_json: bool) -> int:
    """Run the job with progress on standard error, print its result, and return its exit code."""
    progress = Progress(sys.stderr)

    def show(event: events.Event) -> None:
        if as_json:
            print_event(event)
        if not as_json or isinstance(event, events.Started | events.Notice):
            progress(event)
        # Now, since saving large variables comes next and may take a while.
        if isinstance(event, events.End) and not as_json and event.result is not None:
            text = result_text(event.result)
            text = harmless(text, colour=True) if sys.stdout.isatty() else text
            print(text, end="" if text.endswith("\n") else "\n", flush=True)

    with stopping_on_signals() as cancel:
        result = finish(job, show, cancel)
    _advise(result)
    return EXIT_CODES[result.status]


def _advise(result: Result) -> None:
    if result.reason:
        print(f"To go on: fibona resume {result.run}", file=sys.stderr)
    elif result.changed:
        print(f"To review: fibona diff {result.run}. To put it back: fibona undo {result.run}", file=sys.stderr)
