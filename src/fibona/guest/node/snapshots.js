// The variables as pieces of text for the host to hold, and as lines for the model. No code of theirs is run.
"use strict";
const { isBuiltin } = require("module");
const { types } = require("util");
const cells = require("./cells.js");
const { send } = require("./channel.js");

const PIECE_BYTES = 3 << 18;
const LINES = 500;
const WHOLE = [Date, RegExp, ArrayBuffer].map((kind) => kind.prototype);
const CONTAINERS = [null, ...[Object, Array, Map, Set].map((kind) => kind.prototype)];
/** The name under which each module was required. */
const modules = new WeakMap();
let pieces = [];

const sourceOf = (value) => Function.prototype.toString.call(value);

/** Whether it would come back as it is. V8 would quietly turn an instance of a class into a bare object. */
function isPlain(root, inTime) {
  const seen = new Set([root]);
  for (const value of seen) {
    if (typeof value === "function" || typeof value === "symbol" || types.isProxy(value)) return false;
    if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) continue;
    const kind = Object.getPrototypeOf(value);
    if (WHOLE.includes(kind)) continue;
    if (!CONTAINERS.includes(kind) || types.isModuleNamespaceObject(value) || !inTime()) return false;
    let inside = value;
    if (types.isMap(value)) inside = [...value].flat();
    else if (!Array.isArray(value) && !types.isSet(value)) {
      inside = Object.values(Object.getOwnPropertyDescriptors(value)).map((property) => property.get ?? property.value);
    }
    for (const inner of inside) if (Object(inner) === inner || typeof inner === "symbol") seen.add(inner);
  }
  return true;
}

function save(seconds) {
  const deadline = performance.now() + 1000 * seconds;
  const inTime = () => performance.now() < deadline;
  // One graph, so that aliases stay aliases.
  const kept = { data: new Map(), sources: new Map(), required: new Map(), gone: [], folder: null };
  for (const [name, value] of cells.variables()) {
    if (modules.has(value)) kept.required.set(name, modules.get(value));
    else if (typeof value === "function" && cells.definitions.has(sourceOf(value))) kept.sources.set(name, sourceOf(value));
    else if (isPlain(value, inTime)) kept.data.set(name, value);
    else kept.gone.push(name);
  }
  if (!inTime()) return false;
  attempt(() => (kept.folder = process.cwd()));
  const data = require("v8").serialize(kept);
  for (let at = 0; at < data.length; at += PIECE_BYTES) {
    if (!inTime()) return false;
    send({ type: "piece", text: data.toString("base64", at, at + PIECE_BYTES) });
  }
  return true;
}

function attempt(work) {
  try {
    work();
    return true;
  } catch {
    return false;
  }
}

/** Binds what the pieces hold, and returns the names of the rest. */
function restore() {
  if (!pieces.length) return [];
  const { data, sources, required, gone, folder } = require("v8").deserialize(Buffer.concat(pieces));
  pieces = [];
  if (!attempt(() => process.chdir(folder))) gone.push("the working folder");
  for (const [name, value] of data) cells.bind(name, value);
  for (const [name, id] of required) if (!attempt(() => cells.bind(name, globalThis.require(id)))) gone.push(name);
  for (const [name, source] of sources) {
    cells.definitions.add(source);
    if (!attempt(() => cells.bind(name, cells.evaluate(`(${source})`)))) gone.push(name);
  }
  return gone;
}

/** Only modules that are safe to load again: a file of the workspace may be a script with effects. */
function noteModule(value, id) {
  if (Object(value) === value && (isBuiltin(id) || !/^[./]/.test(id))) modules.set(value, id);
  return value;
}

function line([name, value]) {
  if (modules.has(value)) return `${name} = require("${modules.get(value)}")`;
  if (types.isProxy(value)) return `${name}: Proxy`;
  if (typeof value === "function") {
    const source = sourceOf(value);
    return source.startsWith("class") ? `class ${name}` : `${name}(${/^[^=({]*\((.*?)\)|(\w*)/.exec(source).slice(1).join("")})`;
  }
  if (typeof value === "string") return `${name}: string ${value.length > 60 ? `of ${value.length}` : `= ${JSON.stringify(value)}`}`;
  if (Object(value) !== value) return `${name} = ${String(value)}`;
  const kind = Object.getPrototypeOf(value)?.constructor?.name ?? "Object";
  if (kind === "Object") return `${name}: {${Object.keys(value).slice(0, 12).join(", ")}}`;
  if (types.isMap(value) || types.isSet(value)) return `${name}: ${kind} of ${value.size}`;
  return `${name}: ${kind}${Array.isArray(value) || types.isTypedArray(value) ? ` of ${value.length}` : ""}`;
}

module.exports = {
  ...{ noteModule, restore, save },
  add: (text) => void pieces.push(Buffer.from(text, "base64")),
  lines: () => cells.variables().slice(-LINES).map((variable) => line(variable).slice(0, 200)),
};
