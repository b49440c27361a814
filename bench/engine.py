"""The engine's own time and footprint: `python bench/engine.py [NAME ...]`. Sandbox and journal are on throughout."""

import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

import psutil

from fibona import Agent
from fibona.session.guest import PersistentGuest
from fibona.testing import Cell, Say, ScriptedEndpoint, ScriptedModel

FIBONA = Path(sys.executable).with_name("fibona")
UNLIMITED = {"max_cells": 0, "max_tokens": 0, "context_window": 10**8}
QUIET = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
ON = "call_me(context())"


def agent(endpoint: ScriptedEndpoint, **settings: object) -> Agent:
    return Agent(**{"model": "scripted", "base_url": endpoint.url, "workspace": ".", **UNLIMITED, **settings})


def launch(endpoint: ScriptedEndpoint, *flags: str) -> subprocess.Popen:
    limits = [f"--{name.replace('_', '-')}={value}" for name, value in UNLIMITED.items()]
    command = [FIBONA, "run", "Go.", "--model=scripted", "--base-url", endpoint.url, *limits, *flags]
    return subprocess.Popen(command, **QUIET)


def command_time(*words: str) -> str:
    began = time.monotonic()
    subprocess.run([FIBONA, *words], check=True, **QUIET)
    return f"{time.monotonic() - began:.2f} s"


def first_request(start: Callable[[ScriptedEndpoint], object], repeats: int = 15) -> str:
    waits = []
    with ScriptedEndpoint(lambda request: "quit()", record=False) as endpoint:
        for _ in range(repeats + 1):
            began = time.monotonic()
            start(endpoint)
            waits.append(endpoint.times[-1] - began)
    return f"{median(waits[1:]) * 1000:.0f} ms"


def a_step(times: Sequence[float]) -> str:
    return f"{median(later - earlier for earlier, later in pairwise(times)) * 1000:.2f} ms"


def start() -> Iterator[tuple[str, str]]:
    yield "`fibona run` to first request", first_request(lambda endpoint: launch(endpoint).wait())
    yield "`Agent.run` to first request, warm", first_request(lambda endpoint: agent(endpoint).run("Go."))


def steps() -> Iterator[tuple[str, str]]:
    cases = [
        ("minimal", "call_me(me.task)", "responses"),
        *(("standard", ON, a) for a in ("responses", "chat", "messages")),
    ]
    for boot, wake, api in cases:
        with ScriptedEndpoint([*[f"x = 1; print(x); {wake}"] * 5000, "quit()"], record=False) as endpoint:
            launch(endpoint, "--boot", boot, "--api", api).wait()
        yield (
            f"A step, {boot} boot, {api}: first 50; at 5,000",
            f"{a_step(endpoint.times[:50])}; {a_step(endpoint.times[-50:])}",
        )
    yield "`fibona show` of 5,000 cells", command_time("show")
    yield "`fibona resume` of 5,000 cells", command_time("resume")
    for kind in ("md", "py", "ipynb", "html", "jsonl", "atif"):
        yield f"`fibona export --format {kind}` of 5,000 cells", command_time("export", "--format", kind)


def threads() -> Iterator[tuple[str, str]]:
    code = """import time; from concurrent.futures import ThreadPoolExecutor
began = time.monotonic(); list(ThreadPoolExecutor(64).map(call_llm_api, ["hi"] * 64)); quit(time.monotonic() - began)"""
    with ScriptedEndpoint([code, *[Say("ok").after(0.2)] * 64] * 5, record=False) as endpoint:
        seconds = median(agent(endpoint).run("Go.").result for _ in range(5))
    yield "64 threads of `call_llm_api` at 200 ms", f"{seconds:.2f} s"


def images() -> Iterator[tuple[str, str]]:
    code = "import os; call_me(context(image(b'\\x89PNG' + os.urandom(300_000))))"
    with ScriptedEndpoint([*[code] * 50, "quit()"], record=False) as endpoint:
        agent(endpoint).run("Go.")
    yield (
        "A step that adds a 300 kB image: first 5; at 50",
        f"{a_step(endpoint.times[:6])}; {a_step(endpoint.times[-6:])}",
    )


def snapshots() -> Iterator[tuple[str, str]]:
    spent, save = [], PersistentGuest.save_within

    def timed(*arguments: object, **options: object) -> None:
        began = time.monotonic()
        save(*arguments, **options)
        spent.append(time.monotonic() - began)

    PersistentGuest.save_within = timed
    array = f"import numpy; big = numpy.ones(1 << 27); {ON}"
    with ScriptedEndpoint([array, *[Cell(f"big[0] += 1; {ON}").after(1)] * 60, "quit()"], record=False) as endpoint:
        began = time.monotonic()
        agent(endpoint).run("Go.")
    PersistentGuest.save_within = save
    share = sum(spent) / (time.monotonic() - began)
    yield "Snapshots with a 1 GB array, 60 steps of 1 s", f"{share:.1%} of the run ({spent[-1]:.1f} s for the last)"


def stopping() -> Iterator[tuple[str, str]]:
    for name, code in {"sleep": "sh('sleep 99')", "C loop": "sum(range(10**12))"}.items():
        with ScriptedEndpoint([code], record=False) as endpoint:
            process = launch(endpoint)
            time.sleep(1.5)
            began = time.monotonic()
            process.send_signal(signal.SIGINT)
            process.wait()
        yield f"Ctrl-C to exit, in a {name}", f"{time.monotonic() - began:.2f} s"


def leaks() -> Iterator[tuple[str, str]]:
    def held() -> str:
        gc.collect()
        me = psutil.Process()
        counts = f"{me.num_fds()} descriptors, {threading.active_count()} threads, {len(me.children())} children"
        return f"{counts}, {me.memory_info().rss / 2**20:.1f} MiB"

    with ScriptedEndpoint(lambda request: "quit()", record=False) as endpoint:
        for n in range(1, 1001):
            agent(endpoint, workspace=None).run("Go.")
            if n in (50, 1000):
                time.sleep(0.2)
                yield f"Held after {n:,} runs in one process", held()


def crowded() -> Iterator[tuple[str, str]]:
    from fibona.agent.archive import Archive

    Agent(model=ScriptedModel(["quit()"]), workspace=".").run("Go.")
    with Archive() as archive:
        rest = "started, 0, workspace, model, task, status, cells, cost"
        copy = f"INSERT INTO runs SELECT NULL, ?, NULL, {rest} FROM runs LIMIT 1"
        archive.journal.db.executemany(copy, [(f"copy{n}",) for n in range(10_000)])
    yield "`fibona runs` among 10,000; all of them", f"{command_time('runs')}; {command_time('runs', '--limit=0')}"
    for n in range(200_000):
        if n % 200 == 0:
            os.mkdir(folder := f"part{n}")
        Path(folder, f"{n}.txt").write_text(str(n))
    yield "First request, workspace of 200,000 files", first_request(lambda endpoint: launch(endpoint).wait(), 3)
    with ScriptedEndpoint(["open('new', 'w'); quit()"], record=False) as endpoint:
        began = time.monotonic()
        launch(endpoint).wait()
    yield "A whole later run there; its diff", f"{time.monotonic() - began:.2f} s; {command_time('diff')}"


def skills() -> Iterator[tuple[str, str]]:
    body = {f"skills/skill_{n}.py": f'def skill_{n}(x):\n    """Add {n}."""\n    return x + {n}\n' for n in range(1000)}
    yield "`Agent.run` to first request, 1,000 skills", first_request(lambda e: agent(e, body=dict(body)).run("Go."))


if __name__ == "__main__":
    for case in (start, steps, threads, images, snapshots, stopping, leaks, crowded, skills):
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
                os.environ["FIBONA_HOME"] = home
                os.chdir(workspace)
                for name, figure in case():
                    print(f"| {name} | {figure} |", flush=True)
