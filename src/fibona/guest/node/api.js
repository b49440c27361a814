// The seven names that every cell has. Each is a thin call of the host, which makes all the checks.
"use strict";
const { inspect, types } = require("util");
const cells = require("./cells.js");
const channel = require("./channel.js");

const MAX_NESTING = 90;

/** Make one of the calls that docs/protocol.md lists, and block for its answer. */
const host = (name, args = {}) => channel.callNow(name, cells.owner().n, args);

/** Run `work` for the calling cell, which then does not end before it. */
function waited(work) {
  const cell = cells.owner();
  if (cell.interrupted) throw new channel.Stop(`Cell ${cell.n} was interrupted.`);
  return cell.track(work((name, args) => channel.call(name, cell.n, args), cell));
}

function wake(name, input, params = {}) {
  return waited(async (call) => {
    const response = await call(name, { input: types.isPromise(input) ? await input : input, params });
    cells.quiet.add(response);
    return response;
  });
}

function asData(value, depth = 0) {
  if (depth > MAX_NESTING) throw new RangeError(`The result holds itself, or is nested more than ${MAX_NESTING} deep.`);
  if (types.isPromise(value)) throw new TypeError("The result is or holds a promise. Await it first.");
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value === "function" || typeof value === "symbol" || types.isNativeError(value)) return String(value);
  if (typeof value !== "object" || value === null) return value ?? null;
  if (Buffer.isBuffer(value)) return value.toString();
  if (value.toJSON) return asData(value.toJSON(), depth + 1);
  if (!types.isMap(value) && Symbol.iterator in value) return Array.from(value, (inner) => asData(inner, depth + 1));
  const entries = types.isMap(value) ? [...value] : Object.entries(value);
  return Object.fromEntries(entries.map(([key, inner]) => [key, asData(inner, depth + 1)]));
}

function quit(result = null, ok = true) {
  host("quit", { result: asData(result), ok: Boolean(typeof ok === "object" ? (ok?.ok ?? true) : ok) });
  throw Object.assign(new channel.Stop("The task is over."), { cell: cells.owner().n });
}

// An array whose entries are fetched on demand. As in Python, `history[-1]` is the last finished cell.
const indexOf = (key) => (/^-?\d+$/.test(String(key)) ? Number(key) + (key < 0 ? cells.running().n : 0) : NaN);
const finished = (key) => indexOf(key) >= 0 && indexOf(key) < cells.running().n;
const history = new Proxy(Object.assign([], { [inspect.custom]: () => `<history of ${cells.running().n} cells>` }), {
  get(array, key) {
    if (key === "length") return cells.running().n;
    if (key === "current") return host("history", { n: cells.running().n });
    return finished(key) ? host("history", { n: indexOf(key) }) : array[key];
  },
  has: (array, key) => finished(key) || key in array,
  set() {
    throw new TypeError("history is read-only.");
  },
});

const me = {
  inbox: () => host("inbox"),
  briefing: () => host("briefing"),
  recap: (opening = "", clip = 4000) => host("recap", { opening, clip }),
  news: (clip = 4000, percent = 70) => host("news", { clip, percent }),
  spawn(task, inputs = {}) {
    const run = host("spawn", { task, inputs: asData(inputs) });
    async function result(call, seconds) {
      const end = await call("child_wait", { run, seconds });
      if (end?.status === "done") return end.result;
      if (!end) throw new Error(`Sub-agent ${run} is still running after ${seconds} seconds.`);
      throw new Error(`Sub-agent ${run} ended as ${end.status}: ${end.reason ?? JSON.stringify(end.result)}`);
    }
    return {
      run,
      result: (timeout = null) => waited((call) => result(call, timeout)),
      done: () => host("child_wait", { run, seconds: 0 }) !== null,
      cancel: () => waited((call) => call("child_cancel", { run }).then(() => {})),
    };
  },
  terminal() {
    throw new Error("me.terminal() needs --runtime python. Ask the user with input(question).");
  },
};
for (const name of ["task", "dialogue", "instructions", "budget", "identity", "notes", "guidance", "wake_cell"]) {
  const [get, set] = [() => host("get", { name }), (text) => host("set", { name, text })];
  Object.defineProperty(me, name, { get, set, enumerable: true });
}

const NAMES = {
  call_me: (input, params) => wake("call_me", input, params),
  call_llm_api: (input, params) => wake("call_llm_api", input, params),
  set_next_cell: (code, summary = "") => void host("set_next_cell", { code, summary: summary?.summary ?? summary }),
  input: (prompt = "") => waited((call) => call("input", { prompt: String(prompt) })),
  ...{ history, quit, me: Object.freeze(me) },
};

module.exports = { NAMES, asData, host, waited };
