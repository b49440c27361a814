"""What is particular to JavaScript."""

import tarfile

import pytest
from stage import ON


@pytest.fixture
def play(stage, need):
    need("node")
    return lambda *cells, **settings: stage.play(list(cells), runtime="node", **settings)


def test_declarations_last_and_can_be_made_again(play):
    first = f"let a = 1\nconst {{b, c: [d = 4]}} = {{b: 2, c: []}}, input = 5, crypto = require('crypto')\nclass K {{ v = twice() }}\nfunction twice() {{ return 2 * one() }}\nfunction one() {{ return a }}\n{ON}"
    run = play(
        first,
        f"const a = 10; let b; function one() {{ return a + 1 }}\n{ON}",
        "process.kill(process.pid, 9)",
        "quit([b, d, new K().v, typeof input, typeof crypto.createHash])",
    )
    assert run.result == [None, 4, 22, "function", "function"]


def test_modules_load_from_the_workspace_and_install_leaves_it_alone(play, stage, need):
    need("npm")
    stage.write("old.cjs", "exports.n = 1")
    stage.write("node_modules/new/index.mjs", "export default 2; export const m = 3")
    stage.write("node_modules/new/package.json", '{"exports": "./index.mjs"}')
    stage.write("package/package.json", '{"name": "tiny", "version": "1.0.0"}', stage.folder)
    stage.write("package/index.js", "module.exports = 4", stage.folder)
    with tarfile.open(stage.workspace / "tiny.tgz", "w:gz") as archive:
        archive.add(stage.folder / "package", "package")
    run = play(
        "import two, {m as three} from 'new'\nawait install('./tiny.tgz'); quit([require('./old.cjs').n, two, three, (await import('new')).m, require('tiny')])",
        no_network=True,
    )
    assert run.result == [1, 2, 3, 3, 4] and not (stage.workspace / "node_modules/tiny").exists()


def test_what_is_not_awaited_still_finishes_and_stray_errors_are_only_reported(play):
    run = play(
        "Promise.reject(new Error('stray')); setTimeout(() => { throw new Error('timer') }); sh('sleep 0.1; echo late'); call_me(context())",
        "sh('true').then(() => quit(1))",
    )
    assert (run.result, run.repairs) == (1, 0) and all(word in run.sent() for word in ("stray", "timer", "late"))


@pytest.mark.parametrize(
    "busy",
    [
        "for (;;);",
        "await new Promise(() => setTimeout(() => { for (;;); }))",
        "for (;;) { await sh('sleep 0.05'); ticks++ }",
        "await sh('sleep 300')",
    ],
)
def test_a_stopped_cell_stays_stopped_and_the_session_lives(play, busy):
    then = "const before = ticks; await new Promise(r => setTimeout(r, 150)); quit([live.next().value, ticks - before])"
    assert play(f"let ticks = 0; const live = [7].values(); {busy}", then, cell_timeout=1).result == [7, 0]


def test_sub_agents_and_tools_are_awaited(play):
    def stock(item: str, boxes: int = 1) -> int:
        """How many there are."""
        return len(item) * boxes

    run = play(
        "quit([await tools.stock('tea'), await tools.stock({item: 'tea', boxes: 2}), await me.spawn('Double it.', {n: 4}).result()])",
        "quit(2 * n)",
        tools=[stock],
    )
    assert run.result == [3, 6, 8] and "tools.stock({item: str, boxes?: int})" in run.sent(0)
