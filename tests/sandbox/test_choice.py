"""Picking a mechanism, probing it, finding programs, and the profile for macOS."""

import sys
from pathlib import Path

import pytest
from sandbox_rig import KEY, Rig, both, under

from fibona.errors import SetupError
from fibona.sandbox import Policy, open_sandbox, seatbelt, which

BROKEN = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"


@pytest.fixture
def policy(tmp_path: Path) -> Policy:
    for name in 'home/my "work"/.git/hooks', "home/state/run", "home/.pyenv/versions":
        (tmp_path / name).mkdir(parents=True)
    home = tmp_path / "home"
    return Policy(home / 'my "work"', home / "state", home / "state/run", {"HOME": str(home)}, secrets=[KEY])


@under("auto")
def test_auto_finds_out_that_bubblewrap_cannot_start(rig: Rig) -> None:
    rig.write(rig.root / "bin/bwrap", BROKEN, 0o755)
    rig.environ["PATH"] = f"{rig.root}/bin:{rig.environ['PATH']}"
    assert rig.open() == "landlock"
    rig.ask("setattr(landlock, 'version', lambda: 0)")
    with pytest.raises(SetupError, match=r"(?s)uid map.*Linux 6\.2.*--sandbox none"):
        rig.ask("open_sandbox('auto', box._policy)")


@under("bubblewrap")
def test_a_bwrap_in_the_workspace_is_never_run(rig: Rig) -> None:
    rig.write(rig.workspace / "bin/bwrap", BROKEN, 0o755)
    rig.environ["PATH"] = f"{rig.workspace}/bin:{rig.environ['PATH']}"
    assert rig.ok("echo fine") == "fine\n"


@both
def test_the_probe_passes(rig: Rig) -> None:
    rig.open()
    checks = rig.ask("[tuple(check) for check in probe(mechanism)]")
    assert checks[0] == (f"{rig.mechanism} starts", True, "")
    assert len(checks) > 10 and all(ok for _, ok, _ in checks)


@under("none")
def test_the_probe_notices_when_nothing_is_blocked(rig: Rig) -> None:
    failed = dict(rig.ask("[(check.name, check.fix) for check in probe('none') if not check.ok]"))
    assert len(failed) == 8
    assert "--sandbox none" in failed["cells cannot read the home folder"]


def test_an_unknown_name_and_windows_are_told_the_way_on(policy: Policy, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(SetupError, match="one of auto, bubblewrap"):
        open_sandbox("docker", policy)
    with monkeypatch.context() as patch, pytest.raises(SetupError, match="WSL"):
        patch.setattr(sys, "platform", "win32")
        open_sandbox("auto", policy)


def test_which_skips_all_that_a_cell_could_have_put_there(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in "work", "system", "linked":
        (tmp_path / name).mkdir()
    for name in "work", "system":
        (tmp_path / name / "tool").touch(0o755)
    (tmp_path / "linked/tool").symlink_to(tmp_path / "work/tool")
    (tmp_path / "work/out").symlink_to(tmp_path / "system")
    monkeypatch.chdir(tmp_path / "system")
    monkeypatch.setenv("PATH", f":.:{tmp_path}/work:{tmp_path}/linked:{tmp_path}/work/out:{tmp_path}/system")
    assert which("tool", tmp_path / "work") == f"{tmp_path}/system/tool"
    assert which("other", tmp_path / "work") is None


@pytest.mark.parametrize("network", [True, False])
def test_the_seatbelt_profile_follows_the_policy(policy: Policy, network: bool) -> None:
    sandbox = seatbelt.Seatbelt(policy)
    text = seatbelt.profile(sandbox._access, network=network)
    sandbox.close()

    def last_word(operation: str, path: Path) -> str:
        places = ['(subpath "{}")'.format(str(place).replace('"', '\\"')) for place in (path, *path.parents)]
        lines = [line for line in text.splitlines() if operation in line and any(place in line for place in places)]
        return lines[-1].split()[0][1:] if lines else "deny"

    home = policy.state.parent
    expected = {
        policy.workspace / "a": ("allow", "allow"),
        policy.workspace / ".git/hooks/pre-commit": ("allow", "deny"),
        policy.scratch: ("allow", "allow"),
        policy.state / "journal.db": ("deny", "deny"),
        home / ".ssh": ("deny", "deny"),
        home / ".pyenv/versions": ("allow", "deny"),
        Path("/usr/bin"): ("allow", "deny"),
    }
    assert {path: (last_word("file-read", path), last_word("file-write*", path)) for path in expected} == expected
    assert text.startswith("(version 1)\n(deny default)") and text.count("(") == text.count(")")
    assert ("(remote ip)" in text) == network
    assert '/.git"))' in text.partition("(deny file-write-unlink")[2]


def test_seatbelt_refuses_a_key_in_the_workspace(policy: Policy) -> None:
    (policy.workspace / ".env").write_text(f"KEY={KEY}")
    with pytest.raises(SetupError, match="--env-file"):
        seatbelt.Seatbelt(policy)
