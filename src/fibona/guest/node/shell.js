// The kit's `sh`.
"use strict";
const fs = require("fs");
const { host, waited } = require("./api.js");
const cells = require("./cells.js");

// Of a command's output, `.output` holds this much of the head and as much of the tail.
const KEPT = 8 << 20;
const TIMED_OUT = 124;
/** The cell of each command that is running, by the promise of its end. */
const running = new Map();

/** Run a shell command, show its output, and give `{output, code}`. A `timeout` in seconds also extends the cell's. */
function sh(command, options = {}) {
  if (typeof command !== "string") throw new TypeError(`sh takes the command as one string, not ${typeof command}.`);
  const timeout = typeof options === "number" ? options : options.timeout;
  if (timeout) host("extend", { seconds: timeout + 10 });
  return waited((_, cell) => {
    const finished = execute(command, timeout, cell).finally(() => running.delete(finished));
    running.set(finished, cell);
    return finished;
  });
}

async function execute(command, timeout, cell) {
  const shell = fs.existsSync("/bin/bash") ? "/bin/bash" : "/bin/sh";
  const child = require("child_process").spawn(shell, ["-c", `exec 2>&1; ${command}`], { stdio: ["ignore", "pipe", 2] });
  let [head, tail, size, late] = ["", "", 0, false];
  child.stdout?.setEncoding("utf8").on("data", (text) => {
    process.stdout.write(text);
    size += text.length;
    if (head.length < KEPT) head += text;
    else if ((tail += text).length > 2 * KEPT) tail = tail.slice(-KEPT);
  });
  const kill = () => child.exitCode === null && child.signalCode === null && killTree(child.pid);
  cell.stoppers.push(kill);
  const timer = timeout && setTimeout(() => ((late = true), kill()), Math.min(timeout * 1000, 2 ** 31 - 1));
  // Waiting for the end of its output would be waiting for whatever `command &` left running.
  const [status, signal] = await require("events").once(child, "exit");
  clearTimeout(timer);
  // Two turns of the event loop have a poll between them, which empties the pipe.
  await new Promise(setImmediate);
  await new Promise(setImmediate);
  const code = late ? TIMED_OUT : (status ?? 128 + require("os").constants.signals[signal]);
  const dropped = size - head.length - tail.length;
  const output = head + (dropped ? `\n[${dropped} characters left out]\n` : "") + tail;
  if (output && !output.endsWith("\n")) process.stdout.write("\n");
  if (code) process.stdout.write(late ? `[timed out after ${timeout} seconds]\n` : `[exit code ${code}]\n`);
  const finished = Object.defineProperty({ output, code }, "toString", { value: () => output });
  cells.quiet.add(finished);
  return finished;
}

/** By descent, not by process group: commands stay in the guest's group, so that they end with it on any machine. */
function killTree(pid) {
  const kin = fs.existsSync("/proc/self/stat")
    ? fs.readdirSync("/proc").map((id) => /^(\d+) .*\) \S (\d+)/s.exec(unlessGone(() => fs.readFileSync(`/proc/${id}/stat`))))
    : [...String(require("child_process").execSync("ps -A -o pid=,ppid=")).matchAll(/(\d+) +(\d+)/g)];
  const family = new Set([String(pid)]);
  for (const member of family) {
    unlessGone(() => process.kill(Number(member), "SIGKILL"));
    for (const pair of kin) if (pair?.[2] === member) family.add(pair[1]);
  }
}

function unlessGone(work) {
  try {
    return work();
  } catch {
    return "";
  }
}

module.exports = { sh, commands: () => [...running].filter(([, cell]) => cell === cells.owner()).map(([end]) => end) };
