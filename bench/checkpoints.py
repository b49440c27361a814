"""Times checkpoints in workspaces of several sizes: `python bench/checkpoints.py [FILES ...]`."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from fibona.store.checkpoints import Checkpoints

RULES = "*.py[cod]\n*.log\nbuild/\n/dist\n.env*\ndocs/_build/\n!keep.log\n"


def ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def measure(folder: Path, count: int) -> list[float]:
    home, workspace = folder / "home", folder / "work"
    workspace.mkdir()

    def source(n: int) -> Path:
        return workspace / f"package{n // 2000}/module{n // 20}/file{n}.py"

    for n in range(count):
        source(n).parent.mkdir(parents=True, exist_ok=True)
        source(n).write_text(f"value = {n}\n" * 70)
    if count:
        (workspace / ".gitignore").write_text(RULES)
    time.sleep(0.05)  # Files younger than the clock's tick are read again.
    run = Checkpoints(home, "first", workspace)
    first = ms(run.begin)
    run.end()
    later = [Checkpoints(home, f"later{n}", workspace) for n in range(3 if count > 10_000 else 21)]
    begins, ends = zip(*((ms(each.begin), ms(each.end)) for each in later), strict=True)
    run.begin()
    for n in range(min(count, 10)):
        source(n).write_text("edited\n")
    return [first, median(begins), median(ends), ms(run.end), ms(lambda: list(run.diff())), ms(run.undo)]


if __name__ == "__main__":
    print("| Files | First begin, ms | Later begin | End, no edits | End, 10 edits | Diff | Undo | Peak MiB |")
    print("|---" * 8 + "|")
    for count in [int(argument) for argument in sys.argv[1:]] or [0, 20, 2000, 200_000]:
        with tempfile.TemporaryDirectory() as folder:
            times = " | ".join(f"{value:,.1f}" for value in measure(Path(folder), count))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
        print(f"| {count:,} | {times} | {peak} |", flush=True)
