"""Fibona beside its peers: `python bench/peers.py [--repeats N] [--keep FOLDER]`.

Each agent is installed into an environment of its own, and does the same work against the same scripted endpoint on
loopback, in the Chat format, which all of them speak. A step prints some text. Limits on steps and cost are lifted;
all else is each one's default, which for Fibona means the sandbox, the journal and the standard boot.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from fibona.testing import Call, Cell, Reply, Say, ScriptedEndpoint

# Its window of a million tokens means that nobody compacts.
MODEL = "gpt-4.1"
TASK = "Do the work."
# Without these, LiteLLM and the Hugging Face client look things up on the internet as they start.
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1", "MSWEA_SILENT_STARTUP": "1"}

MINI = f"""
import sys, yaml
import litellm.cost_calculator  # mini-swe-agent expects it to be loaded, and newer LiteLLMs put that off.
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel
config = yaml.safe_load((package_dir / "config/mini.yaml").read_text())
config["model"]["model_kwargs"] |= dict(api_base=sys.argv[1], api_key="none")
config["agent"].pop("mode")
model = LitellmModel(model_name="openai/{MODEL}", **config["model"])
DefaultAgent(model, LocalEnvironment(**config["environment"]), **config["agent"] | dict(cost_limit=0)).run({TASK!r})
"""
SMOLAGENTS = f"""
import sys
from smolagents import CodeAgent, OpenAIModel
CodeAgent(tools=[], model=OpenAIModel("{MODEL}", api_base=sys.argv[1], api_key="none"), max_steps=9999).run({TASK!r})
"""
RLMS = f"""
import sys
from rlm import RLM
backend = dict(model_name="{MODEL}", base_url=sys.argv[1], api_key="none")
RLM(backend="openai", backend_kwargs=backend, max_iterations=9999).completion({TASK!r})
"""
LINE = "a line of output, forty characters long"


def printing(lines: int) -> str:
    return f"print('{LINE}\\n' * {lines})"


class Contender(NamedTuple):
    name: str
    requirement: str
    #: The words after the environment's `bin/`; the endpoint's URL follows.
    command: Sequence[str]
    step: Callable[[int], Reply]
    finish: Reply


CONTENDERS = [
    Contender(
        "fibona",
        str(Path(__file__).resolve().parents[1]),
        ["fibona", "run", TASK, "--model", MODEL, "--max-cells=0", "--max-cost=0", "--base-url"],
        lambda lines: Cell(f"{printing(lines)}; call_me(context())", "Print"),
        Cell("quit('done')", "Finish"),
    ),
    Contender(
        "mini-swe-agent",
        "mini-swe-agent==2.4.6",
        ["python", "-c", MINI],
        lambda lines: Call("bash", {"command": f"yes '{LINE}' | head -n {lines}"}).unstreamed(),
        Call("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}).unstreamed(),
    ),
    Contender(
        "smolagents",
        "smolagents[openai]==1.26.0",
        ["python", "-c", SMOLAGENTS],
        lambda lines: Say(f"<code>\n{printing(lines)}\n</code>").unstreamed(),
        Say("<code>\nfinal_answer('done')\n</code>").unstreamed(),
    ),
    Contender(
        "rlms",
        "rlms==0.1.3",
        ["python", "-c", RLMS],
        lambda lines: Say(f"```repl\n{printing(lines)}\n```").unstreamed(),
        Say("```repl\nanswer['content'] = 'done'; answer['ready'] = True\n```").unstreamed(),
    ),
]


def install(contender: Contender, folder: Path) -> float:
    """Return the size in MiB, bytecode included, as pip would leave it."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
    fresh = ["--reinstall-package", "fibona", "--compile-bytecode", "--link-mode", "copy"]
    subprocess.run([*uv, "pip", "install", *fresh, "--python", folder, contender.requirement], check=True)
    return sum(path.stat().st_size for path in (folder / "lib").rglob("*") if path.is_file()) / 2**20


class Outcome(NamedTuple):
    #: Seconds from the launch to each request, and to the exit.
    requests: list[float]
    total: float
    peak_mib: float
    bodies: list[dict]


def drive(
    who: Contender, folder: Path, steps: Sequence[Reply], *, record: bool = False, weigh: bool = False
) -> Outcome:
    endpoint = ScriptedEndpoint(steps, strict=False, record=record)
    with endpoint, tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryFile() as log:
        homes = {"FIBONA_HOME": str(folder / "state"), "MSWEA_GLOBAL_CONFIG_DIR": str(folder / "state")}
        command = [folder / "bin" / who.command[0], *who.command[1:], endpoint.url]
        env = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), "LANG": "C.UTF-8", **OFFLINE, **homes}
        began, peak = time.monotonic(), 0
        process = subprocess.Popen(command, cwd=workspace, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        while weigh and process.poll() is None:
            with suppress(psutil.Error):
                family = [root := psutil.Process(process.pid), *root.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(0.02)
        code, total = process.wait(), time.monotonic() - began
        if code or len(endpoint.times) < len(steps):
            log.seek(0)
            sys.exit(f"{who.name} did not do the work:\n{log.read().decode()[-3000:]}")
    return Outcome([at - began for at in endpoint.times], total, peak / 2**20, endpoint.requests)


def milliseconds_a_step(requests: Sequence[float]) -> float:
    return median(later - earlier for earlier, later in pairwise(requests)) * 1000


def billed(bodies: Sequence[dict]) -> tuple[float, float]:
    """Thousands of input tokens, at four bytes each and a tenth for a repeated prefix; and the share repeated."""
    # In the order in which a provider's cache sees them, whatever the order of the JSON's fields.
    texts = [json.dumps(body.get("tools")) + "".join(map(json.dumps, body["messages"])) for body in bodies]
    repeated = [len(os.path.commonprefix(pair)) for pair in pairwise(texts)]  # noqa: RUF071
    tokens = (sum(map(len, texts)) - 0.9 * sum(repeated)) / 4000
    return tokens, 100 * min(count / len(text) for count, text in zip(repeated, texts, strict=False))


def measure(who: Contender, folder: Path) -> dict[str, float]:
    long = drive(who, folder, [*[who.step(5)] * 510, who.finish])
    slow = [reply.after(0.2) for reply in [*[who.step(5)] * 20, who.finish]]
    # 200 B, 2 kB, 12 kB and 60 kB.
    sizes = random.Random(0).choices([5, 50, 300, 1500], [60, 25, 10, 5], k=100)
    mixed = drive(who, folder, [*map(who.step, sizes), who.finish], record=True)
    tokens, repeated = billed(mixed.bodies)
    return {
        "Requests for 100 steps and the finish": len(mixed.requests),
        "Input tokens billed, 100 mixed steps (thousands)": tokens,
        "Least share of a request that the next repeats (%)": repeated,
        "Launch to first request (s)": long.requests[0],
        "20 steps at 200 ms, above the floor (s)": drive(who, folder, slow).total - 4.2,
        "Time a step, steps 1 to 50 (ms)": milliseconds_a_step(long.requests[:51]),
        "Time a step at step 500 (ms)": milliseconds_a_step(long.requests[490:]),
        "Peak memory, all processes (MiB PSS)": drive(who, folder, slow, weigh=True).peak_mib,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep the environments here, for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {who.name: (arguments.keep or Path(scratch)).resolve() / who.name for who in CONTENDERS}
        sizes = [install(who, folders[who.name]) for who in CONTENDERS]
        for who in CONTENDERS:  # Once, to warm the disk's cache and each agent's own.
            drive(who, folders[who.name], [who.step(1), who.finish])
        # They take turns, so that other load on the machine falls on them alike.
        rounds = [[measure(who, folders[who.name]) for who in CONTENDERS] for _ in range(arguments.repeats)]
        ours = CONTENDERS[0]
        flood = Cell(f"for _ in range(1000): {printing(25_000)}\ncall_me(context())")
        flooded = drive(ours, folders[ours.name], [flood, ours.finish], weigh=True).peak_mib
    rows = {name: [median(each[name] for each in own) for own in zip(*rounds, strict=True)] for name in rounds[0][0]}
    print(f"| Measure | {' | '.join(who.name for who in CONTENDERS)} | Fibona / best peer |\n|---{'|--:' * 5}|")
    for name, values in {**rows, "Installed size (MiB)": sizes}.items():
        best = (max if "repeats" in name else min)(values[1:])
        cells = (f"{value:.0f}" if value >= 100 else f"{value:.3g}" for value in values)
        print(f"| {name} | {' | '.join(cells)} | {values[0] / best:.2f} |")
    print(f"\nFibona's peak memory while a cell prints 1 GB: {flooded:.0f} MiB PSS")


if __name__ == "__main__":
    main()
