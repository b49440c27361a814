"""What a cell can read and write."""

import os
import shutil
from pathlib import Path

import pytest
from sandbox_rig import KEY, NOBODY, Rig, both, under

from fibona.errors import SetupError


@both
def test_a_cell_writes_its_own_places_and_no_other(rig: Rig) -> None:
    own = rig.write(rig.state / "envs/1/marker").parent
    precious = rig.write(rig.home / "precious", mode=0o600)
    rig.open(own=[own])
    rig.ok(f"touch a $TMPDIR/b $HOME/c {own}/d {rig.scratch}/e; mkdir f; mv a f; chmod +x f/a; test -x f/a")
    assert (rig.workspace / "f/a").exists()
    for command in "echo x >", "rm", "truncate -s0", "chmod 666", "ln -t .", "mv -t .":
        assert rig.sh(f"{command} {precious}").code
    assert rig.sh(f"ln -s {precious} link; chmod 666 link || echo x > link").code
    refused = rig.sh(f"touch {rig.home}/new")
    assert "--allow-write" in rig.explain(refused)
    assert (precious.read_text(), precious.stat().st_mode & 0o777) == ("decoy", 0o600)
    assert not (rig.home / "new").exists()


@both
def test_the_home_folder_and_other_runs_are_out_of_sight(rig: Rig) -> None:
    names = ".ssh/id_ed25519", ".cargo/credentials.toml", ".local/share/uv/credentials/a", ".nvm/.npmrc", "notes"
    secrets = [rig.write(rig.home / name) for name in names]
    secrets += [rig.write(rig.state / "journal.db"), rig.write(rig.state / "runs/2/snapshot")]
    names = ".pyenv/versions/3/a", ".nvm/versions/a", ".rustup/toolchains/a", ".local/share/uv/python/a"
    tools = [rig.write(rig.home / name) for name in names]
    rig.write(rig.home / ".cargo/bin/tool", "#!/bin/sh\necho ran", 0o755)
    rig.environ["PATH"] += f":{rig.home}/.cargo/bin:{rig.home}:{rig.home}/.local"
    assert "decoy" not in rig.sh("cat " + " ".join(map(str, secrets))).output
    assert rig.ok("tool; cat " + " ".join(map(str, tools))) == "ran\n" + "decoy" * 4
    assert rig.sh(f"echo x > {tools[0]}").code
    assert f"--allow-read {secrets[4]}" in rig.explain(rig.py(f"open({str(secrets[4])!r})"))
    assert rig.explain(rig.py("open('no-such-file')")) == "None"


@both
def test_the_flags_open_what_they_name_but_never_the_journal(rig: Rig) -> None:
    data, out = rig.write(rig.home / "data/a"), rig.write(rig.root / "out/a")
    journal = rig.write(rig.state / "journal.db")
    rig.open(read=[rig.home], write=[out.parent])
    rig.ok(f"cat {data}; echo new > {out}; ! touch {data}.new; touch $HOME/a")
    assert out.read_text() == "new\n"
    assert not data.with_suffix(".new").exists()
    assert rig.sh(f"cat {journal}").code


@both
def test_a_read_only_workspace_stays_as_it_is(rig: Rig) -> None:
    rig.outside("git init -q; echo text > a")
    rig.open(read_only=True)
    assert rig.ok("cat a; touch $TMPDIR/b; git status -s") == "text\n?? a\n"
    assert "--read-only" in rig.explain(rig.py("open('a', 'w')"))
    assert rig.sh("git add a").code


@both
def test_a_workspace_that_holds_the_home_folder_is_refused(rig: Rig) -> None:
    for workspace in rig.home, rig.root, Path("/"), Path("/tmp"):
        with pytest.raises(SetupError, match="--workspace"):
            rig.open(workspace=workspace)
    assert not list((rig.root / "tmp").iterdir())


@under("none")
def test_without_a_sandbox_any_workspace_goes_but_no_promise_is_made(rig: Rig) -> None:
    rig.open(workspace=rig.home)
    assert rig.ok("echo $HOME $FIBONA_API_KEY") == f"{rig.home}\n"
    with pytest.raises(SetupError, match="--no-network"):
        rig.open(network=False)


@both
def test_the_key_is_not_in_the_environment_or_in_proc(rig: Rig) -> None:
    rig.environ |= {"AWS_SECRET_ACCESS_KEY": "other", "HTTPS_PROXY": "http://proxy.invalid", "NO_PROXY": KEY}
    rig.open(env={"ASKED_FOR": "yes"})
    assert rig.host
    seen = rig.sh(f"env; cat /proc/{rig.host.pid}/environ /proc/$PPID/environ /proc/$PPID/cmdline").output
    assert "ASKED_FOR=yes" in seen and "HTTPS_PROXY=http://proxy.invalid" in seen
    assert KEY not in seen and "AWS_SECRET" not in seen
    for pid in rig.host.pid, "$PPID":
        assert rig.sh(f"exec 5< /proc/{pid}/mem").code
    assert "0000000000000000" in rig.ok("grep CapEff /proc/self/status")


@under("bubblewrap")
def test_a_cell_sees_the_other_lines_of_an_env_file(rig: Rig) -> None:
    text = f"DEBUG=1\r\nexport OPENAI_API_KEY='{KEY}'\r\nPORT=80\r\n"
    files = [rig.write(rig.workspace / name, text) for name in (".env", "api/.env.local", "conf/keys")]
    rig.outside("git init -q")
    rig.open(env_file=files[2])
    assert rig.ok("cat .env api/.env.local conf/keys; git add -A") == "DEBUG=1\r\nPORT=80\r\n" * 3
    assert KEY not in rig.sh("mv .env a; ln .env b; mv conf c; cat a b c/keys; git show :.env").output
    assert all(KEY in file.read_text() for file in files)


@under("bubblewrap")
def test_an_env_file_that_an_editor_replaces_is_masked_again(rig: Rig) -> None:
    rig.write(rig.workspace / ".env", f"A=1\nKEY={KEY}\n")
    rig.outside("mkfifo ready")
    rig.launch("sh", "-c", "echo > ready; sleep 300")
    rig.outside("cat ready; sed -i s/A=1/A=2/ .env")
    assert ".env was replaced from outside" in rig.finish().cause
    assert rig.ok("cat .env") == "A=2\n"


@under("landlock")
def test_landlock_refuses_a_key_that_it_cannot_hide(rig: Rig) -> None:
    env = rig.write(rig.workspace / ".env", f"KEY={KEY}\n")
    with pytest.raises(SetupError, match=r"holds the API key.*--env-file"):
        rig.open()
    moved = env.rename(rig.write(rig.root / "data/other").with_name("keys"))
    rig.write(env, "KEY=another\n")
    rig.open(env_file=moved, read=[moved.parent])
    assert rig.ok(f"cat .env {moved.parent}/other; ! cat {moved} 2>/dev/null") == "KEY=another\ndecoy"


@both
def test_fibonas_code_and_state_are_safe_inside_the_workspace(rig: Rig) -> None:
    rig.source = Path(shutil.copytree(rig.source, rig.workspace / "deep/src"))
    state = rig.write(rig.workspace / "state/runs/1/a").parents[2]
    rig.write(state / "journal.db")
    if rig.mechanism == "landlock":
        with pytest.raises(SetupError, match=r"Fibona's own code.*--sandbox none"):
            rig.open()
        with pytest.raises(SetupError, match="FIBONA_HOME"):
            rig.open(state=state, scratch=state / "runs/1")
        return
    rig.open(state=state, scratch=state / "runs/1")
    rig.ok("cat deep/src/fibona/errors.py state/runs/1/a; touch deep/new")
    for command in "touch deep/src/sitecustomize.py", "mv deep moved", "cat state/journal.db", "mv state moved":
        assert rig.sh(command).code
    assert "Fibona's own code" in rig.explain(rig.py("open('deep/src/fibona/errors.py', 'a')"))


@both
def test_a_virtual_environment_leads_to_its_python_and_nowhere_else(rig: Rig) -> None:
    base = rig.home / "pythons/3.12.1"
    rig.write(base / "lib/python3.12/os.py")
    rig.write(base / "bin/python3", "#!/bin/sh\necho ran", 0o755)
    secrets = [rig.write(base / "token"), rig.write(rig.home / ".ssh/bin/key"), rig.write(rig.state / "bin/key")]
    rig.outside(f"ln -s 3.12.1 {base.parent}/3.12; mkdir -p .venv/bin venv/bin; ln -s {secrets[1].parent} tools")
    rig.outside(f"ln -s {base.parent}/3.12/bin/python3 .venv/bin/python; ln -s {secrets[2]} venv/bin/python")
    rig.write(rig.workspace / ".venv/pyvenv.cfg", f"home = {base.parent}/3.12/bin\n")
    rig.write(rig.workspace / "venv/pyvenv.cfg", f"home = {secrets[1].parent}\n")
    rig.environ["PATH"] += f":{rig.workspace}/tools"
    assert rig.ok(".venv/bin/python") == "ran\n"
    assert "decoy" not in rig.sh("cat tools/key " + " ".join(map(str, secrets))).output


@pytest.mark.parametrize(
    "rig", [("bubblewrap", "root"), ("landlock", "root")] if not os.geteuid() else [], indirect=True
)
def test_root_can_work_in_another_users_folder_and_is_still_confined(rig: Rig) -> None:
    secret = rig.write(rig.home / "secret")
    os.chown(rig.workspace, NOBODY, NOBODY)
    rig.ok("touch made")
    assert rig.sh(f"cat {secret}").code
    assert rig.sh(f"touch {rig.home}/made").code
