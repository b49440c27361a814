"""Charts that exist only as pictures. They are drawn here, so that a seed gives the same pixels everywhere."""

import struct
import zlib
from itertools import pairwise
from random import Random

from fibona.lab.starter.instance import Instance, question

WIDTH, HEIGHT, LEFT, BASE, TICK, STEP = 720, 460, 70, 410, 38, 52
COLOURS = {"blue": b"\x1f\x5f\xd0", "orange": b"\xf0\x80\x10", "black": b"\0\0\0", "grey": b"\xd8\xd8\xd8"}
#: Five rows of three dots for each digit, a row to an octal figure.
DIGITS = ("75557", "26227", "71747", "71717", "55711", "74717", "74757", "71111", "75757", "75717")


class Chart:
    """Axes for months 1 to 12, and ten ticks of `unit` each."""

    def __init__(self, unit: int) -> None:
        self._pixels = [bytearray(b"\xff" * 3 * WIDTH) for _ in range(HEIGHT)]
        for tick in range(11):
            self.box(LEFT, BASE - tick * TICK, WIDTH - LEFT - 10, 1, "grey" if tick else "black")
            self._number(tick * unit, LEFT - 30, BASE - tick * TICK - 7)
        for month in range(1, 13):
            self._number(month, self.x(month), BASE + 14)

    @staticmethod
    def x(month: float) -> int:
        return round(LEFT + (month - 0.5) * STEP)

    def box(self, x: int, y: int, width: int, height: int, colour: str) -> None:
        for row in self._pixels[y : y + height]:
            row[3 * x : 3 * (x + width)] = COLOURS[colour] * width

    def line(self, ticks: list[float], colour: str) -> None:
        for month, (start, end) in enumerate(pairwise(ticks), 1):
            for share in (n / 200 for n in range(201)):
                self.box(
                    self.x(month + share) - 1, round(BASE - TICK * (start + share * (end - start))) - 1, 3, 3, colour
                )
        for month, height in enumerate(ticks, 1):
            self.box(self.x(month) - 4, round(BASE - TICK * height) - 4, 9, 9, colour)

    def _number(self, number: int, middle: int, top: int) -> None:
        for place, digit in enumerate(text := str(number)):
            for row, dots in enumerate(DIGITS[int(digit)]):
                for column in (column for column in range(3) if int(dots) & 4 >> column):
                    self.box(middle - 6 * len(text) + 12 * place + 3 * column, top + 3 * row, 3, 3, "black")

    def png(self) -> bytes:
        header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)
        chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in self._pixels)), b"IEND"]
        framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def bar_chart(random: Random) -> Instance:
    chart, ticks = Chart(unit := random.choice([5, 20, 50, 200])), [random.randint(1, 10) for _ in range(12)]
    for month, height in enumerate(ticks, 1):
        chart.box(chart.x(month) - 16, BASE - height * TICK, 32, height * TICK, "blue")
    months = sorted(random.sample(range(1, 13), 3))
    task = "chart.png shows orders by month. How many were there in months {}, {} and {} together?".format(*months)
    return question(task, unit * sum(ticks[month - 1] for month in months), {"chart.png": chart.png()}, within=unit / 3)


def line_chart(random: Random) -> Instance:
    chart, income = Chart(10), [random.uniform(3, 7) for _ in range(12)]
    losses = sorted(random.sample(range(1, 13), random.randint(3, 7)))
    costs = [each + random.uniform(0.8, 2.5) * (1 if month in losses else -1) for month, each in enumerate(income, 1)]
    chart.line(income, "blue")
    chart.line(costs, "orange")
    task = "chart.png shows income in blue and costs in orange. List the numbers of the months with a loss, ascending."
    return question(task, losses, {"chart.png": chart.png()})


KINDS = [bar_chart, line_chart]
