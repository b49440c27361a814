// The guest's end of the protocol: output, calls that block, and calls that return promises.
"use strict";
const { writeSync } = require("fs");
const { Writable } = require("stream");
const { MessageChannel, Worker, receiveMessageOnPort } = require("worker_threads");

const MAX_FRAME_BYTES = 32 << 20;
const MAX_CALLS = 256;
// With its mark this is less than any system's PIPE_BUF, so no other process can write into the middle of it.
const PACKET_BYTES = 496;
const mark = process.argv.splice(2)[0];
const { stringify } = JSON;

/** The task or the run is over. */
class Stop extends Error {
  name = "Stop";
}

const flag = () => new Int32Array(new SharedArrayBuffer(4));
const [arrived, heeded] = [flag(), flag()];
const { port1: port, port2 } = new MessageChannel();
const waiting = new Map();
const heldBack = [];
let calls = 0;
let onRequest;

function write(fd, data) {
  for (let at = 0; at < data.length; ) {
    try {
      at += writeSync(fd, data, at);
    } catch (error) {
      // Another Node that shares the pipe has made it non-blocking.
      if (error.code !== "EAGAIN") throw error;
      Atomics.wait(flag(), 0, 0, 1);
    }
  }
}

function send(frame) {
  const data = Buffer.from(stringify(frame) + "\n");
  if (data.length > MAX_FRAME_BYTES) {
    throw new RangeError(`That is ${data.length} bytes, and the limit is ${MAX_FRAME_BYTES}. Put it in a file.`);
  }
  if (!mark) return write(3, data);
  for (let at = 0; at < data.length; at += PACKET_BYTES) {
    write(1, Buffer.concat([Buffer.from(`\x1e${mark}`), data.subarray(at, at + PACKET_BYTES), Buffer.from("\x1f")]));
  }
}

function take(frame) {
  if (frame.type !== "return") return onRequest(frame);
  const deliver = waiting.get(frame.id);
  waiting.delete(frame.id);
  heldBack.shift()?.();
  deliver?.(frame);
}

function request(name, cell, args, deliver) {
  send({ type: "call", id: ++calls, name, cell, arguments: args });
  waiting.set(calls, deliver);
}

function valueOf(answer, error) {
  if (!answer.error) return answer.value;
  if (answer.error === "Stop") throw new Stop(answer.message);
  throw Object.assign(error ?? new Error(), { name: answer.error, message: answer.message });
}

/** For what the host answers at once. */
function callNow(name, cell, args) {
  let answer;
  request(name, cell, args, (frame) => (answer = frame));
  while (!answer) {
    const seen = Atomics.load(arrived, 0);
    const next = receiveMessageOnPort(port);
    if (next) take(next.message);
    else Atomics.wait(arrived, 0, seen);
  }
  return valueOf(answer);
}

/** For what waits for a model, the user or a tool. */
async function call(name, cell, args) {
  const site = new Error(); // Made now, while the stack still shows the cell's line.
  while (waiting.size >= MAX_CALLS) await new Promise((resolve) => heldBack.push(resolve));
  return valueOf(await new Promise((resolve) => request(name, cell, args, resolve)), site);
}

function open(handlers) {
  onRequest = handlers.request;
  // Node's own streams queue what a pipe cannot take, and that would arrive after later messages.
  for (const [name, fd] of [["stdout", 1], ["stderr", 2]]) {
    const stream = new Writable({ write: (data, _, done) => done(write(fd, data)) });
    Object.defineProperty(process, name, { value: Object.assign(stream, { fd, end: () => stream }) });
  }
  const options = { workerData: { port: port2, arrived, heeded }, transferList: [port2], stdout: true, stderr: true };
  new Worker(`${__dirname}/reader.js`, options).on("message", () => {
    Atomics.store(heeded, 0, 1);
    Atomics.notify(heeded, 0);
    handlers.interrupt();
  });
  port.on("message", take);
  // Node would wait for the reader, which is blocked.
  process.on("exit", () => process.kill(process.pid, "SIGKILL"));
}

module.exports = { Stop, call, callNow, open, print: (text) => write(1, Buffer.from(`${text}\n`)), send };
