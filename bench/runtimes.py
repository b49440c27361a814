"""Start-up and time per step of each runtime: `python bench/runtimes.py [--steps N]`.

Start-up is from `Agent.run` to the first request, in a warm process. A step is one cell, its wake, its journal rows
and its snapshot. The model is scripted and in the process, so what is left is the engine and the guest.
"""

import argparse
import shutil
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from fibona import Agent
from fibona.core.events import Event
from fibona.testing import ScriptedModel

STARTS, SAMPLE = 7, 100
GUESTS = [
    ("python", None),
    ("node", None),
    ("micropython", None),
    ("python", sys.executable),
    ("node", "node"),
    ("micropython", "micropython -X heapsize=256K"),
]


def request_times(runtime: str, guest: str | None, steps: int) -> list[float]:
    """Milliseconds from the start of a run to each of its requests."""
    show = "console.log" if runtime == "node" else "print"
    cells = [f"n = {n}; {show}('step', n); call_me(context())" for n in range(steps)]
    times: list[float] = []

    def note(event: Event) -> None:
        if event.type == "request":
            times.append((time.perf_counter() - began) * 1000)

    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        agent = Agent(
            model=ScriptedModel([*cells, "quit(1)"]),
            runtime=runtime,
            guest=guest,
            journal=Path(home),
            workspace=workspace,
            max_cells=0,
            max_tokens=0,
        )
        began = time.perf_counter()
        result = agent.run("Count.", on_event=note)
    if (result.status, result.repairs) != ("done", 0):
        sys.exit(f"{runtime} ended as {result.status} after {result.repairs} repairs: {result.reason}")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    steps = parser.parse_args().steps
    print(f"| Guest | Start-up | Step, first {SAMPLE} | Step, last {SAMPLE} of {steps:,} |\n|---|---|---|---|")
    for runtime, guest in GUESTS:
        name = runtime + ", `--guest`" * bool(guest)
        if runtime != "python" and not shutil.which(runtime):
            print(f"| {name} | not installed | | |")
            continue
        start = median(request_times(runtime, guest, 0)[0] for _ in range(STARTS))
        gaps = [later - earlier for earlier, later in pairwise(request_times(runtime, guest, steps))]
        print(f"| {name} | {start:.0f} ms | {median(gaps[:SAMPLE]):.1f} ms | {median(gaps[-SAMPLE:]):.1f} ms |")


if __name__ == "__main__":
    main()
