"""`--guest`: over a pseudo-terminal, over ssh, in a small heap, and when the command is wrong."""

import getpass
import os
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stage import KEY, ON, eventually, running

from fibona.errors import SetupError
from fibona.session.stream import Packets


def test_micropython_on_a_terminal_is_interrupted_and_takes_long_lines(stage, need):
    bridge = stage.write(
        "bridge.py", f"import pty; pty.spawn([{need('micropython')!r}, '-X', 'heapsize=256K'])", stage.folder
    )
    cells = [f"live = iter([7]); print('a\\nb'); {ON}", "while True: pass", "quit([next(live), me.task])"]
    run = stage.play(cells, task="😀" * 2000, runtime="micropython", guest=f"{sys.executable} {bridge}", cell_timeout=1)
    assert run.result == [7, "😀" * 2000] and run.output(1) == "a\nb\n"


def test_a_long_run_fits_in_a_256_kb_heap_and_a_message_that_does_not_is_an_error(stage, need):
    step = (
        f"import gc; gc.collect(); used = gc.mem_alloc(); first = globals().get('first', used); print('x' * 3000); {ON}"
    )
    cells = [f"for _ in range(400): print('y' * 1000)\n{ON}", "history[1]", *[step] * 400, "quit(used - first)"]
    run = stage.play(cells, runtime="micropython", guest=f"{need('micropython')} -X heapsize=256K", max_tokens=0)
    assert run.result < 8000 and run.repairs == 1 and "does not fit in the heap" in run.error(2)


@pytest.fixture
def ssh(stage, need):
    """The command that logs in to an sshd of the test's own."""
    folder = stage.folder
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # Root's sshd needs it, and only its service would have made it.
    for name in ("host", "user"):
        subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n"
    server = subprocess.Popen(
        [need("sshd"), "-Def", stage.write("sshd", settings, folder)], stderr=subprocess.PIPE, text=True
    )
    stage.stack.enter_context(server)
    stage.stack.callback(server.terminate)
    assert "listening" in (said := server.stderr.readline()), said
    known = stage.write("known", f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}", folder)
    return f"{need('ssh')} -F /dev/null -i {folder}/user -o IdentitiesOnly=yes -o BatchMode=yes -o UserKnownHostsFile={known} -p {port} {getpass.getuser()}@127.0.0.1"


def test_python_over_ssh_survives_a_stuck_cell_and_leaves_nothing_running(stage, ssh):
    marker = f"sleep 300.{stage.folder.stat().st_ino}"
    cells = [
        f"import os\ndef twice(n): return 2 * n\nkept = 21; {ON}",
        "sum(range(10**12))",
        f"sh('{marker} &'); quit([twice(kept), 'SSH_CONNECTION' in os.environ, os.getpid()])",
    ]
    run = stage.play(cells, guest=f"{ssh} 'cd {stage.workspace} && {sys.executable}'", cell_timeout=1)
    assert run.result[:2] == [42, True] and "timed out" in run.sent()
    eventually(lambda: not running(marker))


def test_a_command_that_starts_no_interpreter_is_explained(stage):
    with pytest.raises(SetupError, match=r"exited with code 127 \(.*not found\).*--guest must start"):
        stage.play(["quit(1)"], guest="no-such-interpreter")


def test_a_guest_claims_no_sandbox_and_refuses_what_needs_one(stage):
    def run(*flags, **options):
        endpoint = stage.endpoint([f"import os; quit({KEY[:9]!r} in str(os.environ))"])
        env = {"FIBONA_API_KEY": KEY, "UNDER_ANOTHER_NAME": KEY}
        return stage.cli("run", "Go", "--guest", sys.executable, *flags, endpoint=endpoint, env=env, **options)

    done = run()
    assert done.stdout == "false\n" and "sandbox none" in done.stderr
    for flag in (
        "--no-network",
        "--read-only",
        "--check=true",
        "--sandbox=landlock",
        "--env=A=1",
        f"--file={__file__}",
    ):
        assert (done := run(flag)).returncode == 2 and "--guest" in done.stderr, flag
    assert (done := run(input="data")).returncode == 2 and "Copy the data there" in done.stderr


@pytest.mark.parametrize("runtime", ["node", "micropython"])
def test_a_missing_runtime_gives_one_line_and_exit_2(stage, runtime):
    done = stage.cli(
        "run", "Go", "--runtime", runtime, endpoint=stage.endpoint([]), env={"PATH": str(stage.folder / "empty")}
    )
    assert done.returncode == 2 and "apt install" in done.stderr and done.stderr.count("\n") == 1


@given(
    st.lists(st.tuples(st.binary(max_size=20), st.binary(max_size=20).map(lambda data: data.replace(b"\x1f", b"")))),
    st.integers(1, 9),
)
def test_packets_and_output_are_told_apart_in_any_chunking(pairs, step):
    data, packets = b"".join(b"%s\x1eMARK%s\x1f" % pair for pair in pairs), Packets(b"\x1eMARK")
    found = [stretch for at in range(0, len(data), step) for stretch in packets.feed(data[at : at + step])]
    assert [data for is_packet, data in found if is_packet] == [packet for _, packet in pairs]
    assert b"".join(data for is_packet, data in found if not is_packet) == b"".join(output for output, _ in pairs)
