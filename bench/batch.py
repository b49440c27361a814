"""Times `fibona batch` on tasks that each take a second: `python bench/batch.py [TASKS [JOBS]]`.

The second is spent waiting for the model in one row, and in a cell in the other. Memory is the peak of the host and
all its descendants together, with shared pages divided among those that share them (Linux only).
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from fibona.testing import Cell, ScriptedEndpoint

REPLIES = {"the model": Cell("quit(1)").after(1), "a cell": Cell("import time; time.sleep(1); quit(1)")}


def mebibytes(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / (1 << 20)


def measure(reply: Cell, tasks: int, jobs: int) -> str:
    with tempfile.TemporaryDirectory() as folder, ScriptedEndpoint(lambda request: reply, record=False) as endpoint:
        Path(folder, "tasks.jsonl").write_text("".join(json.dumps({"task": f"Task {n}"}) + "\n" for n in range(tasks)))
        command = [sys.executable, "-m", "fibona", "batch", "tasks.jsonl", "--out", "out.jsonl", "--jobs", str(jobs)]
        command += ["--model", "scripted", "--base-url", endpoint.url]
        began, before, host_peak, peak = time.perf_counter(), sum(os.times()[2:4]), 0.0, 0.0
        host = psutil.Popen(
            command, cwd=folder, env=os.environ | {"FIBONA_HOME": f"{folder}/home"}, stderr=subprocess.DEVNULL
        )
        while host.poll() is None:
            with suppress(psutil.Error):
                own = mebibytes([host])
                host_peak, peak = max(host_peak, own), max(peak, own + mebibytes(host.children(recursive=True)))
                host.wait(0.5)
        seconds = time.perf_counter() - began
        done = sum(json.loads(line)["status"] == "done" for line in Path(folder, "out.jsonl").read_text().splitlines())
    processor = sum(os.times()[2:4]) - before
    return f"{done} of {tasks} | {seconds:.1f} | {processor:.1f} | {host_peak:.0f} | {peak:.0f}"


if __name__ == "__main__":
    tasks, jobs = [*map(int, sys.argv[1:]), *(200, 50)[len(sys.argv) - 1 :]]
    print("| The second is spent in | Done | Seconds | Processor seconds | Host, MiB | All, MiB |")
    print("|---" * 6 + "|")
    for name, reply in REPLIES.items():
        print(f"| {name} | {measure(reply, tasks, jobs)} |", flush=True)
