"""The check of every starter task. It is copied beside `expected.json`, and never prints what that holds."""

import csv
import hashlib
import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any

CPU_SECONDS = 3
# In a process of its own, so that the agent's code cannot end the check with a code of its choice.
CALLER = """
import json, sys
sys.path.append(".")
modules, calls = json.load(sys.stdin)
names = {name.partition(".")[0]: __import__(name) for name in modules}
print("\\n" + json.dumps([eval(call, names) for call in calls]))
"""


def fingerprint(values: object) -> str:
    plain = json.loads(json.dumps(values), parse_int=float, parse_float=lambda text: round(float(text), 6))
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def same(given: Any, wanted: Any, within: float) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and same(sorted(given.items()), sorted(wanted.items()), within)
    if isinstance(wanted, list | tuple):
        alike = isinstance(given, list | tuple) and len(given) == len(wanted)
        return alike and all(same(one, other, within) for one, other in zip(given, wanted, strict=True))
    if isinstance(wanted, str):
        return str(given).strip().casefold() == wanted.casefold()
    return type(given) in (int, float) and abs(given - wanted) <= within


def fault(expected: dict[str, Any]) -> str | None:
    if "answer" in expected:
        text = Path(os.environ["RESULT"]).read_text()
        try:
            given = json.loads(text)
        except ValueError:
            given = text
        return None if same(given, expected["answer"], expected["within"]) else f"The result is wrong: {text!r:.200}"
    if "table" in expected:
        with open(expected["table"], encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.reader(file) if row]
        for number, (row, wanted) in enumerate(zip(rows, expected["rows"], strict=False), 1):
            if row != wanted:
                return f"Row {number} of {expected['table']} is wrong: {row!r:.200}"
        return None if len(rows) == len(expected["rows"]) else f"{expected['table']} has the wrong number of rows."
    for path in Path().rglob("*.py") if "gone" in expected else ():
        if expected["gone"] in path.read_text():
            return f"{path} still has {expected['gone']}."
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    asked = json.dumps([expected["modules"], expected["calls"]])
    ran = subprocess.run([sys.executable, "-I", "-c", CALLER], input=asked, capture_output=True, text=True, timeout=120)
    if ran.returncode:
        return ran.stderr[-1000:] or f"The code was stopped. It has {CPU_SECONDS} seconds of processor time."
    right = fingerprint(json.loads(ran.stdout.rstrip().rpartition("\n")[2])) == expected["fingerprint"]
    return None if right else "The code gives a wrong value for at least one input."


if __name__ == "__main__":
    try:
        sys.exit(fault(json.loads(Path(__file__).with_name("expected.json").read_text())))
    except (OSError, ValueError, csv.Error, subprocess.SubprocessError) as error:
        sys.exit(f"The work cannot be checked: {error}")
