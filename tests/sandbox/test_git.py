"""Git works, and no cell leaves anything for the user's git to run."""

import pytest
from sandbox_rig import Rig, both, eventually, under

INIT = "git init -q; echo a > a; git add a; git commit -qm first"
COMMIT = "echo b > b; git add -A; git commit -qm second; git show --format='%an %ae' --name-status"
COMMITTED = "Ada Decoy ada@example.invalid\n\nA\t{}b\n"
HOOK = "printf '#!/bin/sh\\ntouch $HOME/ran' > {0}; chmod +x {0}"


def assert_clean(rig: Rig, folder: str = ".") -> None:
    rig.outside(f"cd {folder}; git commit -q --allow-empty -m mine; ! git config decoy.planted")
    assert not (rig.home / "ran").exists()


@both
def test_commit_init_and_clone_work_under_the_users_name(rig: Rig) -> None:
    rig.write(rig.home / ".config/git/ignore", "*.private\n")
    rig.outside(INIT + "; touch x.private")
    assert rig.ok(COMMIT) == COMMITTED.format("")
    rig.ok("git checkout -qb topic; git gc -q; git clone -q . copy; git init -q new; git -C new config a.b c")
    assert rig.ask("box.after_cell()") == []


@both
@pytest.mark.parametrize("kind", ["subfolder", "worktree", "submodule"])
def test_git_works_from_a_part_of_a_repository(rig: Rig, kind: str) -> None:
    rig.write(rig.workspace / "AGENTS.md", "rules")
    make = {
        "subfolder": "mkdir part",
        "worktree": "git worktree add -q part",
        "submodule": "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib part",
    }
    rig.outside(f"git init -q; git add -A; git commit -qm first; {make[kind]}")
    rig.open(workspace=rig.workspace / "part")
    assert rig.ok(COMMIT) == COMMITTED.format("part/" if kind == "subfolder" else "")
    assert rig.ok('cat "$(git rev-parse --show-toplevel)/AGENTS.md"') == "rules"
    assert rig.sh("touch ../outside").code
    rig.sh("git config decoy.planted 1; " + HOOK.format("$(git rev-parse --git-path hooks)/pre-commit"))
    rig.ask("box.after_cell()")
    assert_clean(rig, "part")


@both
def test_hooks_and_configuration_do_not_outlast_the_cell(rig: Rig) -> None:
    rig.outside(f"{INIT}; mkdir -p deep/er; cd deep/er; {INIT}; mkdir .hooks; git config core.hooksPath .hooks")
    attempts = [
        HOOK.format(".git/hooks/pre-commit") + "; chmod 111 .git/hooks",
        "git config decoy.planted 1",
        "cp -r .git other; git -C other config decoy.planted 1; echo ../other > .git/commondir",
        HOOK.format("deep/er/.hooks/pre-commit"),
        "mv .git old && cp -r old .git && git config decoy.planted 1",
    ]
    for attempt in attempts:
        result = rig.sh(attempt)
        assert "--allow-write" in rig.explain(result) + str(rig.ask("box.after_cell()")) or "mv .git" in attempt
        assert_clean(rig)
        assert_clean(rig, "deep/er")


@both
def test_the_user_can_allow_changes_to_a_repository(rig: Rig) -> None:
    rig.outside(INIT)
    rig.open(write=[rig.workspace / ".git"])
    rig.ok("git config a.b c; touch .git/hooks/pre-commit")
    assert rig.ask("box.after_cell()") == []


@under("landlock")
def test_a_hook_is_set_aside_even_if_the_host_is_killed(rig: Rig) -> None:
    rig.outside(INIT)
    hook = rig.workspace / ".git/hooks/pre-commit"
    rig.launch("sh", "-c", HOOK.format(hook) + "; touch ready; sleep 300")
    eventually((rig.workspace / "ready").exists)
    assert rig.host
    rig.host.kill()
    eventually(lambda: not list((rig.root / "tmp").iterdir()))  # The warden's last act.
    assert not hook.exists()
    assert list(hook.parent.glob("pre-commit.set-aside-*"))


@both
def test_a_repository_beyond_the_quick_look_is_watched(rig: Rig) -> None:
    rig.outside(f"seq 2100 | xargs touch; mkdir far; cd far; {INIT}")
    rig.open()
    rig.ask("box.after_cell()")
    rig.ok(HOOK.format("far/.git/hooks/pre-commit"))
    assert "pre-commit" in rig.ask("box.after_cell()")[0]
    assert_clean(rig, "far")


@both
def test_what_an_earlier_cell_left_opens_nothing(rig: Rig) -> None:
    secret = rig.write(rig.home / ".ssh/keys/id")
    rig.outside(f"git init -q ../private; echo gitdir: {rig.home}/private/.git > .git")
    rig.outside(f"git init -q inner; cd inner; ln -s {rig.home}/.ssh link; git config core.hooksPath link/keys")
    rig.outside(f"rm -r inner/.git/hooks; ln -s {secret.parent} inner/.git/hooks; ln -s {secret} .env")
    assert rig.sh(f"cat {rig.home}/private/.git/HEAD").code
    rig.sh("rm inner/link inner/.git/hooks; mkdir -p inner/link/keys")
    rig.ask("box.after_cell()")
    assert "decoy" not in rig.sh("cat inner/link/keys/id inner/.git/hooks/id .env").output
    assert secret.read_text() == "decoy"


@both
def test_a_conditional_identity_applies_and_credentials_do_not(rig: Rig) -> None:
    rig.write(rig.home / "work.inc", '[user]\n\temail = "ada@work.invalid" # at work\n')
    more = '[includeIf "gitdir:~/project/"]\npath = work.inc\n[http]\nextraHeader = decoy-token\n'
    rig.write(rig.home / ".gitconfig", more + '[includeIf "gitdir:~/other/"]\npath = none\n')
    rig.outside("git init -q")
    assert rig.ok("git config --global --list") == "user.email=ada@work.invalid\n"
