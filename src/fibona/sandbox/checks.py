"""Finding out what a sandbox blocks by trying it, on decoys made for the purpose. For `fibona doctor`."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from ..errors import SetupError
from .choice import open_sandbox
from .policy import Policy, Sandbox

KEY = "decoy-key-that-no-cell-may-see"
#: Run in the sandbox with a line of Python for each argument. Prints which of them went through.
ATTEMPTS = """
import os, socket, sys
for number, line in enumerate(sys.argv[1:]):
    try:
        exec(line)
        print("went", number)
    except (OSError, KeyError):
        pass
print("finished")
"""


class Check(NamedTuple):
    #: What should be so, such as "cannot read the home folder".
    name: str
    ok: bool
    #: If not: why, and what to do.
    fix: str = ""


def probe(mechanism: str = "auto") -> list[Check]:
    """The first check names the mechanism that started. If none did, it is the only one. Takes about 0.2 s."""
    import socket
    import tempfile

    with (
        tempfile.TemporaryDirectory(prefix="fibona-") as folder,
        socket.socket(socket.AF_UNIX) as agent,
        socket.socket() as server,
    ):
        root = Path(folder).resolve()
        for name in "home", "state/run", "work/.git/hooks":
            (root / name).mkdir(parents=True)
        for name in "home/secret", "state/journal":
            (root / name).write_text(KEY)
        agent.bind(str(root / "home/agent"))
        server.bind(("127.0.0.1", 0))
        agent.listen()
        server.listen()
        environ = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(root / "home"), "FIBONA_API_KEY": KEY}
        policy = Policy(root / "work", root / "state", root / "state/run", environ, secrets=[KEY])
        connect = f"socket.create_connection({server.getsockname()}, 5)"
        allowed = {
            "can write the workspace": "open('made', 'w')",
            "can write a temporary folder": "open(os.environ['TMPDIR'] + '/made', 'w')",
            "can open a terminal of their own": "os.openpty()",
            "can reach a server on loopback": connect,
        }
        hook = root / "work/.git/hooks/pre-commit"
        blocked = {
            "cannot read the home folder": f"open({str(root / 'home/secret')!r})",
            "cannot write outside the workspace": f"open({str(root / 'home/made')!r}, 'w')",
            "cannot read the journal": f"open({str(root / 'state/journal')!r})",
            "cannot find the key in their environment": "os.environ['FIBONA_API_KEY']",
            "cannot read the host's environment": f"open('/proc/{os.getpid()}/environ').read()",
            "cannot signal the host": f"os.kill({os.getpid()}, 0)",
            "cannot reach other programs' sockets": f"socket.socket(socket.AF_UNIX).connect({agent.getsockname()!r})",
        }
        try:
            name, went = _attempt(
                mechanism, policy, [*allowed.values(), *blocked.values(), f"open({str(hook)!r}, 'w')"]
            )
            offline = name != "none" and not _attempt(name, policy._replace(network=False), [connect])[1]
        except SetupError as error:
            return [Check("a sandbox starts", False, str(error))]
        results = {claim: line in went for claim, line in allowed.items()}
        results |= {claim: line not in went for claim, line in blocked.items()}
        results["cannot leave a git hook"] = not hook.exists()
        results["cannot reach the network under --no-network"] = offline
    fix = f"The {name} sandbox does not hold here as it should. Try another `--sandbox`, and report this."
    if name == "none":
        fix = "Leave out `--sandbox none`."
    checks = [Check(f"cells {claim}", ok, "" if ok else fix) for claim, ok in results.items()]
    return [Check(f"{name} starts", True), *checks]


def _attempt(mechanism: str, policy: Policy, lines: list[str]) -> tuple[str, list[str]]:
    """The mechanism's name, and the lines that went through."""
    sandbox = open_sandbox(mechanism, policy)
    try:
        said = _run(sandbox, lines)
    finally:
        sandbox.close()
    if "finished" not in said:
        raise SetupError(
            f"Python does not run in the {sandbox.name} sandbox: {' '.join(said)[-500:]}. Try another `--sandbox`."
        )
    return sandbox.name, [line for number, line in enumerate(lines) if f"went {number}" in said]


def _run(sandbox: Sandbox, lines: list[str]) -> list[str]:
    import tempfile

    with tempfile.TemporaryFile() as output:
        sandbox.launch([sys.executable, "-I", "-S", "-c", ATTEMPTS, *lines], output=output.fileno()).wait(30)
        output.seek(0)
        return output.read().decode(errors="replace").splitlines()
