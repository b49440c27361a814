// Running cells in the global scope, and knowing which cell the running code belongs to.
"use strict";
const Module = require("module");
const { inspect, types } = require("util");
const { Stop, print } = require("./channel.js");
const { compile } = require("./compile.js");

const { clearTimeout, setImmediate } = globalThis;
const workspace = process.cwd();
/** The cell of each promise, and of those among them that the API gave out. */
const [owners, calls] = [new WeakMap(), new WeakMap()];
/** What the engine and the preludes bound, which are not the agent's variables. */
const given = new Map();
/** The sources of functions and classes that can be made again from their text alone. */
const definitions = new Set();
/** Values that are not echoed when they end a cell. */
const quiet = new WeakSet();
/** The cell that is running or ran last, and the one whose promise or timer is being served. */
let current, active;
const owner = () => active ?? current;

// Evaluated from a module in the workspace, so that `require` and `import()` look there.
const home = Object.assign(new Module(`${workspace}/cell`), { filename: `${workspace}/cell` });
home.paths = Module._nodeModulePaths(workspace);
home._compile("module.exports = { evaluate: (code) => (0, eval)(code), require }", home.filename);
const { evaluate } = home.exports;

class Cell {
  /** Calls and commands that it must outlast, awaited or not. */
  pending = new Set();
  /** What ends its commands, should it be interrupted. */
  stoppers = [];
  interrupted = false;

  constructor(n) {
    this.n = n;
    this.failed = new Promise((_, reject) => (this.fail = reject));
  }

  track(work) {
    const tracked = work.finally(() => this.pending.delete(over));
    const over = work.catch(() => {});
    this.pending.add(over);
    calls.set(tracked, this);
    return tracked;
  }

  interrupt() {
    this.interrupted = true;
    for (const stop of this.stoppers) stop();
    this.fail(Object.assign(new Error(), { stack: "Interrupted." }));
  }

  async run(source, name) {
    await null; // So that ending a busy cell does not also end the code that waits for it.
    const { body, names, hoisted, definitions: made } = compile(source);
    const named = (code) => evaluate(`${code}\n//# sourceURL=${name}`);
    for (const name of names) bind(name, globalThis[name]);
    for (const text of made) definitions.add(text);
    hoisted.forEach(named);
    // A promise cannot be cancelled, so an interrupted cell is held at its next `await` for ever.
    const guard = (value) => Promise.resolve(value).finally(() => this.interrupted && new Promise(() => {}));
    const value = await named(body)(guard);
    if (value !== undefined && !quiet.has(value) && name.startsWith("cell")) print(inspect(value));
    do {
      await Promise.all(this.pending);
      await new Promise(setImmediate); // For `.then` to make further calls, and for rejections to be reported.
    } while (this.pending.size);
  }
}

// Promises and timers carry the cell that made them. With AsyncLocalStorage on, ending a busy cell aborts Node.
require("v8").promiseHooks.createHook({
  init: (promise) => active && owners.set(promise, active),
  before: (promise) => (active = owners.get(promise)),
  after: () => (active = undefined),
});
for (const name of ["setTimeout", "setInterval", "setImmediate"]) {
  globalThis[name] = new Proxy(globalThis[name], {
    apply(schedule, _, [work, ...rest]) {
      if (typeof work !== "function") return schedule(work);
      const cell = owner();
      const timer = schedule((...args) => (cell.interrupted ? clearTimeout(timer) : as(cell, work, timer, args)), ...rest);
      return timer;
    },
  });
}

function as(cell, work, self, args) {
  const outer = active;
  active = cell;
  try {
    return work.apply(self, args);
  } finally {
    active = outer;
  }
}

async function run(n, source, name) {
  const cell = (current = new Cell(n));
  active = undefined; // A busy cell that was ended had no time to clear it.
  try {
    await Promise.race([cell.failed, as(cell, cell.run, cell, [source, name])]);
  } finally {
    cell.stoppers = [];
  }
}

/** Unlike assignment, this also replaces a global that has only a getter, such as `crypto`. */
function bind(name, value) {
  Reflect.defineProperty(globalThis, name, { value, writable: true, configurable: true, enumerable: true });
}

/** Every global that is plain to read. A getter is not run. */
function globals() {
  const entries = Object.keys(globalThis).map((name) => [name, Object.getOwnPropertyDescriptor(globalThis, name)]);
  return entries.filter(([, property]) => "value" in property).map(([name, { value }]) => [name, value]);
}

const variables = () => globals().filter(([name, value]) => !(given.has(name) && Object.is(given.get(name), value)));

/** The error, without the engine's frames. */
function describe(error) {
  if (!types.isNativeError(error)) return `Uncaught ${inspect(error)}`;
  const engine = (line) => /^\s+at /.test(line) && (line.includes(__dirname) || /node:|<anonymous>\)|\/cell:/.test(line));
  const lines = inspect(error, { depth: 1 }).split("\n");
  return lines.flatMap((line) => (!engine(line) ? line : line.endsWith("{") ? "{" : [])).join("\n").slice(0, 100_000);
}

/** An error that no code caught. It fails the cell only if it is from one of its own calls. */
function report(error, promise) {
  const cell = calls.get(promise) ?? (error instanceof Stop && error.cell === current.n && current);
  if (cell === current) current.fail(error);
  else if (!(error instanceof Stop)) print(`[Not caught, in the background] ${describe(error)}`);
}

module.exports = {
  ...{ bind, definitions, describe, evaluate, given, globals, home, quiet, report, run, variables, workspace },
  running: () => current,
  owner,
};
