"""Makes docs/images/chat.png from a real chat with a scripted model, and times the chat.

`python bench/screenshot_chat.py` needs Chromium on PATH. With `--time` it only measures.
"""

import html
import os
import select
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pyte

from fibona.testing import Cell, Say, ScriptedEndpoint

COLUMNS, ROWS = 92, 62
ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "images" / "chat.png"
SALES = "month,sales\nMar,160\nApr,152\nMay,198\nJun,240\nJul,n/a\nAug,221\n"
READ = """\
import csv
rows = list(csv.DictReader(open("sales.csv")))
sales = {row["month"]: int(row["sales"]) for row in rows}
call_me(context(sales))"""
CHART = """\
sales = {r["month"]: int(r["sales"]) for r in rows if r["sales"].isdigit()}
chart = "\\n".join(f"{month} {'■' * (n // 8)} {n}" for month, n in sales.items())
open("report.txt", "w").write(chart)
print(chart)
call_me(context())"""
REPLIES = [
    Cell(READ, "Read the figures"),
    Cell(
        CHART, "Skip the gap and chart the rest", "July is `n/a`. `rows` is still in the session, so I go on from it."
    ),
    Say("**June** was best with 240 sales, 24% above the average. The chart is in `report.txt`."),
]
STYLE = """
body { margin: 0 } main { display: inline-block; padding: 24px }
section { background: #15161a; color: #e4e4e7; border-radius: 12px; padding: 18px 22px; box-shadow: 0 6px 20px #0005 }
header { color: #3c3e46; font: 20px/16px sans-serif; letter-spacing: 4px }
pre { margin: 0; font: 14px/17px 'DejaVu Sans Mono', Menlo, monospace }
span { display: inline-block; width: 1ch; height: 17px; vertical-align: top }
"""


class Chat:
    def __init__(self, terminal: int) -> None:
        self.terminal, self.screen = terminal, pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self.screen)

    def see(self, *texts: str) -> None:
        while not all(text in "\n".join(self.screen.display) for text in texts):
            if not select.select([self.terminal], [], [], 30)[0]:
                sys.exit(f"The chat never showed {texts}:\n" + "\n".join(self.screen.display))
            self._stream.feed(os.read(self.terminal, 1 << 16))

    def skip_to(self, text: str) -> None:
        """Without drawing, which would take longer than what is measured."""
        seen = b""
        while text.encode() not in seen:
            seen = seen[-100:] + os.read(self.terminal, 1 << 16)


@contextmanager
def launched(home: Path, url: str, *flags: str) -> Iterator[Chat]:
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (ROWS, COLUMNS))
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "xterm-256color", "LANG": "C.UTF-8"}
    command = [sys.executable, "-m", "fibona", "--model", "scripted", "--base-url", url, *flags]
    with subprocess.Popen(command, cwd=home / "shop", env=env, stdin=slave, stdout=slave, stderr=slave) as process:
        try:
            yield Chat(master)
        finally:
            process.terminate()
    os.close(master)
    os.close(slave)


def photograph(screen: pyte.Screen) -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    from web.page_rig import chromium

    def span(x: int, y: int) -> str:
        cell = screen.buffer[y][x]
        style = f"color:#{cell.fg};" * (cell.fg != "default") + "font-weight:bold;" * cell.bold
        style += "box-shadow:inset 2px 0 #e4e4e7" * ((x, y) == (screen.cursor.x, screen.cursor.y))
        return f'<span style="{style}">{html.escape(cell.data)}</span>'

    used = max(y for y, line in enumerate(screen.display) if line.strip()) + 1
    lines = "\n".join("".join(span(x, y) for x in range(COLUMNS)) for y in range(used))
    with chromium() as browser:
        page = browser.new_page(device_scale_factor=2)
        page.set_content(
            f"<style>{STYLE}</style><main><section><header>●●●</header><pre>{lines}</pre></section></main>"
        )
        page.locator("main").screenshot(path=PICTURE, omit_background=True)


def time_large(home: Path) -> None:
    step, end = Cell("x = 1; print(x); call_me(context())", "Count"), "quit('the' + ' end')"
    paragraph = "Some **bold** words, and `code`.\n\n- an item\n- another\n\n"
    cases = {
        "a cell that prints 100 MB": [f"for _ in range(2500): print(('x' * 39 + '\\n') * 1000)\n{end}"],
        "a reply of 100 kB of Markdown": [Say(f"{paragraph * 1800}the end")],
        "a turn of 5,000 cells": [*[step] * 5000, end],
    }
    lifted = ["--max-cells=0", "--max-tokens=0", "--context-window=100000000"]
    for name, replies in cases.items():
        with ScriptedEndpoint(replies, record=False) as endpoint, launched(home, endpoint.url, *lifted) as chat:
            chat.see("scripted")
            began = time.monotonic()
            os.write(chat.terminal, b"Go\r")
            chat.skip_to("the end")
            print(f"{name}: {time.monotonic() - began:.2f} s")
    began = time.monotonic()
    with launched(home, endpoint.url, "--resume") as chat:
        chat.skip_to("is open again")
        print(f"opening that run again: {time.monotonic() - began:.2f} s")


def main() -> None:
    replies = [reply.using(1400, 90, cost=0.0041).after(0.6) for reply in REPLIES]
    with TemporaryDirectory() as folder, ScriptedEndpoint(replies) as endpoint:
        home = Path(folder).resolve()
        (home / "shop").mkdir()
        (home / "shop" / "sales.csv").write_text(SALES)
        if "--time" in sys.argv:
            prompts, sessions = [], []
            for _ in range(15):
                began = time.monotonic()
                with launched(home, endpoint.url) as chat:
                    for sign, times in (("❯", prompts), ("scripted", sessions)):
                        chat.see(sign)
                        times.append(time.monotonic() - began)
            print(f"prompt {median(prompts):.2f} s, session open {median(sessions):.2f} s (medians of 15)")
            return time_large(home)
        with launched(home, endpoint.url) as chat:
            chat.see("scripted")
            os.write(chat.terminal, b"Chart @sales.csv and tell me the best month\r")
            chat.see("✓ Done", "@ files")
    return photograph(chat.screen)


if __name__ == "__main__":
    main()
