"""From `me.spawn` to the sub-agent's first request: `python bench/spawn.py [--repeats N] [--sandbox NAME]`.

The cell notes the time just before the call, and a scripted endpoint on loopback notes when the request arrives.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from fibona import Agent
from fibona.testing import Request, ScriptedEndpoint

PARENT = """
import time
began = []
for _ in range({repeats}):
    began.append(time.time())
    me.spawn("Be the child.").result()
quit(began)
"""


def measure(sandbox: str, repeats: int) -> list[float]:
    arrived = []

    def reply(request: Request) -> str:
        arrived.append(time.time())
        return "quit()" if request.n else PARENT.format(repeats=repeats)

    with tempfile.TemporaryDirectory() as folder, ScriptedEndpoint(reply) as endpoint:
        (workspace := Path(folder, "work")).mkdir()
        places = {"workspace": workspace, "journal": Path(folder, "state"), "body": "workspace"}
        result = Agent(model="scripted", base_url=endpoint.url, sandbox=sandbox, **places).run("Spawn.")
    return [end - start for start, end in zip(result.result, arrived[1:], strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--sandbox", default="auto")
    arguments = parser.parse_args()
    times = [seconds * 1000 for seconds in measure(arguments.sandbox, arguments.repeats)]
    print(f"spawn to first request: median {median(times):.0f} ms, least {min(times):.0f}, most {max(times):.0f}")
    print("target: 100 ms")
