// A thread that reads the host's messages, so that a busy cell can be stopped and a waiting one can block.
"use strict";
const { readSync } = require("fs");
const { parentPort, workerData } = require("worker_threads");

const { port, arrived, heeded } = workerData;
const PATIENCE_MS = 150;

function interrupt() {
  Atomics.store(heeded, 0, 0);
  parentPort.postMessage("interrupt");
  if (Atomics.wait(heeded, 0, 0, PATIENCE_MS) !== "timed-out") return;
  // The event loop is not turning. No `catch` can hold this up, and every variable stays.
  const session = new (require("inspector").Session)();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution");
  Atomics.wait(heeded, 0, 0, 4 * PATIENCE_MS);
  session.disconnect();
}

function take(frame) {
  if (frame.type === "interrupt") return interrupt();
  port.postMessage(frame);
  Atomics.add(arrived, 0, 1);
  Atomics.notify(arrived, 0);
}

try {
  const buffer = Buffer.alloc(1 << 16);
  const decoder = new (require("string_decoder").StringDecoder)();
  for (let line = "", size; (size = readSync(3, buffer)); ) {
    const [rest, ...others] = decoder.write(buffer.subarray(0, size)).split("\n");
    line += rest;
    for (const next of others) {
      take(JSON.parse(line));
      line = next;
    }
  }
} finally {
  process.kill(process.pid, "SIGKILL");
}
