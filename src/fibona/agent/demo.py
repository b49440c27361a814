"""A short task for the real engine, with replies that were written beforehand."""

from fibona.agent.api import Agent
from fibona.agent.places import temporary_folder
from fibona.testing import Cell, ScriptedModel

MODEL = "scripted-demo"
NOTE = "This is a demo: the model's replies are scripted. The engine, the sandbox and the cells are real."
TASK = "Chart the monthly sales in sales.csv, and tell me the best month and how far it is above the average."
SALES = "month,sales\nJan,120\nFeb,135\nMar,160\nApr,152\nMay,198\nJun,240\nJul,n/a\nAug,221\nSep,176\nOct,164\n"

READ = """\
import csv
rows = list(csv.DictReader(open("sales.csv")))
print(len(rows), "rows, starting with", rows[:2])
call_me(context())"""
PARSE = """\
sales = {row["month"]: int(row["sales"]) for row in rows}
print(sales)
call_me(context())"""
DRAW = """\
import struct, zlib
sales = {row["month"]: int(row["sales"]) for row in rows if row["sales"].isdigit()}

def bar_chart(path, values, bar=48, height=260):
    def pixel(x, y):
        value = values[x // bar]
        inside = 6 <= x % bar < bar - 6 and height - y <= value
        return (250, 250, 247) if not inside else (217, 119, 6) if value == max(values) else (37, 99, 235)
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    width = bar * len(values)
    lines = (b"\\0" + bytes(c for x in range(width) for c in pixel(x, y)) for y in range(height))
    header = b"\\x89PNG\\r\\n\\x1a\\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    with open(path, "wb") as png:
        png.write(header + chunk(b"IDAT", zlib.compress(b"".join(lines))) + chunk(b"IEND", b""))

bar_chart("sales.png", [sales.get(row["month"], 0) for row in rows])
for month, value in sales.items():
    print(month, "#" * (value // 8), value)
call_me(context(image("sales.png")))"""
ANSWER = """\
best, mean = max(sales, key=sales.get), sum(sales.values()) / len(sales)
quit(f"{best} was best, with {sales[best]} sales: {sales[best] / mean - 1:.0%} above the average. "
     "July has no figure. The chart is sales.png.")"""
REPLIES = [
    Cell(READ, "Read the data", "I will look at the data first."),
    Cell(PARSE, "Turn the figures into numbers"),
    Cell(
        DRAW, "Skip the gap, draw the chart and look at it", "July is `n/a`. `rows` is still here, so I go on from it."
    ),
    Cell(ANSWER, "Answer", "The chart shows one clear peak, and a gap for July."),
]


def demo_agent(*, sandbox: str = "auto", pause: float = 0) -> Agent:
    """Good for one run of `TASK`, in a new folder that is left for the user to look at."""
    workspace = temporary_folder()
    (workspace / "sales.csv").write_text(SALES)
    model = ScriptedModel([reply.after(pause) for reply in REPLIES], name=MODEL, price=(0, 0))
    return Agent(model=model, workspace=workspace, sandbox=sandbox)
