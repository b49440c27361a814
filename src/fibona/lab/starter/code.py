"""Work on code, judged by calling it on inputs that the agent has not seen."""

from random import Random
from typing import Any

from fibona.core.records import Json
from fibona.lab.starter.instance import THINGS, Instance, program

BILLING = '''\
"""Billing. All money is in whole cents."""


def discount(quantity):
    """Percent off a line: {small} from {some} pieces on, and {large} from {many} on."""
    if quantity >= {many}:
        return {large}
    return {small} if quantity >= {some} else 0


def line_total(price, quantity):
    """After the discount, rounded to the nearest cent, halves up."""
    return (price * quantity * (100 - discount(quantity)) + 50) // 100


def shipping(goods):
    """{fee} cents, but nothing for an empty order or for goods worth {free} or more."""
    return 0 if goods == 0 or goods >= {free} else {fee}


def total(lines):
    """The goods and their shipping. Each line is a price and a quantity."""
    goods = sum(line_total(price, quantity) for price, quantity in lines)
    return goods + shipping(goods)


def instalments(cents, count):
    """As equal as can be, the larger ones first, adding up to `cents`."""
    share, rest = divmod(cents, count)
    return [share + (n < rest) for n in range(count)]
'''
BUGS = [
    ("if quantity >= {many}", "if quantity > {many}"),
    ("if quantity >= {some}", "if quantity > {some}"),
    (" + 50) // 100", ") // 100"),
    ("goods == 0 or ", ""),
    ("goods >= {free}", "goods > {free}"),
    ("goods + shipping(goods)", "goods + shipping(sum(price for price, _ in lines))"),
    ("n < rest", "n <= rest"),
    ("n < rest", "count - n <= rest"),
]
RANGES = """\
def compress(numbers):
    runs = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    parts = ([f"{{run[0]}}{dash}{{run[-1]}}"] if len(run) >= {least} else map(str, run) for run in runs)
    return "{comma}".join(text for part in parts for text in part)
"""
PAIRS = '''\
def close_pairs(readings):
    """How many pairs of readings differ by at most {gap}."""
'''
SLOW = "    return sum(abs(a - b) <= {gap} for n, a in enumerate(readings) for b in readings[:n])\n"
FAST = """\
    from bisect import bisect_left

    ordered = sorted(readings)
    return sum(n - bisect_left(ordered, value - {gap}) for n, value in enumerate(ordered))
"""
PACKAGE = {
    "shop/prices.py": "def NAME(cents):\n    return cents * {rate} // 100\n",
    "shop/cart.py": "from shop.prices import NAME as tax\n\n\ndef total(cents):\n    return cents + tax(cents)\n",
    "shop/refunds.py": "from shop import prices\n\n\ndef refund(cents):\n    return -cents - prices.NAME(cents)\n",
    "shop/steps.py": 'from shop import prices\n\nSTEPS = ["NAME"]\n\n\ndef apply(cents):\n'
    "    return [getattr(prices, step)(cents) for step in STEPS]\n",
}


def _values(module: str, source: str, calls: list[str]) -> list[Json]:
    """What this module's own correct source gives."""
    names: dict[str, Any] = {}
    exec(source, names)
    return [eval(call.removeprefix(f"{module}."), names) for call in calls]


def fix_bugs(random: Random) -> Instance:
    rules = {"some": random.randint(3, 9), "many": random.randint(12, 30), "small": random.randint(3, 7)}
    rules |= {"large": random.randint(11, 19), "fee": random.randint(300, 900), "free": random.randint(40, 90) * 100}
    broken = BILLING
    for right, wrong in random.sample(BUGS, 2):
        broken = broken.replace(right, wrong)
    calls = [f"billing.total([({random.randint(50, 999)}, {quantity})])" for quantity in range(40)]
    calls += [f"billing.total([({rules['free'] + off}, 1)])" for off in (-1, 0, 1)]
    calls += [f"billing.instalments({random.randint(1, 9999)}, {count})" for count in range(1, 13)]
    task = "Customers report wrong bills. The docstrings in billing.py are right: fix the code wherever it disagrees."
    fixed = BILLING.format(**rules)
    return program(
        task, {"billing.py": broken.format(**rules)}, {"billing.py": fixed}, calls, _values("billing", fixed, calls)
    )


def write_function(random: Random) -> Instance:
    dash, comma, least = (
        random.choice(["-", "..", ":", "~"]),
        random.choice([",", ", ", ";", " "]),
        random.randint(2, 5),
    )
    calls = [f"ranges.compress({random.choices(range(-5, 25), k=count)})" for count in range(45)]
    task = (
        f"Write ranges.py with compress(numbers). It takes whole numbers in any order, with repeats, and returns the "
        f'distinct ones, ascending, as text joined by "{comma}". A run of {least} or more consecutive numbers is '
        f'written as its first and last with "{dash}" between them.'
    )
    fixed = RANGES.format(dash=dash, comma=comma, least=least)
    return program(task, {}, {"ranges.py": fixed}, calls, _values("ranges", fixed, calls))


def speed_up(random: Random) -> Instance:
    gap = random.randint(5, 5000)
    calls = [f"sensors.close_pairs({random.choices(range(-3 * gap, 3 * gap, gap), k=count)})" for count in range(9)]
    calls.append(f"sensors.close_pairs([n * n * {random.randint(3, 999)} % 10_000_019 for n in range(100_000)])")
    task = "close_pairs in sensors.py is too slow. Make it take under a second for 100,000 readings."
    slow, fast = ((PAIRS + body).format(gap=gap) for body in (SLOW, FAST))
    return program(task, {"sensors.py": slow}, {"sensors.py": fast}, calls, _values("sensors", fast, calls))


def rename_function(random: Random) -> Instance:
    rate, old, new = random.randint(5, 25), f"calc_{random.choice(THINGS)}", f"{random.choice(THINGS)}_tax"
    before, after = (
        {path: text.format(rate=rate).replace("NAME", name) for path, text in PACKAGE.items()} for name in (old, new)
    )
    cents = random.randint(1000, 99_999)
    tax = cents * rate // 100
    calls = [f"shop.{name}({cents})" for name in (f"prices.{new}", "cart.total", "refunds.refund", "steps.apply")]
    task = f"Rename {old} to {new} throughout the shop package. Leave no trace of the old name, and break nothing."
    return program(
        task, before | {"shop/__init__.py": ""}, after, calls, [tax, cents + tax, -cents - tax, [tax]], gone=old
    )


KINDS = [fix_bugs, write_function, speed_up, rename_function]
