"""Every fenced command and snippet of the manual is run, page by page and in order, against a scripted endpoint."""

import json
import os
import re
import runpy
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from fibona.testing import Say

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
#: Commands that install or measure, and the script that runs them, or their like, in CI.
ELSEWHERE = {
    r"python3 -m venv .* \.venv/bin/pytest": ".ci/run",
    r"python3 -m venv .* \.venv/bin/fibona demo|uv tool install|pip (install|wheel)": ".ci/installs",
    r".*(loopback-only|harbor run)": "tests/lab/test_harbor.py",
}
#: What stands in for the programs that would reach another machine, and for those that wait for a person.
STAND_INS = """
ssh() { shift; sh -c "$*"; }
docker() { shift 4; "$@"; }
socat() { python3 -c 'import pty; pty.spawn("micropython")'; }
fibona() {
    if [ "$1" = serve ]; then
        coproc page { exec fibona "${@/8420/0}"; }
        read -r address <&"${page[0]}" && kill "$page_PID" && [[ $address = http://127.0.0.1:* ]]
    elif [ "$1" = suite ]; then
        command fibona "$@" --each 1 # Fewer tasks, for speed.
    elif [ $# = 0 ]; then
        [[ $(command fibona 2>&1) = *"needs a terminal"* ]]
    else
        command fibona "${@/85e7/}"
    fi
}
"""
PNG = b"\x89PNG\r\n\x1a\n"


def blocks(page):
    return re.findall(r"^```(\w[\w ]*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def reply(request):
    return "quit({'total': 6})" if request.tools else Say("README.md")


@pytest.fixture
def shell(stage, monkeypatch):
    """Runs a script in a workspace that has what the manual's examples name."""
    monkeypatch.setenv("FIBONA_BASE_URL", stage.endpoint(reply).url)
    monkeypatch.setenv("FIBONA_MODEL", "scripted")
    programs = stage.folder / "bin"
    for name in ("ssh", "docker", "socat"):
        stage.write(name, f'#!/bin/bash\n{STAND_INS}\n{name} "$@"', programs).chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.environ["PATH"]]))
    files = {"sales.csv": "month,sales\nJan,1\n", "schema.json": '{"type": "object"}', "chart.png": PNG}
    files |= {"test_it.py": "import unittest\nclass T(unittest.TestCase):\n def test(self): pass", "project/a": ""}
    for name, content in files.items():
        stage.write(name, content)

    def run(*command, **env):
        done = subprocess.run(
            command, cwd=stage.workspace, env=os.environ | env, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"

    run("fibona", "run", "An earlier run.")
    return run


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, stage, shell, need):
    for kind, code in blocks(page):
        match kind:
            case "sh":
                for runtime in {"node", "micropython"} & set(code.split()):
                    need(runtime)
                lines = [line for line in code.splitlines() if not any(re.match(it, line) for it in ELSEWHERE)]
                shell("bash", "-e", "-o", "pipefail", "-c", "\n".join([STAND_INS, *lines]))
            case "python":
                shell(sys.executable, "-c", code)
            case "python cell" | "js cell":
                runtime = need("node") and "node" if kind == "js cell" else "python"
                script = iter([code])
                run = stage.play(
                    lambda request, script=script: next(script, None) or reply(request), runtime=runtime, body={}
                )
                assert (run.status, run.repairs) == ("done", 0), code
            case "toml":
                assert tomllib.loads(code) and stage.write("config.toml", code, stage.home)
                shell("fibona", "run", "With that file.", FIBONA_MODEL="")
            case "json":
                assert json.loads(code)
            case "yaml":
                script = textwrap.dedent(re.search(r"run: \|\n((?: {10}.*\n)+)", code)[1])
                shell("bash", "-e", "-c", script, TASK="Mend it.", RUNNER_TEMP=str(stage.folder))
                assert {path.name for path in (stage.folder / "fibona").iterdir()} == {"changes.patch", "run.html"}
            case _:
                assert kind in ("text", "python chat")  # tests/chat/test_own_screen.py runs the latter.


def test_the_readme_has_the_commands_that_ci_runs():
    for command in re.findall("^python3 -m venv.*", (ROOT / "README.md").read_text(), re.MULTILINE):
        script = next(script for pattern, script in ELSEWHERE.items() if re.match(pattern, command))
        assert command in (ROOT / script).read_text()


def test_the_command_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs/commands.py"))["page"]()
    assert (ROOT / "docs/commands.md").read_text() == written, "Run `python docs/commands.py`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
