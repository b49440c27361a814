"""The JavaScript runtime."""

from pathlib import Path

from fibona.core.identity import Language
from fibona.sandbox.policy import Sandbox
from fibona.session.runtimes import PACKAGE, Runtime, Site, find_program, installation
from fibona.session.transport import INTERRUPT, LocalTransport, Transport

LANGUAGE = Language(
    about=(
        "Cells are JavaScript on Node, with top-level `await`, `require` and `import`. Await `call_me`, `input` "
        "and `call_llm_api`, and put options in an object: `quit(reason, {ok: false})`."
    ),
    examples="""\
Look: `await call_me([me.task, "I listed the folder: " + require("fs").readdirSync(".")])`
Finish: `quit({total})`
Ask: `await call_me([me.task, "I asked which file. Answer: " + await input("Which file?")])`""",
    repair_cell="await call_me(me.briefing())",
)
WAKE_LINES = {"minimal": "await call_me(me.task)", "standard": "await call_me(context())", "file": LANGUAGE.repair_cell}
PRELUDE = 'Object.assign(globalThis, require("fibona/kit"))'
GUEST = PACKAGE / "guest/node"
# The guest parses cells with the copy of acorn that Node has for its own prompt.
# Ending a busy callback leaves the stack of async contexts uneven, which Node would take for a fatal fault.
FLAGS = ["--expose-internals", "--no-force-async-hooks-checks"]
# Reads one line, which holds the guest's files, and runs `bridge.js` from it.
LOADER = (
    '{const fs=require("fs"),hello=()=>fs.writeSync(1,"\\x1eMARK\\x1f"),b=Buffer.alloc(65536);let s="",n;'
    "process.stdin.setRawMode?.(true);process.stdin._handle.setBlocking(true);hello();"
    'while(!s.endsWith("\\n")&&(n=fs.readSync(0,b)))s+=b.latin1Slice(0,n);'
    'const given=JSON.parse(s);Function("require","given","hello",given.files["bridge.js"])(require,given,hello)}\n'
)


def find(site: Site) -> Runtime:
    if site.command:
        from fibona.session.runtimes.elsewhere import Boot, as_line, reach, sources

        boot = Boot([LOADER, as_line({"files": sources(GUEST, "*.js"), "flags": FLAGS})], INTERRUPT)
        return reach(site, f"{site.command} -i", boot, LANGUAGE, WAKE_LINES, PRELUDE)
    node = find_program("node", site, "Install Node 20 or newer: `apt install nodejs`, or see https://nodejs.org.")
    layer = site.layer(Path(node))

    def connect(sandbox: Sandbox) -> Transport:
        return LocalTransport(sandbox, [node, *FLAGS, str(GUEST / "start.js")], {}, site.vault(), signals=False)

    return Runtime(LANGUAGE, WAKE_LINES, PRELUDE, connect, {"layer": str(layer)}, installation(node), [layer])
