import errno
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fibona.errors import SetupError, StoreError
from fibona.store.checkpoints import Checkpoints, collect, scan
from fibona.store.checkpoints.workspace import CHUNK, Workspace

KEY = "sk-test-0123456789"


class Project:
    def __init__(self, folder: Path) -> None:
        self.home, self.path = folder / "home", folder / "work"
        self.path.mkdir()

    def run(self, name: str = "run") -> Checkpoints:
        return Checkpoints(self.home, name, self.path, secrets=[KEY])

    @contextmanager
    def turn(self, name: str = "run") -> Iterator[None]:
        run = self.run(name)
        self.notices = run.begin()
        yield
        self.changes = dict(run.end(patience=60))

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def texts(self) -> dict[str, str]:
        return {str(p.relative_to(self.path)): p.read_text() for p in self.path.rglob("*") if p.is_file()}

    def diff(self, last_turn: bool = False) -> bytes:
        return b"".join(self.run().diff(last_turn))


@pytest.fixture
def project(tmp_path: Path) -> Project:
    return Project(tmp_path)


def git(folder: Path, *args: str, stdin: bytes = b"") -> bytes:
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    done = subprocess.run(["git", *args], cwd=folder, input=stdin, capture_output=True, env=env)
    assert done.returncode == 0, (done.stderr, stdin)
    return done.stdout


def state(folder: Path, folders: bool = True) -> dict[Path, object]:
    return {
        path.relative_to(folder): os.readlink(path)
        if path.is_symlink()
        else path.is_dir() or (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in folder.rglob("*")
        if folders or path.is_symlink() or not path.is_dir()
    }


def test_a_turn_is_listed_and_undone_once(project: Project) -> None:
    project.write({"a": "1", "old/b": "2", "same": "3"})
    before = state(project.path)
    with project.turn():
        project.write({"a": "one", "new/deep/c": "4", "same": "3"})
        shutil.rmtree(project.path / "old")
    assert project.changes == {"a": "modified", "new/deep/c": "added", "old/b": "deleted"}
    assert project.run().undo() == (["a", "new/deep/c", "old/b"], [])
    assert state(project.path) == before
    assert (project.run().copies / "1/a").read_text() == "one"
    project.write({"a": "one"})
    assert project.run().undo() == ([], [])
    assert project.diff() == b""


def test_undo_keeps_what_the_user_did_since(project: Project) -> None:
    project.write({"edited": "1", "deleted": "1", "recreated": "1"})
    with project.turn():
        project.write({"edited": "2", "deleted": "2", "new/run": "2"})
        (project.path / "recreated").unlink()
    project.write({"edited": "mine", "recreated": "mine", "new/user": "mine"})
    (project.path / "deleted").unlink()
    assert project.run().undo() == (["new/run"], ["deleted", "edited", "recreated"])
    assert project.texts() == {"edited": "mine", "recreated": "mine", "new/user": "mine"}


def test_edits_between_turns_stay_the_users(project: Project) -> None:
    project.write({"f": "a\nb\nc\nd\ne\n"})
    with project.turn():
        project.write({"f": "A\nb\nc\nd\ne\n"})
    project.write({"f": "A\nb\nmine\nd\ne\n", "notes": "mine"})
    with project.turn():
        project.write({"f": "A\nb\nmine\nd\nE\n"})
    with project.turn():
        pass
    assert project.diff().endswith(b"@@ -1,5 +1,5 @@\n-a\n+A\n b\n c\n d\n-e\n+E\n")
    assert b"+A" not in project.diff(last_turn=True)
    assert project.run().undo(last_turn=True) == (["f"], [])
    assert project.run().undo(last_turn=True) == ([], [])
    assert project.run().undo() == ([], ["f"])
    assert project.texts() == {"f": "A\nb\nmine\nd\ne\n", "notes": "mine"}


def test_changing_the_ignore_rules_loses_nothing(project: Project) -> None:
    files = {".gitignore": "*.log\ndata/\n", "a.log": "log", "data/x": "data", "src/code": "1"}
    project.write(files)
    with project.turn():
        project.write({".gitignore": "src/\n", "src/code": "2"})
    assert project.changes == {".gitignore": "modified", "src/code": "modified"}
    project.run().undo()
    assert project.texts() == files


def test_the_only_copy_of_an_ignored_file_survives_being_renamed(project: Project) -> None:
    project.write({".gitignore": ".env\ndata\n", ".env": "1", "data/x": "2"})
    with project.turn():
        (project.path / ".env").rename(project.path / "env.txt")
        (project.path / "data").rename(project.path / "input")
    assert project.run().undo() == ([], ["env.txt", "input/x"])


@pytest.mark.parametrize(("version", "hashing", "inner"), [("2", "sha1", ""), ("4", "sha256", ""), ("4", "sha1", "a")])
def test_it_covers_what_git_would(project: Project, version: str, hashing: str, inner: str) -> None:
    names = ["x.log", "keep.log", "top", "t1", "tx", "#h", "sp ", "out/f", "out/kept", "doc/i/j.md", "all/f", "local"]
    paths = [folder + name for folder in ("", "a/", "a/b/") for name in names]
    rules = "# no\n*.log\n!keep.log\n/top\nout/\nt[[:digit:]]\n\\#h\nsp\\ \r\n**/doc/**/*.md  \na/all/**\ntx/\n"
    project.write(dict.fromkeys(paths, "1") | {".gitignore": rules, "a/b/.gitignore": "!x.log\n/top\n"})
    git(project.path, "init", f"--object-format={hashing}")
    project.write({".git/info/exclude": "local\n"})
    git(project.path, "add", "-f", "a/out/kept", "a/x.log")
    git(project.path, "update-index", "--index-version", version)
    listed = git(project.path, "ls-files", "-zco", "--exclude-standard", inner or ".").decode().split("\0")
    expected = {path.removeprefix("a/") if inner else path for path in listed}
    run = Checkpoints(project.home, "run", project.path / inner)
    run.begin()
    project.write(dict.fromkeys([*paths, "a/node_modules/m", "a/env/pyvenv.cfg", ".git/note"], "2"))
    assert {change.path for change in run.end(60)} == {p for p in expected if p and not p.endswith(".gitignore")}


def test_large_files_and_keys_are_not_stored(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(scan, "MAX_FILE", 2 * CHUNK)
    project.write({"big": "x" * 3 * CHUNK, "env": "x" * (CHUNK - 5) + KEY, "code": "1"})
    with project.turn():
        project.write({"big": "small now", "env": "clean now", "code": KEY})
    assert project.notices == [
        "Undo does not cover 'big' (over 2 MB).",
        "Undo does not cover 'env' (holding an API key).",
    ]
    assert project.diff().count(b"# Changed, but not checkpointed") == 3
    assert project.run().undo() == ([], ["big", "code", "env"])
    assert not any(KEY.encode() in path.read_bytes() for path in project.home.rglob("*") if path.is_file())


def test_small_files_come_first_when_not_all_fit(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(scan, "MAX_TOTAL", 100)
    project.write({"a": "x" * 99, "z": "code"})
    with project.turn():
        project.write({"z": "edited"})
    assert "'a'" in project.notices[0]
    assert project.run().undo() == (["z"], [])


def test_links_and_fifos_lead_nowhere(project: Project, tmp_path: Path) -> None:
    (outside := tmp_path / "outside").mkdir()
    (outside / "f").write_text("decoy")
    project.write({"folder/f": "1", "hard": "2", "pipe": "3"})
    with project.turn():
        shutil.rmtree(project.path)
        project.path.mkdir()
        (project.path / "folder").symlink_to(outside)
        (project.path / "hard").hardlink_to(outside / "f")
        os.mkfifo(project.path / "pipe")
        os.mkfifo(project.path / ".gitignore")
    assert project.run().undo() == (["folder", "folder/f", "hard"], ["pipe"])
    assert project.texts() == {"folder/f": "1", "hard": "2"}
    assert (outside / "f").read_text() == "decoy"


@pytest.mark.parametrize("edited_since", [False, True])
def test_a_killed_run_can_be_undone_but_later_edits_are_kept(project: Project, edited_since: bool) -> None:
    project.write({"a": "1", "b": "1"})
    script = (
        "import os, pathlib, sys; from fibona.store.checkpoints import Checkpoints\n"
        "Checkpoints(pathlib.Path(sys.argv[1]), 'run', pathlib.Path()).begin()\n"
        "pathlib.Path('a').write_text('2'); os.unlink('b'); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, project.home], cwd=project.path)
    if edited_since:
        os.utime(project.home / "runs/run/checkpoints/alive", (time.time() - 60,) * 2)
        project.write({"a": "mine", "c": "mine"})
    assert b"-1" in project.diff()
    assert project.run().undo() == ((["b"], ["a", "c"]) if edited_since else (["a", "b"], []))


def test_a_hurried_end_is_finished_later(project: Project) -> None:
    project.write({"a": "1", "b": "1"})
    run = project.run()
    run.begin()
    project.write({"a": "2", "b": "2"})
    assert run.end(patience=-1) == [("a", "modified"), ("b", "modified")]
    project.write({"b": "mine"})
    assert b"+2" in project.diff()
    assert run.undo() == (["a"], ["b"])


def test_a_working_run_can_be_diffed_but_not_undone(project: Project) -> None:
    with project.turn():
        project.write({"a": "1"})
        assert b"+1" in project.diff()
        with pytest.raises(SetupError, match="still working"):
            project.run().undo()
    assert project.changes == {"a": "added"}


def test_a_second_run_reads_no_file(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    project.write({"a": "1"})
    monkeypatch.setattr(time, "time", lambda: 2e10)
    with project.turn("first"):
        pass
    monkeypatch.delattr(Workspace, "read")
    with project.turn("second"):
        pass
    assert project.changes == {}


def test_a_full_disk_damages_nothing(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    def full(fd: int) -> None:
        raise OSError(errno.ENOSPC, "No space left on device")

    project.write({"a": "1"})
    with pytest.raises(StoreError, match="disk is full"), project.turn():
        project.write({"a": "2"})
        monkeypatch.setattr(os, "fsync", full)
    monkeypatch.undo()
    assert project.run().undo() == (["a"], [])
    assert project.texts() == {"a": "1"}


def test_collect_frees_only_what_no_run_needs(project: Project) -> None:
    def work(name: str) -> None:
        with project.turn(name):
            collect(project.home)

    project.write({"a": "1"})
    with project.turn():
        project.write({"a": "2"})
    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "wxyz"))
    assert project.run().undo() == (["a"], [])
    shutil.rmtree(project.home / "runs")
    assert collect(project.home) > 0
    assert not list(project.home.glob("files/*/*"))


ODD = ["sp ace ", 'q"\\\t\n', "é中", *([os.fsdecode(b"\xff")] if sys.platform == "linux" else [])]
PATHS = st.lists(st.sampled_from(["a", "b", "a", "b", *ODD]), min_size=1, max_size=2)
TEXT = st.lists(st.sampled_from([b"x\n", b"\n", b"y\r\n", b"\r", b"z", *(b"%d\n" % n for n in range(9))]), max_size=40)
KINDS = st.sampled_from(["file", "program", "append", "link", "folder", "nothing"])
STEPS = st.lists(st.tuples(PATHS, KINDS, TEXT.map(b"".join) | st.binary(max_size=120)), max_size=6)


def play(root: Path, steps: list[tuple[list[str], str, bytes]]) -> None:
    for parts, kind, data in steps:
        path = root.joinpath(*parts)
        if path.parent.is_symlink() or path.parent.is_file():
            path.parent.unlink()
        path.parent.mkdir(exist_ok=True)
        if kind == "append" and path.is_file():
            data = path.read_bytes() + data
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        if kind == "link":
            path.symlink_to(f"nowhere{len(data)}")
        elif kind == "folder":
            path.mkdir()
        elif kind != "nothing":
            path.write_bytes(data)
            path.chmod(0o755 if kind == "program" else 0o644)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(STEPS, st.lists(STEPS, min_size=1, max_size=3))
def test_any_edits_give_a_patch_that_applies_and_can_be_undone(
    start: list[tuple[list[str], str, bytes]], turns: list[list[tuple[list[str], str, bytes]]]
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        project, copy = Project(Path(folder)), Path(folder, "copy")
        play(project.path, start)
        shutil.copytree(project.path, copy, symlinks=True)
        before = state(project.path)
        for steps in turns:
            with project.turn():
                play(project.path, steps)
        # Patches know nothing of empty folders, and git will not put a file where one is.
        for path in sorted(copy.rglob("*"), reverse=True):
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        if patch := project.diff():
            git(copy, "apply", stdin=patch)
        assert state(copy, folders=False) == state(project.path, folders=False)
        assert project.run().undo().kept == []
        assert state(project.path) == before
