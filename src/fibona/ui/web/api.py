"""What the page can ask. Each route is a method that takes the parts of its path, and then the query or body."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple, Self, TypeVar

from fibona.agent import demo
from fibona.agent.archive import Archive, spelled_out
from fibona.agent.settings import LIMITS, Settings
from fibona.core import events
from fibona.core.records import Json
from fibona.errors import SetupError
from fibona.lab.archive import list_evolutions, read_evolution
from fibona.lab.attempt import PARENT as LAB
from fibona.store.bodies import Bodies, body_name
from fibona.store.journal import Reader, Run
from fibona.testing import ScriptedModel
from fibona.ui import markup, words
from fibona.ui.escapes import harmless
from fibona.ui.export import FORMATS, export
from fibona.ui.web import growth, wakes
from fibona.ui.web.notebook import Notebook
from fibona.ui.web.pilot import Pilot

Given = Mapping[str, Json]
Route = TypeVar("Route", bound=Callable[..., Json])
ROUTES: list[tuple[str, str, Callable[..., Json]]] = []
# A page of the list; the entries that a run opens with; the most that the browser holds at once.
RUNS, OPENING, MOST_ENTRIES = 50, 40, 400
OPEN_NOTEBOOKS = 8
# A run that is resumed stays where it was, in its own language.
FOR_NEW_RUNS = ("workspace", "runtime", "boot")
DEMO_PAUSE = 1.0


class NotFound(Exception):
    pass


class File(NamedTuple):
    data: bytes
    type: str
    #: With a name, it is a download.
    name: str = ""


class Setup(NamedTuple):
    """`model` is None if there is none, and `advice` then says how to set one up."""

    new: Settings
    resumed: Settings
    model: str | None
    advice: str = ""


def route(method: str, path: str) -> Callable[[Route], Route]:
    def register(function: Route) -> Route:
        ROUTES.append((method, "/api/" + path.replace("*", r"(\w{1,40})").replace("#", "([0-9]{1,9})"), function))
        return function

    return register


class Api:
    """For any number of threads. Use it in a `with` block, whose end stops the page's runs."""

    def __init__(self, setup: Setup) -> None:
        archive = Archive(setup.new.get("journal"))
        self._archive, self._journal, self._pilot, self._setup = archive, archive.journal, Pilot(), setup
        self._bodies = Bodies(archive.home)
        #: Guards the journal and the notebooks. A POST takes it only to read, since starting a run can take seconds.
        self._reading = threading.RLock()
        self._notebooks = lru_cache(OPEN_NOTEBOOKS)(lambda id: Notebook(Reader(self._journal, self._journal.find(id))))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pilot.close()
        with self._reading:
            self._archive.__exit__()

    def answer(self, method: str, path: str, given: Given) -> Json:
        for verb, pattern, function in ROUTES:
            if verb == method and (match := re.fullmatch(pattern, path)):
                if method == "POST":
                    return function(self, *match.groups(), given)
                with self._reading:
                    return function(self, *match.groups(), given)
        raise NotFound(f"There is nothing to {method} at {path}.")

    def _open(self, id: str) -> tuple[Run, Notebook]:
        with self._reading:
            # In this order, so that a run is never seen to have ended before its last events are read.
            run = self._journal.find(id)
            notebook: Notebook = self._notebooks(run.id)
            notebook.catch_up()
        return run, notebook

    def _request(self, id: str, number: str) -> Notebook:
        run, notebook = self._open(id)
        if int(number) not in notebook.exchanges:
            raise NotFound(f"Run {run.id} has no request {number}. It has made {len(notebook.exchanges)}.")
        return notebook

    @route("GET", "setup")
    def setup(self, given: Given) -> Json:
        setup = self._setup
        return {"model": setup.model, "advice": setup.advice, "workspace": setup.new.get("workspace")}

    @route("GET", "runs")
    def runs(self, given: Given) -> Json:
        start, wanted = _count(given, "start") or 0, given.get("search", "").casefold().split()
        found = self._journal.runs(limit=-1 if wanted else start + RUNS + 1)
        if wanted:
            texts = (f"{run.id} {run.task} {run.status} {run.model} {run.workspace}".casefold() for run in found)
            found = [run for run, text in zip(found, texts, strict=True) if all(word in text for word in wanted)]
        return {
            "runs": [_row(run) for run in found[start : start + RUNS]],
            "newer": max(start - RUNS, 0) if start else None,
            "older": start + RUNS if len(found) > start + RUNS else None,
        }

    @route("GET", "runs/*")
    def run(self, id: str, given: Given) -> Json:
        """The entries from `start` to `stop` that changed `after` a version. Without a `stop`, up to the latest."""
        run, notebook = self._open(id)
        total, start, stop = len(notebook.entries), _count(given, "start"), _count(given, "stop")
        if (cell := _count(given, "cell")) is not None:
            if cell >= len(notebook.places):
                raise NotFound(f"Run {run.id} has no cell {cell}. It has {len(notebook.places)}, counted from 0.")
            start = max(notebook.places[cell] - 3, 0)
            stop = start + OPENING
        if start is None:
            start = max(total - OPENING, 0)
        stop = None if stop is None or stop >= total else stop
        start = max(start, (stop or total) - MOST_ENTRIES)
        after = _count(given, "after") or 0
        shown = (index for index in range(start, stop or total) if notebook.entries[index].version > after)
        window = {"start": start, "stop": stop, "total": total, "version": len(notebook.events)}
        return {**window, "entries": [notebook.show(index) for index in shown], "head": self._head(run, notebook)}

    def _head(self, run: Run, notebook: Notebook) -> Json:
        spending, flight = notebook.spending, self._pilot.flight(run.id)
        last = notebook.events[-1]
        return {
            **_row(run),
            "parent": None if run.parent == LAB else run.parent,
            "has_user": run.parent is None,
            "sandbox": notebook.started.sandbox,
            "figures": [
                ["Cells", f"{len(notebook.places):,}"],
                ["Repairs", f"{notebook.repairs:,}"],
                ["Requests", f"{spending.budget.requests:,}"],
                ["Tokens", f"{spending.tokens:,}"],
                ["Time", words.duration(spending.seconds)],
                ["Cost", _money(last.cost if isinstance(last, events.End) else spending.budget.cost)],
            ],
            "curve": spending.curve(),
            "children": self._children(run),
            "flight": flight.state() if flight and run.status == "running" else None,
            "limits": {name: notebook.started.settings.get(name) for name in LIMITS},
            "note": demo.NOTE if run.model == demo.MODEL else None,
        }

    def _children(self, run: Run) -> Json:
        return [
            {**_row(child), "children": self._children(child)} for child in sorted(self._journal.runs(parent=run.id))
        ]

    @route("GET", "runs/*/entries/#")
    def whole_entry(self, id: str, index: str, given: Given) -> Json:
        try:
            return self._open(id)[1].show(int(index), whole=True)
        except IndexError:
            raise NotFound(f"Run {id} has no entry {index}.") from None

    @route("GET", "runs/*/pictures/#")
    def picture(self, id: str, number: str, given: Given) -> File:
        try:
            return File(*self._open(id)[1].picture(int(number)))
        except (IndexError, ValueError):
            raise NotFound(f"Run {id} has no readable picture {number}.") from None

    @route("GET", "runs/*/requests/#")
    def request(self, id: str, number: str, given: Given) -> Json:
        return wakes.inspect(self._request(id, number), int(number))

    @route("GET", "runs/*/requests/#/items")
    def items(self, id: str, number: str, given: Given) -> Json:
        start, stop = _count(given, "start") or 0, _count(given, "stop") or 0
        return wakes.some_items(self._request(id, number), int(number), start, stop)

    @route("GET", "runs/*/requests/#/json")
    def request_as_sent(self, id: str, number: str, given: Given) -> Json:
        return spelled_out(self._request(id, number).ledger().transcripts.prompts[int(number)])

    @route("GET", "runs/*/export/*")
    def download(self, id: str, format: str, given: Given) -> File:
        run, notebook = self._open(id)
        text = export(notebook.events, format)
        # Never as a page of this origin, where it would be next to the token.
        return File(text.encode(), "application/octet-stream", f"fibona-{run.id}{FORMATS[format]}")

    @route("GET", "runs/*/self")
    def self_(self, id: str, given: Given) -> Json:
        run, notebook = self._open(id)
        start, kept = notebook.started, notebook.ledger().kept
        facts = {"Identity": start.identity, "Before": start.former, "Model": start.model}
        body = start.settings.get("body")
        facts["Lowest effort"] = start.settings.get("min_effort")
        return {
            "head": self._head(run, notebook),
            "facts": [pair for pair in facts.items() if pair[1]],
            "system": start.system,
            "tool": markup.data(start.tool),
            "kept": [[f"me.{name}", kept[name]] for name in ("notes", "guidance", "wake_cell") if kept.get(name)],
            "body": body_name(body, start.workspace) if isinstance(body, str) else None,
        }

    @route("GET", "bodies")
    def bodies(self, given: Given) -> Json:
        return [{"name": name, "versions": self._bodies.latest(name)} for name in self._bodies.names()]

    @route("GET", "body")
    def body(self, given: Given) -> Json:
        return growth.body(self._bodies, given.get("name", ""), _count(given, "version"))

    @route("GET", "body/file")
    def body_file(self, given: Given) -> Json:
        tree = self._bodies.read(given.get("name", ""), _count(given, "version"))
        if (path := given.get("path", "")) not in tree:
            raise NotFound(f"That version of the body has no file {path!r}.")
        return growth.source(path, tree[path])

    @route("GET", "evolutions")
    def evolutions(self, given: Given) -> Json:
        return [growth.overview(evolution) for evolution in list_evolutions(self._archive.home)]

    @route("GET", "evolutions/*")
    def evolution(self, id: str, given: Given) -> Json:
        return growth.family(read_evolution(self._archive.home, id), _count(given, "candidate"))

    @route("POST", "runs")
    def start(self, given: Given) -> Json:
        return {"run": self._pilot.start(self._setup.new, _text(given) or "")}

    @route("POST", "demo")
    def play_demo(self, given: Given) -> Json:
        agent = demo.demo_agent(sandbox=self._setup.new.get("sandbox", "auto"), pause=DEMO_PAUSE)
        return {"run": self._pilot.start({**agent.settings, "journal": self._archive.home}, demo.TASK)}

    @route("POST", "runs/*/say")
    def say(self, id: str, given: Given) -> Json:
        """With `text`, answer, steer or give the next task. Without, resume. `limits` are set anew."""
        (run, notebook), text = self._open(id), _text(given)
        if run.parent:
            raise SetupError("A sub-agent or a task of a suite has no user. Speak to the run that started it.")
        if not isinstance(limits := given.get("limits", {}), dict) or limits.keys() - set(LIMITS):
            raise SetupError(f"`limits` takes only {', '.join(LIMITS)}.")
        settings = {name: value for name, value in self._setup.resumed.items() if name not in FOR_NEW_RUNS}
        if run.model == demo.MODEL:
            if text:
                raise SetupError("The demo's replies are scripted, so it cannot take a message. Start a run instead.")
            with self._reading:
                ledger = notebook.ledger()
                played = sum(cell.start.origin == "model" for cell in ledger.cells) + bool(ledger.next)
            replies = [reply.after(DEMO_PAUSE) for reply in demo.REPLIES[played:]]
            settings["model"] = ScriptedModel(replies, name=demo.MODEL, price=(0, 0))
        self._pilot.say(run.id, text, settings, limits)
        return {}

    @route("POST", "runs/*/stop")
    def stop(self, id: str, given: Given) -> Json:
        run = self._open(id)[0]
        if flight := self._pilot.flight(run.id):
            flight.stop()
        elif run.status == "running":
            raise SetupError("This page did not start that run. Stop it where it runs, with Ctrl-C.")
        return {}


def _row(run: Run) -> dict[str, Json]:
    return {**run._asdict(), "task": harmless(" ".join(run.task.split())), "cost": _money(run.cost)}


def _money(cost: float | None) -> str:
    return "unknown" if cost is None else words.money(cost)


def _count(given: Given, name: str) -> int | None:
    if name in given and not re.fullmatch("[0-9]{1,9}", given[name]):
        raise SetupError(f"`{name}` is a whole number, 0 or more, not {given[name]!r:.40}.")
    return int(given[name]) if name in given else None


def _text(given: Given) -> str | None:
    text = given.get("text")
    if text is not None and not (isinstance(text, str) and text.strip()):
        raise SetupError("The message is empty. Say in words what to do.")
    return text
