"""What each sandbox costs: `python bench/sandbox.py [--files N]`.

Start-up is from `open_sandbox` to the first byte from a Python guest, in a warm process. The mechanisms take turns,
so that other load on the machine falls on them alike.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil

from fibona.sandbox import Policy, open_sandbox

MECHANISMS = ["none", "landlock", "bubblewrap"] if sys.platform == "linux" else ["none", "seatbelt"]
GUEST = [sys.executable, "-c", "import os, time; os.write(1, b'.'); time.sleep(60)"]


def microseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    for _ in range(20):
        action()
    return (time.perf_counter() - start) / 20 * 1e6


def measure(mechanism: str, policy: Policy) -> tuple[float, float, float, float]:
    reader, writer = os.pipe()
    start = time.perf_counter()
    sandbox = open_sandbox(mechanism, policy)
    process = sandbox.launch(GUEST, output=writer)
    os.close(writer)
    said = os.read(reader, 4096)
    start_up = (time.perf_counter() - start) * 1e3
    assert said == b".", said
    sandbox.after_cell()
    overhead = [child for child in psutil.Process().children(recursive=True) if child.cmdline() != GUEST]
    memory = sum(child.memory_full_info().uss for child in overhead) / 2**20
    figures = start_up, microseconds(process.mark), microseconds(sandbox.after_cell), memory
    sandbox.close()
    os.close(reader)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200, help="files in the workspace, 100 to a folder")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "state/run").mkdir(parents=True)
        subprocess.run(["git", "init", "-q", root / "work"], check=True)
        for number in range(options.files):
            (root / f"work/{number // 100}").mkdir(exist_ok=True)
            (root / f"work/{number // 100}/{number}").touch()
        policy = Policy(root / "work", root / "state", root / "state/run", os.environ, secrets=["sk-benchmark"])
        rounds = [[measure(mechanism, policy) for mechanism in MECHANISMS] for _ in range(options.rounds)]
    print("| Sandbox | Start-up, ms | Over `none`, ms | `mark`, µs | `after_cell`, µs | Own memory, MiB |")
    print("|---|---|---|---|---|---|")
    medians = [[median(column) for column in zip(*rows, strict=True)] for rows in zip(*rounds, strict=True)]
    for mechanism, (start_up, mark, after, memory) in zip(MECHANISMS, medians, strict=True):
        extra = start_up - medians[0][0]
        print(f"| {mechanism} | {start_up:.0f} | {extra:.0f} | {mark:.0f} | {after:.0f} | {memory:.1f} |")


if __name__ == "__main__":
    main()
