// The far end of `--guest`, run at Node's prompt: it unpacks the guest and starts it with its input on descriptor 3.
/* global given, hello */
const fs = require("fs");

const folder = fs.mkdtempSync(require("os").tmpdir() + "/fibona-");
for (const [name, source] of Object.entries(given.files)) fs.writeFileSync(`${folder}/${name}`, source);
process.on("SIGHUP", () => {}); // The guest ends by itself when its input does, and then this must clean up.
hello();
const { pid, status, signal } = require("child_process").spawnSync(
  process.execPath,
  [...given.flags, `${folder}/start.js`, /\\x1e(\w+)/.exec(hello)[1]],
  { stdio: ["ignore", 1, 1, 0], detached: true },
);
try {
  process.kill(-pid, "SIGKILL");
} catch {} // It left nothing running.
fs.rmSync(folder, { recursive: true, force: true });
process.exit(status ?? 128 + require("os").constants.signals[signal]);
