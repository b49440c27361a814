"""Makes docs/images/page.png from a scripted run: `python bench/screenshot_page.py [--dark] [--width N] [--out FILE]`.

With `--time`, it instead measures how long the page takes to open a long run and a long list of runs.
"""

import os
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE, Popen

from playwright.sync_api import Browser

from fibona import Agent
from fibona.agent.demo import SALES
from fibona.core import events
from fibona.core.budget import Budget, Limits
from fibona.store.journal import Journal, Recorder
from fibona.testing import Cell, ScriptedModel

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from web.page_rig import chromium, serving  # noqa: E402

TASK = "Which month in sales.csv was best? Check it on a chart."
READ = """\
rows = [line.strip().split(",") for line in open("sales.csv")][1:]
sales = {month: int(count) for month, count in rows}
call_me(context(sales))"""
DRAW = """\
import matplotlib.pyplot as plt
sales = {month: int(count) for month, count in rows if count.isdigit()}
best = max(sales, key=sales.get)
figure, axes = plt.subplots(figsize=(6.6, 1.4), layout="constrained")
axes.bar(list(sales), sales.values(), color=["#c2620a" if m == best else "#d9d4c9" for m in sales])
axes.spines[["top", "right"]].set_visible(False)
print(best, sales[best], "of", sum(sales.values()))
call_me(context(image(figure)))"""
ANSWER = 'quit(f"**{best}** was best, with {sales[best]} sales. July has no figure.")'
REPLIES = [
    Cell(READ, "Read the figures").after(1.2),
    Cell(DRAW, "Skip the gap, draw it, and look", "July is `n/a`. `rows` is still here, so I go on from it.").after(2),
    Cell(ANSWER, "Answer", "One clear peak.").after(1),
]
CELLS, RUNS, TRIES = 5000, 10_000, 5


def screenshot(browser: Browser, home: Path, workspace: Path, width: int, scheme: str, out: Path) -> None:
    (workspace / "sales.csv").write_text(SALES)
    agent = Agent(model=ScriptedModel(REPLIES, price=(3, 15)), workspace=workspace, journal=home)
    result = agent.run(TASK)
    assert (result.status, result.repairs) == ("done", 1), result
    with serving(home) as server:
        page = browser.new_page(viewport={"width": width, "height": 900}, device_scale_factor=1.5, color_scheme=scheme)
        page.goto(f"{server.access.url}#/runs/{result.run}?request=2")
        page.locator(".new .item").first.wait_for()
        page.locator(".end").wait_for()
        page.wait_for_load_state("networkidle")
        page.set_viewport_size({"width": width, "height": page.evaluate("document.body.scrollHeight")})
        page.screenshot(path=out)


@contextmanager
def fibona_serve(home: Path, workspace: Path) -> Iterator[str]:
    # A model is named only so that none is looked for. No run starts, so it is never called.
    command = [sys.executable, "-m", "fibona", "serve", "--model", "none", "--base-url", "http://model.invalid"]
    environ = {**os.environ, "FIBONA_HOME": str(home)}
    with Popen(command, cwd=workspace, env=environ, stdout=PIPE, stderr=DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def time_opening(browser: Browser, home: Path, workspace: Path) -> None:
    def reply(request: object) -> Cell:
        return Cell("total = sum(range(1000))\nprint('the total is', total)\ncall_me(context())", "Add up", "On I go.")

    seen: list[events.Event] = []
    agent = Agent(model=ScriptedModel(reply, price=(0, 0)), workspace=workspace, journal=home, max_cells=CELLS)
    long = agent.run("Count for ever.", on_event=seen.append)
    assert long.cells == CELLS, long
    with Journal(home) as journal:
        for number in range(RUNS - 1):
            recorder, budget = Recorder(journal, run := f"{number:010x}"), Budget(Limits())
            for event in (replace(seen[0], run=run), events.Message("task", f"Task {number}", 0), seen[-1]):
                recorder.record(event, budget)
            recorder.close()
    cases = {
        f"a run of {CELLS:,} cells": (f"runs/{long.run}", f'[data-cell="{CELLS - 1}"]'),
        "that run with its last wake open": (f"runs/{long.run}?request={long.requests}", ".new .item"),
        f"a list of {RUNS:,} runs": ("runs", ".rows a"),
    }
    for name, (route, sign) in cases.items():
        times = []
        for _ in range(TRIES):
            # Both anew, so that nothing is cached.
            with fibona_serve(home, workspace) as url, browser.new_page() as page:
                began = time.perf_counter()
                page.goto(f"{url}#/{route}", wait_until="commit")
                page.wait_for_function("sign => document.querySelector(sign)", arg=sign)
                times.append(time.perf_counter() - began)
        print(f"{name}: median {median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--width", type=int, default=1400)
    parser.add_argument("--out", type=Path, default=ROOT / "docs" / "images" / "page.png")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        home, workspace = Path(folder, "home"), Path(folder, "shop")
        workspace.mkdir()
        if arguments.time:
            time_opening(browser, home, workspace)
        else:
            screenshot(browser, home, workspace, arguments.width, "dark" if arguments.dark else "light", arguments.out)


if __name__ == "__main__":
    main()
