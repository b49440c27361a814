"""The kit, used from cells as a model would."""

import subprocess
import sys
import venv

import pytest
from stage import ON

from fibona.kit import edit


def test_sh_shows_its_output_and_does_not_raise(stage):
    run = stage.play(["done = sh('echo out; printf err >&2; exit 3'); quit([done.output, done.code])"])
    assert (run.result, run.output(1)) == (["out\nerr", 3], "out\nerr\n[exit code 3]\n")


def test_sh_timeout_ends_the_command_and_keeps_its_output(stage):
    assert stage.play(["done = sh('echo so far; sleep 99', timeout=1); quit([done.output, done.code])"]).result == [
        "so far\n",
        124,
    ]


@pytest.mark.parametrize(("settings", "repairs"), [({}, 0), ({"cell_timeout": 1.5}, 1)])
def test_sh_timeout_extends_the_cell_unless_the_user_set_one(stage, monkeypatch, settings, repairs):
    monkeypatch.setattr("fibona.agent.parts.CELL_TIMEOUT", 1.5)
    assert stage.play(["sh('sleep 2', timeout=60); quit()", "quit()"], **settings).repairs == repairs


def test_a_background_command_is_followed_from_later_cells(stage):
    start = f"job = sh('seq 200000; until [ -e go ]; do sleep 0.05; done; exit 2', background=True)\nidle = sh('sleep 99', background=True); {ON}"
    run = stage.play(
        [
            start,
            "before = job.code; open('go', 'w'); idle.kill(); quit([before, job.wait().code, job.tail(2), idle.code])",
        ]
    )
    assert (run.result, run.output(1)) == ([None, 2, "199999\n200000", -15], "")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\nb\nc\n", "b", "x\ny", b"a\nx\ny\nc\n"),
        (b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "x\ny", b"\xef\xbb\xbfx\r\ny\r\nc"),
        (b"a\r\nb\r\nc\r\n", "\nb", "\nx", b"a\r\nx\r\nc\r\n"),
        (b"a\r\nb\nc\n", "b", "x\ny", b"a\r\nx\ny\nc\n"),
        (b"caf\xe9\nb\n", "b\n", "x", b"caf\xe9\nx\n"),
        (b"a\nb", "b", "x\n", b"a\nx"),
    ],
)
def test_edit_keeps_line_ends_final_newline_mode_and_links(stage, before, old, new, after):
    path, link = stage.write("file", before), stage.workspace / "link"
    path.chmod(0o751)
    link.symlink_to(path)
    edit(link, old, new)
    assert (path.read_bytes(), path.stat().st_mode & 0o777, link.is_symlink()) == (after, 0o751, True)


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("aa", r"2 times \(lines 1, 1\)"),
        ("def area(r):\n  return 3 * r", "line 2, is:\ndef area.r.:\n    return 3"),
        ("", "empty"),
    ],
)
def test_edit_says_why_not(stage, old, said):
    path = stage.write("file", text := "aaa\ndef area(r):\n    return 3 * r\n")
    with pytest.raises(ValueError, match=said):
        edit(path, old, "new")
    assert path.read_text() == text


def test_extras_are_shown_whole_and_a_figure_as_an_image(stage):
    run = stage.play(
        [
            "import matplotlib.pyplot as plt; plt.plot([1, 2]); call_me(context('x' * 20_000, image(plt.gcf())))",
            "quit()",
        ]
    )
    assert "x" * 20_000 in run.sent() and "image/png" in run.model.request(-1).entries[-1].text


def test_rules_are_read_from_the_repositorys_root_down(stage):
    subprocess.run(["git", "init", "-q", stage.workspace], check=True)
    stage.write("AGENTS.md", "Outside the repository.", stage.folder)
    stage.write("CLAUDE.md", b"\xef\xbb\xbfRoot rule.\r\n")
    stage.write("part/AGENTS.md", "Part rule.")
    stage.write("part/CLAUDE.md", "Passed over.")
    run = stage.play(["1/0", "1/0", "1/0", "quit()"], workspace=stage.workspace / "part")
    for text in (run.sent(0), run.sent(-1)):
        assert "Follow ../CLAUDE.md:\nRoot rule.\n\nFollow AGENTS.md:\nPart rule." in text
        assert "Outside" not in text and "Passed over" not in text


def test_install_leaves_fibonas_environment_alone(stage):
    code = "install('tinyparse'); import tinyparse; quit([tinyparse.__file__, sh('python -c \"import tinyparse\" && pip --version').code])"
    path, code = stage.play([code], env=stage.package_index(), sandbox="none").result
    assert path.startswith(str(stage.home / "envs")) and code == 0
    assert subprocess.run([sys.executable, "-c", "import tinyparse"], capture_output=True).returncode == 1


@pytest.mark.parametrize("how", ["workspace", "active", "named"])
def test_cells_run_on_the_users_environment_and_install_layers_over_it(stage, monkeypatch, how):
    prefix = (stage.workspace if how == "workspace" else stage.folder) / ".venv"
    venv.create(prefix, symlinks=True)
    stage.write("theirs.py", "", next(prefix.glob("lib/*/site-packages")))
    before, settings = sorted(prefix.rglob("*")), {"python": prefix} if how == "named" else {}
    if how == "active":
        monkeypatch.setenv("VIRTUAL_ENV", str(prefix))
    code = """install('tinyparse'); import sys, tinyparse, theirs
def f(): pass
!true
quit([sys.prefix, sh('python -B -c "import sys, theirs, tinyparse; print(sys.prefix)"').output.strip()])"""
    run = stage.play([code], env=stage.package_index(), **settings)
    assert run.result == [str(prefix)] * 2 and str(prefix) in run.sent(0)
    assert [path for path in sorted(prefix.rglob("*")) if "__pycache__" not in path.parts] == before
    again = stage.play([code], no_network=True, **settings)
    assert again.result == run.result and "Installed" not in again.output(1)
